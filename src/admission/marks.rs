//! One revision of an object, as each rule is to see it.
//!
//! A plan reads the record and the claims of every other rule on its target. With a hundred rules on one object, that
//! would be ten thousand readings for one review. Yet another rule matters only if it has one of the same keys.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    object::{Manager, Projection, Record, Snapshot, Str, record},
    plan::Decision,
    rule::Kind,
};

pub struct MarkedObject {
    pub whole: Arc<Snapshot>,
    other_annotations: Vec<(Str, Str)>,
    other_managers: Vec<Manager>,
    /// By the rule's id.
    marks: HashMap<Str, Marks>,
    /// By path and key, the rules that have it in their record or own it.
    claimants: HashMap<(Str, Str), Vec<Str>>,
}

#[derive(Default)]
struct Marks {
    /// Its annotation.
    record: Option<(Str, Str)>,
    managers: Vec<Manager>,
}

impl MarkedObject {
    pub fn parse(json: &str, kind: &Kind, projection: &Projection) -> serde_json::Result<Self> {
        let whole = Arc::new(Snapshot::parse(json, &kind.api_version(), &kind.name.kind, projection)?);
        let (mut other_annotations, mut other_managers) = (Vec::new(), Vec::new());
        let (mut marks, mut claimants) = (HashMap::<Str, Marks>::new(), HashMap::<_, Vec<Str>>::new());
        let name = record::object_name(&kind.name, &whole.key);
        for (key, value) in whole.annotations.iter() {
            let Some(id) = key.strip_prefix(record::PREFIX).map(Str::from) else {
                other_annotations.push((key.clone(), value.clone()));
                continue;
            };
            let record = whole.record(key).and_then(|text| Record::read(&text, &name).ok());
            for owned in record.into_iter().flat_map(|record| record.held) {
                for key in owned.keys {
                    claimants.entry((owned.path.clone(), key)).or_default().push(id.clone());
                }
            }
            marks.entry(id).or_default().record = Some((key.clone(), value.clone()));
        }
        for manager in whole.managers.iter() {
            let Some(id) = manager.rule_id().map(Str::from) else {
                other_managers.push(manager.clone());
                continue;
            };
            for claim in &manager.claims {
                if let Some(key) = claim.key().filter(|key| !key.starts_with(record::PREFIX)) {
                    claimants.entry((claim.parent.clone(), key.into())).or_default().push(id.clone());
                }
            }
            marks.entry(id).or_default().managers.push(manager.clone());
        }
        Ok(Self { whole, other_annotations, other_managers, marks, claimants })
    }

    /// Without the records and the field managers of all other rules.
    pub fn with_marks_of(&self, rules: &BTreeSet<&Str>) -> Arc<Snapshot> {
        let marks: Vec<_> = rules.iter().filter_map(|id| self.marks.get(*id)).collect();
        if marks.len() == self.marks.len() {
            return self.whole.clone();
        }
        let records = marks.iter().filter_map(|marks| marks.record.as_ref());
        let managers = marks.iter().flat_map(|marks| &marks.managers);
        Arc::new(Snapshot {
            annotations: self.other_annotations.iter().chain(records).cloned().collect(),
            managers: self.other_managers.iter().chain(managers).cloned().collect(),
            ..Snapshot::clone(&self.whole)
        })
    }

    /// The rules that claim any of the keys that were decided on.
    pub fn claimants(&self, decisions: &[Decision]) -> BTreeSet<&Str> {
        let of_key = |decision: &Decision| self.claimants.get(&(decision.path.clone(), decision.key.clone()));
        decisions.iter().filter_map(of_key).flatten().collect()
    }
}
