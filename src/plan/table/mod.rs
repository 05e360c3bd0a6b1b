//! The ownership table of `docs/ownership.md`, for one key.

mod contest;
mod fallback;
mod found;
mod lineage;
mod losses;
mod origin;
mod release;
mod retire;

use std::time::Instant;

use super::{
    Decision, Plan, PlanInput, Rival, Slot, TargetMatch, Verdict,
    claims::Claimants,
    contents::Contents,
    decision::Obstacle,
    key_states::{KeyState, OfferClock},
    rollout::Approval,
    want::Want,
};
use crate::{
    api::{Action, ConflictPolicy},
    object::{
        Path, Record, Str,
        record::{OwnedValue, RecordedKeys},
        same_value,
    },
    rule::Origin,
};

pub(super) struct Row<'a> {
    pub input: &'a PlanInput<'a>,
    pub index: usize,
    pub slot: &'a Slot,
    pub contents: &'a Contents,
    pub key: Str,
    pub claimants: Claimants<'a>,
    /// The rule's own.
    pub record: Option<&'a Record>,
    /// Whether no key that the rule owns on the target has been edited.
    pub is_intact: &'a dyn Fn() -> bool,
    /// The rules of a higher rank that may select the target.
    pub higher_rivals: &'a dyn Fn() -> &'a [&'a Rival],
}

/// The clocks of an unwanted key.
#[derive(Clone, Copy, Default)]
struct Delay {
    unwanted_since: Option<Instant>,
    offer: Option<OfferClock>,
    offers: bool,
}

enum Ruling {
    Own,
    Theirs(Str),
    Blocked(Obstacle),
}

impl Row<'_> {
    pub fn decide(&self, want: Want, plan: &mut Plan) {
        let mut decision = Decision {
            slot: self.index,
            path: self.slot.path().text().clone(),
            key: self.key.clone(),
            current: self.current().cloned(),
            wanted: None,
            owned_before: self.owned(),
            owned_after: None,
            is_offered_to_us: self.claimants.is_offered,
            falls_back: false,
            change: None,
            pending: None,
            verdict: Verdict::Released,
        };
        match want {
            Want::Value { value, origin, trail } => {
                let found = self.as_found(&value, &origin, &trail);
                let origin_uid = self.origin_uid(&value, &origin, &trail, plan);
                let source = self.source_id(&trail);
                plan.giving_successors.extend(self.giving_successor(source.as_ref()));
                let decide = if origin == Origin::Default { Self::fall_back } else { Self::pursue };
                decision.wanted = Some((value.clone(), origin));
                let recorded = self.claimants.recorded.and_then(|it| it.via.last());
                let has_other_source = recorded.zip(trail.last()).is_some_and(|(recorded, now)| recorded != now);
                decide(
                    self,
                    OwnedValue { value, trail, origin_uid, source, offered: false, found, is_unmanaged: false },
                    &mut decision,
                    plan,
                );
                plan.has_stale_trail |= has_other_source && decision.owned_after.is_some();
            }
            Want::Invalid(why) => self.keep(Verdict::Invalid(why), &mut decision, plan),
            Want::Ambiguous => self.keep(Verdict::Ambiguous, &mut decision, plan),
            Want::Retired => self.retire(&mut decision, plan),
            Want::Unwanted | Want::Returning if self.input.is_admission && self.claimants.ours => {
                self.keep(Verdict::Unwanted, &mut decision, plan);
            }
            Want::Returning if !self.claimants.ours => decision.verdict = Verdict::Returning,
            _ if !self.claimants.ours => return,
            Want::Disowned if matches!(self.input.target_match, TargetMatch::Orphaned) => {
                self.orphan(&mut decision, plan);
            }
            Want::Disowned => {}
            Want::Unwanted if matches!(self.input.target_match, TargetMatch::Deleted) && self.lacks_approval() => {}
            Want::Kept => self.keep(Verdict::KeptWithoutSource, &mut decision, plan),
            Want::AsCreated => self.keep(Verdict::AsCreated, &mut decision, plan),
            Want::Unknown => {
                decision.verdict = Verdict::Kept;
                self.wait_for_source(&mut decision, plan);
            }
            Want::Unwanted | Want::Returning => {
                decision.verdict = if matches!(want, Want::Returning) { Verdict::Returning } else { Verdict::Unwanted };
                self.let_go(&mut decision, plan);
            }
        }
        let is_on_target =
            decision.current.is_some() || decision.owned_after.is_some() || self.claimants.recorded.is_some();
        plan.needs_history |= self.claimants.ours && is_on_target && !self.slot.writes_now(&self.key);
        plan.decisions.push(decision);
    }

    /// Retains the key with no clock running.
    fn keep(&self, verdict: Verdict, decision: &mut Decision, plan: &mut Plan) {
        decision.verdict = verdict;
        self.retain(Delay::default(), decision, plan);
    }

    fn current(&self) -> Option<&Str> {
        self.contents.entries.get(&self.key)
    }

    fn has_value(&self, value: &Str) -> bool {
        self.current().is_some_and(|current| same_value(current, value)) || self.contents.repeats(&self.key, value)
    }

    fn key_state(&self) -> Option<&KeyState> {
        self.input.key_states.get(self.slot.path().text(), &self.key)
    }

    /// The key as an earlier plan kept it, unless the rule has written another value since: a write whose answer was
    /// lost, or that of a former leader, may be stored late.
    fn retained(&self) -> Option<OwnedValue> {
        let Some(KeyState::Retained { owned, .. }) = self.key_state() else { return None };
        let is_rewritten = !self.input.is_admission
            && self.claimants.is_managed
            && self.current().is_some()
            && !self.has_value(&owned.value)
            && (self.is_intact)();
        (self.claimants.ours && !is_rewritten).then(|| owned.clone())
    }

    /// The key as the target shows it to be owned.
    fn owned(&self) -> Option<OwnedValue> {
        let recorded = self.claimants.recorded;
        self.current().filter(|_| self.claimants.ours).map(|value| OwnedValue {
            value: value.clone(),
            trail: recorded.map(|it| it.via.clone()).unwrap_or_default(),
            origin_uid: recorded.and_then(|it| it.origin_uid.clone()),
            source: recorded.and_then(RecordedKeys::source),
            offered: recorded.is_some_and(|it| it.offered),
            found: self.found(),
            is_unmanaged: recorded.is_some_and(|it| it.unowned.contains_key(&self.key)),
        })
    }

    fn take(&self, owned: OwnedValue, decision: &mut Decision) {
        if !self.has_value(&owned.value) {
            decision.change = Some(if self.current().is_some() { Action::Change } else { Action::Add });
        }
        decision.owned_after = Some(OwnedValue { is_unmanaged: self.slot.is_unmanaged_by(self.input.rule), ..owned });
    }

    fn pursue(&self, owned: OwnedValue, decision: &mut Decision, plan: &mut Plan) {
        decision.verdict = match self.ruling(&owned.value) {
            Ruling::Own if self.withholds_change(&owned.value, decision, plan) => Verdict::Owned,
            Ruling::Own if self.awaits_limit_of_rival(&owned.value, decision) => Verdict::Owned,
            Ruling::Own => {
                if !self.gives_head_start(&owned.value, plan) {
                    if let Some(found) = &owned.found {
                        plan.key_states.set(&decision.path, &self.key, KeyState::Found(found.clone()));
                    }
                    self.take(owned, decision);
                }
                if decision
                    .owned_before
                    .as_ref()
                    .is_some_and(|it| !self.slot.schema.is_granular_map || (it.is_unmanaged && it.found.is_none()))
                {
                    plan.key_states.set(&decision.path, &self.key, KeyState::Recorded);
                }
                Verdict::Owned
            }
            Ruling::Theirs(manager) => {
                if self.input.is_admission {
                    let owned = OwnedValue { is_unmanaged: self.slot.is_unmanaged_by(self.input.rule), ..owned };
                    plan.key_states.set(&decision.path, &self.key, KeyState::Equal(owned));
                }
                if !self.is_controlled_label() && !self.slot.is_unmanaged_by(self.input.rule) {
                    plan.keeper = plan.keeper.take().or(self.claimants.applier.or(self.claimants.updater).cloned());
                }
                Verdict::Theirs(manager)
            }
            Ruling::Blocked(obstacle) => {
                if matches!(obstacle, Obstacle::Rule { .. }) {
                    plan.key_states.set(&decision.path, &self.key, KeyState::Lost { free_since: None });
                }
                let is_tie = matches!(obstacle, Obstacle::Rule { is_tie: true, .. });
                let is_quiet = self.input.rule.yields() && !is_tie;
                if is_quiet { Verdict::Yielded(obstacle) } else { Verdict::Conflict(obstacle) }
            }
        };
    }

    /// The first row that fits decides.
    fn ruling(&self, value: &Str) -> Ruling {
        let claimants = &self.claimants;
        if self.has_value(value) {
            let is_shared = !claimants.rivals.is_empty() || claimants.is_offered;
            return if is_shared || claimants.ours || self.is_of_request() || self.is_orphan() || self.is_adopted() {
                Ruling::Own
            } else {
                Ruling::Theirs(self.owner())
            };
        }
        if self.is_selector_key() {
            return Ruling::Blocked(Obstacle::Selector);
        }
        let repairing = claimants.repairing.iter().filter(|rival| !claimants.ours && rival.is_active());
        if let Some(obstacle) = self.unbeaten(claimants.rivals.iter().chain(repairing).copied(), value) {
            return Ruling::Blocked(obstacle);
        }
        let obstacle = match claimants.applier {
            Some(applier) if self.slot.schema.atomic.is_some() => Obstacle::WholeField(applier.clone()),
            _ if !claimants.rivals.is_empty() || self.current().is_none() => return Ruling::Own,
            None if claimants.ours || claimants.is_offered || self.is_adopted() => return Ruling::Own,
            _ if self.is_controlled_label() && !claimants.ours => {
                return Ruling::Blocked(Obstacle::Controller(self.owner()));
            }
            Some(declarer) if claimants.is_declared => Obstacle::Manifest(declarer.clone()),
            None if claimants.updater.is_none() && self.is_orphan() => Obstacle::Orphan,
            _ => Obstacle::Manager(self.owner()),
        };
        let is_forced = self.input.rule.conflict_policy == ConflictPolicy::Force || self.is_of_request();
        if is_forced { Ruling::Own } else { Ruling::Blocked(obstacle) }
    }

    /// Nobody else has a say in such a key, from the target's creation on.
    fn is_of_request(&self) -> bool {
        let is_orphaned = || self.contents.owners(self.slot, self.input.target.object, &self.key).is_empty();
        self.slot.is_of_request(&self.key) && (self.claimants.ours || self.input.request.is_some() || is_orphaned())
    }

    fn owner(&self) -> Str {
        self.claimants.applier.or(self.claimants.updater).cloned().unwrap_or_else(|| "another writer".into())
    }

    /// Other people's entries look orphaned too: in a list or an atomic map that a rule has patched and let go of, and
    /// on a controlled object that has lost all its managers.
    fn is_orphan(&self) -> bool {
        self.claimants.has_no_manager
            && self.slot.schema.is_granular_map
            && !(self.is_controlled_label() && self.input.target.object.managers.is_empty())
    }

    fn is_adopted(&self) -> bool {
        self.claimants.is_adoptable && !self.is_controlled_label()
    }

    fn is_controlled_label(&self) -> bool {
        let target = self.input.target;
        self.slot.path() == Path::labels()
            && (target.kind.is("", "Pod") || target.kind.is("apps", "ReplicaSet"))
            && target.object.is_controlled()
    }

    fn is_selector_key(&self) -> bool {
        let selector = self.contents.workload_selector(self.slot, self.input.target.object);
        selector.is_some_and(|selector| selector.uses(&self.key))
    }

    fn lacks_approval(&self) -> bool {
        self.slot.destination.needs_approval && Approval::of(self.input.target.object) == Approval::None
    }
}
