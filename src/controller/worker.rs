//! The task of one rule. It lives through edits, so that delays and outcomes do too.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use parking_lot::RwLock;
use tokio::{
    sync::{mpsc, watch},
    task::{JoinSet, yield_now},
    time::{sleep, sleep_until},
};
use tracing::Instrument;

use super::{
    Context,
    congestion::Congestion,
    delivery::{Failed, Receipt},
    departure::Departure,
    inventory,
    outcome::Class,
    reporter::Reporter,
    tracker::Tracker,
};
use crate::{
    api::DeletionPolicy,
    cache::{Event, Role, Tag},
    cluster::{Busy, Error, Permit, set_alone},
    object::Snapshot,
    survey::{Affected, LiveRule, Phase, Place, Survey},
};

/// How many targets or events one rule goes through before the others get their turn.
const BATCH: usize = 32;
const DEPARTURE_INTERVAL: Duration = Duration::from_secs(2);

/// A place and its targets.
pub struct Site<'a> {
    pub place: &'a Place,
    pub tracker: &'a Tracker,
}

impl Site<'_> {
    pub fn has_passed(&self) -> bool {
        self.tracker.has_passed()
    }

    /// Whether status can say how the place is doing.
    pub fn is_settled(&self) -> bool {
        self.has_passed() || matches!(self.place.phase, Phase::Halted(_) | Phase::Gone)
    }
}

struct Lane {
    tracker: Tracker,
    /// The place as the tracker last saw it.
    seen: (Phase, Option<u32>),
    /// Whether the finalizer and the inventory are stored, so that writing may begin.
    is_open: bool,
    admission: Admission,
    busy: Option<Busy>,
    congestion: Congestion,
}

enum Admission {
    None,
    Awaited,
    Granted(Option<Permit>),
}

enum Done {
    Admitted(u32, Option<Permit>),
    Delivered(Receipt, Result<bool, Failed>),
    Reported(Result<bool, Error>),
    Asked(Departure, Result<bool, Error>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leaving {
    No,
    Asking,
    CleansUp,
    JustGoes,
}

pub struct Worker {
    context: Arc<Context>,
    live: Arc<LiveRule>,
    survey: Arc<RwLock<Survey>>,
    /// By place.
    lanes: BTreeMap<u32, Lane>,
    reporter: Reporter,
    leaving: Leaving,
    jobs: JoinSet<Done>,
}

impl Worker {
    pub async fn run(context: Arc<Context>, mut rule: watch::Receiver<Arc<LiveRule>>) {
        let (events, mut inbox) = mpsc::unbounded_channel();
        let mut rivals = context.rivals_changed.subscribe();
        let live = rule.borrow_and_update().clone();
        let survey = Survey::new(&live, context.cache.clone(), context.installation.clone(), events);
        let mut worker = Self {
            survey: context.neighbours.admit(survey),
            reporter: Reporter::new(&live),
            lanes: BTreeMap::new(),
            leaving: Leaving::No,
            jobs: JoinSet::new(),
            context,
            live: live.clone(),
        };
        worker.on_rule(live);
        loop {
            let has_more = worker.advance();
            worker.report();
            let timers = worker.lanes.values().filter_map(|lane| lane.tracker.queue.next_timer());
            let wake_at = timers.chain(worker.reporter.due).min();
            let has_rivals = worker.lanes.values().any(|lane| lane.tracker.tally.with_rivals > 0);
            // In this order, so that no plan is made from a rule or a phase that is known to be out of date.
            tokio::select! {
                biased;
                Ok(()) = rule.changed() => {
                    let live = rule.borrow_and_update().clone();
                    worker.on_rule(live);
                }
                Some(done) = worker.jobs.join_next() => done.into_iter().for_each(|done| worker.on_done(done)),
                Some(event) = inbox.recv() => worker.on_event(event),
                Ok(()) = rivals.changed(), if has_rivals => {
                    for lane in worker.lanes.values_mut() {
                        lane.tracker.enqueue_known(None, |outcome| outcome.has_rivals);
                    }
                }
                () = yield_now(), if has_more => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now).into()), if wake_at.is_some() => {}
            }
            while let Ok(event) = inbox.try_recv() {
                worker.on_event(event);
            }
            if has_more {
                yield_now().await;
            }
        }
    }

    fn on_rule(&mut self, live: Arc<LiveRule>) {
        let is_edited =
            !Arc::ptr_eq(&self.live.rule, &live.rule) || self.live.object.is_deleted() != live.object.is_deleted();
        self.survey.write().update(&live);
        self.live = live;
        if is_edited {
            self.reporter.edited();
            for lane in self.lanes.values_mut() {
                lane.tracker.invalidate();
                lane.seen.1 = None;
            }
        }
        if self.live.object.is_deleted() && self.live.is_running() && self.leaving == Leaving::No {
            self.leaving = Leaving::Asking;
            self.ask(Departure::new(&self.live, &self.context.cache.clusters), Duration::ZERO);
        }
        self.follow_places();
        self.reporter.look_at(Instant::now());
    }

    fn ask(&mut self, departure: Departure, after: Duration) {
        self.jobs.spawn(async move {
            sleep(after).await;
            let answer = departure.just_goes().await;
            Done::Asked(departure, answer)
        });
    }

    /// Gives every place a lane, and starts a pass over each one whose phase has changed.
    fn follow_places(&mut self) {
        let (survey, live) = (&*self.survey.read(), &self.live);
        self.lanes.retain(|id, _| survey.place(*id).is_some());
        let stored = live.inventory(&self.context.installation);
        let mut changed_kinds = Vec::new();
        for place in &survey.places {
            let lane = self.lanes.entry(place.id).or_insert_with(|| Lane {
                tracker: Tracker::default(),
                seen: (Phase::Loading, None),
                is_open: false,
                admission: Admission::None,
                busy: None,
                congestion: Congestion::default(),
            });
            lane.is_open = match self.leaving {
                Leaving::No => {
                    live.rule.dry_run || (live.object.has_finalizer() && inventory::covers(&stored, &live.rule, place))
                }
                leaving => leaving == Leaving::CleansUp,
            };
            let (phase, revision) = std::mem::replace(&mut lane.seen, (place.phase.clone(), Some(place.revision)));
            if (&phase, revision) == (&place.phase, Some(place.revision)) {
                continue;
            }
            if phase.is_working() && phase != place.phase {
                lane.tracker.restart_delays();
            }
            if phase.trouble().is_some() && phase.trouble() != place.phase.trouble() {
                lane.tracker.invalidate();
            }
            changed_kinds.push(&place.location.kind.name);
            self.reporter.look_at(Instant::now());
        }
        // Which place an object belongs to depends on the phases of all that might have it.
        for place in survey.places.iter().filter(|place| changed_kinds.contains(&&place.location.kind.name)) {
            if let Some(lane) = self.lanes.get_mut(&place.id).filter(|_| place.phase.is_working()) {
                lane.tracker.begin_pass(survey, place);
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::State => {
                self.survey.write().refresh();
                self.follow_places();
            }
            Event::Object { tag, old, new } => self.on_object(tag, old.as_deref(), new.as_deref()),
        }
    }

    fn on_object(&mut self, tag: Tag, old: Option<&Snapshot>, new: Option<&Snapshot>) {
        let survey = self.survey.read();
        let (Some(place), Some(lane), Some(object)) =
            (survey.place(tag.place), self.lanes.get_mut(&tag.place), new.or(old))
        else {
            return;
        };
        let (rule, tracker, now) = (&survey.rule, &mut lane.tracker, Instant::now());
        if tag.role == Role::Targets && old.map(|old| &old.uid) != new.map(|new| &new.uid) {
            tracker.forget_past(&object.key);
        }
        // A place that is not working gets a whole pass when it is.
        if !place.phase.is_working() {
            return;
        }
        let affected = match tag.role {
            Role::Targets => Affected::These(vec![object.key.clone()]),
            role => place.affected(rule, role, old, new),
        };
        match affected {
            Affected::Selected(namespace) => {
                tracker.enqueue_known(namespace.as_deref(), |outcome| outcome.class != Class::Unmatched);
            }
            Affected::These(keys) => {
                let objects = place.targets.objects();
                for key in &keys {
                    if tracker.knows(key) || objects.get(key).is_some_and(|object| place.concerns(rule, object)) {
                        tracker.enqueue(key, now);
                    }
                }
            }
        }
    }

    fn on_done(&mut self, done: Done) {
        match done {
            Done::Admitted(place, permit) => {
                if let Some(lane) = self.lanes.get_mut(&place) {
                    lane.admission = Admission::Granted(permit);
                }
            }
            Done::Delivered(receipt, result) => {
                if let (Some(place), Some(lane)) =
                    (self.survey.read().place(receipt.place), self.lanes.get_mut(&receipt.place))
                {
                    if result.is_ok() {
                        lane.congestion.answered(receipt.sent_at.elapsed());
                    }
                    lane.tracker.sent(place, &receipt, result);
                }
            }
            Done::Reported(result) => self.reporter.written(result),
            Done::Asked(departure, answer) => {
                match answer {
                    Ok(true) => self.leaving = Leaving::JustGoes,
                    Ok(false) => self.leaving = Leaving::CleansUp,
                    Err(_) => {}
                }
                if self.leaving != Leaving::JustGoes {
                    // The spec may name other Secrets by now. The earlier ones stay open until the new ones are.
                    self.ask(Departure::new(&self.live, &self.context.cache.clusters), DEPARTURE_INTERVAL);
                }
                drop(departure);
                self.follow_places();
                self.reporter.look_at(Instant::now());
            }
        }
    }

    /// Plans a batch of each place's queue, and starts the writes. Returns whether more could be planned at once.
    fn advance(&mut self) -> bool {
        let (survey, rivals) = (self.survey.read(), self.context.rivals.read());
        let is_alone = rivals.len() == 1 && survey.places.len() == 1;
        set_alone(is_alone);
        let mut has_more = false;
        for place in &survey.places {
            let gate = &place.targets.cluster.gate;
            let writing = self.lanes.values().filter(|lane| lane.tracker.in_flight > 0);
            let under_way = self.lanes.get(&place.id).map_or(0, |lane| lane.tracker.in_flight);
            let share = gate.share(under_way, writing.filter_map(|lane| lane.busy.as_ref()));
            let Some(Lane { tracker, is_open, admission, busy, congestion, .. }) = self.lanes.get_mut(&place.id) else {
                continue;
            };
            let share = if gate.is_automatic() && !is_alone { congestion.narrow(share) } else { share };
            let spare = if is_alone { gate.spare(tracker.size()) } else { 0 };
            tracker.fire_timers(Instant::now());
            let can_go_on = |tracker: &Tracker, admission: &Admission| {
                *is_open
                    && place.phase.is_working()
                    && tracker.in_flight < share + spare
                    && !matches!(admission, Admission::Awaited)
            };
            for _ in 0..BATCH {
                let Some((key, since)) = can_go_on(tracker, admission).then(|| tracker.queue.pop()).flatten() else {
                    break;
                };
                let Some(delivery) = tracker.step(&survey, place, &rivals, &key, since) else { continue };
                let permit = match std::mem::replace(admission, Admission::None) {
                    Admission::Granted(permit) => permit,
                    _ if spare > 0 => gate.try_admit_spare().or_else(|| gate.try_admit()),
                    _ => gate.try_admit(),
                };
                // A write is planned when it can be sent, not before a wait that would leave it stale.
                if let Some(permit) = permit {
                    tracker.sending(&key);
                    let sent = delivery.send(self.context.cache.clusters.fence.clone(), permit);
                    self.jobs.spawn(sent.map(|(receipt, result)| Done::Delivered(receipt, result)).in_current_span());
                } else {
                    tracker.put_back(key, since);
                    *admission = Admission::Awaited;
                    let (gate, id) = (gate.clone(), place.id);
                    self.jobs.spawn(async move { Done::Admitted(id, gate.admit().await) });
                }
            }
            if matches!(admission, Admission::Granted(_)) {
                *admission = Admission::None;
            }
            if tracker.in_flight == 0 && tracker.queue.len() == 0 {
                *congestion = Congestion::default();
            }
            *busy = (tracker.in_flight > 0).then(|| gate.busy());
            has_more |= tracker.queue.len() > 0 && can_go_on(tracker, admission);
            if std::mem::take(&mut tracker.is_dirty) || (place.phase.is_working() && tracker.is_backlogged()) {
                self.reporter.changed();
            }
        }
        has_more
    }

    fn report(&mut self) {
        if self.reporter.due.is_none_or(|due| due > Instant::now()) {
            return;
        }
        let survey = self.survey.read();
        let sites =
            survey.places.iter().filter_map(|place| Some(Site { place, tracker: &self.lanes.get(&place.id)?.tracker }));
        let sites: Vec<_> = sites.collect();
        let may_go = self.live.object.is_deleted() && self.may_go(&sites);
        if let Some(write) = self.reporter.next_write(&self.context, &self.live, &sites, may_go) {
            let context = self.context.clone();
            let write = async move {
                let _turn = context.rule_writes.acquire().await;
                Done::Reported(write.await)
            };
            self.jobs.spawn(write.in_current_span());
        }
    }

    /// Whether the deleted rule has done what it can and must.
    fn may_go(&self, sites: &[Site]) -> bool {
        let stored = self.live.inventory(&self.context.installation);
        let orphans = self.live.rule.deletion_policy == DeletionPolicy::Orphan;
        let is_done = |site: &Site| match site.place.phase {
            Phase::Gone => true,
            Phase::Loading => false,
            Phase::Halted(_) => orphans || inventory::entry_of(&stored, site.place).is_none(),
            Phase::Working(_) => site.tracker.is_clean() || (orphans && site.has_passed()),
        };
        !self.live.is_running() || self.leaving == Leaving::JustGoes || sites.iter().all(is_done)
    }
}
