//! Whether the object that has the name of a key's source is still the one that the key came from.

use super::Row;
use crate::{
    object::record::{SourceId, Trail, digest},
    plan::{Lineage, SourceGroup, Successor, TargetMatch, key_states::KeyState, trails::ALL_SOURCES},
    rule::Pairing,
};

impl Row<'_> {
    fn sources(&self) -> Option<&SourceGroup> {
        let TargetMatch::Matched(source, _) = self.input.target_match else { return None };
        source.group().filter(|_| self.input.rule.pairing != Pairing::Itself)
    }

    /// For the record of a key that is wanted with this trail.
    pub(super) fn source_id(&self, trail: &Trail) -> Option<SourceId> {
        let (sources, step) = (self.sources()?, trail.last()?);
        match &sources[..] {
            [only] if **step == *ALL_SOURCES => {
                let step = only.located().step(None);
                let SourceId { uid, name } = sources.known_as(&step)?.1.clone();
                Some(SourceId { uid, name: name.or(Some(step)) })
            }
            _ => Some(sources.known_as(step)?.1.clone()),
        }
    }

    /// Of a key that the rule owns.
    pub(super) fn lineage(&self) -> Lineage {
        let (last_step, recorded) = match (self.key_state(), self.claimants.recorded) {
            (Some(KeyState::Retained { owned, .. }), _) => (owned.trail.last(), owned.source.clone()),
            (_, Some(keys)) => (keys.via.last(), keys.source()),
            _ => (None, None),
        };
        let Some(sources) = self.sources() else { return Lineage::Untraced };
        let step = match (last_step, &sources[..]) {
            // Of several sources, nothing says which has given such a value.
            (Some(step), sources) if **step == *ALL_SOURCES => match (sources, &recorded) {
                ([_], Some(SourceId { name: Some(name), .. })) => name.clone(),
                _ => return Lineage::Untraced,
            },
            (Some(step), _) => step.clone(),
            (None, [only]) if self.may_come_from_source() => only.located().step(None),
            (None, _) => return Lineage::Untraced,
        };
        let on_same_server = sources.known_as(&step);
        let namesake = on_same_server.or_else(|| sources.known_as(recorded.as_ref()?.name.as_ref()?));
        let Some((source, id)) = namesake else { return Lineage::Untraced };
        let created = source.object.created;
        match &recorded {
            // A server that was restored from a backup has the same uids.
            Some(recorded) if recorded.uid == id.uid && on_same_server.is_some() => return Lineage::Unbroken,
            None if created <= self.input.target.object.created => return Lineage::Presumed,
            _ => {}
        }
        // What an expression gives one target says nothing of the next.
        let varies = self.slot.mapping.as_ref().is_some_and(|mapping| mapping.reads_target_for(&self.key));
        let target = if varies { &*self.input.target.object.uid } else { "" };
        Lineage::Successor(Successor {
            uid: digest(&source.object.uid),
            key: digest(&[&source.server, &id.uid, self.slot.path().text(), &self.key, target].join(" ")),
            created,
            is_certain: recorded.is_some(),
        })
    }

    /// The successor of an owned key's source, if that is the `giver` of the value that is wanted now.
    pub(super) fn giving_successor(&self, giver: Option<&SourceId>) -> Option<Successor> {
        let giver = giver.filter(|_| self.claimants.ours)?;
        let Lineage::Successor(successor) = self.lineage() else { return None };
        (*giver.uid == format!("{:016x}", successor.uid)).then_some(successor)
    }

    fn may_come_from_source(&self) -> bool {
        self.slot.mapping.as_ref().is_some_and(|mapping| mapping.may_read_source_for(&self.key))
    }
}
