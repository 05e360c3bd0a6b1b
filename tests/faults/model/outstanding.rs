//! How the cluster differs from what its rules want.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::object::{RECORD_PREFIX, is_record, items, text};
use super::{Id, Key, Kind, Model, Tracked, entries, reason, rule};

/// The reasons that a rule of the script may give once the faults are over.
const SETTLED: [&str; 4] = ["Synced", "NoTargets", "NoSources", "Conflict"];

/// Something that is wrong on a target.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaw {
    pub what: String,
    /// At least one of these rules has work to do.
    pub suspects: BTreeSet<Id>,
}

impl Model {
    /// All that the operator has yet to put right.
    pub fn outstanding(&self) -> Vec<String> {
        let leaving = self.rules().filter(|(_, rule)| rule::is_deleted(&rule.now));
        let mut outstanding: Vec<_> = leaving.map(|(id, _)| format!("{id:?} is still being deleted")).collect();
        // Writes that keep being undone or refused back off, and could pass for writes that have stopped.
        for (id, rule) in self.rules().filter(|(_, rule)| !rule.now.is_null()) {
            let reason = reason(&rule.now).unwrap_or("nothing of its present spec");
            let is_expected = SETTLED.contains(&reason) || (reason == "SourceMissing" && self.may_miss_a_source(id));
            outstanding.extend((!is_expected).then(|| format!("{id:?} still reports {reason}")));
            let is_approved = rule.now["status"]["hold"]["approved"] == true;
            // A target without its source may yet turn out to have the approved loss.
            outstanding.extend(
                (is_approved && !self.may_miss_a_source(id)).then(|| format!("{id:?} still has an approved hold")),
            );
            let unreported = (reason == "Synced").then(|| self.target_without_source(id)).flatten();
            outstanding.extend(unreported.map(|it| format!("{id:?} does not report the missing source of {it:?}")));
        }
        outstanding.extend(self.miscounted_fleets());
        outstanding.extend(self.flaws().map(|flaw| flaw.what));
        outstanding
    }

    pub(super) fn flaws(&self) -> impl Iterator<Item = Flaw> {
        self.targets().flat_map(|(id, target)| self.flaws_of(id, target))
    }

    /// Those that a rule can reach.
    pub(super) fn targets(&self) -> impl Iterator<Item = (&Id, &Tracked)> {
        self.objects.iter().filter(|(id, target)| Kind::TARGETS.contains(&id.kind) && !self.has_left(&target.now))
    }

    /// The keys that a rule may be keeping for a missing source.
    fn kept_by<'a>(&'a self, id: &'a Id, target: &'a Tracked) -> impl Iterator<Item = Key> {
        let keys = entries(&target.now).into_keys().filter(|key| !target.theirs.contains(key));
        let keys = keys.filter(|key| self.present_wish(self.object(id), &target.now, key).keeps);
        keys.filter(move |key| self.keepers(target, key).any(|keeper| keeper == id))
    }

    fn may_miss_a_source(&self, id: &Id) -> bool {
        rule::reports_missing_sources(self.object(id))
            && self.targets().any(|(_, target)| self.kept_by(id, target).next().is_some())
    }

    /// One that has a key for which nothing but the rule's missing source accounts.
    fn target_without_source(&self, id: &Id) -> Option<&Id> {
        let is_certain = |target, key: &Key| {
            rule::default(self.object(id), key).is_none()
                && self.stakes(target, key).len() == 1
                && !self.may_be_orphan(target, key)
        };
        let mut targets = self.targets().filter(|_| rule::reports_missing_sources(self.object(id)));
        targets.find(|(_, target)| self.kept_by(id, target).any(|key| is_certain(target, &key))).map(|(id, _)| id)
    }

    /// Whether a key may rest with a value that the rule that would win it, if any, does not want.
    fn may_stay(&self, target: &Tracked, key: &Key, value: &String, winner: Option<&Id>) -> bool {
        let rank = |id| rule::rank(id, self.object(id));
        let is_forced = || {
            let mut forcing = self.rules().filter(|(_, rule)| rule::forces(&rule.now));
            forcing.any(|(_, it)| self.present_wish(&it.now, &target.now, key).value.is_some_and(|it| it != *value))
        };
        !target.theirs.contains(key)
            && (self.keepers(target, key).any(|keeper| Some(rank(keeper)) >= winner.map(rank))
                || (self.may_be_orphan(target, key) && !is_forced()))
    }

    fn flaws_of(&self, target_id: &Id, target: &Tracked) -> Vec<Flaw> {
        let actual = entries(&target.now);
        let mut expected = actual.clone();
        expected.retain(|key, _| target.theirs.contains(key));
        let mut rules: Vec<_> = self.rules().map(|(id, rule)| (id, &rule.now)).collect();
        rules.sort_by_key(|(id, rule)| rule::rank(id, rule));
        let (mut writers, mut winners) = (BTreeSet::new(), BTreeMap::new());
        let placed = self.place(&target.now);
        for (id, rule) in rules {
            for (key, value) in rule::wanted(rule, self.object(&rule::source_of(rule, placed)), placed) {
                writers.insert(rule::written_id(id));
                let overwrites = rule::forces(rule) && actual.get(&key) != Some(&value);
                if overwrites || !target.theirs.contains(&key) {
                    winners.insert(key.clone(), id);
                    expected.insert(key, value);
                }
            }
        }

        let traces = traces(&target.now);
        let keys: BTreeSet<_> = actual.keys().chain(expected.keys()).filter(|key| !is_record(key)).collect();
        let may_stay =
            |key| actual.get(key).is_some_and(|it| self.may_stay(target, key, it, winners.get(key).copied()));
        let wrong = keys.into_iter().filter(|key| actual.get(key) != expected.get(key) && !may_stay(*key)).map(|key| {
            let winner = winners.get(key).copied();
            // A rule that yields waits in silence for whichever rule holds the key.
            let may_be_held_up = winner.is_none_or(|id| self.object(id)["spec"]["conflictPolicy"] == "Yield");
            let mut suspects = if may_be_held_up { self.rules_named(&traces) } else { BTreeSet::new() };
            suspects.extend(winner.cloned());
            let what = format!("{target_id:?} has {key:?} = {:?}, not {:?}", actual.get(key), expected.get(key));
            Flaw { what, suspects }
        });
        let is_explained = |rule: &String| {
            writers.contains(rule)
                || self.may_have_left_trace(target, rule)
                || self
                    .rules_named(std::slice::from_ref(rule))
                    .iter()
                    .any(|id| self.kept_by(id, target).next().is_some())
        };
        let stale = traces.iter().filter(|rule| !is_explained(rule)).map(|rule| Flaw {
            what: format!("{target_id:?} still has a record or field manager of {rule}"),
            suspects: self.rules_named(std::slice::from_ref(rule)),
        });
        wrong.chain(stale).collect()
    }

    fn rules_named(&self, written_ids: &[String]) -> BTreeSet<Id> {
        self.rules().map(|(id, _)| id).filter(|id| written_ids.contains(&rule::written_id(id))).cloned().collect()
    }
}

/// The rules that have a record or a field manager on the target.
pub fn traces(target: &Value) -> Vec<String> {
    let entries = entries(target);
    let records = entries.keys().filter_map(|(_, key)| key.strip_prefix(RECORD_PREFIX));
    let managers = items(&target["metadata"]["managedFields"]).map(|entry| text(&entry["manager"]));
    records.chain(managers.filter_map(|manager| manager.strip_prefix("metasync/"))).map(str::to_owned).collect()
}
