//! Loops are broken as in a path-vector routing protocol: a record gives each key's trail of objects, and a key is
//! not copied to an object on its trail.

use std::collections::BTreeSet;

use super::{
    Located, PlanInput, Slot,
    claims::{Claims, read_record},
    want::Want,
};
use crate::{
    object::{
        Claim, Manager, Path, Record, Str,
        record::{self, Trail, Unusable, value_digest},
    },
    rule::{Origin, Pairing},
};

/// No real chain is this long, and it bounds what a forged record can make others store.
pub(super) const MAX_TRAIL: usize = 32;

/// The step of a value that is computed from all the sources. It stays the same while they come and go.
pub(super) const ALL_SOURCES: &str = "sources";

pub(super) struct Trails<'a> {
    source: Located<'a>,
    source_step: Str,
    target_step: Str,
    target_uid: Box<str>,
    is_self: bool,
    /// Of the live rules that write to the source.
    records: Vec<Record>,
    /// The field managers of those of them that will put a wiped record back.
    recording: Vec<&'a Manager>,
}

impl<'a> Trails<'a> {
    pub fn new(input: &PlanInput, source: Located<'a>) -> Self {
        let name = record::object_name(source.kind, &source.object.key);
        let (mut records, mut recording) = (Vec::new(), Vec::new());
        for id in source.object.rule_ids().collect::<BTreeSet<_>>() {
            let (id, is_active) = match input.rivals.get(id) {
                _ if *id == *input.rule.id.text => (&input.rule.id, !input.rule.dry_run),
                Some(rival) => (&rival.rule.id, rival.writes_at_all()),
                None => continue,
            };
            match read_record(source.object, &id.record_key, &name) {
                Some(Ok(record)) => records.push(record),
                None | Some(Err(Unusable::Unreadable)) if is_active => {
                    recording
                        .extend(source.object.managers.iter().filter(|manager| manager.rule_id() == Some(&id.text)));
                }
                _ => {}
            }
        }
        Self {
            source,
            source_step: source.step(None),
            target_step: input.target.step(None),
            target_uid: input.target.object.uid.clone(),
            is_self: input.rule.pairing == Pairing::Itself,
            records,
            recording,
        }
    }

    /// The trail of a key that a rule owns on the object. Of a shared key's trails the shortest counts: their union would
    /// make two rules take turns.
    pub fn inherited(&self, map: &Path, key: &str) -> Option<&Trail> {
        let trails = self.records.iter().filter_map(|record| record.find(map.text(), key));
        trails.map(|it| &it.via).min_by_key(|trail| (trail.len(), *trail))
    }

    fn is_of_earlier_object(&self, map: &Path, key: &str) -> bool {
        let current = value_digest(&self.target_uid);
        let mut holders = self.records.iter().filter_map(|record| record.find(map.text(), key));
        holders.all(|keys| keys.origin_uid.as_ref().is_some_and(|uid| *uid != current))
    }

    /// The trail that the key will have on the target, or what to do instead if it would go round in a circle.
    pub fn extend(&self, origin: &Origin, slot: &Slot, key: &str, claims: &Claims) -> Result<Trail, Want> {
        let (path, inherited) = match origin {
            Origin::Rule | Origin::Default => return Ok(Trail::new()),
            Origin::Computed => return Ok(vec![self.source_step.clone()]),
            Origin::Value(path) => (path, None),
            // Until its record is back, a copy would pass for an origin.
            Origin::Key(path, key) if self.recording.iter().any(|manager| manager.owns(&Claim::on_key(path, key))) => {
                return Err(Want::Unknown);
            }
            Origin::Key(path, key) => (path, self.inherited(path, key)),
        };
        // Within one object, a key travels from map to map.
        let (from, to) = if self.is_self {
            (self.source.step(Some(path)), self.source.step(Some(slot.path())))
        } else {
            (self.source_step.clone(), self.target_step.clone())
        };
        let mut trail = inherited.cloned().unwrap_or_default();
        // A new object of the origin's name gets the key, and is its origin from then on.
        if let (Origin::Key(map, saved), [only], false) = (origin, &trail[..], self.is_self)
            && *only == to
        {
            if self.is_of_earlier_object(map, saved) {
                return Ok(Trail::new());
            }
            if claims.trail(slot, &key.into()).is_some_and(Vec::is_empty) && !slot.has_default(key) {
                return Err(Want::Disowned);
            }
        }
        let returns = trail.contains(&to) || trail.len() >= MAX_TRAIL;
        trail.push(from);
        if !returns {
            return Ok(trail);
        }
        // With Force, the origins in a loop can all overwrite each other at once. Then none is left, and the key
        // would be lost. Of two such origins, the one with the lower digest becomes an origin again.
        let usurper = claims.recorded(slot, key).and_then(|it| it.via.first());
        Err(match usurper.filter(|_| trail.first() == Some(&to)) {
            Some(usurper) if to < *usurper => Want::Disowned,
            Some(_) => Want::Unknown,
            None => Want::Returning,
        })
    }
}
