//! Keys that were on the target before the rule, with its value and without a manager. They go only with the source's.

use std::sync::Arc;

use super::Row;
use crate::{
    object::{
        Path, Str,
        record::{Found, Trail, value_digest},
    },
    plan::{Source, TargetMatch, key_states::KeyState},
    rule::{Origin, Pairing},
};

impl Row<'_> {
    /// What is known of the key as a found one, whatever its value is now.
    pub(super) fn found(&self) -> Option<Arc<Found>> {
        let recorded = self.claimants.recorded.filter(|_| self.claimants.ours).and_then(|it| it.found(&self.key));
        recorded.map(Arc::new).or_else(|| match self.key_state()? {
            KeyState::Found(found) => Some(found.clone()),
            KeyState::Retained { owned, .. } => owned.found.clone(),
            KeyState::Leaving { found, .. } if self.current().is_some() => found.clone(),
            _ => None,
        })
    }

    /// For a key that is to have this value, if it is then still as it was found.
    pub(super) fn as_found(&self, value: &Str, origin: &Origin, trail: &Trail) -> Option<Arc<Found>> {
        let claimants = &self.claimants;
        let is_unclaimed =
            !claimants.ours && claimants.rivals.is_empty() && claimants.repairing.is_empty() && !claimants.is_offered;
        let is_new = is_unclaimed && self.is_orphan() && self.has_value(value);
        let known = self.found();
        if self.is_adopted() || (!is_new && known.is_none() && claimants.found_by_rival.is_none()) {
            return None;
        }
        let digest = value_digest(value);
        let is_unchanged =
            known.is_some_and(|known| known.digest == digest) || claimants.found_by_rival.as_ref() == Some(&digest);
        let from = match origin {
            Origin::Key(map, key) if map != self.slot.path() || *key != self.key => Some(map.child(key).text().clone()),
            Origin::Value(path) => Some(path.text().clone()),
            Origin::Key(..) | Origin::Rule | Origin::Default | Origin::Computed => None,
        };
        (is_new || is_unchanged).then(|| Arc::new(Found { digest, source: trail.last().cloned(), from }))
    }

    /// Of an unwanted key: whether the rule still looks for it where it came from.
    pub(super) fn has_source_lost(&self, found: &Found) -> bool {
        let TargetMatch::Matched(Source::Found(sources), _) = self.input.target_match else { return false };
        let from = found.from.as_ref().map_or_else(|| Ok(self.slot.path().child(&self.key)), |from| from.parse());
        let (Some(mapping), Ok::<Path, _>(from)) = (&self.slot.mapping, from) else { return false };
        // Within one object, the steps of a trail are its maps.
        let map = (self.input.rule.pairing == Pairing::Itself)
            .then(|| from.split_key().map_or_else(|| from.clone(), |(map, _)| map));
        let is_from_there = |step: &Str| match &map {
            Some(map) => sources.iter().any(|source| source.located().step(Some(map)) == *step),
            None => sources.known_as(step).is_some(),
        };
        found.source.as_ref().is_some_and(is_from_there) && mapping.takes(&from, &self.key)
    }
}
