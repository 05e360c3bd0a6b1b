//! Sets overlap, and two Secrets may lead to one cluster. An object belongs to the first set that selects it, or else to
//! the first that has it.
//!
//! With `$cluster`, two Secrets may also give it different keys. Then one that finds it a source comes before one that
//! does not, and next the one that its record names.

use std::cell::LazyCell;

use super::{Evaluation, Phase, RuleView, TargetSet};
use crate::{
    object::{Record, Snapshot, Str, record},
    rule::{Evaluations, SecretKey},
};

/// As a record names it.
fn digest_of(secret: &SecretKey) -> Str {
    record::value_digest(secret.object().as_str())
}

impl RuleView {
    /// The sets that might have some of these objects of `set`, which may be another rule's. In their order.
    pub fn sets_that_may_have<'a>(
        &self,
        set: &TargetSet,
        objects: impl Iterator<Item = &'a Snapshot>,
    ) -> Vec<&TargetSet> {
        let positions = self.aliases.of(&set.location, set.server.as_ref(), objects, &self.cache.census);
        let sets = positions.into_iter().filter_map(|position| self.sets.get(position));
        sets.filter(|other| other.location.kind.name == set.location.kind.name).collect()
    }

    fn writer_of(&self, set: &TargetSet, target: &Snapshot) -> Option<Str> {
        let name = record::object_name(&set.location.kind.name, &target.key);
        Record::read(&target.record(&self.rule().id.record_key)?, &name).ok()?.through
    }

    pub(super) fn left_to_another_set(
        &self,
        set: &TargetSet,
        target: &Snapshot,
        is_selected: bool,
        evaluations: &Evaluations,
    ) -> Option<Evaluation> {
        if self.sets.len() == 1 {
            return None;
        }
        let writer = set.secret_paths.first().and_then(|_| self.writer_of(set, target));
        let is_writer = |set: &TargetSet| writer.is_some() && set.location.cluster.as_ref().map(digest_of) == writer;
        let is_silent = |it: &&TargetSet| !it.is_retired() && matches!(it.phase, Phase::Loading | Phase::Halted(_));
        if writer.is_some()
            && !is_writer(set)
            && self.sets.iter().filter(is_silent).any(|it| is_writer(it) && it.may_select(target))
        {
            return Some(Evaluation::Undecided);
        }
        let has_source = |set: &TargetSet, target: &Snapshot| {
            let sources = set.sources.as_ref().filter(|_| !set.secret_paths.is_empty());
            sources.is_some_and(|it| !it.find(self.rule(), set.reached(target), evaluations).found.is_empty())
        };
        let own = LazyCell::new(|| (is_selected, has_source(set, target), is_writer(set), false));
        let mut comes_first = true;
        for other in self.sets_that_may_have(set, [target].into_iter()) {
            comes_first &= other.id != set.id;
            if other.id == set.id || !target.key.is_in(other.location.namespace.as_deref()) {
                continue;
            }
            let is_same_cluster = other.location.cluster == set.location.cluster;
            if let Some(scopes) = other.matching(target).filter(|_| other.phase.is_working()) {
                // The other set's copy has the paths that its `where` reads.
                let copy = other.copy_of(target);
                let seen = copy.as_deref().unwrap_or(target);
                let selects = scopes.iter().any(|scope| scope.meets_condition(seen, evaluations) != Ok(false));
                let theirs = || (selects, has_source(other, seen), is_writer(other), comes_first);
                if (is_same_cluster || copy.is_some()) && theirs() > *own {
                    return Some(Evaluation::LeftToAnother);
                }
            } else if other.may_select(target) {
                let is_twin = !is_same_cluster && set.server.is_some() && set.server == other.server;
                let waits_for_twin = is_twin
                    && other.phase == Phase::Loading
                    && (comes_first || !is_selected || (!set.secret_paths.is_empty() && !own.1));
                if waits_for_twin
                    || (!is_selected && other.phase != Phase::Gone && (is_same_cluster || set.is_retired()))
                {
                    return Some(Evaluation::Undecided);
                }
            }
        }
        // A cluster that has just joined may turn out to be this one, under another address.
        let is_joining = |other: &TargetSet| other.phase == Phase::Loading && other.may_select(target);
        let same_kind = |other: &&TargetSet| other.location.kind.name == set.location.kind.name;
        (set.is_retired() && self.sets.iter().filter(same_kind).any(is_joining)).then_some(Evaluation::Undecided)
    }
}
