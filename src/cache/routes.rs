//! Finds the subscribers that an event may concern, at a cost that does not grow with the number of rules.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{Event, Index, ObjectEvent, Tag, Term};
use crate::{
    object::{Projection, Snapshot},
    rule::{RuleId, Scope},
};

/// What a subscriber needs of a store.
#[derive(Clone)]
pub struct WatchSpec {
    pub projection: Projection,
    pub index: Option<Index>,
    pub filter: EventFilter,
    pub tag: Tag,
}

/// For each thing that a subscriber looks for, the lists of terms that would each find it.
#[derive(Clone, Default)]
pub struct EventFilter(Vec<Vec<Vec<Term>>>);

impl EventFilter {
    pub fn everything() -> Self {
        Self(vec![vec![vec![Term::ANY]]])
    }

    pub fn in_scope(mut self, scope: &Scope) -> Self {
        let name = scope.name.iter().map(|name| vec![Term::name(name)]);
        let ways: Vec<_> = name.chain(Term::of_selector(&scope.selector)).collect();
        self.0.push(if ways.is_empty() { vec![vec![Term::ANY]] } else { ways });
        self
    }

    pub fn marked_by(mut self, rule: &RuleId) -> Self {
        self.0.push(vec![vec![Term::rule(&rule.text)]]);
        self
    }
}

#[derive(Default)]
pub(super) struct Routes {
    subscribers: BTreeMap<u64, (Box<WatchSpec>, Vec<Term>)>,
    by_term: HashMap<Term, Vec<u64>>,
    last_id: u64,
}

impl Routes {
    pub fn add(&mut self, spec: WatchSpec) -> u64 {
        // Rules often share one label and differ in another. The least crowded terms tell them apart.
        let crowd =
            |terms: &&Vec<Term>| terms.iter().filter_map(|term| self.by_term.get(term)).map(Vec::len).sum::<usize>();
        let terms: Vec<_> =
            spec.filter.0.iter().filter_map(|ways| ways.iter().min_by_key(crowd)).flatten().copied().collect();
        self.last_id += 1;
        for term in &terms {
            self.by_term.entry(*term).or_default().push(self.last_id);
        }
        self.subscribers.insert(self.last_id, (Box::new(spec), terms));
        self.last_id
    }

    pub fn remove(&mut self, id: u64) -> Option<WatchSpec> {
        let (spec, terms) = self.subscribers.remove(&id)?;
        for term in terms {
            let Some(ids) = self.by_term.get_mut(&term) else { continue };
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_term.remove(&term);
            }
        }
        Some(*spec)
    }

    pub fn specs(&self) -> impl Iterator<Item = &WatchSpec> {
        self.subscribers.values().map(|(spec, _)| &**spec)
    }

    /// One for each subscriber that the change may concern.
    pub fn events(
        &self,
        old: Option<&Arc<Snapshot>>,
        new: Option<&Arc<Snapshot>>,
        is_relisted: bool,
    ) -> impl Iterator<Item = Event> {
        let terms = old.into_iter().chain(new).flat_map(|object| {
            Term::of_labels(&object.labels)
                .chain([Term::name(object.key.name())])
                .chain(object.rule_ids().map(Term::rule))
        });
        let mut ids: Vec<_> = terms.filter_map(|term| self.by_term.get(&term)).flatten().collect();
        ids.sort_unstable();
        ids.dedup();
        let subscribers = ids.into_iter().filter_map(|id| self.subscribers.get(id));
        subscribers.map(move |(spec, _)| {
            Event::Object(ObjectEvent { tag: spec.tag, old: old.cloned(), new: new.cloned(), is_relisted })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cache::{Role, TargetSetId},
        rule::{Kind, Location, Selector},
    };

    #[test]
    fn an_event_goes_to_the_rules_that_select_the_object_did_so_or_have_marked_it() {
        let mut routes = Routes::default();
        for set in 0..100 {
            let scope = Scope {
                location: Location { cluster: None, kind: Kind::new("v1", "Pod"), namespace: None },
                fleet: None,
                name: None,
                selector: Selector::of_workload(&json!({"app": "x", "group": set.to_string()}).to_string()).unwrap(),
                namespace_selector: None,
                condition: None,
            };
            let filter = EventFilter::default().in_scope(&scope).marked_by(&RuleId::new(None, &format!("r{set}")));
            let tag = Tag { set: TargetSetId { view: set, number: 0 }, role: Role::Targets };
            routes.add(WatchSpec { projection: Projection::default(), index: None, filter, tag });
        }
        let pod = |group| {
            let metadata =
                json!({"labels": {"app": "x", "group": group}, "annotations": {"applied.metasync.dev/r9": ""}});
            Arc::new(
                Snapshot::parse(&json!({"metadata": metadata}).to_string(), "v1", "Pod", &Projection::default())
                    .unwrap(),
            )
        };
        let (old, new) = (pod("7"), pod("8"));
        let told = routes.events(Some(&old), Some(&new), false).filter_map(|event| match event {
            Event::Object(event) => Some(event.tag.set.view),
            _ => None,
        });
        // The first rule came when the common label was not crowded yet.
        assert_eq!(told.collect::<Vec<_>>(), [0, 7, 8, 9]);
    }
}
