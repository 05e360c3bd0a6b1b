//! Tells the two accidents that the default limit holds from ordinary removals.
//!
//! A removal is due to an edit if it shows in a target's first plan after one. While a process runs, it remembers that
//! for each target. For a restart, the status has the spec that the targets were checked against, and names those that
//! are behind, as for lack of a source or of their cluster. `successors` tells a source that was created again.

use super::{
    digests::{self, Digests, MAX_LISTED, digest},
    servers::Servers,
    sighting::{Extent, Sighting},
    successors::Successors,
};
use crate::{
    api::{Checked, LossCause, Reason, RuleObject},
    plan::{Lineage, Loss},
    rule::{LossKind, Rule},
};

/// What is remembered of one target from plan to plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Acquaintance {
    /// How many edits there had been at its last final plan. `None` before its first plan.
    edits: Option<u16>,
    has_whole_plan: bool,
    /// The digest of the uid of its last single source. For keys that have none on record, it says more than age.
    source: Option<u32>,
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

/// How far some targets have been checked against the edits of their rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mark {
    /// The edits that each of them that has keys has been planned for.
    edits: u16,
    /// They have all been planned since the last edit. For a new rule, that may be none of them.
    is_edit_seen_through: bool,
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
    pub successors: Successors,
    pub servers: Servers,
    /// Each target has its sources in its own cluster, so they cannot move without it.
    is_within_clusters: bool,
}

impl Causes {
    pub fn new(object: &RuleObject, spec_digest: u64) -> Self {
        let (status, generation) = (&object.status, object.metadata.generation);
        let checked = status.checked.as_ref();
        let is_this_spec = match checked {
            // An edit and its undoing leave the digest as it was, but not the targets.
            Some(checked) => {
                checked.spec == Some(format!("{spec_digest:016x}"))
                    && generation <= status.observed_generation.map(|observed| observed.saturating_add(1))
            }
            None => object.reported_reason().is_some_and(|reason| reason != Reason::Progressing.to_string()),
        };
        let behind = digests::read(checked.and_then(|it| it.except.as_ref()));
        let is_checked = is_this_spec && behind.is_empty();
        let edits = u16::from(!is_checked);
        Self {
            spec_digest,
            edits,
            of_all: Mark { edits: 0, is_edit_seen_through: is_checked },
            ahead: Mark { edits: if is_this_spec { edits } else { 0 }, is_edit_seen_through: is_this_spec },
            behind,
            successors: Successors::read(object),
            servers: Servers::read(checked),
            is_within_clusters: false,
        }
    }

    fn mark_of(&self, sighting: &Sighting) -> Mark {
        let is_behind = |uid| self.behind.contains(&sighting.set) || self.behind.contains(&digest(uid));
        if self.behind.is_empty() || !sighting.uid.is_none_or(is_behind) { self.ahead } else { self.of_all }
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
        (self.of_all.is_edit_seen_through, self.ahead.is_edit_seen_through) = (false, false);
    }

    /// The next first pass may find keys that no edit has been checked against.
    pub fn uncheck(&mut self) {
        let unchecked = Mark { edits: self.edits.wrapping_sub(1), is_edit_seen_through: false };
        (self.of_all, self.ahead) = (unchecked, unchecked);
    }

    /// The loss is forgotten before it is done, as when the rule is suspended. The next plan is to find the same cause.
    pub fn reopen(&mut self, loss: &Loss) {
        if is_removal_by_edit(loss) && self.ahead.is_edit_seen_through {
            self.edited();
        }
    }

    /// The cause of each of the sighting's losses, if that is new. `known` is brought up to date.
    pub fn attribute(&mut self, sighting: &Sighting, known: &mut Acquaintance) -> Vec<LossCause> {
        for successor in sighting.giving_successors {
            self.successors.see_giving(successor);
        }
        let has_moved = !self.is_within_clusters && sighting.sources.is_some_and(|it| self.servers.meet_sources(it));
        // A target that arrives after an edit has had no part in it.
        let mark = sighting.is_first_pass.then(|| self.mark_of(sighting));
        let is_edited = *known.edits.get_or_insert(mark.map_or(self.edits, |mark| mark.edits)) != self.edits;
        let source = sighting.sources.filter(|it| it.len() == 1).map(|only| digest(&only[0].object.uid));
        let is_replaced = has_moved || known.source.zip(source).is_some_and(|(before, now)| before != now);
        let cause = |loss: &Loss| {
            let is_recreated = match &loss.lineage {
                Lineage::Unbroken => false,
                Lineage::Presumed => is_replaced,
                Lineage::Untraced => has_moved,
                Lineage::Successor(successor) if !successor.is_certain && is_replaced => true,
                Lineage::Successor(successor) => !self.successors.has_given(successor),
            };
            match loss.cause {
                LossCause::RuleDeleted => LossCause::RuleDeleted,
                _ if is_edited => LossCause::RuleEdited,
                LossCause::SourceChanged if is_recreated => LossCause::SourceRecreated,
                cause => cause,
            }
        };
        let causes = sighting.losses.iter().map(cause).collect();

        known.has_whole_plan |= sighting.extent == Extent::Whole;
        if sighting.is_final() {
            known.edits = Some(self.edits);
            known.source = source.or(known.source);
        }
        causes
    }

    /// The mark for targets that have all been planned.
    fn advanced(&self, mark: Mark, has_keys: bool) -> Mark {
        Mark { edits: if has_keys { self.edits } else { mark.edits }, is_edit_seen_through: true }
    }

    /// Every target that may have keys has been planned. Returns whether that may change the status.
    pub fn seen_through(&mut self, has_keys: bool) -> bool {
        let marks = [self.of_all, self.ahead].map(|mark| self.advanced(mark, has_keys));
        let is_news = [self.of_all, self.ahead] != marks;
        [self.of_all, self.ahead] = marks;
        if self.of_all == self.ahead {
            self.behind.clear();
        }
        is_news
    }

    /// The same for all but `count` targets and sets, and with no event unplanned.
    pub fn seen_through_but(&mut self, behind: impl Iterator<Item = u32>, count: usize, has_keys: bool) -> bool {
        let ahead = self.advanced(self.ahead, has_keys);
        // Under one mark, any list that was once true stays so. The shorter one is kept.
        let is_news = ahead != self.of_all && count <= MAX_LISTED && (ahead != self.ahead || count < self.behind.len());
        if is_news {
            (self.ahead, self.behind) = (ahead, behind.collect());
        }
        is_news
    }

    /// An edit stays unchecked while it has `losses` to come, so that a restart finds the same cause for them.
    pub fn store<'a>(&self, mut losses: impl Iterator<Item = &'a Loss>) -> Checked {
        let mut checked = Checked::default();
        if self.ahead.is_edit_seen_through && !losses.any(is_removal_by_edit) {
            checked.spec = Some(format!("{:016x}", self.spec_digest));
            checked.except = digests::store(&self.behind, MAX_LISTED).filter(|_| !self.of_all.is_edit_seen_through);
        }
        self.successors.store(&mut checked);
        self.servers.store(&mut checked);
        checked
    }
}

fn is_removal_by_edit(loss: &Loss) -> bool {
    loss.kind == LossKind::Removal && loss.cause == LossCause::RuleEdited
}

pub(super) fn may_be_accident(cause: LossCause) -> bool {
    matches!(cause, LossCause::RuleEdited | LossCause::SourceRecreated)
}
