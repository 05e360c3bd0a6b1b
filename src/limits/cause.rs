//! Tells the two accidents that the default limit holds from ordinary removals.
//!
//! A removal is due to an edit if it shows in a target's first plan after one. It is due to a source that was created
//! again if it shows in the first plan with a new object of that source's name. While a process runs, it remembers both
//! for each target. For a restart, the status has how far the rule as a whole was checked.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{
    digests::{self, Digests, digest},
    sighting::{Extent, Sighting},
};
use crate::{
    api::{Checked, LossCause, Reason, RuleObject},
    object::Snapshot,
    plan::{Birth, Loss, NewestSources, SourceGroup},
    rule::LossKind,
};

/// If more sources than this were created in one second, the status does not list them.
const MAX_OF_A_SECOND: usize = 64;

/// What is remembered of one target from plan to plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Acquaintance {
    /// How many edits there had been at its last whole plan. `None` before its first plan.
    edits: Option<u16>,
    sources: Option<NewestSources>,
    has_whole_plan: bool,
    /// It was first seen after the first pass.
    is_newcomer: bool,
}

impl Acquaintance {
    pub fn is_new(self) -> bool {
        self.edits.is_none()
    }

    /// Whether no plan of this process has shown all of its losses yet.
    pub(super) fn is_unplanned(self) -> bool {
        !self.has_whole_plan
    }
}

/// The sources that were created before a second, and some or all of that second's.
#[derive(Clone, Debug, PartialEq, Eq)]
struct SourcesUntil {
    second: u32,
    only: Option<Digests>,
}

impl SourcesUntil {
    fn read(time: &Time, only: Option<Digests>) -> Option<Self> {
        Some(Self { second: time.0.as_second().try_into().ok()?, only })
    }

    fn has(&self, created: u32, uid: &str) -> bool {
        created < self.second
            || (created == self.second && self.only.as_ref().is_none_or(|it| it.contains(&digest(uid))))
    }

    fn with(known: Option<Self>, source: &Snapshot) -> Self {
        let mut known = match known {
            Some(known) if known.has(source.created, &source.uid) => return known,
            Some(known) if known.second == source.created => known,
            _ => Self { second: source.created, only: Some(Digests::new()) },
        };
        known.only.iter_mut().for_each(|only| only.extend([digest(&source.uid)]));
        known.only = known.only.filter(|only| only.len() <= MAX_OF_A_SECOND);
        known
    }
}

pub(super) struct Causes {
    spec_digest: u64,
    /// The edits that this process knows of. One that the status had not checked yet is the first.
    edits: u16,
    /// Those of them that every target with keys has been planned for.
    checked_edits: u16,
    /// A complete view has been planned since the last of them. That of a new rule has no target in it.
    is_edit_seen_through: bool,
    /// As of the last complete view, and as of the last plan.
    checked_sources: Option<SourcesUntil>,
    seen_sources: Option<SourcesUntil>,
    last_seen: Option<NewestSources>,
    /// For a status that has no checked sources yet: an operator was at work on the rule then.
    reported_at: Option<SourcesUntil>,
}

impl Causes {
    pub fn new(object: &RuleObject, spec_digest: u64) -> Self {
        let (status, generation) = (&object.status, object.metadata.generation);
        let is_checked = match &status.checked {
            // An edit and its undoing leave the digest as it was, but not the targets.
            Some(checked) => {
                checked.spec.as_ref() == Some(&format!("{spec_digest:016x}"))
                    && generation <= status.observed_generation.map(|observed| observed.saturating_add(1))
            }
            None => object.reported_reason().is_some_and(|reason| reason != Reason::Progressing.to_string()),
        };
        let checked_sources = status.checked.as_ref().and_then(|checked| {
            let only = checked.newest_sources.as_ref().map(|stored| digests::read(Some(stored)));
            SourcesUntil::read(checked.sources_until.as_ref()?, only)
        });
        Self {
            spec_digest,
            edits: (!is_checked).into(),
            checked_edits: 0,
            is_edit_seen_through: is_checked,
            seen_sources: checked_sources.clone(),
            last_seen: None,
            checked_sources,
            reported_at: status.ready().and_then(|ready| SourcesUntil::read(&ready.last_transition_time, None)),
        }
    }

    pub fn spec_revised(&mut self, spec_digest: u64) {
        if spec_digest != self.spec_digest {
            self.spec_digest = spec_digest;
            self.edited();
        }
    }

    fn edited(&mut self) {
        (self.edits, self.is_edit_seen_through) = (self.edits.wrapping_add(1), false);
    }

    /// The next first pass may find keys that no edit has been checked against.
    pub fn uncheck(&mut self) {
        (self.checked_edits, self.is_edit_seen_through) = (self.edits.wrapping_sub(1), false);
    }

    /// The loss is forgotten before it is done, as when the rule is suspended. The next plan is to find the same cause.
    pub fn reopen(&mut self, loss: &Loss) {
        if loss.kind == LossKind::Removal && loss.cause == LossCause::RuleEdited && self.is_edit_seen_through {
            self.edited();
        }
        self.checked_sources = short_of(self.checked_sources.take(), loss);
    }

    /// The cause of each of the sighting's losses, if that is new. `known` is brought up to date.
    pub fn attribute(&mut self, sighting: &Sighting, known: &mut Acquaintance) -> Vec<LossCause> {
        known.is_newcomer |= known.is_new() && !sighting.is_in_first_pass;
        // A target that arrives after an edit has had no part in it.
        let edits = *known.edits.get_or_insert(if sighting.is_in_first_pass { self.checked_edits } else { self.edits });
        let sources = sighting.sources.and_then(SourceGroup::newest);
        let is_new = |source: &Birth| {
            if let Some((before, now)) = known.sources.zip(sources) {
                return before != now && source.created >= before.created.min(now.created);
            }
            // Admission or a restore has given it its keys, and its watch may lag behind that of the sources.
            let has_keys_of_earlier_source = known.is_newcomer && source.created >= sighting.created;
            let until = self.checked_sources.as_ref().or(self.reported_at.as_ref());
            has_keys_of_earlier_source || until.is_none_or(|until| !until.has(source.created, &source.uid))
        };
        let cause = |loss: &Loss| match loss.cause {
            LossCause::RuleDeleted => LossCause::RuleDeleted,
            _ if edits != self.edits => LossCause::RuleEdited,
            LossCause::SourceChanged if loss.source.as_ref().is_some_and(is_new) => LossCause::SourceRecreated,
            cause => cause,
        };
        let causes = sighting.losses.iter().map(cause).collect();

        known.has_whole_plan |= sighting.extent == Extent::Whole;
        if sighting.extent.is_conclusive() && !sighting.may_lose_more() {
            known.edits = Some(self.edits);
            if sources.is_some() && sources != known.sources {
                known.sources = sources;
                self.see_sources(sighting);
            }
        }
        causes
    }

    fn see_sources(&mut self, sighting: &Sighting) {
        let Some(sources) = sighting.sources else { return };
        // Many targets in a row may have the same thousand sources.
        if sources.len() > 1 && self.last_seen == sources.newest() {
            return;
        }
        self.last_seen = sources.newest();
        let is_another = |source: &&Snapshot| Some(&*source.uid) != sighting.uid && source.created < u32::MAX;
        for source in sources.iter().map(|source| &*source.object).filter(is_another) {
            self.seen_sources = Some(SourcesUntil::with(self.seen_sources.take(), source));
        }
    }

    /// Every target that may have keys has been planned, `is_current` with all that is known of the sources. Returns
    /// whether that changes the status.
    pub fn seen_through(&mut self, is_current: bool, has_keys: bool) -> bool {
        if has_keys {
            self.checked_edits = self.edits;
        }
        let has_new_sources = is_current && self.checked_sources != self.seen_sources;
        if has_new_sources {
            self.checked_sources.clone_from(&self.seen_sources);
        }
        let was_seen_through = std::mem::replace(&mut self.is_edit_seen_through, true);
        has_new_sources || !was_seen_through
    }

    /// It stops short of the causes of the `losses` that are still to come, so that a restart finds the same for them.
    pub fn store<'a>(&self, losses: impl Iterator<Item = &'a Loss>) -> Checked {
        let (mut is_checked, mut until) = (self.is_edit_seen_through, self.checked_sources.clone());
        for loss in losses.filter(|loss| loss.kind == LossKind::Removal) {
            is_checked &= loss.cause != LossCause::RuleEdited;
            until = short_of(until, loss);
        }
        Checked {
            spec: is_checked.then(|| format!("{:016x}", self.spec_digest)),
            sources_until: until.as_ref().and_then(|until| Timestamp::from_second(until.second.into()).ok()).map(Time),
            newest_sources: until.and_then(|until| digests::store(&until.only?, MAX_OF_A_SECOND)),
        }
    }
}

/// Without the source that has caused the loss by being new, if one has.
fn short_of(until: Option<SourcesUntil>, loss: &Loss) -> Option<SourcesUntil> {
    let Some(source) = loss.source.as_ref().filter(|_| loss.cause == LossCause::SourceRecreated) else { return until };
    let earlier = until.filter(|until| !until.has(source.created, &source.uid));
    earlier.or(Some(SourcesUntil { second: source.created.saturating_sub(1), only: None }))
}

pub(super) fn may_be_accident(cause: LossCause) -> bool {
    matches!(cause, LossCause::RuleEdited | LossCause::SourceRecreated)
}
