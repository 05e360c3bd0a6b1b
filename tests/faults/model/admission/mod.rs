//! The webhook's part in an edit: it removes no key, and if it answers, the stored object lacks no held key. Under
//! `Fail` that holds whether or not it answers, and a new object also has the rule's literal keys.
//!
//! An edit that the webhook has amended counts as two revisions: the edit as it was sent, then a write by the operator.

use serde_json::{Value, json};

use super::object::{is_record, pairs};
use super::{Id, Key, Model, Revision, STAMP, entries, label, rule, set_entry};

impl Model {
    /// Comes before the request for an edit that the webhook may see.
    pub fn announce_request(&mut self, id: &Id, object: &Value) {
        self.announced_request = Some((id.clone(), object.clone()));
    }

    /// Comes after its revision.
    pub fn conclude_request(&mut self, has_failed_open: bool) {
        let lapses = std::mem::take(&mut self.lapses);
        if has_failed_open {
            self.unanswered += 1;
        } else {
            self.answered += 1;
            self.violations.extend(lapses);
        }
    }

    /// The revision as its author sent it, if it is the announced request's.
    pub(super) fn as_sent(&mut self, Revision { id, number, object, seen_at }: &Revision) -> Option<Revision> {
        let stamp = |object: &Value| object["metadata"]["annotations"][STAMP].clone();
        let (id, object) = self.announced_request.take_if(|(it, sent)| it == id && stamp(sent) == stamp(object))?;
        Some(Revision { id, number: *number, object, seen_at: *seen_at })
    }

    /// Before the model has taken in either.
    pub(super) fn judge_admission(&mut self, sent: &Value, Revision { id, number, object, .. }: &Revision) {
        let old = self.objects.get(id).filter(|old| !old.now.is_null());
        let (before, sent, stored) = (entries(self.object(id)), entries(sent), entries(object));
        let (mut lapses, mut inexcusable) = (Vec::new(), Vec::new());
        for key in old.into_iter().flat_map(|old| &old.written).filter(|key| !is_record(key)) {
            let Some((name, rule)) = self.guardian(id, |version| rule::may_write(version, id.kind.name(), key)) else {
                continue;
            };
            let is_overridden = rule::lets_target_win(rule) && sent.get(key).is_some_and(|it| *it != before[key]);
            if !is_overridden && stored.get(key) != before.get(key) {
                let is_strict = self.objects[name].all_versions().all(fails_closed);
                let lapses = if is_strict { &mut inexcusable } else { &mut lapses };
                lapses.push(format!("has {key:?} = {:?}, which {name:?} held as {}", stored.get(key), before[key]));
            }
        }
        if old.is_none() && !self.may_be_forbidden {
            let literals = self.literal_keys(id).into_iter().filter(|key| !stored.contains_key(key));
            inexcusable.extend(literals.map(|key| format!("was created without {key:?}")));
        }
        let revision = format!("revision {number} of {id:?}");
        let describe = |lapse| format!("{revision} passed admission, but {lapse}");
        self.lapses = lapses.into_iter().map(describe).collect();
        self.violations.extend(inexcusable.into_iter().map(describe));
        let removed = sent.keys().filter(|key| !stored.contains_key(key));
        self.violations.extend(removed.map(|key| format!("admission removed {key:?} from {revision}")));
    }

    /// Adds to `sent` the keys of others that admission has put back for a rule that may want them, and returns those.
    /// The rule may have taken them over, or have left them to their writers.
    pub(super) fn keep_returned_keys(&self, sent: &mut Value, Revision { id, object, .. }: &Revision) -> Vec<Key> {
        let Some(old) = self.objects.get(id) else { return Vec::new() };
        let (mut returned, kept, stored) = (entries(&old.now), entries(sent), entries(object));
        returned.retain(|key, value| {
            let mut rules = self.rules().flat_map(|(_, rule)| rule.all_versions());
            !old.written.contains(key)
                && !kept.contains_key(key)
                && stored.get(key) == Some(value)
                && rules.any(|rule| rule::may_write(rule, id.kind.name(), key))
        });
        for (key, value) in &returned {
            set_entry(sent, key, Some(value));
        }
        returned.into_keys().collect()
    }

    /// A rule that is guarded, and meets the condition, in every version that a replica may be going by.
    fn guardian(&self, target: &Id, condition: impl Fn(&Value) -> bool) -> Option<(&Id, &Value)> {
        let guards = |rule: &Value| {
            rule["spec"]["admission"]["operations"] != json!([])
                && !rule::is_deleted(rule)
                && rule::has_target(rule, target.kind.name())
                && condition(rule)
        };
        self.rules().find(|(_, rule)| rule.all_versions().all(guards)).map(|(id, rule)| (id, &rule.now))
    }

    /// The keys that every new object of this kind is to get. A key from a source may be unknown to the replica. Under
    /// `Ignore`, one that cannot confirm its rules adds none, and an edited rule has its inventory to store first.
    fn literal_keys(&self, target: &Id) -> Vec<Key> {
        let takes_all = |rule: &Value| ["name", "selector"].iter().all(|it| rule["spec"]["targets"][0][it].is_null());
        let unedited = self.rules().filter(|(_, rule)| rule.since.is_empty() && fails_closed(&rule.now));
        let keys = unedited.flat_map(|(_, rule)| pairs(&rule.now["spec"]["labels"]["set"])).map(|(key, _)| label(key));
        keys.filter(|key| self.guardian(target, |rule| takes_all(rule) && rule::sets(rule, key)).is_some()).collect()
    }
}

fn fails_closed(rule: &Value) -> bool {
    rule["spec"]["admission"]["failurePolicy"] == "Fail"
}

mod tests;
