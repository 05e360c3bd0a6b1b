//! Who owns a key, going by records and field managers. Whoever can edit the target can edit both, so a claim
//! counts only if the rule that it names exists and could have written the key.

use std::collections::BTreeSet;

use super::{
    PlanInput, Rival, Slot,
    contents::Contents,
    declared::{declarer, takes_declared_keys},
    key_states::KeyState,
};
use crate::object::{
    Claim, Manager, Path, Record, Snapshot, Str,
    record::{self, RecordedKeys, Trail, Unusable, value_digest},
};
use crate::rule::Rule;

pub(super) struct Claims<'a> {
    input: &'a PlanInput<'a>,
    /// The target, as records name it.
    pub object_name: String,
    pub record: Option<Result<Record, Unusable>>,
    /// Who wrote the record, if not this rule: a restore, a `kubectl rollout undo` or a forger.
    record_writers: Vec<&'a Manager>,
    others: Vec<(&'a Rival, Option<Record>)>,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub(super) struct Claimants<'a> {
    pub ours: bool,
    /// Our field manager has the key.
    pub is_managed: bool,
    /// Our record's entry for the key.
    pub recorded: Option<&'a RecordedKeys>,
    /// Rules that own it with its current value.
    pub rivals: Vec<&'a Rival>,
    /// Rules that own it, but have yet to undo an edit or a deletion.
    pub repairing: Vec<&'a Rival>,
    /// The digest of its value, if another rule owns it as a found key.
    pub found_by_rival: Option<Str>,
    /// A rule is letting go of it.
    pub is_offered: bool,
    /// Someone else who uses server-side apply on it, or declares it in a manifest.
    pub applier: Option<&'a Str>,
    /// It is the latter.
    pub is_declared: bool,
    /// Someone else who has written it by any other means.
    pub updater: Option<&'a Str>,
    pub has_no_manager: bool,
    /// The rule's `adopt` names whoever has it.
    pub is_adoptable: bool,
}

pub(super) fn read_record(object: &Snapshot, key: &str, object_name: &str) -> Option<Result<Record, Unusable>> {
    object.record(key).map(|text| Record::read(&text, object_name))
}

impl<'a> Claims<'a> {
    pub fn new(input: &'a PlanInput<'a>) -> Self {
        let (id, target) = (&input.rule.id, input.target.object);
        let object_name = record::object_name(input.target.kind, &target.key);
        let on_record = Claim::on_key(Path::annotations(), &id.record_key);
        let mut record_writers: Vec<_> = target.managers.iter().filter(|manager| manager.owns(&on_record)).collect();
        if record_writers.iter().any(|manager| manager.rule_id() == Some(&id.text)) {
            record_writers.clear();
        }
        let others: BTreeSet<_> = target.rule_ids().filter(|other| **other != *id.text).collect();
        let others = others
            .into_iter()
            .filter_map(|other| input.rivals.get(other))
            .map(|rival| (rival, read_record(target, &rival.rule.id.record_key, &object_name).and_then(Result::ok)));
        let (record, others) = (read_record(target, &id.record_key, &object_name), others.collect());
        Self { input, object_name, record, record_writers, others }
    }

    pub fn target(&self) -> &'a Snapshot {
        self.input.target.object
    }

    fn managers_of(&self, id: &'a str) -> impl Iterator<Item = &'a Manager> + use<'a> {
        self.target().managers.iter().filter(move |manager| manager.rule_id() == Some(id))
    }

    fn our_managers(&self) -> impl Iterator<Item = &'a Manager> + use<'a> {
        self.managers_of(&self.input.rule.id.text)
    }

    pub fn our_record(&self) -> Option<&Record> {
        self.record.as_ref()?.as_ref().ok()
    }

    /// Every key of the slot that this rule may own.
    pub fn our_keys(&self, slot: &Slot) -> Vec<Str> {
        let path = slot.path().text();
        let recorded = self.our_record().into_iter().flat_map(|record| &record.held).filter(|it| it.path == *path);
        let managed = self.our_managers().flat_map(|manager| &manager.claims).filter(|claim| claim.parent == *path);
        let keys = recorded.flat_map(|it| &it.keys).chain(self.input.key_states.owned_keys(path)).cloned();
        keys.chain(managed.filter_map(Claim::key).map(Str::from)).collect()
    }

    /// Whether every key in our record still has the value that it was written with. `contents` are by slot.
    pub fn is_record_intact(&self, contents: &[Contents]) -> bool {
        let value = |path: &Str, key: &Str| {
            let slot = self.input.slots.iter().position(|slot| slot.path().text() == path)?;
            contents.get(slot)?.entries.get(key)
        };
        self.our_record().is_some_and(|record| {
            let keys = record.held.iter().flat_map(|it| it.keys.iter().map(move |key| (&it.path, key)));
            record.is_of(keys.filter_map(|(path, key)| Some((&**path, &**key, &**value(path, key)?))))
        })
    }

    pub fn recorded(&self, slot: &Slot, key: &str) -> Option<&RecordedKeys> {
        self.our_record()?.find(slot.path().text(), key)
    }

    /// The values that the record has, and after them those that are remembered.
    pub fn known_values(&self, slot: &'a Slot) -> impl Iterator<Item = (&Str, &Str)> {
        let recorded = self.our_record().and_then(|record| record.values.get(slot.path().text()));
        recorded.into_iter().flatten().chain(self.input.key_states.retained_values(slot.path().text()))
    }

    pub fn trail(&self, slot: &Slot, key: &Str) -> Option<&Trail> {
        match self.input.key_states.get(slot.path().text(), key) {
            Some(KeyState::Retained { owned, .. }) => Some(&owned.trail),
            _ => self.recorded(slot, key).map(|it| &it.via),
        }
    }

    /// Whether the key is, or would be owned as, a found one if it has the wanted value.
    pub fn may_be_found(&self, slot: &Slot, key: &str) -> bool {
        let is_found = |record: &Record| record.find(slot.path().text(), key).map(|it| it.found(key).is_some());
        self.our_record().and_then(is_found).unwrap_or_else(|| {
            let claim = slot.claim(key);
            self.others.iter().any(|(_, record)| record.as_ref().and_then(is_found) == Some(true))
                || !self.target().managers.iter().any(|manager| manager.owns(&claim))
        })
    }

    /// `is_wanted` is whether the rule has a value for the key.
    pub fn on(&'a self, slot: &Slot, contents: &Contents, key: &Str, is_wanted: bool) -> Claimants<'a> {
        let current = contents.entries.get(key);
        let per_key = slot.schema.atomic.is_none();
        let mut owners = contents.owners(slot, self.target(), key);
        let mut claimants =
            Claimants { recorded: self.recorded(slot, key), has_no_manager: owners.is_empty(), ..Claimants::default() };

        claimants.is_managed =
            per_key && owners.iter().any(|manager| manager.rule_id() == Some(&self.input.rule.id.text));
        let is_recorded = claimants.recorded.is_some()
            && (!per_key || slot.is_of_request(key) || self.trusts_record(&owners, is_wanted));
        let is_remembered = self.input.key_states.get(slot.path().text(), key).is_some_and(KeyState::is_ours);
        claimants.ours = (claimants.is_managed || is_recorded || is_remembered) && (is_wanted || slot.ever_wrote(key));
        owners.retain(|manager| manager.rule_id() != Some(&self.input.rule.id.text));
        let (rule, digest) = (self.input.rule, claimants.recorded.and_then(|it| it.unowned.get(key)));
        if slot.is_unmanaged_by(rule) || digest.is_some() {
            // Whoever overrides a key becomes its manager. Without one, it is the record that is out of date: someone
            // has put an earlier one back, as `kubectl rollout undo` does.
            let is_outdated = !self.record_writers.is_empty() && claimants.has_no_manager;
            let digest = digest.filter(|_| !claimants.is_managed && !is_outdated);
            claimants.ours &= !is_overridden(rule, digest, current, &owners);
        }

        for (rival, record) in &self.others {
            let id = &*rival.rule.id.text;
            let recorded = record.as_ref().and_then(|record| record.find(slot.path().text(), key));
            let is_managed = per_key && owners.iter().any(|manager| manager.rule_id() == Some(id));
            let value = record.as_ref().and_then(|record| record.value(slot.path().text(), key));
            if !(is_managed || recorded.is_some())
                || value.is_some_and(|value| contents.is_other_taint(key, value))
                || !rival.may_own(self.input.target, slot.path(), key)
            {
                continue;
            }
            let digest = recorded.and_then(|it| it.unowned.get(key)).filter(|_| !is_managed);
            if digest.is_some() && is_overridden(&rival.rule, digest, current, &owners) {
                continue;
            }
            owners.retain(|manager| manager.rule_id() != Some(id));
            // A rival that took over an equal value by a patch has the key in its record, but is not its manager.
            // A stale record looks the same, so this counts neither for a key of ours nor for a rival that does not write.
            let may_have_taken_over =
                claimants.has_no_manager && current.is_some() && !claimants.ours && rival.writes_at_all();
            // Where managers say nothing of single keys, or were lost in a restore, the record alone has to do.
            let record_suffices = may_have_taken_over
                || !slot.schema.is_granular_map
                || digest.is_some()
                || self.managers_of(id).next().is_none();
            if let Some(found) = recorded.and_then(|it| it.found(key))
                && (is_managed || record_suffices || claimants.has_no_manager)
            {
                claimants.found_by_rival = Some(found.digest);
            }
            if recorded.is_some_and(|it| it.offered) {
                claimants.is_offered |= is_managed || record_suffices;
            } else if current.is_some() && (is_managed || record_suffices) {
                claimants.rivals.push(rival);
            } else {
                claimants.repairing.push(rival);
            }
        }
        let first = |applies| owners.iter().find(|manager| manager.applies == applies).map(|manager| &manager.name);
        (claimants.applier, claimants.updater) = (first(true), first(false));
        let is_named = |manager: &&Manager| rule.adopts(&manager.name);
        claimants.is_adoptable = current.is_some()
            && (owners.iter().any(is_named) || (owners.is_empty() && rule.adopt.iter().any(|it| it.as_str() == "*")))
            && owners
                .iter()
                .all(|manager| if manager.applies { !slot.is_unmanaged_by(rule) } else { is_named(manager) });
        if claimants.applier.is_none() && current.is_some() && !claimants.is_adoptable && slot.schema.is_granular_map {
            claimants.applier =
                declarer(self.input, &slot.claim(key), &owners).filter(|it| !takes_declared_keys(rule, it));
            claimants.is_declared = claimants.applier.is_some();
            claimants.has_no_manager &= !claimants.is_declared;
        }
        claimants
    }

    /// A record that someone else put there may be stale. It counts for the keys that they brought along with it.
    /// After a restore, which leaves no manager of ours, it also counts for undoing an edit.
    fn trusts_record(&self, owners: &[&Manager], is_wanted: bool) -> bool {
        self.record_writers.is_empty()
            || owners.is_empty()
            || owners.iter().any(|owner| self.record_writers.iter().any(|writer| writer.name == owner.name))
            || (is_wanted && self.our_managers().next().is_none())
    }
}

/// Whether someone has given an unmanaged key a value of their own. One who restored it with the rule's record has not.
fn is_overridden(rule: &Rule, digest: Option<&Str>, current: Option<&Str>, owners: &[&Manager]) -> bool {
    let Some(current) = current else { return false };
    let on_record = Claim::on_key(Path::annotations(), &rule.id.record_key);
    let has_set_it = |manager: &&Manager| manager.applies || !(manager.owns(&on_record) || rule.adopts(&manager.name));
    digest.is_some_and(|digest| *digest != value_digest(current))
        || owners.iter().filter(|it| !it.is_rule).any(has_set_it)
}
