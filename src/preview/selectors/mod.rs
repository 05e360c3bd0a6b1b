//! Which selectors would stop or start matching when labels change.

mod argocd;
mod fleet;
mod kubernetes;
mod reader;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::reader::Reader;
pub(super) use self::subject::Relabellings;
pub use self::subject::SelectorChange;
use super::lists::Lists;

/// A selector that `manifests` has counts as they have it.
pub(super) async fn selector_changes(
    lists: &Lists,
    relabellings: Relabellings,
    manifests: &[Value],
    notes: &mut BTreeSet<String>,
) -> Vec<SelectorChange> {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for subject in relabellings.into_changed() {
        by_cluster.entry(subject.cluster.clone()).or_default().push(subject);
    }
    let checks = by_cluster.iter().map(async |(cluster, subjects)| {
        let manifests = if cluster.is_none() { manifests } else { &[] };
        let mut reader = Reader { lists, cluster: cluster.as_ref(), manifests, notes: BTreeSet::new() };
        let mut changes = kubernetes::changes(&mut reader, subjects).await;
        changes.extend(fleet::changes(&mut reader, subjects).await);
        changes.extend(argocd::changes(&mut reader, subjects).await);
        (changes, reader.notes)
    });
    let mut all = Vec::new();
    for (changes, of_cluster) in futures::future::join_all(checks).await {
        all.extend(changes);
        notes.extend(of_cluster);
    }
    all.sort();
    all
}
