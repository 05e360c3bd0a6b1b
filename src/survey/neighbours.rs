//! The surveys of the rules that run in this process.
//!
//! A rule that lets go of a key has to offer it to every rule that might want it, which costs a write and some
//! seconds, and one that changes a shared key has to let go of it first.
//! What a neighbour wants can be looked up instead.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::RwLock;

use super::{Assessment, Paired, Place, Survey};
use crate::{
    object::{Path, Snapshot, Str},
    plan::{Intent, Memory, Rival, Rivals},
};

#[derive(Default)]
pub struct Neighbours(RwLock<HashMap<Str, Weak<RwLock<Survey>>>>);

impl Neighbours {
    /// The survey is a neighbour until it is dropped.
    pub fn admit(self: &Arc<Self>, mut survey: Survey) -> Arc<RwLock<Survey>> {
        survey.neighbours = self.clone();
        let (id, survey) = (survey.rule.id.text.clone(), Arc::new(RwLock::new(survey)));
        let mut all = self.0.write();
        all.retain(|_, survey| survey.strong_count() > 0);
        all.insert(id, Arc::downgrade(&survey));
        survey
    }

    pub(super) fn intent(
        &self,
        rival: &Rival,
        (place, target): (&Place, &Snapshot),
        (path, key): (&Path, &str),
        rivals: &Rivals,
    ) -> Intent {
        let Some(survey) = self.0.read().get(&rival.rule.id.text).and_then(Weak::upgrade) else {
            return Intent::Unknown;
        };
        let survey = survey.read();
        if !Arc::ptr_eq(&survey.rule, &rival.rule) {
            return Intent::Loading;
        }
        let mut answer = Intent::Nothing;
        for theirs in survey.places.iter().filter(|theirs| !theirs.is_retired() && theirs.may_have(place, target)) {
            let unsure = if theirs.phase.trouble().is_some() { Intent::Unknown } else { Intent::Loading };
            let has_it = theirs.targets.objects().get(&target.key).is_some_and(|object| object.uid == target.uid);
            if !theirs.phase.is_working() || (!has_it && theirs.location.cluster == place.location.cluster) {
                answer = unsure;
            } else if has_it
                && let Assessment::Planned(planned) =
                    survey.assess(theirs, &target.key, &Memory::default(), rivals, None)
            {
                match planned.plan.intent(path, key) {
                    Intent::Nothing if planned.pairing == Paired::Unknown => answer = unsure,
                    Intent::Nothing => {}
                    intent => return intent,
                }
            }
        }
        answer
    }
}
