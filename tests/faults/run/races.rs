//! Races against one write of the barrier's rule, in a cluster that has settled.

use std::time::Duration;

use super::Run;
use crate::heartbeat::Heartbeat;
use crate::model::{HEARTBEAT, Model, entries, label, reason, says_synced};
use crate::script::{Edit, barrier};
use crate::support::{Mishap, Traffic};

/// Several heartbeats long.
const ROUND_TRIP: Duration = Duration::from_millis(120);

impl Run<'_> {
    /// Elsewhere in a run, a later edit or restart can make up for a retry that never came.
    pub(super) fn fail_last_write(&mut self) {
        let [_, source, target] = barrier();
        let key = label("from-source-retried");
        self.proxy.arm(Traffic::Writes(target.kind.plural()), Mishap::FailBefore, 2);
        self.editor.perform(&Edit::Set(source, key.clone(), "x".to_owned()));
        self.wait_for("a failed write to be tried again", |model| entries(model.object(&target)).contains_key(&key));
    }

    /// The target stays busy until it has the key, or the rule admits that it has not.
    pub(super) fn outrun_write(&mut self) {
        let [rule, source, target] = barrier();
        let key = label("from-source-outrun");
        let has_arrived = |model: &Model| entries(model.object(&target)).contains_key(&key);
        self.proxy.set_latency(ROUND_TRIP);
        let heartbeat = Heartbeat::start(self.test, &target);
        self.wait_for("a heartbeat", |model| !model.object(&target)["status"][HEARTBEAT].is_null());
        self.editor.perform(&Edit::Set(source, key.clone(), "x".to_owned()));
        self.wait_for("the key, or word of its absence", |it| has_arrived(it) || !says_synced(it.object(&rule)));
        heartbeat.stop();
        self.proxy.set_latency(Duration::ZERO);
        self.wait_for("the key to reach a target that has calmed down", has_arrived);
    }

    /// Both keys are someone else's, the one with the wanted value too, so they must outlive those of the source.
    pub(super) fn overtake_write(&mut self) {
        let [rule, source, target] = barrier();
        let keys = [(label("from-source-same"), "x"), (label("from-source-other"), "y")];
        let (proxy, writes) = (self.proxy, Traffic::Writes(target.kind.plural()));
        proxy.hold(writes);
        let before = proxy.count(writes);
        for (key, _) in &keys {
            self.editor.perform(&Edit::Set(source.clone(), key.clone(), "x".to_owned()));
        }
        self.wait_for("the write to set out", |_| proxy.count(writes) > before);
        for (key, value) in &keys {
            self.editor.perform(&Edit::Intrude(target.clone(), key.clone(), (*value).to_owned()));
        }
        proxy.release();
        self.wait_for("the rule to report a Conflict", |model| reason(model.object(&rule)) == Some("Conflict"));
        for (key, _) in keys {
            self.editor.perform(&Edit::Unset(source.clone(), key));
        }
        self.wait_for("the Conflict to clear", |model| says_synced(model.object(&rule)));
    }
}
