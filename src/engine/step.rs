//! The step.
//!
//! A round of work first takes in all the news. So no plan is made from a rule or a phase that is known to be out of date.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Effect, Effects, Input, Now, PendingWrite, Registration, Report, RuleUid, RuleWrite,
    lifecycle::{Lifecycle, Observed},
    reconciler::Reconciler,
};
use crate::{
    api::Operation,
    cache::{Cache, TargetSetId},
    cluster::{DeletionCheck, WriteError, jitter},
    limits::{LimitStatus, Minute},
    object::Str,
    rule::Installation,
    scheduler::{Shares, Stopwatch, Timers, WriteLimits},
    view::{Duty, LiveRule, RuleRegistry, RuleView, Share, TargetSet, ViewChange},
};

/// A change waits this long for the ones that follow from it, before the status is looked at.
const SETTLE: Duration = Duration::from_millis(100);
const DELETION_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// What it takes to pass an event on.
const STEPS_PER_EVENT: usize = 100;

pub struct Settings {
    pub installation: Installation,
    pub share: Share,
    pub limits: WriteLimits,
    pub seed: u64,
    pub stopwatch: Stopwatch,
}

pub struct Engine {
    rules: RuleRegistry,
    reconciler: Reconciler,
    /// By id.
    running: BTreeMap<Str, RunningRule>,
    /// When to look at each rule's finalizer and status.
    rule_timers: Timers<Str>,
    registration: Registration,
    random: fastrand::Rng,
    now: Now,
    effects: Vec<Effect>,
}

struct RunningRule {
    live: Arc<LiveRule>,
    lifecycle: Lifecycle,
    is_deletion_checked: bool,
}

impl RunningRule {
    fn may_write(&self, rules: &RuleRegistry, set: &TargetSet) -> bool {
        rules.is_current() && self.lifecycle.may_write(&self.live, &set.location, set.is_retired())
    }
}

impl Engine {
    /// The driver is to watch the rules of both kinds.
    pub fn new(cache: Arc<Cache>, settings: Settings, now: Now) -> Self {
        let mut random = fastrand::Rng::with_seed(settings.seed);
        Self {
            rules: RuleRegistry::new(cache, settings.installation, settings.share, Duty::Sync),
            reconciler: Reconciler::new(settings.limits, Shares::new(settings.stopwatch), random.fork()),
            running: BTreeMap::new(),
            rule_timers: Timers::default(),
            registration: Registration::NoWebhook,
            random,
            now,
            effects: Vec::new(),
        }
    }

    pub fn rules(&self) -> &RuleRegistry {
        &self.rules
    }

    /// The time of the last step.
    pub fn now(&self) -> Instant {
        self.now.instant
    }

    pub fn limit_status(&self, rule: &str) -> LimitStatus {
        self.reconciler.limit_status(rule)
    }

    /// Fails only if a watch has brought an object that cannot be read.
    pub fn step(&mut self, input: Input, now: Now) -> serde_json::Result<Effects> {
        // Events are ordered by their times, so no two steps may have the same time.
        self.now = Now { instant: now.instant.max(self.now.instant + Duration::from_nanos(1)), ..now };
        let now = self.now.instant;
        match input {
            Input::News(news) => {
                let was_ready = self.rules.is_ready();
                let tenant = self.rules.tenant_of(&news);
                self.on_time_of(tenant, |engine| engine.rules.take_in(news, now))?;
                if self.rules.is_ready() != was_ready {
                    self.effects.push(Effect::Report(Report::Ready(!was_ready)));
                }
            }
            Input::Timer => self.work(now),
            Input::TargetAnswer(write, answer) => self.target_answered(write, answer, now),
            Input::RuleAnswer(uid, result) => {
                let jitter = jitter(&mut self.random);
                if let Some(rule) = self.running.get_mut(&uid.id).filter(|rule| RuleUid::of(&rule.live) == uid) {
                    rule.lifecycle.answered(&result, jitter, now);
                    self.rule_timers.set_at_latest(&uid.id, now);
                }
            }
            Input::DeletionAnswer(rule, skips_cleanup) => self.deletion_checked(&rule, skips_cleanup, now),
            Input::Registration(registration) => {
                self.registration = registration;
                for (id, _) in self.running.iter().filter(|(_, rule)| rule.live.concerns_webhook()) {
                    self.rule_timers.set_at_latest(id, now + SETTLE);
                }
            }
        }

        let mut list: Vec<_> = self.rules.cache.take_effects().into_iter().map(Effect::Watch).collect();
        list.append(&mut self.effects);
        let has_work = self.rules.has_changes() || self.reconciler.has_work();
        let timers =
            self.reconciler.wake_at().into_iter().chain(self.rule_timers.next()).chain(self.rules.wake_at(now));
        Ok(Effects { list, wake_at: if has_work { Some(now) } else { timers.min() } })
    }

    /// Work that cannot wait for a turn. A tenant pays for it, and is stopped at once if it has taken too much.
    fn on_time_of<T>(&mut self, tenant: Option<String>, work: impl FnOnce(&mut Self) -> T) -> T {
        let Some(tenant) = tenant else { return work(self) };
        self.reconciler.shares.start();
        let result = work(self);
        self.reconciler.shares.charge_out_of_turn(&tenant, STEPS_PER_EVENT, self.now.instant);
        self.keep_budgets();
        result
    }

    fn keep_budgets(&mut self) {
        if let Some(tenant) = self.reconciler.shares.pop_offender(self.now.instant) {
            self.rules.stop_tenant(&tenant, self.now.instant);
        }
        let growth = std::mem::take(&mut self.reconciler.tenants_growth);
        self.rules.keep_budgets(growth, |rule| self.reconciler.bytes(rule), self.now.instant);
    }

    fn tenant_of(&self, change: &ViewChange) -> Option<String> {
        let rule = match change {
            ViewChange::Rule(id) | ViewChange::Rival(id) | ViewChange::Sets(id, _) => &self.rules.rivals.get(id)?.rule,
            ViewChange::Object(event) => self.rules.set(event.tag.set)?.0.rule(),
            ViewChange::Confirmed(_) => return None,
        };
        Some(rule.tenant.as_ref()?.namespace.clone())
    }

    fn work(&mut self, now: Instant) {
        self.rules.end_stops(|rule| self.reconciler.bytes(rule), now);
        self.take_in_changes(now);
        let writes = self.reconciler.work(&self.rules, now);
        self.effects.extend(writes);
        self.reconciler.settle_ledgers(&self.rules, Minute::of(self.now.time_of_day), now);
        while let Some(id) = self.reconciler.changed_rules.pop_first() {
            self.rule_timers.set_at_latest(&id, now + SETTLE);
        }
        while let Some(id) = self.rule_timers.pop_due(now) {
            self.advance_lifecycle(&id, now);
        }
        self.keep_budgets();
        let Reconciler { plans, backlog, .. } = self.reconciler;
        self.effects.push(Effect::Report(Report::Work { plans, backlog }));
        if let Some(id) = self.rules.dropped.take() {
            self.effects.push(Effect::Report(Report::RuleDropped(id)));
        }
        if self.rules.begins_list(now) {
            self.effects.push(Effect::RelistTenantRules);
        }
    }

    fn take_in_changes(&mut self, now: Instant) {
        while let Some(change) = self.rules.next_change() {
            self.on_time_of(self.tenant_of(&change), |engine| match change {
                ViewChange::Rule(id) => engine.rule_changed(&id, now),
                ViewChange::Rival(id) => engine.reconciler.rival_changed(&engine.rules, &id, now),
                ViewChange::Sets(id, sets) => engine.sets_changed(&id, &sets, now),
                ViewChange::Object(event) => engine.reconciler.object_changed(&engine.rules, &event, now),
                ViewChange::Confirmed(set) => engine.reconciler.sources_confirmed(set, now),
            });
        }
    }

    /// Brings the rule's state machines in step with its view.
    fn rule_changed(&mut self, id: &Str, now: Instant) {
        let view = self.rules.views.get(id);
        let uid = view.map(|view| RuleUid::of(&view.live));
        if self.running.get(id).is_some_and(|rule| Some(RuleUid::of(&rule.live)) != uid) {
            self.running.remove(id);
            self.reconciler.forget_rule(id);
            self.effects.push(Effect::Report(Report::RuleGone(id.clone())));
        }
        let Some(view) = view else { return };
        let live = &view.live;
        let new =
            || RunningRule { live: live.clone(), lifecycle: Lifecycle::new(live, now), is_deletion_checked: false };
        let rule = self.running.entry(id.clone()).or_insert_with(new);
        if live.is_edit_of(&rule.live) {
            rule.lifecycle.edited(now);
        }
        rule.live = live.clone();
        self.reconciler.rule_changed(view, |set| rule.may_write(&self.rules, set), now);
        self.rule_timers.set_at_latest(id, now + settling_time(view));
        if live.object.is_deleted() && live.has_work() && !rule.is_deletion_checked {
            rule.is_deletion_checked = true;
            self.effects.push(check_deletion(live, Duration::ZERO));
        }
    }

    fn sets_changed(&mut self, id: &Str, sets: &[TargetSetId], now: Instant) {
        let (Some(view), Some(rule)) = (self.rules.views.get(id), self.running.get(id)) else { return };
        let sets = sets.iter().filter_map(|id| view.set(*id));
        self.reconciler.take_in_phases(view, sets, false, |set| rule.may_write(&self.rules, set), now);
        self.rule_timers.set_at_latest(id, now + settling_time(view));
    }

    fn target_answered(&mut self, write: Box<PendingWrite>, answer: Result<&[u8], WriteError>, now: Instant) {
        let tenant = write.rule.tenant.as_ref().map(|tenant| tenant.namespace.clone());
        let answer = self.on_time_of(tenant, |_| answer.and_then(|json| write.cache_answer(json)));
        self.take_in_changes(now);
        let result = self.reconciler.answered(&self.rules, &write, answer, now);
        let admission = &write.rule.admission;
        let is_registered = admission.is_asked() || self.registration.covers(&write.rule.id.text);
        let is_guarded = admission.covers(Operation::Update) && is_registered;
        self.effects.push(Effect::Report(Report::Write { write, result, is_guarded }));
    }

    fn deletion_checked(&mut self, uid: &RuleUid, skips_cleanup: Option<bool>, now: Instant) {
        self.take_in_changes(now);
        let Some(rule) = self.running.get_mut(&uid.id).filter(|rule| RuleUid::of(&rule.live) == *uid) else { return };
        if let Some(skips_cleanup) = skips_cleanup {
            rule.lifecycle.deletion_checked(skips_cleanup);
        }
        if skips_cleanup != Some(true) {
            self.effects.push(check_deletion(&rule.live, DELETION_CHECK_INTERVAL));
        }
        self.rule_changed(&uid.id, now);
    }

    fn advance_lifecycle(&mut self, id: &Str, now: Instant) {
        let (Some(view), Some(rule)) = (self.rules.views.get(id), self.running.get_mut(id)) else { return };
        let live = &*view.live;
        let observed = Observed {
            live,
            sets: &self.reconciler.progress(view, now),
            clusters: view.cluster_health(),
            limits: self.reconciler.limit_status(id),
            guard: self.registration.guard(live),
            time: self.now.time_of_day,
        };
        let step = rule.lifecycle.next_action(&observed, now);
        self.rule_timers.set(id, step.wake_at);
        if let Some((reason, counts, totals)) = step.state {
            self.effects.push(Effect::Report(Report::Rule { id: id.clone(), reason, counts, totals }));
        }
        if let Some(action) = step.action {
            let write = RuleWrite { object: live.object.clone(), action };
            self.effects.push(Effect::WriteRule(RuleUid::of(live), Box::new(write)));
        }
    }
}

fn check_deletion(live: &LiveRule, after: Duration) -> Effect {
    let check = DeletionCheck::new(&live.rule, live.object.namespace());
    Effect::CheckDeletion { rule: RuleUid::of(live), check, after }
}

/// A status takes a look at every cluster, and those of a fleet change in bursts.
fn settling_time(view: &RuleView) -> Duration {
    if view.roster.is_empty() { Duration::ZERO } else { SETTLE }
}
