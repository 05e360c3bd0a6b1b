//! The sources of one target. Targets that have the same ones may share them, so whatever takes a look at each of
//! them is done only once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Deref,
    sync::{Arc, OnceLock},
};

use super::{Located, memo::Memo};
use crate::{
    api::ObjectRef,
    object::{GroupKind, Reached, Record, Snapshot, Str, record},
    rule::{Location, Rule, SecretKey},
};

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

    pub fn reached(&self) -> Reached<'_> {
        Reached { object: &self.object, secret: self.secret.as_deref() }
    }

    /// `targets` is the location of the target that it is for.
    pub fn reference(&self, rule: &Rule, targets: &Location) -> ObjectRef {
        let Some(scope) = &rule.source else { return targets.object(&self.object.key) };
        ObjectRef { cluster: self.cluster.as_ref().map(ToString::to_string), ..scope.location.object(&self.object.key) }
    }
}

/// Those of a target's sources that were created last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewestSources {
    pub created: u32,
    digest: u32,
}

/// By cluster, namespace and name.
#[derive(Default)]
pub struct SourceGroup {
    sources: Vec<FoundSource>,
    /// Only if it is kept for further targets.
    pub(super) memo: Option<Box<Memo>>,
    newest: OnceLock<Option<NewestSources>>,
    servers: OnceLock<Box<[[u64; 2]]>>,
    rule_ids: OnceLock<BTreeSet<Str>>,
    by_step: OnceLock<BTreeMap<Str, usize>>,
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
        size_of::<Self>() + self.len() * 2 * size_of::<FoundSource>() + self.memo.as_ref().map_or(0, |it| it.bytes())
    }

    #[expect(clippy::cast_possible_truncation, reason = "any part of a hash is a hash")]
    pub fn newest(&self) -> Option<NewestSources> {
        *self.newest.get_or_init(|| {
            let objects = || self.iter().map(|source| &*source.object);
            let created = objects().map(|source| source.created).max()?;
            let hash = |source: &Snapshot| BuildHasherDefault::<DefaultHasher>::default().hash_one(&source.uid) as u32;
            let digest = objects().filter(|source| source.created == created).map(hash).fold(0, u32::wrapping_add);
            Some(NewestSources { created, digest })
        })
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

    /// The one that a trail knows by this step.
    pub(super) fn at_step(&self, step: &Str) -> Option<&FoundSource> {
        let steps = || self.iter().enumerate().rev().map(|(index, source)| (source.located().step(None), index));
        self.get(*self.by_step.get_or_init(|| steps().collect()).get(step)?)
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
