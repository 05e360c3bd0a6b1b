//! `status.inventory` and `status.fleetInventory` as one list of locations.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{Installation, Kind, Location, Rule, SecretKey, Tenant};
use crate::api::{FleetInventory, InventoryCluster, InventoryEntry, SecretRef, Status, Writes};

/// A location, and what the rule may have written there.
pub type Written = (Location, Arc<[Writes]>);

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    entries: Vec<Written>,
    /// Indexes of `entries`, by [`Location::objects`].
    by_objects: HashMap<Location, Vec<usize>>,
}

impl Inventory {
    /// A tenant may be able to write its rule's status, so its inventory is confined just as its spec is.
    pub fn read(status: &Status, tenant: Option<&Tenant>, installation: &Installation) -> Self {
        let written = |entry: &InventoryEntry| {
            let secret = entry.kube_config.as_ref().filter(|_| tenant.is_none());
            let location = Location {
                cluster: secret.map(|it| SecretKey::new(&it.secret_ref, installation)),
                kind: Kind::new(&entry.api_version, &entry.kind),
                namespace: tenant.map(|tenant| &tenant.namespace).or(entry.namespace.as_ref()).cloned(),
            };
            (location, Arc::from(entry.writes.as_slice()))
        };
        let mut entries: Vec<Written> = status.inventory.iter().map(written).collect();
        for FleetInventory { namespace, key, secrets, entries: stored } in
            status.fleet_inventory.iter().filter(|_| tenant.is_none())
        {
            let in_each: Vec<_> = stored.iter().map(written).collect();
            for name in secrets.iter().cloned() {
                let cluster =
                    Some(SecretKey { namespace: namespace.clone(), name, key: key.clone(), is_selected: true });
                let here =
                    |(at, writes): &Written| (Location { cluster: cluster.clone(), ..at.clone() }, writes.clone());
                entries.extend(in_each.iter().map(here));
            }
        }
        entries.into_iter().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Written> {
        self.entries.iter()
    }

    /// The entry for the objects at a location, by whichever version or Secret it names them.
    pub fn entry_of(&self, at: &Location) -> Option<&Written> {
        let same = self.by_objects.get(&at.objects())?.iter().filter_map(|index| self.entries.get(*index));
        same.min_by_key(|(location, _)| location != at)
    }

    /// Whether everything that the rule might write there is on record.
    pub fn covers(&self, rule: &Rule, at: &Location) -> bool {
        self.entry_of(at).is_some_and(|(_, stored)| rule.writes().all(|writes| stored.contains(writes)))
    }

    /// A selected cluster takes only its Secret's name, so that a rule with a thousand stays small.
    pub fn store(&self, status: &mut Status) {
        let mut by_cluster: BTreeMap<&SecretKey, Vec<InventoryEntry>> = BTreeMap::new();
        (status.inventory, status.fleet_inventory) = (Vec::new(), Vec::new());
        for (at, writes) in &self.entries {
            let entry = InventoryEntry {
                api_version: at.kind.api_version(),
                kind: at.kind.name.kind.to_string(),
                namespace: at.namespace.clone(),
                kube_config: at.cluster.clone().filter(|it| !it.is_selected).map(|it| InventoryCluster {
                    secret_ref: SecretRef { name: it.name, namespace: Some(it.namespace), key: it.key },
                }),
                writes: writes.to_vec(),
            };
            match at.selected_cluster() {
                Some(cluster) => by_cluster.entry(cluster).or_default().push(entry),
                None => status.inventory.push(entry),
            }
        }
        for (cluster, entries) in by_cluster {
            let SecretKey { namespace, name, key, .. } = cluster.clone();
            let mut groups = status.fleet_inventory.iter_mut();
            match groups.find(|it| (&it.namespace, &it.key, &it.entries) == (&namespace, &key, &entries)) {
                Some(group) => group.secrets.push(name),
                None => status.fleet_inventory.push(FleetInventory { namespace, key, secrets: vec![name], entries }),
            }
        }
    }
}

impl FromIterator<Written> for Inventory {
    fn from_iter<T: IntoIterator<Item = Written>>(entries: T) -> Self {
        let mut inventory = Self { entries: entries.into_iter().collect(), by_objects: HashMap::new() };
        for (index, (location, _)) in inventory.entries.iter().enumerate() {
            inventory.by_objects.entry(location.objects()).or_default().push(index);
        }
        inventory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_clusters_with_many_kinds_take_little_room_and_read_back() {
        let writes = [Writes { path: "metadata.labels".into(), include: vec!["env".into()], ..Writes::default() }];
        let entries = (0..1000).flat_map(|number| (0..32 - number % 2).map(move |kind| (number, kind)));
        let entries = entries.map(|(number, kind)| {
            let name = format!("production-eu-central-1-workload-{number:04}-kubeconfig");
            let cluster =
                Some(SecretKey { namespace: "clusters".into(), name, key: "value".into(), is_selected: true });
            (
                Location { cluster, kind: Kind::new("a.io/v1", &format!("K{kind}")), namespace: None },
                writes.clone().into(),
            )
        });
        let inventory: Inventory = entries.collect();
        let mut status = Status::default();
        inventory.store(&mut status);
        assert!(serde_json::to_string(&status).unwrap().len() < 64 << 10);
        let read = Inventory::read(&status, None, &Installation::default());
        assert_eq!(read.iter().count(), inventory.iter().count());
        assert!(inventory.iter().all(|entry| read.entry_of(&entry.0) == Some(entry)));
        let tenant = Tenant { namespace: "shop".into(), account: "a".into() };
        assert_eq!(Inventory::read(&status, Some(&tenant), &Installation::default()).iter().count(), 0);
    }
}
