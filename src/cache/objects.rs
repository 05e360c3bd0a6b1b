//! The objects of one store, and their indexes. B-trees, because they give memory back as objects go.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Index, Term, census::Counter};
use crate::{
    cluster::is_older,
    object::{ObjectKey, Snapshot},
};

/// Counting a term's objects stops here, so that filing an object takes a bounded time.
const CROWDED: usize = 64;

/// Counts the lists that a store has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListNumber(u32);

#[derive(Default)]
pub struct Objects {
    by_key: BTreeMap<ObjectKey, Entry>,
    list: ListNumber,
    indexes: BTreeMap<Index, Postings>,
    pub(super) counter: Option<Counter>,
    /// The memory that the objects take, if that is counted.
    pub(super) weight: Option<usize>,
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.clear();
    }
}

struct Entry {
    object: Arc<Snapshot>,
    /// Of the [`Excerpt`](crate::object::Excerpt) that it was made from, or 0.
    digest: u64,
    /// The list that last had the object.
    list: ListNumber,
    /// It is the answer to a write, and the watch has yet to deliver it.
    is_ahead_of_watch: bool,
    /// A write to it has failed, and may be tried again with the next revision.
    is_revision_awaited: bool,
}

#[derive(Default)]
struct Postings {
    users: usize,
    entries: BTreeSet<(Term, ObjectKey)>,
}

impl Postings {
    /// Selectors often share one label and differ in another. The least crowded terms tell them apart.
    fn file(&mut self, key: &ObjectKey, alternatives: Vec<Vec<Term>>) {
        let crowd = |term: &Term| {
            let from = self.entries.range((*term, ObjectKey::first_in(key.namespace()))..);
            from.take_while(|(other, filed)| other == term && filed.is_in(key.namespace())).take(CROWDED).count()
        };
        let has_choice = alternatives.len() > 1;
        let best =
            alternatives.into_iter().min_by_key(|terms| terms.iter().filter(|_| has_choice).map(crowd).sum::<usize>());
        self.entries.extend(best.into_iter().flatten().map(|term| (term, key.clone())));
    }
}

impl Objects {
    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<Snapshot>> {
        self.by_key.get(key).map(|entry| &entry.object)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// With the indexes. 0 if it is not counted.
    pub(super) fn bytes(&self) -> usize {
        const POSTING_BYTES: usize = 48;
        let postings = || self.indexes.values().map(|postings| postings.entries.len()).sum::<usize>();
        self.weight.map_or(0, |weight| weight + postings() * POSTING_BYTES)
    }

    pub(super) fn indexes(&self) -> usize {
        self.indexes.len()
    }

    /// Those of `namespace`, or all.
    pub fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = &Arc<Snapshot>> {
        let from = self.by_key.range(ObjectKey::first_in(namespace)..);
        from.take_while(move |(key, _)| key.is_in(namespace)).map(|(_, entry)| &entry.object)
    }

    pub fn find<'a>(
        &'a self,
        index: &Index,
        term: Term,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Snapshot>> + use<'a> {
        let from =
            self.indexes.get(index).map(|postings| postings.entries.range((term, ObjectKey::first_in(namespace))..));
        let found = from.into_iter().flatten().take_while(move |(other, key)| *other == term && key.is_in(namespace));
        found.filter_map(|(_, key)| self.get(key))
    }

    pub(super) fn list_number(&self) -> ListNumber {
        self.list
    }

    /// The object, if it was made from an excerpt with this digest since the last list began.
    pub(super) fn made_from(&self, key: &ObjectKey, digest: u64) -> Option<&Snapshot> {
        self.by_key.get(key).filter(|entry| (entry.digest, entry.list) == (digest, self.list)).map(|it| &*it.object)
    }

    pub(super) fn await_revision(&mut self, key: &ObjectKey) {
        if let Some(entry) = self.by_key.get_mut(key) {
            entry.is_revision_awaited = true;
        }
    }

    /// Gives the object its new `resourceVersion`, if nothing else has changed and nobody waits for that.
    pub(super) fn revise(&mut self, key: &ObjectKey, digest: u64, resource_version: &str) -> bool {
        let entry = self.by_key.get_mut(key).filter(|entry| (entry.digest, entry.list) == (digest, self.list));
        let Some(entry) = entry.filter(|entry| !entry.is_revision_awaited) else { return false };
        Arc::make_mut(&mut entry.object).resource_version = resource_version.into();
        true
    }

    /// Returns the object that it replaces, and the new one.
    pub(super) fn put(
        &mut self,
        (mut object, digest): (Snapshot, u64),
        is_ahead_of_watch: bool,
    ) -> (Option<Arc<Snapshot>>, Arc<Snapshot>) {
        let mut list = self.list;
        if let Some(old) = self.by_key.get_mut(&object.key) {
            // An answer does not show that the list under way has the object: it may be deleted before that is read.
            if is_ahead_of_watch {
                list = old.list;
            }
            old.digest = digest;
            old.list = list;
            old.is_ahead_of_watch = is_ahead_of_watch;
            if *old.object == object {
                return (Some(old.object.clone()), old.object.clone());
            }
            object.key = old.object.key.clone();
        }
        let new = Arc::new(object);
        let entry = Entry { object: new.clone(), digest, list, is_ahead_of_watch, is_revision_awaited: false };
        let old = self.by_key.insert(new.key.clone(), entry).map(|old| old.object);
        self.reindex(&new.key, old.as_deref(), Some(&new));
        (old, new)
    }

    /// Returns whether this watch event is no news, because the answer to a write has come before it.
    pub(super) fn catch_up(&mut self, key: &ObjectKey, resource_version: &str) -> bool {
        let Some(entry) = self.by_key.get_mut(key).filter(|entry| entry.is_ahead_of_watch) else {
            return false;
        };
        entry.is_ahead_of_watch = is_older(resource_version, &entry.object.resource_version);
        entry.is_ahead_of_watch || *resource_version == *entry.object.resource_version
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<Arc<Snapshot>> {
        let old = self.by_key.remove(key)?.object;
        self.reindex(key, Some(&old), None);
        Some(old)
    }

    pub(super) fn clear(&mut self) {
        if let Some(counter) = &self.counter {
            self.by_key.values().for_each(|entry| counter.replace(Some(&entry.object.uid), None));
        }
        self.by_key.clear();
        self.weight = self.weight.and(Some(0));
        self.indexes.values_mut().for_each(|postings| postings.entries.clear());
    }

    fn reindex(&mut self, key: &ObjectKey, old: Option<&Snapshot>, new: Option<&Snapshot>) {
        if let Some(counter) = &self.counter {
            counter.replace(old.map(|old| &*old.uid), new.map(|new| &*new.uid));
        }
        if let Some(weight) = &mut self.weight {
            *weight = (*weight + new.map_or(0, Snapshot::bytes)).saturating_sub(old.map_or(0, Snapshot::bytes));
        }
        for (index, postings) in &mut self.indexes {
            let [old, new] =
                [old, new].map(|object| object.map(|object| index.alternatives(object)).unwrap_or_default());
            if old != new {
                for term in old.into_iter().flatten() {
                    postings.entries.remove(&(term, key.clone()));
                }
                postings.file(key, new);
            }
        }
    }

    /// A list replaces objects in place, so that it does not double the memory.
    pub(super) fn begin_list(&mut self) {
        self.list.0 = self.list.0.wrapping_add(1);
    }

    /// Removes and returns what the list did not have.
    pub(super) fn end_list(&mut self) -> Vec<Arc<Snapshot>> {
        let unlisted = self.by_key.iter().filter(|(_, entry)| entry.list != self.list);
        let unlisted: Vec<_> = unlisted.map(|(key, _)| key.clone()).collect();
        unlisted.iter().filter_map(|key| self.remove(key)).collect()
    }

    pub(super) fn use_index(&mut self, index: &Index) {
        let postings = self.indexes.entry(index.clone()).or_insert_with(|| {
            let mut postings = Postings::default();
            self.by_key.iter().for_each(|(key, entry)| postings.file(key, index.alternatives(&entry.object)));
            postings
        });
        postings.users += 1;
    }

    pub(super) fn release_index(&mut self, index: &Index) {
        if let Some(postings) = self.indexes.get_mut(index) {
            postings.users -= 1;
        }
        self.indexes.retain(|_, postings| postings.users > 0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{Path, Projection};

    fn pod(namespace: &str, name: &str, node: &str) -> (Snapshot, u64) {
        let json = json!({"metadata": {"namespace": namespace, "name": name, "labels": {"node": node}}});
        (Snapshot::parse(&json.to_string(), "v1", "Pod", &Projection::default()).unwrap(), 0)
    }

    fn keys<'a>(objects: impl Iterator<Item = &'a Arc<Snapshot>>) -> Vec<&'a str> {
        objects.map(|object| object.key.as_str()).collect()
    }

    #[test]
    fn an_index_follows_changes_and_a_list_drops_what_it_lacks() {
        let index = Index::Fields(vec![Path::labels().child("node")]);
        let on = |node: &str| Term::fields(&[node.into()]);
        let mut objects = Objects::default();
        objects.put(pod("a", "1", "x"), false);
        objects.use_index(&index);
        objects.put(pod("a-b", "2", "x"), false);
        objects.put(pod("a", "3", "x"), false);
        objects.put(pod("a", "3", "y"), false);
        assert_eq!(keys(objects.within(Some("a"))), ["a/1", "a/3"]);
        assert_eq!(keys(objects.find(&index, on("x"), None)), ["a-b/2", "a/1"]);
        assert_eq!(keys(objects.find(&index, on("x"), Some("a"))), ["a/1"]);

        objects.begin_list();
        objects.put(pod("a", "3", "y"), false);
        assert_eq!(keys(objects.end_list().iter()), ["a-b/2", "a/1"]);
        assert_eq!(keys(objects.find(&index, on("x"), None)), [""; 0]);
        assert_eq!(keys(objects.find(&index, on("y"), None)), ["a/3"]);
    }

    #[test]
    fn the_answer_to_a_write_keeps_no_object_that_the_list_under_way_lacks() {
        let mut objects = Objects::default();
        objects.put(pod("a", "1", "x"), false);
        objects.begin_list();
        objects.put(pod("a", "1", "y"), true);
        assert_eq!(keys(objects.end_list().iter()), ["a/1"]);
    }

    #[test]
    fn a_target_meets_few_selectors_whichever_label_they_have_in_common() {
        for (own, common) in [("app", "env"), ("env", "app")] {
            let (mut objects, mut projection) = (Objects::default(), Projection::default());
            projection.read(crate::rule::Selector::path());
            objects.use_index(&Index::Selector);
            for name in (0..500).map(|number| format!("a{number}")) {
                let json = json!({"metadata": {"name": name}, "spec": {"selector": {own: name, common: "prod"}}});
                objects.put((Snapshot::parse(&json.to_string(), "v1", "Service", &projection).unwrap(), 0), false);
            }
            let labels = [(own.into(), "a17".into()), (common.into(), "prod".into())].into_iter().collect();
            let met = keys(Term::of_labels(&labels).flat_map(|term| objects.find(&Index::Selector, term, None)));
            assert!(met.contains(&"/a17") && met.len() <= 2, "{met:?}");
        }
    }
}
