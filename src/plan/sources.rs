//! The sources of one target. Targets that have the same ones may share them, so whatever takes a look at each of
//! them is done only once.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    sync::{Arc, OnceLock},
};

use super::{Located, memo::Memo};
use crate::{
    api::ObjectRef,
    object::{
        GroupKind, Reached, Record, Snapshot, Str,
        record::{self, SourceId},
    },
    rule::{Location, Rule, SecretKey},
};

/// For the names and the id of one source.
const ID_BYTES: usize = 200;

/// A source, and where it was found.
pub struct FoundSource {
    pub object: Arc<Snapshot>,
    pub kind: GroupKind,
    /// `None` is the operator's own.
    pub cluster: Option<Arc<SecretKey>>,
    pub secret: Option<Arc<Snapshot>>,
    pub server: Str,
}

impl FoundSource {
    pub(super) fn located(&self) -> Located<'_> {
        Located { object: &self.object, kind: &self.kind, cluster: &self.server, secret: self.secret.as_deref() }
    }

    fn id(&self) -> SourceId {
        let name = |secret: &Arc<SecretKey>| Located { cluster: &secret.to_string(), ..self.located() }.step(None);
        SourceId { uid: record::value_digest(&self.object.uid), name: self.cluster.as_ref().map(name) }
    }

    pub fn reached(&self) -> Reached<'_> {
        Reached { object: &self.object, secret: self.secret.as_deref() }
    }

    /// `targets` is the location of the target that it is for.
    pub fn reference(&self, rule: &Rule, targets: &Location) -> ObjectRef {
        let Some(scope) = &rule.source else { return targets.object(&self.object.key) };
        ObjectRef { cluster: self.cluster.as_ref().map(ToString::to_string), ..scope.location.object(&self.object.key) }
    }
}

/// By cluster, namespace and name.
#[derive(Default)]
pub struct SourceGroup {
    sources: Vec<FoundSource>,
    /// Only if it is kept for further targets.
    pub(super) memo: Option<Box<Memo>>,
    servers: OnceLock<Box<[[u64; 2]]>>,
    rule_ids: OnceLock<BTreeSet<Str>>,
    by_name: OnceLock<BTreeMap<Str, (usize, SourceId)>>,
    trail_steps: OnceLock<BTreeSet<Str>>,
}

impl Deref for SourceGroup {
    type Target = [FoundSource];

    fn deref(&self) -> &[FoundSource] {
        &self.sources
    }
}

impl SourceGroup {
    pub fn new(sources: Vec<FoundSource>) -> Self {
        Self { sources, ..Self::default() }
    }

    /// For several targets of one set.
    pub fn shared(sources: Vec<FoundSource>) -> Self {
        Self { sources, memo: Some(Box::default()), ..Self::default() }
    }

    /// The memory that it takes besides the objects, roughly.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.len() * (2 * size_of::<FoundSource>() + ID_BYTES)
            + self.memo.as_ref().map_or(0, |it| it.bytes())
    }

    /// For each other cluster that they are in, the digests of its Secret's name and of its server.
    pub fn servers(&self) -> &[[u64; 2]] {
        let digests = |source: &FoundSource| {
            Some([record::digest(&source.cluster.as_ref()?.to_string()), record::digest(&source.server)])
        };
        self.servers.get_or_init(|| {
            self.chunk_by(|a, b| a.cluster == b.cluster).filter_map(|sources| digests(sources.first()?)).collect()
        })
    }

    /// Of the rules that have left their mark on any of them.
    pub(super) fn rule_ids(&self) -> &BTreeSet<Str> {
        self.rule_ids.get_or_init(|| self.iter().flat_map(|source| source.object.rule_ids()).map(Str::from).collect())
    }

    /// The one that a record knows by this step of a trail, or by this [`SourceId::name`].
    pub(super) fn known_as(&self, name: &Str) -> Option<(&FoundSource, &SourceId)> {
        let names = |(index, source): (usize, &FoundSource)| {
            let id = source.id();
            id.name
                .clone()
                .into_iter()
                .chain([source.located().step(None)])
                .map(move |name| (name, (index, id.clone())))
        };
        let (index, id) =
            self.by_name.get_or_init(|| self.iter().enumerate().rev().flat_map(names).collect()).get(name)?;
        Some((self.get(*index)?, id))
    }

    /// Whether any key of any of them has come through this step.
    pub(super) fn has_come_through(&self, step: &Str) -> bool {
        let all_steps = || {
            let mut steps = BTreeSet::new();
            for FoundSource { object, kind, .. } in self.iter() {
                for (id, _) in object.records() {
                    let text = object.record(&[record::PREFIX, id].concat()).unwrap_or_default();
                    let record = Record::read(&text, &record::object_name(kind, &object.key));
                    steps.extend(record.into_iter().flat_map(|record| record.held).flat_map(|keys| keys.via));
                }
            }
            steps
        };
        self.trail_steps.get_or_init(all_steps).contains(step)
    }
}
