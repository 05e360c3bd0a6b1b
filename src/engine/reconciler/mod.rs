//! All target sets and all schedulers of the leader.

mod ledgers;
mod queue;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use queue::PlanQueue;

use super::{
    Effect, PendingWrite,
    change::ChangeEntry,
    evaluator::Scene,
    progress::Progress,
    set::{SetState, object_id},
    target::Target,
    write::revision_of,
};
use crate::{
    cache::{ObjectEvent, Role, TargetSetId},
    cluster::{RetryClass, WriteError, jitter},
    limits::Ledger,
    object::{ObjectKey, Snapshot, Str},
    plan::Write,
    rule::SecretKey,
    scheduler::{Answer, COSTLY_PLAN, Party, Shares, Timers, Turn, WriteLimits, WriteScheduler},
    view::{Planned, RuleRegistry, RuleView, TargetSet},
};

/// How many targets a round plans before the watches and the answers get their turn. That is about a millisecond.
const PLANS_PER_ROUND: usize = 32;
/// What the smallest plan takes.
const STEPS_PER_PLAN: usize = 500;

/// `None` is the operator's own.
type ClusterKey = Option<SecretKey>;

pub struct Reconciler {
    /// The rules whose status may have changed, by id.
    pub changed_rules: BTreeSet<Str>,
    /// How many targets are behind, in all sets.
    pub backlog: i64,
    /// How many the last round made.
    pub plans: u64,
    pub shares: Shares,
    /// By how many bytes what is kept for tenants' targets has grown, since that was last taken.
    pub tenants_growth: usize,
    /// What the plans of this round have taken.
    round_time: Duration,
    random: fastrand::Rng,
    limits: WriteLimits,
    sets: BTreeMap<TargetSetId, SetState>,
    schedulers: BTreeMap<ClusterKey, WriteScheduler>,
    by_rule: BTreeMap<Str, RuleState>,
    ledger_timers: Timers<Str>,
    to_plan: PlanQueue,
    set_timers: Timers<TargetSetId>,
    /// When each cluster may have a turn to give.
    cluster_timers: Timers<ClusterKey>,
}

struct RuleState {
    party: Party,
    sets: Vec<TargetSetId>,
    ledger: Ledger,
    /// From when the ledger may be settled again.
    rested_at: Instant,
    /// Since when every attempt to settle the ledger has found unplanned events.
    busy_since: Option<Instant>,
}

impl Reconciler {
    pub fn new(limits: WriteLimits, shares: Shares, random: fastrand::Rng) -> Self {
        Self {
            changed_rules: BTreeSet::new(),
            backlog: 0,
            plans: 0,
            shares,
            tenants_growth: 0,
            round_time: Duration::ZERO,
            random,
            limits,
            sets: BTreeMap::new(),
            schedulers: BTreeMap::new(),
            by_rule: BTreeMap::new(),
            ledger_timers: Timers::default(),
            to_plan: PlanQueue::default(),
            set_timers: Timers::default(),
            cluster_timers: Timers::default(),
        }
    }

    /// Every change of a set goes through here, so that its timer, its turn to plan and its status follow.
    fn update<T>(&mut self, id: TargetSetId, now: Instant, change: impl FnOnce(&mut SetState) -> T) -> Option<T> {
        self.update_with_ledger(id, now, |state, _| change(state))
    }

    fn update_with_ledger<T>(
        &mut self,
        id: TargetSetId,
        now: Instant,
        change: impl FnOnce(&mut SetState, &mut Ledger) -> T,
    ) -> Option<T> {
        let state = self.sets.get_mut(&id)?;
        let RuleState { ledger, rested_at, .. } = self.by_rule.get_mut(&state.rule)?;
        self.ledger_timers.set_at_latest(&state.rule, *rested_at);
        let backlog_before = state.targets.backlog.all;
        let bytes_before = state.targets.bytes() + ledger.bytes();
        let result = change(state, ledger);
        self.backlog += state.targets.backlog.all - backlog_before;
        if state.party.is_tenant() {
            self.tenants_growth += (state.targets.bytes() + ledger.bytes()).saturating_sub(bytes_before);
        }
        self.to_plan.add(id, state, now);
        let behind_since = state.targets.backlog.behind_since.oldest();
        let passed = state.waits.deadlines(behind_since).filter(|deadline| *deadline <= now).count();
        // Past a deadline, the counts follow every change of the backlog.
        if state.targets.is_changed || state.passed_deadlines + passed > 0 {
            self.changed_rules.insert(state.rule.clone());
        }
        state.targets.is_changed = false;
        state.passed_deadlines = passed;
        let wake_at =
            state.waits.deadlines(behind_since).filter(|deadline| now < *deadline).chain(state.targets.wake_at());
        if let Some(time) = wake_at.min() {
            self.set_timers.set_at_latest(&id, time);
        }
        Some(result)
    }

    /// To be called whenever a rule's view has changed, and whenever `may_write` may give another answer.
    pub fn rule_changed(&mut self, view: &RuleView, may_write: impl Fn(&TargetSet) -> bool, now: Instant) {
        let (rule, object) = (view.rule(), &view.live.object);
        let state = self.by_rule.entry(rule.id.text.clone()).or_insert_with(|| {
            let ledger = Ledger::new(object, rule, self.random.u64(..), now);
            RuleState { party: Party::of(rule), sets: Vec::new(), ledger, rested_at: now, busy_since: None }
        });
        state.ledger.rule_revised(object, rule, now);
        // A fleet may have no set left that would ask for the ledger to be settled.
        self.ledger_timers.set_at_latest(&rule.id.text, state.rested_at);
        let mut dropped = std::mem::replace(&mut state.sets, view.sets.iter().map(|set| set.id).collect());
        dropped.retain(|id| view.set(*id).is_none());
        self.take_in_phases(view, view.sets.iter(), !dropped.is_empty(), may_write, now);
        self.drop_sets(&dropped);
    }

    /// If only the phases of `sets` may have changed, this can take the place of [`rule_changed`](Self::rule_changed).
    pub fn take_in_phases<'a>(
        &mut self,
        view: &RuleView,
        sets: impl Iterator<Item = &'a TargetSet>,
        has_dropped: bool,
        may_write: impl Fn(&TargetSet) -> bool,
        now: Instant,
    ) {
        let (rule, mut is_changed) = (view.rule(), has_dropped);
        // For each set, the changed ones that may share objects with it.
        let mut overlapping: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for set in sets {
            self.sets.entry(set.id).or_insert_with(|| SetState::new(rule, set));
            let has_new_phase = self.update_with_ledger(set.id, now, |state, ledger| {
                state.look_for_unchecked_keys(view, set, ledger);
                state.take_in_phase(rule, set, may_write(set), now)
            });
            if has_new_phase == Some(true) {
                is_changed = true;
                let others = view.sets_that_may_have(set, set.targets.objects().within(None).map(|it| &**it));
                for other in others.into_iter().filter(|other| other.id != set.id) {
                    overlapping.entry(other.id).or_default().push(set);
                }
            }
        }
        for set in view.sets.iter().filter(|_| is_changed) {
            let others = overlapping.remove(&set.id).unwrap_or_default();
            if !others.is_empty() || self.sets.get(&set.id).is_some_and(|state| state.has_deferred) {
                self.update(set.id, now, |state| state.reconsider_overlap(rule, set, &others, now));
            }
        }
    }

    pub fn forget_rule(&mut self, id: &str) {
        let Some(rule) = self.by_rule.remove(id) else { return };
        self.drop_sets(&rule.sets);
        self.shares.forget(&rule.party);
    }

    /// The memory that is kept for the rule's targets.
    pub fn bytes(&self, rule: &str) -> usize {
        let Some(RuleState { sets, ledger, .. }) = self.by_rule.get(rule) else { return 0 };
        ledger.bytes() + sets.iter().filter_map(|id| self.sets.get(id)).map(|set| set.targets.bytes()).sum::<usize>()
    }

    fn drop_sets(&mut self, sets: &[TargetSetId]) {
        for id in sets {
            let Some(state) = self.sets.remove(id) else { continue };
            self.backlog -= state.targets.backlog.all;
            if let Some(rule) = self.by_rule.get_mut(&state.rule) {
                rule.ledger.forget(*id);
            }
            self.set_timers.set(id, None);
            let is_unused = self.sets.values().all(|other| other.cluster != state.cluster);
            if is_unused && self.schedulers.get(&state.cluster).is_some_and(WriteScheduler::is_idle) {
                self.schedulers.remove(&state.cluster);
            }
        }
    }

    pub fn object_changed(&mut self, rules: &RuleRegistry, event: &ObjectEvent, now: Instant) {
        let Some((view, set)) = rules.set(event.tag.set) else { return };
        let versions = [event.old.as_deref(), event.new.as_deref()];
        if event.tag.role != Role::Targets {
            self.update_with_ledger(set.id, now, |state, ledger| {
                if let (Role::Sources(_), [Some(old), new]) = (event.tag.role, versions)
                    && new.is_none_or(|new| new.uid != old.uid)
                {
                    ledger.forget_source(&old.uid);
                }
                state.other_changed(view.rule(), set, event.tag.role, versions, now);
            });
            return;
        }
        if let [Some(old), Some(new)] = versions
            && event.is_relisted
            && old.resource_version != new.resource_version
        {
            self.update(set.id, now, |state| state.forget_claims([new.key.clone()], now));
        }
        let object = versions.into_iter().flatten().next().map(|object| object_id(set, &object.key));
        let scheduler = self.sets.get(&set.id).and_then(|state| self.schedulers.get(&state.cluster));
        let is_ours = scheduler.zip(object).is_some_and(|(scheduler, object)| scheduler.is_writing(object));
        self.update(set.id, now, |state| state.target_changed(view.rule(), set, versions, is_ours, now));
    }

    pub fn rival_changed(&mut self, rules: &RuleRegistry, rival: &str, now: Instant) {
        let contested = self.sets.iter().filter(|(_, state)| state.targets.tally.with_rivals > 0);
        for id in contested.map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some((view, set)) = rules.set(id).filter(|(view, _)| *view.rule().id.text != *rival) {
                self.update(id, now, |state| state.rival_changed(view.rule(), set, rival, now));
            }
        }
    }

    pub fn sources_confirmed(&mut self, set: TargetSetId, now: Instant) {
        self.update(set, now, |state| state.targets.sources_confirmed(now));
    }

    /// One round. Writes go between plans, so that the server has work while a long pass is being counted.
    pub fn work(&mut self, rules: &RuleRegistry, now: Instant) -> Vec<Effect> {
        for id in std::iter::from_fn(|| self.set_timers.pop_due(now)).collect::<Vec<_>>() {
            self.update(id, now, |state| state.targets.fire_timers(now));
        }
        self.plans = 0;
        self.round_time = Duration::ZERO;
        let mut writes = Vec::new();
        // Whoever may make only one plan after each rest must get to write too.
        let first = usize::from(self.random.bool());
        for turn in first..first + 2 * PLANS_PER_ROUND {
            if turn % 2 == 0 {
                self.plan_next(rules, now);
            } else if let Some(write) = self.next_write(rules, now) {
                writes.push(Effect::WriteTarget(Box::new(write)));
            }
            let has_more = self.to_plan.is_ready(now) || self.cluster_timers.next().is_some_and(|time| time <= now);
            if self.round_time > COSTLY_PLAN || !has_more {
                break;
            }
        }
        writes
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let timers = [self.set_timers.next(), self.cluster_timers.next(), self.ledger_timers.next()];
        timers.into_iter().chain([self.to_plan.ready_at]).flatten().min()
    }

    pub fn has_work(&self) -> bool {
        !self.changed_rules.is_empty()
    }

    fn plan(&mut self, scene: Scene, key: &ObjectKey, now: Instant) -> Option<(Planned, Write)> {
        let set = scene.set;
        self.plans += 1;
        self.shares.start();
        let group_bytes = set.group_bytes();
        let write = self.update_with_ledger(set.id, now, |state, ledger| state.plan(scene, ledger, key, now))?;
        let state = self.sets.get(&set.id)?;
        if state.targets.backlog.all == 0 {
            set.forget_groups();
        } else if state.party.is_tenant() {
            self.tenants_growth += set.group_bytes().saturating_sub(group_bytes);
        }
        self.round_time += self.shares.charge_plan(&state.party, STEPS_PER_PLAN + state.steps, now);
        write
    }

    /// Plans one target, and asks for a turn if it needs a write.
    fn plan_next(&mut self, rules: &RuleRegistry, now: Instant) {
        let Some(id) = self.to_plan.next(&mut self.sets, &self.shares, now) else { return };
        let key = self.sets.get_mut(&id).and_then(|state| state.targets.next_unplanned());
        let (Some(scene), Some(key)) = (Scene::of(rules, id), key) else { return };
        let write = self.plan(scene, &key, now);
        if write.is_some() {
            self.ask_for_turn(scene.set, key, now);
        }
    }

    fn ask_for_turn(&mut self, set: &TargetSet, key: ObjectKey, now: Instant) {
        let Some(state) = self.sets.get_mut(&set.id) else { return };
        let Some(cause) = state.targets.update(&key, |target| target.ask().then_some(target.cause)) else { return };
        let turn = Turn { party: state.party.clone(), set: set.id, cause, object: object_id(set, &key), key };
        let cluster = &state.cluster;
        self.schedulers.entry(cluster.clone()).or_insert_with(|| WriteScheduler::new(self.limits)).ask(turn);
        self.cluster_timers.set_at_latest(cluster, now);
    }

    /// Gives one turn. Its target is planned again, and may no longer need a write.
    fn next_write(&mut self, rules: &RuleRegistry, now: Instant) -> Option<PendingWrite> {
        let cluster = self.cluster_timers.pop_due(now)?;
        let scheduler = self.schedulers.get_mut(&cluster)?;
        let turn = scheduler.next_turn(&|party| self.shares.rests_until(party, now), now);
        self.cluster_timers.set(&cluster, if turn.is_some() { Some(now) } else { scheduler.wake_at(now) });
        let write = self.use_turn(rules, turn?, now)?;
        self.schedulers.get_mut(&cluster)?.start(&write.turn, write.planned.plan.bytes(), now);
        Some(write)
    }

    fn use_turn(&mut self, rules: &RuleRegistry, turn: Turn, now: Instant) -> Option<PendingWrite> {
        let scene @ Scene { view, set, .. } = Scene::of(rules, turn.set)?;
        let state = self.sets.get_mut(&set.id)?;
        let has_use = state.targets.update(&turn.key, Target::take_turn);
        if !has_use {
            return None;
        }
        if !state.is_active {
            self.update(set.id, now, |state| state.targets.touch(&turn.key, None, now));
            return None;
        }
        let (planned, write) = self.plan(scene, &turn.key, now)?;
        let revision = revision_of(&planned.target);
        let jitter = jitter(&mut self.random);
        let targets = &mut self.sets.get_mut(&set.id)?.targets;
        let behind_since = targets.get(&turn.key).and_then(|target| target.state.behind_since());
        let sent = targets.update(&turn.key, |target| target.start(&write, revision, jitter, now));
        Some(PendingWrite {
            rule: view.rule().clone(),
            store: Arc::clone(&set.targets),
            copies: rules.cache.copies(&set.targets, &planned.target),
            change: ChangeEntry::new(view, set, &planned, &write, turn.cause, sent.is_repair),
            planned,
            write,
            event_at: behind_since.unwrap_or(now),
            turn,
            sent,
        })
    }

    /// `answer` is the target as the server has stored it, if that is known. The events that it caused in the cache
    /// must have been passed in before. Returns what the write came to.
    pub fn answered(
        &mut self,
        rules: &RuleRegistry,
        write: &PendingWrite,
        answer: Result<Option<Arc<Snapshot>>, WriteError>,
        now: Instant,
    ) -> Result<(), WriteError> {
        let PendingWrite { turn, sent, .. } = write;
        let set = rules.set(turn.set).filter(|(view, _)| Arc::ptr_eq(view.rule(), &write.rule));
        let result = answer.and_then(|answer| set.zip(answer).map_or(Ok(()), |((_, set), it)| write.verify(set, &it)));

        if result.is_err() {
            write.store.await_revision(&turn.key);
        }

        let cluster = write.store.key.access.cluster().map(SecretKey::plain);
        let answer = match result.as_ref().map_err(|error| error.class) {
            Ok(()) => Answer::Written { sent_at: sent.attempt.sent_at },
            Err(RetryClass::NotBefore(time)) => Answer::NotBefore(time),
            Err(_) => Answer::Failed,
        };
        self.schedulers.get_mut(&cluster).into_iter().for_each(|scheduler| scheduler.finish(turn, answer, now));
        self.cluster_timers.set_at_latest(&cluster, now);

        self.update(turn.set, now, |state| {
            let result = result.as_ref().copied().map_err(|error| (error, write.circumstances(error)));
            state.targets.update(&turn.key, |target| target.answered(sent, result, now));
            if result.is_ok() {
                state.waits.written_at = Some(now);
                if let Some(cohort) = sent.retried_cohort {
                    state.targets.retry_worked(cohort, now);
                }
            }
        });
        result
    }

    pub fn progress(&self, view: &RuleView, now: Instant) -> Vec<Progress> {
        view.sets.iter().filter_map(|set| Some(Progress::new(set, self.sets.get(&set.id)?, now))).collect()
    }
}
