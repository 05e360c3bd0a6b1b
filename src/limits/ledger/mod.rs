//! One rule's losses: those that its plans have shown, those that it has counted, its hold and its approvals.

mod holding;
mod settle;
mod sight;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

pub use sight::{Reach, Sight};

use super::{
    cause::{Acquaintance, Causes, may_be_accident},
    digests::digest,
    entry::{Clearance, Entry, Item, State, find},
    hold::{Held, OpenHold},
    sighting::{Extent, Sighting, TargetRef},
    window::Window,
};
use crate::{
    api::{Checked, DeletionPolicy, Hold, RecentLosses, RuleObject, Status},
    cache::TargetSetId,
    rule::{Limit, Limits, LossKind, Rule},
};

/// Past this many that are not done, the oldest is dropped, and what is left of it is decided anew after a restart.
const MAX_APPROVALS: usize = 5;

pub struct Ledger {
    limits: Limits,
    generation: i64,
    /// It only says what would be held. What the status has stays as it is.
    is_forecast: bool,
    forecast: Option<Held>,
    entries: BTreeMap<TargetRef, Entry>,
    /// The memory that those take.
    bytes: usize,
    causes: Causes,
    /// The targets that may yet lose a key to something that has already happened. While there is one, the rule as
    /// a whole is checked no further.
    unsettled: BTreeSet<TargetRef>,
    /// Those, and the targets whose last plan may not show all losses. With digests.
    behind: BTreeMap<TargetRef, u32>,
    /// The targets of the hold or of an approval that are there, but of whose losses no plan has told. With digests.
    unclear: BTreeMap<TargetRef, u32>,
    window: Window,
    /// Granted losses that have ended. They count from then, however long their writes took.
    finished: Vec<(LossKind, u32)>,
    hold: Option<OpenHold>,
    /// The oldest first.
    approvals: Vec<OpenHold>,
    /// What a share is of, as of the last decision.
    base: Option<i64>,
    batch: u64,
    /// As of the last decision.
    reach: Reach,
    is_dirty: bool,
    ids: fastrand::Rng,
}

/// The part of a rule's status that its ledger keeps, and for a dry run what it would hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitStatus {
    pub hold: Option<Hold>,
    pub approved_holds: Vec<Hold>,
    pub recent_losses: Vec<RecentLosses>,
    pub base: Option<i64>,
    pub checked: Option<Checked>,
    pub forecast: Option<Held>,
}

impl LimitStatus {
    pub fn store(&self, status: &mut Status) {
        status.hold.clone_from(&self.hold);
        status.approved_holds.clone_from(&self.approved_holds);
        status.recent_losses.clone_from(&self.recent_losses);
        status.limit_base = self.base;
        status.checked.clone_from(&self.checked);
    }
}

impl Ledger {
    pub fn new(object: &RuleObject, rule: &Rule, seed: u64, now: Instant) -> Self {
        let (stored, generation) = (&object.status, object.metadata.generation.unwrap_or_default());
        let (approved, waiting): (Vec<_>, Vec<_>) =
            stored.approved_holds.iter().chain(&stored.hold).partition(|hold| hold.approved);
        let mut hold = waiting.last().copied().map(OpenHold::read);
        if let Some(hold) = hold.as_mut().filter(|it| it.status.limits.is_none() && it.status.generation == generation)
        {
            hold.set_limits(rule.limits);
        }
        // A rule that has only now got a share for a limit has no base yet.
        let with_source = stored.targets.map(|it| it.matched.saturating_sub(it.without_source)).filter(|it| *it > 0);
        let mut ledger = Self {
            limits: rule.limits,
            generation,
            is_forecast: false,
            forecast: None,
            entries: BTreeMap::new(),
            bytes: 0,
            causes: Causes::new(object, rule.spec_digest),
            unsettled: BTreeSet::new(),
            behind: BTreeMap::new(),
            unclear: BTreeMap::new(),
            window: Window::read(&stored.recent_losses),
            finished: Vec::new(),
            hold,
            approvals: approved.into_iter().rev().take(MAX_APPROVALS).rev().map(OpenHold::read).collect(),
            base: stored.limit_base.or(with_source).map(|base| base.clamp(0, u32::MAX.into())),
            batch: 0,
            reach: Reach::Partial,
            is_dirty: true,
            ids: fastrand::Rng::with_seed(seed),
        };
        ledger.rule_revised(object, rule, now);
        ledger
    }

    /// The rule has a new revision.
    pub fn rule_revised(&mut self, object: &RuleObject, rule: &Rule, now: Instant) {
        self.limits = match (object.is_deleted(), rule.deletion_policy) {
            (false, _) => rule.limits,
            (true, DeletionPolicy::Remove) => rule.limits.during_deletion(),
            (true, DeletionPolicy::Orphan) => Limits::NONE,
        };
        self.is_forecast = rule.dry_run;
        self.causes.rule_revised(rule);
        self.is_dirty = true;

        let generation = object.metadata.generation.unwrap_or_default();
        if generation != self.generation {
            (self.generation, self.forecast) = (generation, None);
            // The limit may be lower now.
            self.reopen(State::is_granted, now);
        }
        let limits = self.limits;
        let is_limited = |hold: &OpenHold| {
            LossKind::ALL.into_iter().any(|kind| hold.left()[kind].is_some() && limits[kind] != Limit::Unlimited)
        };
        match self.hold.take() {
            None => {}
            Some(hold) if !is_limited(&hold) => self.reopen(|state| state == State::Held, now),
            Some(mut hold) if hold.status.generation != generation => {
                (hold.status.id, hold.status.generation) = (self.new_id(), generation);
                self.hold = Some(hold);
            }
            Some(hold) if object.approval() == Some(&hold.status.id) => self.approve(hold, now),
            Some(hold) => self.hold = Some(hold),
        }
    }

    /// It needs no view of the targets, since the hold says what it covers.
    fn approve(&mut self, mut hold: OpenHold, now: Instant) {
        for entry in self.entries.values_mut() {
            for item in entry.items.iter_mut().filter(|item| item.state.is_waiting()) {
                if hold.coverage.has(entry.target, &item.loss) {
                    item.state = State::Approved;
                }
            }
        }
        // These have had another value since the last decision.
        self.reopen(|state| state == State::Held, now);
        hold.status.approved = true;
        self.approvals.push(hold);
        self.approvals.drain(..self.approvals.len().saturating_sub(MAX_APPROVALS));
    }

    fn reopen(&mut self, is_chosen: impl Fn(State) -> bool, now: Instant) {
        for item in self.entries.values_mut().flat_map(|entry| &mut entry.items).filter(|item| is_chosen(item.state)) {
            item.reopen(now);
        }
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.entries.values().flat_map(|entry| &entry.items)
    }

    fn new_id(&mut self) -> String {
        // The letter keeps YAML from reading it as a number.
        format!("h{:010x}", self.ids.u64(..1 << 40))
    }

    /// A set that the inventory lacks has keys in the rule's name: an earlier rule of that name has left them, or their
    /// cluster has been out of reach of its Secret. Nothing says under which spec they were written, so they count as
    /// edited.
    pub fn meet_unchecked_keys(&mut self) {
        self.causes.uncheck();
    }

    /// A set in another cluster can be read. Returns whether its Secret led to another server before.
    pub fn meet_server(&mut self, id: TargetSetId, set: u32, server: &str) -> bool {
        self.causes.servers.meet_targets(id, set, server)
    }

    /// A source is gone.
    pub fn forget_source(&mut self, uid: &str) {
        self.causes.successors.forget(uid);
    }

    /// The rule no longer has this set. A hold keeps its targets until a complete view shows that they are gone.
    pub fn forget(&mut self, set: TargetSetId) {
        for (_, entry) in self.entries.extract_if(.., |(of, _), _| *of == set) {
            self.bytes = self.bytes.saturating_sub(entry.bytes());
            entry.items.iter().for_each(|item| self.causes.reopen(&item.loss));
        }
        self.causes.servers.forget(set);
        self.unsettled.retain(|(of, _)| *of != set);
        self.behind.retain(|(of, _), _| *of != set);
        self.unclear.retain(|(of, _), _| *of != set);
        self.is_dirty = true;
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        self.bytes + self.causes.successors.bytes()
    }

    /// How many targets have a loss.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// As of the target's last plan.
    pub fn clearance(&self, target: &TargetRef) -> Clearance {
        self.entries.get(target).map(Entry::clearance).unwrap_or_default()
    }

    /// Takes in a plan of one target.
    pub fn enter(&mut self, at: &TargetRef, sighting: &Sighting, known: &mut Acquaintance, now: Instant) -> Clearance {
        let is_from_before = known.is_unplanned();
        let causes = self.causes.attribute(sighting, known);
        if sighting.may_lose_more() {
            self.unsettled.insert(at.clone());
        } else {
            self.unsettled.remove(at);
        }
        match sighting.uid.filter(|_| !sighting.is_final()) {
            Some(uid) => self.behind.insert(at.clone(), digest(uid)),
            None => self.behind.remove(at),
        };
        let was_unclear = self.unclear.remove(at).is_some();
        self.is_dirty |= was_unclear && sighting.uid.is_none();
        let earlier = self.entries.remove(at);
        self.bytes = self.bytes.saturating_sub(earlier.as_ref().map_or(0, Entry::bytes));
        if earlier.is_none() && sighting.losses.is_empty() && self.hold.is_none() && self.approvals.is_empty() {
            return Clearance::default();
        }
        let target = sighting.uid.map(digest);
        let earlier = match earlier {
            // The object is gone or replaced, or another set answers for it.
            Some(earlier) if Some(earlier.target) != target => {
                self.is_dirty = true;
                self.strike_off(Some(&earlier), &Entry { target: earlier.target, items: Vec::new() }, sighting.is_left);
                None
            }
            earlier => earlier,
        };
        let Some(target) = target else { return Clearance::default() };

        let mut items = Vec::new();
        for (loss, cause) in sighting.losses.iter().zip(causes) {
            // What a stored hold says of a loss outweighs what a first plan can tell.
            let hold = self.hold.as_ref().filter(|hold| is_from_before && hold.coverage.may_have_digest(target, loss));
            let accident = hold.and_then(|hold| hold.status.causes.iter().copied().find(|it| may_be_accident(*it)));
            let cause = accident.map_or(cause, |accident| accident.min(cause));
            let mut item = Item::new(loss, cause, self.batch, is_from_before, now);
            item.is_founder = hold.is_some();
            if let Some(same) = earlier.as_ref().and_then(|earlier| earlier.same_key(loss)) {
                item = item.after(same, self.hold.as_ref().is_some_and(|it| it.left()[loss.kind].is_some()), now);
            }
            if item.state.is_waiting() && self.approvals.iter().any(|it| it.coverage.has(target, loss)) {
                item.state = State::Approved;
            }
            item.told = item.state;
            items.push(item);
        }
        items.sort_by(|a, b| a.loss.subject().cmp(&b.loss.subject()));
        let mut entry = Entry { target, items };
        let clearance = entry.clearance();
        let unseen = earlier.iter().flat_map(|it| &it.items).filter(|item| find(&entry.items, &item.loss).is_none());
        let unseen: Vec<_> = unseen.filter(|item| item.outlasts(sighting)).cloned().collect();
        entry.items.extend(unseen);
        entry.items.sort_by(|a, b| a.loss.subject().cmp(&b.loss.subject()));
        let is_known = match sighting.extent {
            Extent::Whole => true,
            Extent::WithoutSource { .. } => earlier.is_some(),
            Extent::Partial => false,
        };
        if is_known {
            self.strike_off(earlier.as_ref(), &entry, false);
        } else if self.hold.iter().chain(&self.approvals).any(|hold| hold.coverage.lists(target)) {
            self.unclear.insert(at.clone(), target);
        }
        // A loss that has been written changes no decision, and there may be thousands of those in a row.
        let earlier_items = earlier.as_ref().map_or(&[][..], |earlier| &earlier.items);
        self.is_dirty |= entry.items != earlier_items
            && !(entry.items.is_empty() && earlier_items.iter().all(Item::is_plainly_allowed));
        if !entry.items.is_empty() {
            self.bytes += entry.bytes();
            self.entries.insert(at.clone(), entry);
        }
        clearance
    }

    /// Takes note of what a target no longer has to lose. If it `is_left` to another set, that has yet to say.
    fn strike_off(&mut self, earlier: Option<&Entry>, entry: &Entry, is_left: bool) {
        for kind in LossKind::ALL {
            if earlier.is_some_and(|earlier| earlier.has(kind, State::is_granted))
                && !entry.has(kind, State::is_granted)
            {
                self.finished.push((kind, entry.target));
            }
            if is_left {
                continue;
            }
            if let Some(hold) = self.hold.as_mut().filter(|_| !entry.has(kind, State::is_waiting)) {
                self.is_dirty |= hold.coverage.targets[kind].listed.remove(&entry.target);
            }
            for approval in &mut self.approvals {
                if !entry.of_kind(kind).any(|item| approval.coverage.has(entry.target, &item.loss)) {
                    self.is_dirty |= approval.coverage.targets[kind].listed.remove(&entry.target);
                }
            }
        }
    }

    pub fn status(&self) -> LimitStatus {
        let mut approved_holds: Vec<_> = self.approvals.iter().map(OpenHold::store).collect();
        let has_share = |kind| matches!(self.limits[kind], Limit::Default | Limit::Percent(_));
        let bases = self.items().filter(|item| item.state.is_waiting()).filter_map(|item| item.base).chain(self.base);
        LimitStatus {
            hold: self.hold.as_ref().map(OpenHold::store).or_else(|| approved_holds.pop()),
            approved_holds,
            recent_losses: self.window.store(),
            base: bases.min().filter(|_| LossKind::ALL.into_iter().any(has_share)),
            checked: Some(self.causes.store(self.items().map(|item| &item.loss))),
            forecast: self.forecast.clone(),
        }
    }
}
