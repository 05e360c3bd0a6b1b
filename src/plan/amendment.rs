//! Turns decisions into an amendment of someone else's request, at admission.

use serde_json::Value;

use super::{
    Decision, Guarded, Plan, Slot,
    checked_keys::{is_restricted_for_kubelets, may_be_refused},
    edit::{Edit, KeyEdit, put},
    layout::RecordState,
};
use crate::{
    object::{GroupKind, Path, Snapshot, Str, record::OwnedValue, same_value},
    rule::{Layout, Rule},
};

/// What an amendment may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// For a new object.
    Everything,
    /// Labels and annotations. Other fields may be immutable by now, and the server would refuse the request.
    Metadata,
    /// Guarded keys, and the rule's value for any other label or annotation that the request removes.
    RemovedKeys,
    /// Only guarded keys, as they were.
    GuardedKeys,
}

/// `rule`, `slots`, `target` and `guarded` are those that the plan was made for.
pub struct AmendmentInput<'a> {
    pub rule: &'a Rule,
    pub slots: &'a [Slot],
    pub kind: &'a GroupKind,
    pub target: &'a Snapshot,
    pub stored: Option<&'a Snapshot>,
    pub guarded: &'a Guarded,
    pub reach: Reach,
    pub is_by_kubelet: bool,
    pub may_add_labels: bool,
    /// Not to be added.
    pub reserved_labels: &'a [String],
    /// Whether anything beyond the plan speaks against writing this field.
    pub is_field_closed: &'a dyn Fn(&Slot) -> bool,
    /// By how many bytes the annotations may grow.
    pub annotation_room: usize,
}

/// It never removes a key.
#[derive(Debug)]
pub struct Amendment {
    /// A merge patch.
    pub patch: Value,
    /// What the patch sets, the record included.
    pub entries: Vec<Entry>,
    /// The maps and keys that the rule's field manager is to own.
    pub claimed: Vec<(Path, Str)>,
    pub annotation_growth: usize,
    /// It does more than put back what the rule had.
    pub adds_keys: bool,
}

#[derive(Debug)]
pub struct Entry {
    pub path: Path,
    pub key: Str,
    pub value: Str,
    /// The patch sets it alone, and not its whole field.
    pub is_granular: bool,
    /// The request has another value.
    pub replaces: bool,
    /// The request had removed or edited it.
    pub is_restored: bool,
}

impl Plan {
    /// `None` if the rule keeps off the target.
    pub fn amendment(&self, input: &AmendmentInput) -> Option<Amendment> {
        let layout = self.layout.as_ref()?;
        let mut amendment = Amendment {
            patch: Value::Null,
            entries: Vec::new(),
            claimed: Vec::new(),
            annotation_growth: 0,
            adds_keys: input.guarded.takes_over,
        };
        let mut edit = Edit { slots: input.slots, layout, keys: Vec::new() };
        for decisions in self.decisions.chunk_by(|a, b| a.slot == b.slot) {
            let (slot, contents) = (&input.slots[decisions[0].slot], &layout.contents[decisions[0].slot]);
            let is_open = slot.destination.is_metadata()
                || input.may_write_field(slot, contents.entries.iter().count(), decisions);
            edit.keys.extend(decisions.iter().map(|decision| amendment.add_key(input, decision, is_open)));
        }
        amendment.patch = edit.merge_patch();
        // Where the rule only puts keys back, the leader may know better what the record is to say.
        let is_planned = amendment.adds_keys || matches!(input.reach, Reach::Everything | Reach::Metadata);
        let sent = input.target.record(&input.rule.id.record_key);
        let record = if is_planned { edit.record(sent.as_deref()) } else { input.guarded.record.clone() };
        if let Some(record) = record.filter(|_| layout.record != RecordState::Inherited) {
            amendment.add_record(input, record);
        }
        if amendment.annotation_growth > input.annotation_room {
            amendment.leave_out_annotations();
        }
        Some(amendment)
    }
}

impl AmendmentInput<'_> {
    fn may_write_field(&self, slot: &Slot, entries: usize, decisions: &[Decision]) -> bool {
        let changes = decisions.iter().filter(|decision| decision.change.is_some());
        let written =
            changes.clone().filter_map(|decision| Some((&*decision.key, &*decision.owned_after.as_ref()?.value)));
        let added = changes.filter(|decision| decision.owned_after.is_some() && decision.current.is_none()).count();
        self.reach == Reach::Everything
            && slot.schema.constraints.allow(&slot.destination.layout, entries + added, written)
            && !(self.is_field_closed)(slot)
    }

    /// Without its keys, a pod template would restart the pods, and then wait for approval to do so again.
    fn may_put_back(&self, slot: &Slot) -> bool {
        slot.destination.in_pod_template && slot.destination.layout == Layout::Map && !(self.is_field_closed)(slot)
    }

    /// Whether the key may get a value that the stored object does not have from the rule.
    fn may_add(&self, slot: &Slot, decision: &Decision, value: &Str) -> bool {
        let was_stored = || {
            self.stored.and_then(|it| it.metadata_map(slot.path())).is_some_and(|it| it.get(&decision.key).is_some())
        };
        let is_within_reach = match self.reach {
            Reach::Everything | Reach::Metadata => true,
            Reach::RemovedKeys => {
                decision.current.is_none() && self.guarded.value_of(decision).is_none() && was_stored()
            }
            Reach::GuardedKeys => false,
        };
        let is_label = slot.path() == Path::labels();
        is_within_reach
            && (self.may_add_labels || !is_label)
            && !may_be_refused(self.kind, &decision.key, value)
            && !(slot.destination.in_pod_template && may_be_refused(&GroupKind::new("v1", "Pod"), &decision.key, value))
            && !(is_label
                && self.is_by_kubelet
                && self.kind.is("", "Node")
                && is_restricted_for_kubelets(&decision.key))
            && !(is_label && self.reserved_labels.iter().any(|reserved| *reserved == *decision.key))
    }
}

impl Amendment {
    /// `is_open` says whether the key's map or field may get new values.
    fn add_key<'a>(&mut self, input: &AmendmentInput<'a>, decision: &'a Decision, is_open: bool) -> KeyEdit<'a> {
        let (Decision { key, current, .. }, slot) = (decision, &input.slots[decision.slot]);
        let (is_metadata, guarded) = (slot.destination.is_metadata(), input.guarded.value_of(decision));
        let is_new = |owned: &OwnedValue| guarded.is_none_or(|guarded| guarded.value != owned.value);
        let unwritten = |owned| KeyEdit { decision, owned, is_written: false };
        let owned = match (&decision.owned_after, guarded) {
            (Some(owned), _) if is_open && is_new(owned) && input.may_add(slot, decision, &owned.value) => {
                self.adds_keys = true;
                owned
            }
            (Some(_), Some(guarded)) if is_metadata || input.may_put_back(slot) => guarded,
            (None, _) if is_metadata => return unwritten(None),
            // An edit that cannot be undone here must not go on record as the rule's own value.
            _ => return unwritten(guarded.or(decision.owned_before.as_ref())),
        };
        if slot.schema.is_granular_map && !owned.is_unmanaged {
            self.claimed.push((slot.path().clone(), key.clone()));
        }
        let has_value = current.as_ref().is_some_and(|current| same_value(current, &owned.value));
        if has_value || (!is_metadata && decision.change.is_none()) {
            return unwritten(Some(owned));
        }
        if slot.path() == Path::annotations() {
            self.grow_annotations(key, current.as_deref(), &owned.value);
        }
        self.entries.push(Entry {
            path: slot.path().clone(),
            key: key.clone(),
            value: owned.value.clone(),
            is_granular: slot.schema.is_granular_map,
            replaces: current.is_some(),
            is_restored: !is_new(owned),
        });
        KeyEdit { decision, owned: Some(owned), is_written: true }
    }

    fn add_record(&mut self, input: &AmendmentInput, record: String) {
        let key = &input.rule.id.record_key;
        self.claimed.push((Path::annotations().clone(), key.clone()));
        let current = input.target.record(key);
        if current.as_ref() == Some(&record) {
            return;
        }
        self.grow_annotations(key, current.as_deref(), &record);
        self.entries.push(Entry {
            path: Path::annotations().clone(),
            key: key.clone(),
            value: record.as_str().into(),
            is_granular: true,
            replaces: current.is_some(),
            is_restored: false,
        });
        put(&mut self.patch, Path::annotations(), Some(key), Value::String(record));
    }

    fn grow_annotations(&mut self, key: &str, current: Option<&str>, value: &str) {
        self.annotation_growth += match current {
            Some(current) => value.len().saturating_sub(current.len()),
            None => key.len() + value.len(),
        };
    }

    fn leave_out_annotations(&mut self) {
        if let Some(Value::Object(metadata)) = self.patch.get_mut("metadata") {
            metadata.remove("annotations");
        }
        self.entries.retain(|entry| entry.path != *Path::annotations());
        self.claimed.retain(|(path, _)| path != Path::annotations());
        self.annotation_growth = 0;
    }
}
