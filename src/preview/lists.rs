//! What a preview reads: each list once, from the real clusters with the caller's own credentials, or from files.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::files::Files;
use crate::{
    cache::{SchemaQuery, Store, StoreKey},
    cluster::{
        Access, Change, Cluster, Clusters, Fault, Query, Reflector, Resource, WatchHandler, first_field_schemas,
    },
    object::{GroupKind, MANAGER_PREFIX, ObjectKey, Projection, Str},
    plan::FieldSchema,
};

pub(super) enum Origin {
    Clusters(Arc<Clusters>),
    Files(Arc<Files>),
}

pub(super) struct Lists {
    origin: Origin,
    pub progress: Arc<Mutex<Reading>>,
    /// A login plugin runs for as long as its cluster is kept.
    open: BTreeMap<Access, Arc<Cluster>>,
    /// All the lists of a kind keep the same paths, since they may have the same objects.
    projections: BTreeMap<GroupKind, Projection>,
    by_store: BTreeMap<StoreKey, List>,
}

#[derive(Default)]
pub(super) struct List {
    pub server: Option<Str>,
    pub resource: Option<Arc<Resource>>,
    pub objects: Vec<Listed>,
    pub fault: Option<Fault>,
}

pub(super) struct Listed {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub json: Arc<str>,
}

/// What has been read so far.
#[derive(Default)]
pub struct Reading {
    pub objects: usize,
    /// For each other cluster, how many of its lists are under way.
    pub other_clusters: BTreeMap<Access, usize>,
}

impl Lists {
    pub fn new(origin: Origin) -> Self {
        let (progress, open, projections, by_store) = Default::default();
        Self { origin, progress, open, projections, by_store }
    }

    pub fn get(&self, key: &StoreKey) -> Option<&List> {
        self.by_store.get(key)
    }

    /// Reads at once what these stores need, unless that has been read.
    pub async fn read(&mut self, stores: &[Arc<Store>]) {
        for store in stores {
            let projection = self.projections.entry(store.key.kind.clone()).or_default();
            if !projection.covers(&store.wanted()) {
                projection.merge(&store.wanted());
                self.by_store.retain(|key, _| key.kind != store.key.kind);
            }
            if let Origin::Clusters(clusters) = &self.origin {
                self.open.insert(store.key.access.clone(), clusters.get(&store.key.access));
            }
        }
        let missing = stores.iter().map(|store| &store.key).filter(|key| !self.by_store.contains_key(key));
        let read = async |key: &StoreKey| {
            let projection = self.projections.get(&key.kind).cloned().unwrap_or_default();
            (key.clone(), self.read_one(key, projection).await)
        };
        let lists = join_all(missing.map(read)).await;
        self.by_store.extend(lists);
    }

    pub async fn schemas(&self, query: &SchemaQuery) -> Vec<FieldSchema> {
        let SchemaQuery { access, kind, fields, .. } = query;
        match &self.origin {
            Origin::Clusters(clusters) => first_field_schemas(&clusters.get(access), kind, fields).await,
            Origin::Files(files) => files.definitions.field_schemas(kind, fields),
        }
    }

    pub async fn read_one(&self, key: &StoreKey, projection: Projection) -> List {
        match &self.origin {
            Origin::Clusters(clusters) => self.request(clusters, key, projection).await,
            Origin::Files(files) => List::of_files(files, key),
        }
    }

    async fn request(&self, clusters: &Clusters, key: &StoreKey, projection: Projection) -> List {
        let count = |step| {
            if key.access.cluster().is_some() {
                let mut progress = self.progress.lock();
                let under_way = progress.other_clusters.entry(key.access.clone()).or_default();
                *under_way = under_way.saturating_add_signed(step);
            }
        };
        count(1);
        let done = Notify::new();
        let mut collector = Collector { list: List::default(), projection, progress: &self.progress, done: &done };
        match clusters.get(&key.access).api().await {
            Ok(api) => {
                collector.list.server = key.access.cluster().map(|_| api.server.clone());
                let mut reflector = Reflector::new(Query { lists_once: true, ..key.query() });
                tokio::select! {
                    () = done.notified() => {}
                    never = reflector.run(&api, &mut collector) => match never {},
                }
            }
            Err(fault) => collector.list.fault = Some(fault),
        }
        count(-1);
        collector.list
    }
}

impl Listed {
    fn of(object: &Value) -> Self {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        Self { key: key_of(object), uid: uid.into(), json: object.to_string().into() }
    }
}

pub(super) fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(object["metadata"]["namespace"].as_str(), object["metadata"]["name"].as_str().unwrap_or_default())
}

impl List {
    fn of_files(files: &Files, key: &StoreKey) -> Self {
        let (resource, cluster) = (files.resource(&key.kind, key.version.as_deref()), key.access.cluster());
        let objects = files.within(cluster.map(ToString::to_string).as_deref(), &key.kind);
        let objects = objects.into_iter().filter(|object| key.covers(&object.key));
        Self {
            server: cluster.map(|secret| secret.to_string().into()),
            fault: (key.namespace.is_some() && !resource.is_namespaced).then_some(Fault::ClusterScoped),
            resource: Some(Arc::new(resource)),
            objects: objects.map(|object| Listed::of(&object.stored)).collect(),
        }
    }
}

struct Collector<'a> {
    list: List,
    projection: Projection,
    progress: &'a Mutex<Reading>,
    done: &'a Notify,
}

impl WatchHandler for Collector<'_> {
    fn listing(&mut self, resource: &Arc<Resource>) -> bool {
        self.list.resource = Some(resource.clone());
        self.list.objects.clear();
        self.projection.needs_body()
    }

    fn change(&mut self, change: Change) -> serde_json::Result<()> {
        match change {
            Change::Present(json) => {
                self.list.objects.push(Listed::of(&trimmed(json, &self.projection)?));
                self.progress.lock().objects += 1;
            }
            Change::Listed => self.done.notify_one(),
            Change::Failed(fault) => {
                self.list.fault = Some(fault);
                self.done.notify_one();
            }
            Change::Deleted(_) | Change::Interrupted | Change::Resumed => {}
        }
        Ok(())
    }
}

/// The metadata and the projected paths, and who manages those. The rest would take most of the memory.
fn trimmed(json: &str, projection: &Projection) -> serde_json::Result<Value> {
    let mut object: Value = serde_json::from_str(json)?;
    let paths: Vec<Vec<&str>> =
        projection.paths().map(|path| path.steps().iter().map_while(|step| Some(&**step.key()?)).collect()).collect();
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).chain([&["metadata"][..]]).collect();
    keep_only(&mut object, "", &paths);
    for entry in object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten() {
        if !entry["manager"].as_str().is_some_and(|name| name.starts_with(MANAGER_PREFIX)) {
            keep_only(&mut entry["fieldsV1"], "f:", &paths);
        }
    }
    Ok(object)
}

/// A node that is left with nothing keeps a placeholder, since an empty one has a meaning of its own in `managedFields`.
fn keep_only(node: &mut Value, prefix: &str, paths: &[&[&str]]) {
    let Some(members) = node.as_object_mut().filter(|it| !it.is_empty() && !paths.contains(&&[][..])) else { return };
    members.retain(|name, below| {
        let rests: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[name.strip_prefix(prefix)?])).collect();
        if !rests.is_empty() {
            keep_only(below, prefix, &rests);
        }
        !rests.is_empty()
    });
    if members.is_empty() {
        members.insert("f:".to_owned(), json!({}));
    }
}
