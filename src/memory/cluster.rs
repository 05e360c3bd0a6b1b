//! The objects, and their history.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Refusal,
    write::{self, Request},
};
use crate::{
    object::{ObjectKey, Path},
    rule::Kind,
};

/// Objects are kept as text, which takes a fraction of the memory.
#[derive(Clone, Default)]
pub struct MemoryCluster {
    pub objects: BTreeMap<Kind, BTreeMap<ObjectKey, Arc<str>>>,
    /// The last `resourceVersion` that was given out.
    pub revision: u64,
    /// What a watch delivers. Whoever drains it compacts the cluster.
    pub history: Vec<Stored>,
    /// The maps that have one manager as a whole.
    pub atomic: BTreeMap<Kind, BTreeSet<Path>>,
    /// The uid of a new object is this and its first revision.
    pub uid_prefix: String,
}

#[derive(Clone)]
pub struct Stored {
    pub revision: u64,
    pub kind: Kind,
    pub key: ObjectKey,
    /// `None` before it is created, and after it is deleted.
    pub before: Option<Arc<str>>,
    pub after: Option<Arc<str>>,
}

impl MemoryCluster {
    pub fn text(&self, kind: &Kind, key: &ObjectKey) -> Option<&Arc<str>> {
        self.objects.get(kind)?.get(key)
    }

    /// Null if it is absent.
    pub fn get(&self, kind: &Kind, key: &ObjectKey) -> Value {
        self.text(kind, key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// As they were at a revision that the history reaches back to, so that all the pages of a list fit together.
    pub fn list(&self, kind: &Kind, namespace: Option<&str>, revision: u64) -> BTreeMap<ObjectKey, Arc<str>> {
        let all =
            self.objects.get(kind).into_iter().flat_map(|objects| objects.range(ObjectKey::first_in(namespace)..));
        let within = all.take_while(|(key, _)| key.is_in(namespace));
        let mut list: BTreeMap<_, _> = within.map(|(key, text)| (key.clone(), text.clone())).collect();
        for later in self.since(revision).iter().rev().filter(|it| it.kind == *kind && it.key.is_in(namespace)) {
            list.remove(&later.key);
            list.extend(later.before.clone().map(|text| (later.key.clone(), text)));
        }
        list
    }

    pub fn since(&self, revision: u64) -> &[Stored] {
        &self.history[self.history.partition_point(|stored| stored.revision <= revision)..]
    }

    /// Returns the object as it then is, or last was.
    pub fn write(
        &mut self,
        kind: &Kind,
        key: &ObjectKey,
        request: &Request,
        time: Timestamp,
    ) -> Result<Arc<str>, Refusal> {
        let old = self.get(kind, key);
        let new = self.draft(kind, &old, request, time)?;
        Ok(self.store(kind, key, &old, new))
    }

    /// What a request makes of an object, as a webhook would see it.
    pub fn draft(&self, kind: &Kind, old: &Value, request: &Request, time: Timestamp) -> Result<Value, Refusal> {
        let mut new = write::draft(kind, self.atomic.get(kind).unwrap_or(&BTreeSet::new()), old, request, time)?;
        if old.is_null() {
            new["metadata"]["uid"] = json!(format!("{}{}", self.uid_prefix, self.revision + 1));
        }
        Ok(new)
    }

    /// A write that changes nothing makes no revision.
    pub fn store(&mut self, kind: &Kind, key: &ObjectKey, old: &Value, mut new: Value) -> Arc<str> {
        if let Some(text) = self.text(kind, key).filter(|_| *old == new) {
            return text.clone();
        }
        new["metadata"]["resourceVersion"] = json!((self.revision + 1).to_string());
        let is_gone = !new["metadata"]["deletionTimestamp"].is_null() && new["metadata"]["finalizers"][0].is_null();
        let text: Arc<str> = new.to_string().into();
        self.put(kind, key, Some(text.clone()).filter(|_| !is_gone));
        text
    }

    /// Takes the text as it is.
    pub fn put(&mut self, kind: &Kind, key: &ObjectKey, after: Option<Arc<str>>) {
        let objects = self.objects.entry(kind.clone()).or_default();
        let before = match &after {
            Some(text) => objects.insert(key.clone(), text.clone()),
            None => objects.remove(key),
        };
        if before != after {
            self.revision += 1;
            self.history.push(Stored { revision: self.revision, kind: kind.clone(), key: key.clone(), before, after });
        }
    }
}
