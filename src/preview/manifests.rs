//! The objects of the files that are no rules, as they will be once they are applied.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Preview, apply::apply, files::kind_of, unreadable};
use crate::{
    cluster::{METADATA, Resource, discover},
    object::{LAST_APPLIED, ObjectKey, Projection, Snapshot},
    rule::{Kind, Location, Pairing, Rule},
    view::LiveRule,
};

const REQUESTS_AT_ONCE: usize = 16;

/// An object once its manifest is applied.
pub(super) struct Applied {
    pub location: Location,
    pub json: Value,
    /// Their metadata. A new object has nothing before.
    pub before: Option<Arc<Snapshot>>,
    pub after: Arc<Snapshot>,
    /// Whether more changes than who manages what.
    pub is_changed: bool,
}

impl Preview {
    /// Manifests of kinds that no rule is about are left out, so they take no right and no request.
    pub(super) async fn apply_all(&self, given: &[LiveRule], manifests: &[Value]) -> Result<Vec<Applied>, String> {
        let mut applied = Vec::new();
        for kind in manifests.iter().filter_map(kind_of).collect::<BTreeSet<_>>() {
            if !self.rules.values().chain(given).any(|live| is_about(&live.rule, &kind)) {
                continue;
            }
            let resource = discover(self.api(), &kind.name, Some(&kind.version)).await;
            let resource = resource.map_err(|error| unreadable(self.api(), &error))?;
            let resource =
                resource.ok_or_else(|| format!("the files have a {kind}, which the cluster does not serve"))?;
            let of_kind = manifests.iter().filter(|manifest| kind_of(manifest).as_ref() == Some(&kind));
            let requests = stream::iter(of_kind).map(|manifest| self.apply_one(&resource, manifest));
            let objects: Vec<_> = requests.buffered(REQUESTS_AT_ONCE).try_collect().await?;
            applied.extend(objects.into_iter().flatten());
        }
        Ok(applied)
    }

    /// `None` without a name, as with `generateName`: such a manifest cannot be applied.
    async fn apply_one(&self, resource: &Resource, manifest: &Value) -> Result<Option<Applied>, String> {
        let Some(name) = manifest["metadata"]["name"].as_str() else { return Ok(None) };
        let namespace = manifest["metadata"]["namespace"].as_str().filter(|_| resource.is_namespaced);
        let location = Location { cluster: None, kind: resource.kind.clone(), namespace: None };
        let key = ObjectKey::new(namespace, name);
        let object = location.object(&key);
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(format!("{object} cannot be applied: that is not a valid name"));
        }
        // No rule may read a Secret's data, so it stays on the server.
        let accept = if resource.kind.name.is("", "Secret") { METADATA } else { "application/json" };
        let live = self.api().read(&resource.object_url(namespace, name), accept).await;
        let live = match live.and_then(|json| Ok(serde_json::from_slice::<Value>(&json)?)) {
            Ok(live) => Some(live),
            Err(error) if error.code() == Some(404) => None,
            Err(error) if error.code() == Some(403) => {
                return Err(format!("you may not get {object}, which the files have"));
            }
            Err(error) => return Err(unreadable(self.api(), &error)),
        };
        let invalid = || format!("{object} cannot be applied: its metadata is not valid; run metasync check");
        let mut after =
            apply(&resource.kind, &key, live.as_ref().unwrap_or(&Value::Null), manifest).ok_or_else(invalid)?;
        if resource.kind.name.is("", "Namespace") {
            json_patch::merge(&mut after, &json!({"metadata": {"labels": {"kubernetes.io/metadata.name": name}}}));
        }
        let parse = |json: &Value| Snapshot::parse(&json.to_string(), "", "", &Projection::default()).map(Arc::new);
        Ok(Some(Applied {
            before: live.as_ref().map(parse).transpose().map_err(|_| invalid())?,
            after: parse(&after).map_err(|_| invalid())?,
            is_changed: live.map(without_bookkeeping) != Some(without_bookkeeping(after.clone())),
            json: after,
            location,
        }))
    }
}

impl Applied {
    /// Whether it is a Secret whose change would move a cluster into or out of the rule, or change its `$cluster`.
    pub fn changes_clusters_of(&self, rule: &Rule) -> bool {
        let Some(before) = self.before.as_ref().filter(|_| self.location.kind.name.is("", "Secret")) else {
            return false;
        };
        let reads_anew = rule.secret_paths().concat().iter().any(|path| before.differs_at(&self.after, path));
        rule.targets.iter().chain(&rule.source).any(|scope| {
            let leads_there = |secret: &Snapshot| {
                scope.way_through(&secret.key).is_some()
                    && scope.fleet.as_ref().is_none_or(|fleet| fleet.selects(secret))
            };
            leads_there(before) != leads_there(&self.after) || (leads_there(before) && reads_anew)
        })
    }
}

/// Whether the rule goes through owners of this kind on the way from a target to its source.
pub(super) fn is_between(rule: &Rule, kind: &Kind) -> bool {
    matches!(&rule.pairing, Pairing::Owner { via } if via.iter().any(|via| via.name == kind.name))
}

fn is_about(rule: &Rule, kind: &Kind) -> bool {
    let mut scopes = rule.targets.iter().chain(&rule.source).filter(|scope| scope.location.cluster.is_none());
    let reads_secrets = || {
        rule.targets.iter().chain(&rule.source).any(|scope| scope.fleet.is_some())
            || !rule.secret_paths().concat().is_empty()
    };
    is_between(rule, kind)
        || (kind.name.is("", "Secret") && reads_secrets())
        || scopes
            .any(|it| it.location.kind.name == kind.name || (it.needs_namespaces() && kind.name.is("", "Namespace")))
}

fn without_bookkeeping(mut object: Value) -> Value {
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"managedFields": null, "generation": null, "annotations": {LAST_APPLIED: null}}}),
    );
    object
}
