//! A cause is held whole: once a hold on it is stored, none of its losses is written without approval.
//!
//! A hold may end by itself when its cause shrinks, and it does not take back what was granted before it. So this judges
//! only a rule that has met a single cause since the cluster settled. It goes on judging when the status drops the hold.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::{Loss, lists};
use crate::model::mapping::Step;
use crate::model::object::{Entries, text};
use crate::model::rule::Placed;
use crate::model::wishes::Wish;
use crate::model::writes::Write;
use crate::model::{Id, Key, Kind, Model, Tracked, entries, rule};

#[derive(Default)]
struct Cause<'a> {
    /// The edits that have made the rule want something else for a key.
    stamps: BTreeSet<Duration>,
    losses: BTreeSet<(Loss, &'a Id, Key)>,
}

impl Model {
    /// The id of a stored hold that is about this loss, and has all of its cause still.
    pub(super) fn hold_on(&self, rule: &Id, write: &Write, loss: Loss) -> Option<&str> {
        let holds = self.accounts.get(rule)?.holds.iter();
        let hold = holds.filter(|it| lists(&it["keys"], loss, write.key)).max_by_key(|it| it[loss.limit()].as_u64())?;
        let Cause { losses, .. } = self.single_cause(rule)?;
        let targets: BTreeSet<_> = losses.iter().filter(|(it, ..)| *it == loss).map(|(_, target, _)| target).collect();
        // A hold on fewer began without a view of the others, which may have been granted.
        let is_whole = hold[loss.limit()].as_u64()? >= targets.len().try_into().ok()?;
        (is_whole && losses.contains(&(loss, &write.revision.id, write.key.clone()))).then(|| text(&hold["id"]))
    }

    fn single_cause(&self, id: &Id) -> Option<Cause<'_>> {
        let rule = &self.objects[id];
        let is_alike = |it: &Value| it["spec"]["limits"] == rule.now["spec"]["limits"] && !rule::is_deleted(it);
        let is_target = |id: &Id| rule.all_versions().any(|version| rule::has_target(version, id.kind.name()));
        if !rule.all_versions().all(|version| !version.is_null() && is_alike(version))
            || self.edited.iter().any(|id| id.kind == Kind::Secret || is_target(id))
        {
            return None;
        }
        let mut cause = Cause::default();
        for target in self.objects.iter().filter(|(id, _)| is_target(id)) {
            self.replay(id, target, &mut cause);
        }
        // Another rule could shrink the cause, by taking a key over.
        let is_shared = |(_, target, key): &(Loss, &Id, Key)| {
            let mut others = self.rules().filter(|(other, _)| *other != id).flat_map(|(_, it)| it.all_versions());
            others.any(|version| rule::may_write(version, target.kind.name(), key))
        };
        (cause.stamps.len() == 1 && !cause.losses.iter().any(is_shared)).then_some(cause)
    }

    /// Goes through the edits in their true order, and notes what each takes from a target that is itself unedited.
    fn replay<'a>(&self, rule: &Id, (id, target): (&'a Id, &Tracked), cause: &mut Cause<'a>) {
        let stamps: BTreeSet<_> = self.objects.values().flat_map(|it| &it.since).map(|(stamp, _)| *stamp).collect();
        let mut had = entries(&target.settled);
        had.retain(|key, _| !target.theirs.contains(key));
        let mut wanted: Entries = had.clone();
        wanted.retain(|key, _| self.stake(rule, target, key).is_some());
        let mut keys: BTreeSet<_> = wanted.keys().cloned().collect();
        for stamp in stamps {
            let at = |id: &Id| self.objects.get(id).and_then(|it| it.versions(stamp).last()).unwrap_or(&Value::Null);
            let secret = rule::secret_of(&target.now).map_or(&Value::Null, |secret| at(&secret));
            let (rule, placed) = (at(rule), Placed { target: &target.now, namespace: at(&Id::namespace()), secret });
            let source = at(&rule::source_of(rule, placed));
            let mut next = rule::wanted(rule, source, placed);
            for key in &keys {
                let wish = Wish::of(rule, source, placed, key);
                if wish.keeps {
                    next.extend(wanted.remove_entry(key));
                } else if wish.value.as_ref() != wanted.get(key) {
                    let is_change = wish.step.is_some_and(|step| step != Step::Default);
                    let loss = if is_change { Loss::Change } else { Loss::Removal };
                    cause.stamps.insert(stamp);
                    cause.losses.extend(had.contains_key(key).then(|| (loss, id, key.clone())));
                }
            }
            keys.extend(next.keys().cloned());
            wanted = next;
        }
    }
}
