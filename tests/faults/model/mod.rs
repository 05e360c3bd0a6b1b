//! Judges a cluster's history, revision by revision, from the rules' specs and never from the operator's records.
//!
//! Each edit by the test carries a stamp, the time at which it was sent; any other revision is the operator's. The
//! operator's view of each object may lag, but not behind the last point at which the cluster settled. So the model
//! keeps every version since then, and calls a write wrong only if no mix of those versions explains it.

mod admission;
mod fleet;
mod limits;
mod mapping;
mod object;
mod outstanding;
mod remains;
mod rule;
mod scene;
mod status;
mod tests;
mod wishes;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use limits::Account;
pub use limits::{APPROVE, unapproved_hold};
pub use mapping::{SOURCE_AND_TIER, UPPER_CASE};
use object::text;
pub use object::{CLUSTER, GROUP, Id, Key, Kind, NAMESPACE, Path, entries, label, set_entry};
use outstanding::Flaw;
use remains::Remains;
pub use rule::SOURCE_OF_CLUSTER;
use serde_json::Value;
pub use status::{reason, says_synced};

/// The annotation that holds the stamp, in microseconds since the run began.
pub const STAMP: &str = "edited-at";
/// The field of `status` that changes when a target is updated only to keep it busy.
pub const HEARTBEAT: &str = "heartbeat";

pub struct Revision {
    pub id: Id,
    pub number: u64,
    /// Null after a deletion.
    pub object: Value,
    pub seen_at: Duration,
}

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub struct Model {
    removal_delay: Duration,
    objects: BTreeMap<Id, Tracked>,
    /// Those that the test has edited since the cluster settled.
    edited: BTreeSet<Id>,
    announced_deletion: Option<Id>,
    announced_request: Option<(Id, Value)>,
    /// What is wrong with the revision of that request, if the webhook has answered.
    lapses: Vec<String>,
    /// The flaws that no status admits to, and since when.
    unreported: BTreeMap<Flaw, Duration>,
    /// Nothing has happened since they were looked for.
    is_reviewed: bool,
    accounts: BTreeMap<Id, Account>,
    /// Writes that the lost history allowed may still land.
    is_restoring: bool,
    /// In this round, any rule may be kept from a key that is offered to it.
    pub handovers_may_fail: bool,
    /// In this round, any rule may be refused its objects, and then adds no key at admission.
    pub may_be_forbidden: bool,
    /// The number of the latest revision.
    pub revision: u64,
    /// The latest stamp.
    pub clock: Duration,
    pub violations: Vec<String>,
    pub operator_revisions: u64,
    pub removals: u64,
    pub approvals: u64,
    /// The edits for which the webhook answered, and those that went through without its answer.
    pub answered: u64,
    pub unanswered: u64,
    /// Under `failurePolicy: Fail`.
    pub refused: u64,
}

#[derive(Clone, Default)]
struct Tracked {
    now: Value,
    settled: Value,
    /// The versions since `settled`, each with a time that is no later than its true one.
    since: Vec<(Duration, Value)>,
    /// The keys that the test put there.
    theirs: BTreeSet<Key>,
    /// The keys whose present value the operator wrote.
    written: BTreeSet<Key>,
    /// The keys that are absent because the operator removed them.
    removed: BTreeSet<Key>,
    /// Every entry that it has had since `settled`.
    seen: BTreeSet<(Key, String)>,
    /// What `seen` was when etcd was restored.
    lost: BTreeSet<(Key, String)>,
    remains: Remains,
}

impl Tracked {
    fn versions(&self, until: Duration) -> impl Iterator<Item = &Value> {
        let since = self.since.iter().filter(move |(time, _)| *time <= until);
        [&self.settled].into_iter().chain(since.map(|(_, version)| version))
    }

    fn all_versions(&self) -> impl Iterator<Item = &Value> {
        self.versions(Duration::MAX)
    }
}

impl Model {
    pub fn new(removal_delay: Duration) -> Self {
        Self { removal_delay, ..Self::default() }
    }

    /// The object as it is now, or null.
    pub fn object(&self, id: &Id) -> &Value {
        self.objects.get(id).map_or(&Value::Null, |tracked| &tracked.now)
    }

    pub fn is_theirs(&self, id: &Id, key: &Key) -> bool {
        self.objects.get(id).is_some_and(|tracked| tracked.theirs.contains(key))
    }

    /// Whether no rule can be holding the key, so that it belongs to whoever adds it.
    pub fn is_unclaimed(&self, id: &Id, key: &Key) -> bool {
        self.objects.get(id).is_some_and(|tracked| tracked.seen.iter().all(|(seen, _)| seen != key))
    }

    /// A deletion cannot carry a stamp.
    pub fn announce_deletion(&mut self, id: &Id) {
        self.announced_deletion = Some(id.clone());
    }

    /// Forgets earlier versions, once the operator is known to have seen the present ones.
    pub fn settle(&mut self) {
        self.forget_earlier_versions();
        self.may_be_forbidden = false;
        for tracked in self.objects.values_mut() {
            tracked.seen = entries(&tracked.now).into_iter().collect();
        }
    }

    /// Goes back to a copy of this model, as etcd has. The lost versions still explain writes, which may have been
    /// in flight, until `forget_earlier_versions`.
    pub fn rewind(&mut self, snapshot: &Self) {
        self.revision = snapshot.revision;
        (self.accounts, self.is_restoring) = (snapshot.accounts.clone(), true);
        for (id, tracked) in &mut self.objects {
            let Tracked { now, theirs, written, removed, seen, remains, .. } =
                snapshot.objects.get(id).cloned().unwrap_or_default();
            tracked.since.push((Duration::ZERO, now.clone()));
            tracked.lost = tracked.seen.clone();
            tracked.seen.extend(seen);
            tracked.remains = remains;
            (tracked.now, tracked.theirs, tracked.written, tracked.removed) = (now, theirs, written, removed);
        }
    }

    pub fn forget_earlier_versions(&mut self) {
        self.remember_remains();
        (self.is_restoring, self.is_reviewed) = (false, false);
        self.edited.clear();
        self.accounts.values_mut().for_each(Account::forget_holds);
        for tracked in self.objects.values_mut() {
            tracked.settled = tracked.now.clone();
            tracked.since.clear();
        }
    }

    pub fn observe(&mut self, revision: Revision) {
        let Some(mut sent) = self.as_sent(&revision) else { return self.take_in(revision) };
        self.judge_admission(&sent.object, &revision);
        let (id, returned) = (revision.id.clone(), self.keep_returned_keys(&mut sent.object, &revision));
        if entries(&sent.object) != entries(&revision.object) {
            self.take_in(sent);
        }
        self.take_in(revision);
        let target = self.objects.entry(id).or_default();
        for key in returned {
            target.theirs.remove(&key);
            target.remains.may_stay_or_go(key);
        }
    }

    fn take_in(&mut self, revision: Revision) {
        let Revision { id, object, .. } = &revision;
        let stamp = text(&object["metadata"]["annotations"][STAMP]).parse().map(Duration::from_micros);
        let is_edit = stamp.as_ref().is_ok_and(|stamp| *stamp > self.clock)
            || object.is_null() && self.announced_deletion.take_if(|announced| announced == id).is_some();
        self.clock = self.clock.max(stamp.unwrap_or_default());
        self.revision = revision.number;
        self.is_reviewed = false;
        if id.kind.is_rule() {
            self.note_status(id, object);
            self.note_hold(id, object);
        } else if !is_edit && !is_heartbeat(self.object(id), object) {
            self.judge(&revision);
        }

        let (before, after) = (entries(self.object(id)), entries(object));
        // An edit of a value that the operator wrote makes the key theirs only under `TargetWins`.
        let is_won =
            |key: &&Key| before.get(key).is_none_or(|old| *old != after[key] && self.lets_target_win(id.kind, key));
        let won: Vec<_> = after.keys().filter(|_| is_edit).filter(is_won).cloned().collect();
        let tracked = self.objects.entry(revision.id.clone()).or_default();
        tracked.removed.retain(|key| !after.contains_key(key));
        tracked.seen.extend(after.clone());
        tracked.written.retain(|key| after.get(key) == before.get(key));
        tracked.remains.unfound.retain(|key| after.contains_key(key) && (is_edit || after.get(key) == before.get(key)));
        if is_edit {
            self.edited.insert(id.clone());
            tracked.theirs.retain(|key| after.contains_key(key));
            tracked.theirs.extend(won);
        } else {
            tracked.theirs.retain(|key| after.get(key) == before.get(key));
            tracked.written.extend(after.keys().filter(|key| after.get(key) != before.get(key)).cloned());
            tracked.removed.extend(before.into_keys().filter(|key| !after.contains_key(key)));
        }
        if tracked.now.is_null() && Kind::TARGETS.contains(&id.kind) {
            // No write that was meant for an earlier object of this name may reach this one.
            tracked.settled = object.clone();
            tracked.since.clear();
            tracked.remains = Remains::default();
        } else if is_edit || (id.kind.is_rule() && intent(object) != intent(&tracked.now)) {
            tracked.since.push((self.clock, object.clone()));
        }
        tracked.now = revision.object;
    }

    /// The script gives such a rule its keys to itself, and never another policy.
    fn lets_target_win(&self, kind: Kind, key: &Key) -> bool {
        let mut versions = self.rules().flat_map(|(_, rule)| rule.all_versions());
        versions.any(|rule| rule::lets_target_win(rule) && rule::may_write(rule, kind.name(), key))
    }

    pub fn rule_objects(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.rules().map(|(id, rule)| (id, &rule.now))
    }

    fn rules(&self) -> impl Iterator<Item = (&Id, &Tracked)> {
        self.objects.iter().filter(|(id, _)| id.kind.is_rule())
    }
}

fn is_heartbeat(old: &Value, new: &Value) -> bool {
    new["status"][HEARTBEAT].as_u64() > old["status"][HEARTBEAT].as_u64()
}

/// The parts of a rule that decide what it wants.
fn intent(rule: &Value) -> [&Value; 2] {
    [&rule["spec"], &rule["metadata"]["deletionTimestamp"]]
}
