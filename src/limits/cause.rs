//! Tells the two accidents that the default limit holds from ordinary removals.
//!
//! A removal is due to an edit if it shows in a target's first plan after one. It is due to a source that was created
//! again if it shows in the first plan with a new object of that source's name. While a process runs, it remembers both
//! for each target. For a restart, the status has how far all targets were checked. While some are behind, as for lack
//! of a source or of their cluster, it also has how far the others were.

use super::{
    digests::{self, Digests, MAX_LISTED, digest},
    mark::{Mark, SourcesUntil},
    servers::Servers,
    sighting::{Extent, FirstPass, Sighting},
};
use crate::{
    api::{Checked, CheckedAhead, LossCause, Reason, RuleObject},
    object::Snapshot,
    plan::{Birth, Loss, NewestSources, SourceGroup},
    rule::{LossKind, Rule},
};

/// What is remembered of one target from plan to plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Acquaintance {
    /// How many edits there had been at its last whole plan. `None` before its first plan.
    edits: Option<u16>,
    sources: Option<NewestSources>,
    has_whole_plan: bool,
    /// The most keys that its last plan gave reason to expect.
    keys: Option<u8>,
    /// Its plans have had more than one source.
    has_changed_source: bool,
    /// It was first seen after the pass at the start, or has got keys that no plan gave it since its source changed.
    /// Admission or a restore does that.
    has_unseen_keys: bool,
}

impl Acquaintance {
    pub fn is_new(self) -> bool {
        self.edits.is_none()
    }

    fn count_keys(&mut self, sighting: &Sighting) {
        self.has_unseen_keys |= self.is_new() && sighting.first_pass != Some(FirstPass::AfterStart);
        let Some(owned) = sighting.owned else { return };
        let [before, after] = [owned.before, owned.after].map(|count| u8::try_from(count).unwrap_or(u8::MAX));
        self.has_unseen_keys |= self.has_changed_source && self.keys.is_some_and(|expected| before > expected);
        // A write whose answer was lost may yet bring the keys of an earlier plan.
        let earlier = self.keys.filter(|_| sighting.may_have_unseen_write).unwrap_or_default();
        self.keys = Some(before.max(after).max(earlier));
    }

    /// Whether no plan of this process has shown all of its losses yet.
    pub(super) fn is_unplanned(self) -> bool {
        !self.has_whole_plan
    }
}

pub(super) struct Causes {
    spec_digest: u64,
    /// The edits that this process knows of. One that the status had not checked yet is the first.
    edits: u16,
    /// As of the last complete view.
    of_all: Mark,
    /// Of all but the targets and sets that are `behind`, by their digests.
    ahead: Mark,
    behind: Digests,
    /// As of the last plan.
    seen_sources: Option<SourcesUntil>,
    last_seen: Option<NewestSources>,
    /// For a status that has no checked sources yet: an operator was at work on the rule then.
    reported_at: Option<SourcesUntil>,
    pub servers: Servers,
    /// Each target has its sources in its own cluster, so they cannot move without it.
    is_within_clusters: bool,
}

impl Causes {
    pub fn new(object: &RuleObject, spec_digest: u64) -> Self {
        let (status, generation) = (&object.status, object.metadata.generation);
        // An edit and its undoing leave the digest as it was, but not the targets.
        let is_this_spec = |checked: &Option<String>| {
            checked.as_ref() == Some(&format!("{spec_digest:016x}"))
                && generation <= status.observed_generation.map(|observed| observed.saturating_add(1))
        };
        let checked = status.checked.as_ref();
        let is_checked = match checked {
            Some(checked) => is_this_spec(&checked.spec),
            None => object.reported_reason().is_some_and(|reason| reason != Reason::Progressing.to_string()),
        };
        let edits = u16::from(!is_checked);
        let sources = checked.and_then(|it| SourcesUntil::read(it.sources_until.as_ref(), it.newest_sources.as_ref()));
        let of_all = Mark { edits: 0, is_edit_seen_through: is_checked, sources };
        let stored_ahead = checked.and_then(|checked| checked.ahead.as_ref());
        let ahead = stored_ahead.map_or_else(
            || of_all.clone(),
            |it| Mark {
                edits: if is_this_spec(&it.spec) { edits } else { 0 },
                is_edit_seen_through: is_checked || is_this_spec(&it.spec),
                sources: SourcesUntil::read(it.sources_until.as_ref(), it.newest_sources.as_ref()),
            },
        );
        Self {
            spec_digest,
            edits,
            seen_sources: ahead.sources.clone(),
            of_all,
            ahead,
            behind: digests::read(stored_ahead.and_then(|it| it.except.as_ref())),
            last_seen: None,
            reported_at: SourcesUntil::read(status.ready().map(|ready| &ready.last_transition_time), None),
            servers: Servers::read(checked),
            is_within_clusters: false,
        }
    }

    fn marks(&mut self) -> [&mut Mark; 2] {
        [&mut self.of_all, &mut self.ahead]
    }

    fn mark_of(&self, sighting: &Sighting) -> &Mark {
        let is_behind = |uid| self.behind.contains(&sighting.set) || self.behind.contains(&digest(uid));
        if self.behind.is_empty() || !sighting.uid.is_none_or(is_behind) { &self.ahead } else { &self.of_all }
    }

    pub fn rule_revised(&mut self, rule: &Rule) {
        let fleet = rule.source.as_ref().map(|source| &source.fleet).filter(|fleet| fleet.is_some());
        self.is_within_clusters = rule.targets.iter().all(|targets| Some(&targets.fleet) == fleet);
        if rule.spec_digest != self.spec_digest {
            self.spec_digest = rule.spec_digest;
            self.edited();
        }
    }

    fn edited(&mut self) {
        self.edits = self.edits.wrapping_add(1);
        for mark in self.marks() {
            mark.is_edit_seen_through = false;
        }
    }

    /// The next first pass may find keys that no edit has been checked against.
    pub fn uncheck(&mut self) {
        let earlier = self.edits.wrapping_sub(1);
        for mark in self.marks() {
            (mark.edits, mark.is_edit_seen_through) = (earlier, false);
        }
    }

    /// The loss is forgotten before it is done, as when the rule is suspended. The next plan is to find the same cause.
    pub fn reopen(&mut self, loss: &Loss) {
        if loss.kind == LossKind::Removal && loss.cause == LossCause::RuleEdited && self.ahead.is_edit_seen_through {
            self.edited();
        }
        for mark in self.marks() {
            mark.stop_short_of(loss);
        }
    }

    /// The cause of each of the sighting's losses, if that is new. `known` is brought up to date.
    pub fn attribute(&mut self, sighting: &Sighting, known: &mut Acquaintance) -> Vec<LossCause> {
        known.count_keys(sighting);
        let has_moved = !self.is_within_clusters && sighting.sources.is_some_and(|it| self.servers.meet_sources(it));
        let mark = self.mark_of(sighting);
        // A target that arrives after an edit has had no part in it.
        let edits = *known.edits.get_or_insert(if sighting.first_pass.is_some() { mark.edits } else { self.edits });
        let sources = sighting.sources.and_then(SourceGroup::newest);
        let is_new = |source: &Birth| {
            // Those keys may be from an earlier source, since the target's watch may lag behind that of the sources.
            if known.has_unseen_keys && source.created >= sighting.created {
                return true;
            }
            if let Some((before, now)) = known.sources.zip(sources) {
                return before != now && source.created >= before.created.min(now.created);
            }
            let until = mark.sources.as_ref().or(self.reported_at.as_ref().filter(|_| !source.is_successor));
            until.is_none_or(|until| !until.has(source.created, &source.uid))
        };
        let is_recreated =
            |loss: &Loss| loss.source.as_ref().map_or(has_moved && loss.kind == LossKind::Removal, is_new);
        let cause = |loss: &Loss| match loss.cause {
            LossCause::RuleDeleted => LossCause::RuleDeleted,
            _ if edits != self.edits => LossCause::RuleEdited,
            LossCause::SourceChanged if is_recreated(loss) => LossCause::SourceRecreated,
            cause => cause,
        };
        let causes = sighting.losses.iter().map(cause).collect();

        known.has_whole_plan |= sighting.extent == Extent::Whole;
        if sighting.is_final() {
            if !sighting.has_stale_trail() {
                known.edits = Some(self.edits);
            }
            known.has_unseen_keys &= sources.is_none();
            if sources.is_some() && sources != known.sources {
                known.has_changed_source |= known.sources.is_some();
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

    /// The mark for targets that have all been planned, `is_current` with all that is known of the sources.
    fn advanced(&self, mark: &Mark, is_current: bool, has_keys: bool) -> Mark {
        Mark {
            edits: if has_keys { self.edits } else { mark.edits },
            is_edit_seen_through: true,
            sources: if is_current { self.seen_sources.clone() } else { mark.sources.clone() },
        }
    }

    /// Every target that may have keys has been planned. Returns whether that may change the status.
    pub fn seen_through(&mut self, is_current: bool, has_keys: bool) -> bool {
        let marks = [&self.of_all, &self.ahead].map(|mark| self.advanced(mark, is_current, has_keys));
        let is_news = self.of_all != marks[0] || self.ahead != marks[1];
        [self.of_all, self.ahead] = marks;
        if self.of_all == self.ahead {
            self.behind.clear();
        }
        is_news
    }

    /// The same for all but `count` targets and sets, and with no event unplanned.
    pub fn seen_through_but(&mut self, behind: impl Iterator<Item = u32>, count: usize, has_keys: bool) -> bool {
        let ahead = self.advanced(&self.ahead, true, has_keys);
        // Under one mark, any list that was once true stays so. The shorter one is kept.
        let is_news = ahead != self.of_all && count <= MAX_LISTED && (ahead != self.ahead || count < self.behind.len());
        if is_news {
            (self.ahead, self.behind) = (ahead, behind.collect());
        }
        is_news
    }

    /// It stops short of the causes of the `losses` that are still to come, so that a restart finds the same for them.
    pub fn store<'a>(&self, losses: impl Iterator<Item = &'a Loss>) -> Checked {
        let mut marks = [self.of_all.clone(), self.ahead.clone()];
        for loss in losses.filter(|loss| loss.kind == LossKind::Removal) {
            for mark in &mut marks {
                mark.is_edit_seen_through &= loss.cause != LossCause::RuleEdited;
                mark.stop_short_of(loss);
            }
        }
        let [of_all, ahead] = marks.map(|mark| CheckedAhead {
            spec: mark.is_edit_seen_through.then(|| format!("{:016x}", self.spec_digest)),
            sources_until: mark.sources.as_ref().and_then(SourcesUntil::time),
            newest_sources: mark.sources.as_ref().and_then(SourcesUntil::newest),
            except: None,
        });
        let mut checked = Checked {
            ahead: (ahead != of_all)
                .then(|| CheckedAhead { except: digests::store(&self.behind, MAX_LISTED), ..ahead }),
            spec: of_all.spec,
            sources_until: of_all.sources_until,
            newest_sources: of_all.newest_sources,
            ..Checked::default()
        };
        self.servers.store(&mut checked);
        checked
    }
}

pub(super) fn may_be_accident(cause: LossCause) -> bool {
    matches!(cause, LossCause::RuleEdited | LossCause::SourceRecreated)
}
