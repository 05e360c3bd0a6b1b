//! Turns decisions into a request.
//!
//! Server-side apply does nearly everything, in one request. What it would get wrong goes before it:
//!
//! - An apply deletes what its manager owns and leaves out. Claims that must not end in a deletion are **trimmed**
//!   from `managedFields` first.
//! - An apply cannot remove a key that someone else co-owns, wipes an atomic field, and takes a map that it empties
//!   away with it, keys without a manager included. A merge **patch** does those.
//!
//! No request can set a key without managing it. A key that is to have no manager is **disowned** afterwards.

use std::cell::Cell;

use serde_json::{Value, json};

use super::{
    Decision, Plan, Slot,
    contents::Contents,
    edit::{Edit, KeyEdit, put},
    layout::{RecordState, TargetLayout},
    rollout::Approval,
};
use crate::{
    api::{ALLOW_ROLLOUT, Action},
    object::{Claim, Manager, Path, Snapshot, Str, same_value},
    rule::Rule,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Takes these claims from the rule's field manager, and changes no key.
    Trim {
        claims: Vec<Claim>,
        removes_record: bool,
    },
    /// Takes these claims on unmanaged keys from every manager that is no other rule's, and changes no key.
    Disown(Vec<Claim>),
    Patch(Value),
    Apply(Value),
}

/// Slots that change in the same request or not at all, named by the first of them. Group 0 is the metadata.
pub type Group = usize;

/// Lets the rest of a target sync while the server refuses one part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Groups {
    pub blocked: Vec<Group>,
    /// One group to a request, to find out which one is refused.
    pub isolate: bool,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub request: Request,
    pub groups: Vec<Group>,
    /// Whether it removes a key, or changes an owned value.
    pub has_losses: bool,
    /// Whether this is an apply that may be sent with `uid`, but without `resourceVersion` and without force, to a
    /// target that changes too often for the precondition to hold. The server's conflict detection then protects
    /// other people's keys, and a 409 means that the target has to be planned again.
    ///
    /// Such an apply changes only keys, and a record, that are absent or that our manager alone applies. It has no
    /// part in a handover, and lets go of no found key, which would go if its other manager had just left. It has no
    /// entry of a pod template or of a field that needs approval, not even an unchanged one: that would come back
    /// unapproved if the template had just been replaced.
    ///
    /// The server cannot protect against what has happened since the plan's revision in these ways:
    /// - A key without a manager has arrived, as from a webhook. It is overwritten if the apply has that key, and
    ///   goes with its map if the apply removes the last managed key there.
    /// - Someone has set a key to the very value that the apply adds. Both then manage it, and the rule owns it.
    /// - Someone has planted a claim in our manager's entry. The apply deletes what that names.
    /// - The target has stopped matching. It gets the keys, and loses them after the delay.
    /// - The rule itself has written. The apply undoes that, so the caller must have the answer to its last write.
    pub may_skip_precondition: bool,
}

impl Plan {
    /// The request to send now. `rule`, `slots` and `target` are those that the plan was made for.
    pub fn next_write(&self, rule: &Rule, slots: &[Slot], target: &Snapshot, groups: &Groups) -> Option<Write> {
        let layout = self.layout.as_ref()?;
        let mut changing: Vec<_> = changes(&self.decisions).map(|decision| group_of(slots, decision.slot)).collect();
        changing.retain(|group| !groups.blocked.contains(group));
        changing.sort_unstable();
        changing.dedup();
        changing.truncate(if groups.isolate { 1 } else { usize::MAX });
        let record = target.record(&rule.id.record_key);
        let writer = Writer {
            decisions: &self.decisions,
            rule,
            slots,
            target,
            record,
            layout,
            changing,
            last_shrunk: Cell::new(None),
        };
        let may_tidy = !groups.blocked.contains(&0);
        if let Some(request) = writer.trim().or_else(|| writer.disown()) {
            let write = Write { request, groups: vec![0], has_losses: false, may_skip_precondition: false };
            return may_tidy.then_some(write);
        }
        if writer.changing.is_empty() && !may_tidy {
            return None;
        }
        writer.patch().or_else(|| writer.apply())
    }

    /// The decisions whose change `write` makes.
    pub fn written<'a>(&'a self, slots: &'a [Slot], write: &'a Write) -> impl Iterator<Item = &'a Decision> {
        self.decisions.iter().filter(|decision| {
            match (&write.request, decision.change, group_of(slots, decision.slot)) {
                (Request::Trim { .. } | Request::Disown(_), ..)
                | (_, None, _)
                | (Request::Patch(_), Some(Action::Add | Action::Change), 0) => false,
                (.., group) => write.groups.contains(&group),
            }
        })
    }

    /// A key that `write` set, and that the server's answer does not have with that value.
    pub fn first_undone<'a>(&'a self, slots: &'a [Slot], write: &'a Write, answer: &Snapshot) -> Option<&'a Decision> {
        let written: Vec<_> = self.written(slots, write).collect();
        written.chunk_by(|a, b| a.slot == b.slot).find_map(|same| {
            let slot = slots.get(same[0].slot)?;
            let mut stored = Contents::read(slot, answer);
            stored.choose_taints(slot, same.iter().filter_map(|it| Some((&it.key, &it.owned_after.as_ref()?.value))));
            let stored = stored.entries;
            same.iter().copied().find(|Decision { key, owned_after: owned, .. }| {
                owned.as_ref().is_some_and(|owned| stored.get(key).is_none_or(|value| !same_value(value, &owned.value)))
            })
        })
    }

    /// The first path of the group that has a change to make.
    pub fn changing_path(&self, slots: &[Slot], group: Group) -> Option<&Str> {
        changes(&self.decisions).find(|it| group_of(slots, it.slot) == group).map(|it| &it.path)
    }
}

fn changes(decisions: &[Decision]) -> impl Iterator<Item = &Decision> {
    decisions.iter().filter(|decision| decision.change.is_some())
}

/// Whatever may restart pods is one group, so that they restart once.
fn group_of(slots: &[Slot], index: usize) -> Group {
    let rolls_out = |slot: &Slot| slot.destination.in_pod_template || slot.destination.needs_approval;
    match slots.get(index) {
        Some(slot) if rolls_out(slot) => slots.iter().position(rolls_out).unwrap_or(index),
        Some(slot) if !slot.destination.is_metadata() => index,
        _ => 0,
    }
}

struct Writer<'a> {
    decisions: &'a [Decision],
    rule: &'a Rule,
    slots: &'a [Slot],
    target: &'a Snapshot,
    /// The rule's, as the target has it.
    record: Option<String>,
    layout: &'a TargetLayout,
    /// The groups whose changes may be sent.
    changing: Vec<Group>,
    /// The last answer of `apply_can_shrink`, which is asked for one key of a slot after the other.
    last_shrunk: Cell<Option<(usize, bool)>>,
}

impl<'a> Writer<'a> {
    fn is_ours(&self, manager: &Manager) -> bool {
        manager.rule_id() == Some(&self.rule.id.text)
    }

    fn managers(&self) -> impl Iterator<Item = &'a Manager> {
        self.target.managers.iter().filter(|manager| self.is_ours(manager))
    }

    fn we_apply(&self, claim: &Claim) -> bool {
        self.managers().any(|manager| manager.applies && manager.owns(claim))
    }

    /// Whether the key would survive our leaving it out of an apply.
    fn has_other_owner(&self, claim: &Claim) -> bool {
        self.target.managers.iter().any(|manager| manager.owns(claim) && !(manager.applies && self.is_ours(manager)))
    }

    fn slot(&self, decision: &Decision) -> &'a Slot {
        &self.slots[decision.slot]
    }

    fn claim(&self, decision: &Decision) -> Claim {
        self.slot(decision).claim(&decision.key)
    }

    fn group(&self, decision: &Decision) -> Group {
        group_of(self.slots, decision.slot)
    }

    fn record_claim(&self) -> Claim {
        Claim::on_key(Path::annotations(), &self.rule.id.record_key)
    }

    /// That of a request which carries out the decisions for which `is_done`.
    fn edit(&self, is_done: impl Fn(&Decision) -> bool) -> Edit<'a> {
        let of =
            |decision| if is_done(decision) { KeyEdit::carrying_out(decision) } else { KeyEdit::leaving(decision) };
        Edit { slots: self.slots, layout: self.layout, keys: self.decisions.iter().map(of).collect() }
    }

    fn is_record_current(&self, record: Option<&str>) -> bool {
        record == self.record.as_deref() || (record.is_none() && self.layout.record != RecordState::Ours)
    }

    fn trim(&self) -> Option<Request> {
        let kept =
            || self.decisions.iter().filter(|decision| decision.owned_after.is_some() || decision.change.is_some());
        if kept().next().is_none() {
            let claims: Vec<_> = self.managers().flat_map(|manager| manager.claims.iter().cloned()).collect();
            let removes_record = !self.is_record_current(None);
            let is_needed = removes_record || self.managers().next().is_some();
            return is_needed.then_some(Request::Trim { claims, removes_record });
        }
        let mut legitimate: Vec<_> = kept().map(|decision| self.claim(decision)).chain([self.record_claim()]).collect();
        legitimate.sort();
        let is_entry =
            |claim: &Claim| claim.key().is_some() && self.slots.iter().any(|slot| *slot.path().text() == claim.parent);
        let strays = self.managers().flat_map(|manager| {
            let is_stray = |claim: &&Claim| match (manager.applies, is_entry(claim)) {
                (true, true) => !self.has_other_owner(claim),
                (applies, is_entry) => applies || is_entry,
            };
            let unexplained = manager.claims.iter().filter(|claim| legitimate.binary_search(claim).is_err());
            unexplained.filter(is_stray).cloned().collect::<Vec<_>>()
        });
        let mut strays: Vec<_> = strays.collect();
        // Leaving a field out of an apply altogether can turn it into a null, which the server refuses.
        let fields = self.slots.iter().enumerate().filter(|(_, slot)| !slot.destination.is_metadata());
        for (_, slot) in fields.filter(|(index, _)| !kept().any(|decision| decision.slot == *index)) {
            let applied = self.managers().filter(|manager| manager.applies).flat_map(|manager| &manager.claims);
            strays.extend(applied.filter(|claim| claim.parent == *slot.path().text()).cloned());
        }
        (!strays.is_empty()).then_some(Request::Trim { claims: strays, removes_record: false })
    }

    /// It goes first, since the next apply takes the record from whoever restored it. That is all that tells such a
    /// manager from one who has set the key.
    fn disown(&self) -> Option<Request> {
        let is_unmanaged = |d: &&Decision| {
            [&d.owned_before, &d.owned_after].iter().all(|it| it.as_ref().is_some_and(|it| it.is_unmanaged))
        };
        let is_owned =
            |claim: &Claim| self.target.managers.iter().any(|it| it.owns(claim) && (!it.is_rule || self.is_ours(it)));
        let claims: Vec<_> =
            self.decisions.iter().filter(is_unmanaged).map(|d| self.claim(d)).filter(is_owned).collect();
        (!claims.is_empty()).then_some(Request::Disown(claims))
    }

    /// Whether an apply that leaves the key out removes it, and nothing else.
    fn apply_can_remove(&self, slot: usize, claim: &Claim) -> bool {
        self.we_apply(claim) && !self.has_other_owner(claim) && self.apply_can_shrink(slot)
    }

    /// Whether an apply would leave the map, or the keys in it that have no manager.
    fn apply_can_shrink(&self, slot: usize) -> bool {
        if let Some((_, answer)) = self.last_shrunk.get().filter(|(last, _)| *last == slot) {
            return answer;
        }
        let map = &self.slots[slot];
        let mut here = self.decisions.iter().filter(|decision| decision.slot == slot);
        let is_managed = |key: &Str| {
            let claim = Claim::on_key(map.path(), key);
            self.target.managers.iter().any(|manager| manager.owns(&claim))
        };
        let answer = here.any(|decision| decision.owned_after.as_ref().is_some_and(|owned| !owned.is_unmanaged))
            || (map.destination.is_metadata()
                && self.layout.contents[slot].entries.iter().all(|(key, _)| is_managed(key)));
        self.last_shrunk.set(Some((slot, answer)));
        answer
    }

    fn needs_patch(&self, decision: &Decision) -> bool {
        !self.slot(decision).schema.is_granular_map
            || self.uses_up_approval(decision)
            || (decision.change == Some(Action::Remove) && !self.apply_can_remove(decision.slot, &self.claim(decision)))
    }

    fn uses_up_approval(&self, decision: &Decision) -> bool {
        self.slot(decision).destination.needs_approval && Approval::of(self.target) == Approval::Once
    }

    fn patch(&self) -> Option<Write> {
        const ANNOTATIONS: usize = 1;
        let sendable = changes(self.decisions).filter(|d| self.changing.contains(&self.group(d)));
        let mut groups: Vec<_> = sendable.filter(|d| self.needs_patch(d)).map(|d| self.group(d)).collect();
        let is_last = self.decisions.iter().all(|decision| decision.owned_after.is_none());
        if is_last && !self.is_record_current(None) && !self.apply_can_remove(ANNOTATIONS, &self.record_claim()) {
            groups.extend(&self.changing);
        }
        // Each change of a spec may set off an operation in the cloud, so the other fields go along.
        if groups.iter().any(|group| *group != 0) {
            groups.extend(self.changing.iter().filter(|group| **group != 0));
        }
        groups.sort_unstable();
        groups.dedup();
        if groups.is_empty() {
            return None;
        }
        // Labels and annotations are only ever removed here: an apply sets them.
        let edit = self.edit(|decision| match self.group(decision) {
            0 => decision.change == Some(Action::Remove) && groups.contains(&0),
            group => groups.contains(&group),
        });
        let mut body = edit.merge_patch();
        if edit.written().any(|key| self.uses_up_approval(key.decision)) {
            put(&mut body, Path::annotations(), Some(ALLOW_ROLLOUT), Value::Null);
        }
        // A patch that only removes gives us no claim, unless it rewrites the record. The apply after it does that.
        let record = edit.record(self.record.as_deref());
        if !self.is_record_current(record.as_deref()) && (record.is_none() || groups != [0]) {
            put(&mut body, Path::annotations(), Some(&self.rule.id.record_key), json!(record));
        }
        let has_losses = edit.has_losses();
        Some(Write { request: Request::Patch(body), groups, has_losses, may_skip_precondition: false })
    }

    fn apply(&self) -> Option<Write> {
        let mut waiting: Vec<_> = changes(self.decisions).map(|d| self.group(d)).collect();
        waiting.dedup();
        let is_done = |d: &Decision| self.changing.contains(&self.group(d)) || !waiting.contains(&self.group(d));
        let edit = self.edit(is_done);
        let record = edit.record(self.record.as_deref());
        let mut body = json!({});
        let mut applied = Vec::new();
        let mut takes_claim = false;
        for &KeyEdit { decision, owned, .. } in &edit.keys {
            let claim = self.claim(decision);
            let stays_unmanaged = decision.change.is_none() && owned.is_some_and(|owned| owned.is_unmanaged);
            // Where there are no managers, the first apply by anyone gives every key to one. Ours can then be disowned.
            takes_claim |= stays_unmanaged && self.target.managers.is_empty() && record.is_some();
            if let Some(owned) = owned
                && ((is_done(decision) && self.slot(decision).schema.is_granular_map && !stays_unmanaged)
                    || self.we_apply(&claim))
            {
                put(&mut body, self.slot(decision).path(), Some(&decision.key), json!(owned.value));
                // When another rule has repaired a key that both own, only its manager has the key.
                let is_only_theirs = !self.managers().any(|manager| manager.owns(&claim))
                    && self.target.managers.iter().any(|manager| manager.is_rule && manager.owns(&claim));
                takes_claim |= decision.owned_before.is_none() || (is_only_theirs && decision.wanted.is_some());
                applied.push(claim);
            }
        }
        if let Some(record) = &record {
            put(&mut body, Path::annotations(), Some(&self.rule.id.record_key), json!(record));
            applied.push(self.record_claim());
        }
        applied.sort();
        let mut claims = self.managers().filter(|manager| manager.applies).flat_map(|manager| &manager.claims);
        let drops_claim = claims.any(|claim| applied.binary_search(claim).is_err());
        if self.changing.is_empty() && !takes_claim && !drops_claim && self.is_record_current(record.as_deref()) {
            return None;
        }
        Some(Write {
            request: Request::Apply(body),
            groups: if self.changing.is_empty() { vec![0] } else { self.changing.clone() },
            has_losses: edit.has_losses(),
            may_skip_precondition: self.may_skip_precondition(&edit, record.as_deref()),
        })
    }

    /// See [`Write::may_skip_precondition`].
    fn may_skip_precondition(&self, edit: &Edit, record: Option<&str>) -> bool {
        let may_change =
            |claim: &Claim, is_present: bool| !self.has_other_owner(claim) && (!is_present || self.we_apply(claim));
        let is_safe = |&KeyEdit { decision, owned, is_written }: &KeyEdit| {
            let (before, destination) = (decision.owned_before.as_ref(), &self.slot(decision).destination);
            if before.is_none() && owned.is_none() {
                return true;
            }
            let is_handover = decision.is_offered_to_us || before.into_iter().chain(owned).any(|it| it.offered);
            let leaves_found_key = owned.is_none() && !is_written && before.is_some_and(|it| it.found.is_some());
            let may_roll_out = destination.in_pod_template || destination.needs_approval;
            !(is_handover || leaves_found_key || may_roll_out)
                && (!is_written || may_change(&self.claim(decision), decision.current.is_some()))
        };
        let has_record = self.target.annotations.get(&self.rule.id.record_key).is_some();
        (self.is_record_current(record) || may_change(&self.record_claim(), has_record))
            && edit.keys.iter().all(is_safe)
    }
}
