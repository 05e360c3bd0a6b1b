//! One target set as the leader works on it: which of its targets an event concerns, and their plans.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    evaluator::{Evaluator, Scene},
    outcome::{Class, Outcome},
    target::State,
    targets::TargetStates,
    waits::Waits,
    write::{PlanOf, digest, revision_of, short_digest},
};
use crate::{
    api::Reason,
    cache::{ClusterId, Role},
    limits::{Ledger, Sighting, set_digest},
    object::{ObjectKey, Snapshot, Str},
    plan::Write,
    rule::{Pairing, Rule, SecretKey, Yields},
    scheduler::{Cause, ObjectId, Party},
    view::{Affected, Evaluation, Phase, Planned, Relevance, RuleView, TargetSet, Witnesses},
};

pub(super) struct SetState {
    pub rule: Str,
    pub party: Party,
    /// However the rule finds its Secret.
    pub cluster: Option<SecretKey>,
    /// By which the status names it.
    pub digest: u32,
    pub targets: TargetStates,
    /// Whether its targets may be planned and written now.
    pub is_active: bool,
    pub waits: Waits,
    /// Whether it may have keys in the rule's name that the status knows nothing of. `None` until it can be read.
    pub has_unchecked_keys: Option<bool>,
    /// When the first pass of this generation began.
    first_pass_at: Option<Instant>,
    generation: u32,
    /// What the last pass over all targets went by. `None` until the first of this generation.
    pub passed_with: Option<(Phase, u32)>,
    /// The last phase other than `Loading`.
    known_phase: Option<Phase>,
    phase: Phase,
    pub witnesses: Option<Witnesses>,
    /// What the `where`s gave on objects that they did not select. Those have no outcome that could keep it.
    pub yields: Yields,
    /// It has left a target to another set, or waits for one.
    pub has_deferred: bool,
    /// It is among those that take turns to plan.
    pub is_queued: bool,
    /// What its last plan took.
    pub steps: usize,
    /// How many of its deadlines had passed when it was last looked at.
    pub passed_deadlines: usize,
}

pub(super) fn object_id(set: &TargetSet, key: &ObjectKey) -> ObjectId {
    ObjectId(digest((&set.location.kind.name, key)))
}

impl SetState {
    pub fn new(rule: &Rule, set: &TargetSet) -> Self {
        Self {
            rule: rule.id.text.clone(),
            party: Party::of(rule),
            cluster: set.location.cluster.as_ref().map(SecretKey::plain),
            digest: set_digest(&set.location),
            targets: TargetStates::default(),
            is_active: false,
            waits: Waits::default(),
            has_unchecked_keys: None,
            first_pass_at: None,
            generation: set.generation,
            passed_with: None,
            known_phase: None,
            phase: Phase::Loading,
            witnesses: None,
            yields: Yields::default(),
            has_deferred: false,
            is_queued: false,
            steps: 0,
            passed_deadlines: 0,
        }
    }

    /// Takes in the set's phase, and returns whether that has changed or the set was edited.
    ///
    /// A pause needs no pass afterwards, since a store that lists again reports what has changed as events.
    pub fn take_in_phase(&mut self, rule: &Rule, set: &TargetSet, may_write: bool, now: Instant) -> bool {
        let was_active = self.is_active;
        self.is_active = may_write && set.phase.is_working();
        if was_active && !self.is_active {
            for key in self.targets.keys(None, |_, target| target.key_states().is_some()) {
                self.targets.update(&key, |target| target.pause_offers(now));
            }
        }
        self.waits.update(set, self.is_active, now);
        // Its store may have been emptied, and then reports nothing of what has changed.
        if matches!(self.phase, Phase::Halted(_)) && set.phase != self.phase {
            self.forget_claims(self.targets.keys(None, |_, _| true), now);
        }
        let is_edited = self.generation != set.generation;
        self.generation = set.generation;
        let mut is_recovering = false;
        if set.phase != Phase::Loading {
            let earlier = self.known_phase.replace(set.phase.clone());
            is_recovering = earlier.is_some_and(|earlier| earlier != Phase::Working(None) && earlier != set.phase);
        }
        if is_edited || is_recovering {
            self.passed_with = None;
            self.witnesses = None;
            self.yields = Yields::default();
            self.first_pass_at = None;
        }
        let basis = (set.phase.clone(), set.silent_changes);
        if set.phase.is_working() && self.passed_with.as_ref() != Some(&basis) {
            let is_first = self.passed_with.replace(basis).is_none();
            self.witnesses = (set.phase == Phase::Working(None)).then(|| Witnesses::find(rule, set));
            self.begin_pass(rule, set, is_first, now);
        }
        let is_changed = is_edited || self.phase != set.phase;
        self.phase = set.phase.clone();
        is_changed
    }

    /// It must come before the status that adds the set to the inventory, so that a restart knows of such keys too.
    pub fn look_for_unchecked_keys(&mut self, view: &RuleView, set: &TargetSet, ledger: &mut Ledger) {
        if !set.phase.is_working() {
            return;
        }
        let server = set.targets.server().filter(|_| self.cluster.is_some());
        let has_moved = server.is_some_and(|server| ledger.meet_server(set.id, self.digest, &server));
        if self.has_unchecked_keys.is_some() && !has_moved {
            return;
        }
        let is_marked = |target: &Arc<Snapshot>| target.is_marked_by(&view.rule().id.text);
        let is_unlisted = view.live.inventory.entry_of(&set.location).is_none();
        let has_unchecked_keys = has_moved || (is_unlisted && set.targets.objects().within(None).any(is_marked));
        if has_unchecked_keys {
            ledger.meet_unchecked_keys();
        }
        self.has_unchecked_keys = Some(has_unchecked_keys);
    }

    pub fn forget_claims(&mut self, keys: impl IntoIterator<Item = ObjectKey>, now: Instant) {
        for key in keys {
            if self.targets.get(&key).is_some_and(|target| target.key_states().is_some()) {
                self.targets.update(&key, |target| {
                    target.forget_claims();
                    target.touch(None, now);
                });
            }
        }
    }

    /// Only in the first pass does the set stop counting as synced.
    fn begin_pass(&mut self, rule: &Rule, set: &TargetSet, is_first: bool, now: Instant) {
        self.first_pass_at.get_or_insert(now);
        for key in &self.all_keys(rule, set) {
            self.targets.update_with_outcome(key, |target| {
                target.is_unvisited |= is_first;
                target.unblock();
                target.touch(Some(Cause::Pass), now);
                let is_new =
                    target.outcome.class == Class::Unmatched && set.target(key).is_some_and(|o| set.selects(&o));
                (is_new.then(|| Outcome { class: Class::Pending, ..target.outcome.clone() }), ())
            });
        }
        self.targets.is_changed = true;
    }

    /// A target that was wiped may no longer concern the rule, and still be remembered.
    fn all_keys(&self, rule: &Rule, set: &TargetSet) -> Vec<ObjectKey> {
        let mut keys = self.targets.keys(None, |_, _| true);
        keys.extend(set.concerned(rule).into_iter().filter(|key| self.targets.get(key).is_none()));
        keys
    }

    /// Which set an object belongs to depends on the others of its kind. `changed` are those with a new phase.
    pub fn reconsider_overlap(&mut self, rule: &Rule, set: &TargetSet, changed: &[&TargetSet], now: Instant) {
        if self.passed_with.is_none() {
            return;
        }
        self.has_deferred = false;
        for key in self.all_keys(rule, set) {
            let is_shared =
                || set.target(&key).is_some_and(|object| changed.iter().any(|other| other.copy_of(&object).is_some()));
            if self.targets.get(&key).is_none_or(|target| target.outcome.class == Class::Unmatched || is_shared()) {
                self.targets.touch(&key, Some(Cause::Pass), now);
            }
        }
    }

    /// `is_ours` says that metasync is writing the object. That event must not move it ahead of other work.
    pub fn target_changed(
        &mut self,
        rule: &Rule,
        set: &TargetSet,
        [old, new]: [Option<&Snapshot>; 2],
        is_ours: bool,
        now: Instant,
    ) {
        let (Some(object), Some(_)) = (new.or(old), &self.passed_with) else { return };
        if rule.pairing == Pairing::Itself {
            self.source_changed(rule, set, ClusterId::default(), &object.key);
        }
        let relevance = old.zip(new).map_or(Relevance::Relevant, |(old, new)| set.relevance(rule, old, new));
        let matters = match (self.targets.get(&object.key), relevance) {
            (Some(_), Relevance::Relevant) => true,
            (Some(target), Relevance::OtherKeys) => !target.is_plain(),
            (Some(target), Relevance::None) => target.awaits_revision(),
            (None, _) => relevance == Relevance::Relevant && new.is_some_and(|new| set.concerns(rule, new)),
        };
        if matters {
            let cause = Cause::Target(short_digest((object.key.namespace(), old.is_some())));
            self.targets.touch(&object.key, Some(cause).filter(|_| !is_ours), now);
        }
    }

    /// A source, a Namespace or an owner in between has changed.
    pub fn other_changed(
        &mut self,
        rule: &Rule,
        set: &TargetSet,
        role: Role,
        [old, new]: [Option<&Snapshot>; 2],
        now: Instant,
    ) {
        let (Some(object), Some(_)) = (new.or(old), &self.passed_with) else { return };
        let is_relabelled = old.map(|old| &old.labels) != new.map(|new| &new.labels);
        let is_wholesale = role == Role::SourceCluster || (matches!(role, Role::SourceNamespaces(_)) && is_relabelled);
        self.targets.is_changed |= role == Role::SourceCluster;
        if let Role::Sources(cluster) = role {
            self.source_changed(rule, set, cluster, &object.key);
        } else if let Some(witnesses) = self.witnesses.as_mut().filter(|_| is_wholesale) {
            *witnesses = Witnesses::find(rule, set);
            self.targets.is_changed = true;
        }
        self.touch_all(rule, set, set.affected(rule, role, old, new), Cause::Source(short_digest(&object.key)), now);
    }

    fn source_changed(&mut self, rule: &Rule, set: &TargetSet, cluster: ClusterId, source: &ObjectKey) {
        let Some(witnesses) = &mut self.witnesses else { return };
        self.targets.is_changed |= witnesses.update(rule, set, &(cluster, source.clone()));
    }

    /// Another rule matters only where it has left its mark, on a target or on its source.
    pub fn rival_changed(&mut self, rule: &Rule, set: &TargetSet, rival: &str, now: Instant) {
        let is_marked = |key: &ObjectKey| set.target(key).is_some_and(|object| object.is_marked_by(rival));
        let marked = self.targets.keys(None, |key, target| target.outcome.has_rivals && is_marked(key));
        for affected in [Affected::These(marked)].into_iter().chain(set.fed_through(rule, rival)) {
            self.touch_all(rule, set, affected, Cause::Pass, now);
        }
    }

    fn touch_all(&mut self, rule: &Rule, set: &TargetSet, affected: Affected, cause: Cause, now: Instant) {
        let keys = match affected {
            Affected::Selected(namespace) => {
                self.targets.keys(namespace.as_deref(), |_, target| target.outcome.class != Class::Unmatched)
            }
            Affected::These(keys) => keys,
        };
        for key in &keys {
            if self.targets.get(key).is_some() || set.target(key).is_some_and(|object| set.concerns(rule, &object)) {
                self.targets.touch(key, Some(cause), now);
            }
        }
    }

    /// Plans one target, and returns the write that may go now.
    pub fn plan(
        &mut self,
        scene: Scene,
        ledger: &mut Ledger,
        key: &ObjectKey,
        now: Instant,
    ) -> Option<(Planned, Write)> {
        let Scene { view, set, .. } = scene;
        let (rule, object, at) = (view.rule(), set.target(key), (set.id, key.clone()));
        let mut evaluator = Evaluator::new(scene, object.as_ref(), self.yields, now);
        let mut drops_absent_key = false;
        let write = self.targets.update_with_outcome(key, |target| {
            if let Some(object) = &object {
                target.identify(short_digest(&object.uid));
            }
            let is_new = target.acquaintance.is_new();
            // A loss is withheld until the ledger has seen just what it is.
            let earlier = ledger.clearance(&at);
            let mut evaluation = evaluator.evaluate(target, &|loss| earlier.allows(loss));
            let mut sighting = Sighting::of(self.digest, object.as_deref(), &evaluation, target.is_unvisited);
            let may_have_unseen_write = target.may_have_unseen_write(object.as_deref().map(revision_of));
            sighting.may_have_unseen_write = may_have_unseen_write;
            let clearance = ledger.enter(&at, &sighting, &mut target.acquaintance, now);
            if !rule.dry_run && sighting.losses.iter().any(|loss| earlier.allows(loss) != clearance.allows(loss)) {
                evaluation = evaluator.evaluate(target, &|loss| clearance.allows(loss));
            }
            self.has_deferred |= matches!(evaluation, Evaluation::LeftToAnother | Evaluation::Undecided);
            let (mut outcome, write) = match evaluation {
                Evaluation::Nothing | Evaluation::LeftToAnother => {
                    target.rest(false);
                    (Some(Outcome::default()), None)
                }
                Evaluation::Undecided => {
                    target.pause_offers(now);
                    target.rest(true);
                    let is_unknown = object.as_ref().is_some_and(|object| object.is_marked_by(&rule.id.text));
                    (Some(Outcome { needs_history: true, is_unknown, ..Outcome::default() }), None)
                }
                Evaluation::Planned(planned) if rule.dry_run => {
                    target.rest(false);
                    (Some(Outcome::new(&planned, Vec::new(), false, true)), None)
                }
                Evaluation::Planned(mut planned) => {
                    let delay = planned.plan.misses_source.then(|| missing_source_delay(view, is_new));
                    if let Some(until) = target.miss_source(delay, now).filter(|until| now < *until) {
                        planned.plan.put_off_missing_source(until);
                    }
                    drops_absent_key = planned.plan.drops_absent_key;
                    let key_states = std::mem::take(&mut planned.plan.key_states);
                    let next = target.planned(
                        &PlanOf { rule, set, planned: &planned, awaits_ledger: clearance.is_undecided },
                        key_states,
                        now,
                    );
                    if target.awaits_confirmation() {
                        set.request_source_confirmation(now);
                    }
                    let outcome =
                        next.outcome.map(|(notes, is_behind)| Outcome::new(&planned, notes, is_behind, false));
                    (outcome, next.write.map(|write| (*planned, write)))
                }
            };
            if let Some(outcome) = &mut outcome {
                outcome.needs_history |= may_have_unseen_write;
            }
            (outcome, write)
        });
        // Only a further plan tells the ledger that a loss is done, and no answer will bring one.
        if drops_absent_key && write.is_none() {
            self.targets.touch(key, None, now);
        }
        self.targets.is_changed |= self.yields != evaluator.yields;
        self.yields = evaluator.yields;
        self.steps = evaluator.steps;
        write
    }

    /// A target is planned only once its write is answered, and that may take long. The ledger needs its losses now.
    pub fn count_overtaken(&mut self, scene: Scene, ledger: &mut Ledger, now: Instant) {
        let set = scene.set;
        for key in self.targets.overtaken.clone() {
            let object = set.target(&key);
            let mut evaluator = Evaluator::new(scene, object.as_ref(), self.yields, now);
            self.targets.update(&key, |target| {
                let evaluation = evaluator.evaluate(target, &|_| false);
                let sighting = Sighting::of(self.digest, object.as_deref(), &evaluation, target.is_unvisited);
                // The write may bring further losses of the same cause, so the next plan is still the first after it.
                ledger.enter(&(set.id, key.clone()), &sighting, &mut target.acquaintance.clone(), now);
                if let State::Writing { overtaken_at, .. } = &mut target.state {
                    *overtaken_at = None;
                }
            });
        }
    }

    pub fn has_work(&self) -> bool {
        self.is_active && self.targets.has_unplanned()
    }

    /// Whether every target has been planned since the rule was started or edited.
    pub fn is_counted(&self) -> bool {
        let unplanned_since = self.targets.backlog.unplanned_since.oldest();
        self.first_pass_at.is_some_and(|start| unplanned_since.is_none_or(|since| start < since))
    }
}

/// A restart starts each delay again, but must not make a rule ready meanwhile that reports a missing source.
fn missing_source_delay(view: &RuleView, is_first_plan: bool) -> Duration {
    let is_reported =
        || view.live.object.status.problems.iter().any(|it| it.reason == Reason::SourceMissing.to_string());
    if is_first_plan && is_reported() { Duration::ZERO } else { view.rule().removal_delay }
}
