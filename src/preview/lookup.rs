//! Finds an object by the names that kubectl takes for its kind.

use std::collections::BTreeMap;

use super::{Preview, unreadable};
use crate::{
    cluster::{Access, Api, Fault, KindNames, METADATA, Purpose},
    object::{ObjectKey, Path, Projection, Snapshot},
    rule::{Kind, Location, SecretKey},
};

/// An object as a person names it.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    /// The Secret that leads to its cluster, as `NAME` or `NAMESPACE/NAME`.
    pub cluster: Option<&'a str>,
    pub kind: &'a str,
    /// Counts only if the kind has namespaces.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Preview {
    /// Also reads the rules that could concern the object.
    pub(super) async fn find(&mut self, address: Address<'_>) -> Result<(Location, Snapshot), String> {
        let Some(cluster) = address.cluster else {
            let (location, object) = find(self.api(), None, address).await?;
            self.read_rules(object.key.namespace()).await?;
            return Ok((location, object));
        };
        self.read_rules([]).await?;
        let mut ways = Vec::new();
        for secret in self.ways_into(cluster) {
            // A login plugin runs for as long as this is kept.
            let open = self.clusters.get(&Access::Remote(secret.clone()));
            let api = open.api().await;
            ways.extend((!matches!(api, Err(Fault::SecretGone))).then_some((secret, api, open)));
        }
        if ways.len() > 1 {
            let names: Vec<_> = ways.iter().map(|(secret, ..)| secret.to_string()).collect();
            return Err(format!("--secret {cluster} could be {}", names.join(" or ")));
        }
        let unknown = || self.refusal().unwrap_or_else(|| format!("no rule leads to an existing Secret {cluster}"));
        let (secret, api, _open) = ways.pop().ok_or_else(unknown)?;
        let access = Access::Remote(secret.clone());
        let api = api.map_err(|fault| fault.describe(&access, &Kind::new("v1", "Secret"), Purpose::Preview).message)?;
        find(&api, Some(secret), address).await
    }

    /// The rules tell the Secret's key, and its namespace if that is not given.
    fn ways_into(&self, cluster: &str) -> Vec<SecretKey> {
        let (namespace, name) = cluster.split_once('/').map_or((None, cluster), |(its, name)| (Some(its), name));
        let scopes = self.rules.values().flat_map(|live| live.rule.targets.iter().chain(&live.rule.source));
        let ways = scopes.filter_map(|scope| {
            let namespace = namespace.or(scope.location.cluster.as_ref().map(|it| &*it.namespace));
            scope.way_through(&ObjectKey::new(namespace, name))
        });
        let ways: BTreeMap<_, _> = ways.map(|way| (way.to_string(), way)).collect();
        ways.into_values().collect()
    }
}

async fn find(api: &Api, cluster: Option<SecretKey>, address: Address<'_>) -> Result<(Location, Snapshot), String> {
    let Address { kind, namespace, name, .. } = address;
    let resource = KindNames::read(api).await?.resolve(kind)?;
    let namespace = resource.is_namespaced.then_some(namespace);
    let location = Location { cluster, kind: resource.kind.clone(), namespace: namespace.map(str::to_owned) };
    let object = location.object(&ObjectKey::new(namespace, name));
    let json = api.read(&resource.object_url(namespace, name), METADATA).await.map_err(|error| match error.code() {
        Some(404) => format!("{object} not found ({})", object.api_version),
        Some(403) => format!("you may not get {object}"),
        Some(400 | 405) => format!("cannot get {object}: {error}"),
        _ => unreadable(api, &error),
    })?;
    let mut projection = Projection::default();
    projection.read(Path::annotations());
    let snapshot = Snapshot::parse(&String::from_utf8_lossy(&json), &object.api_version, &object.kind, &projection);
    Ok((location, snapshot.map_err(|error| unreadable(api, &error.into()))?))
}
