//! Two Secrets may lead to one cluster. This finds the ways to an object without a look at every cluster of a fleet.

use std::collections::{BTreeSet, HashMap};

use crate::{
    cache::Census,
    object::{Snapshot, Str},
    rule::{Location, SecretKey},
};

/// The numbers are the positions of the locations that it was made from.
#[derive(Default)]
pub struct Aliases {
    /// Those that the spec names one by one. They are few.
    named: Vec<usize>,
    by_secret: HashMap<SecretKey, Vec<usize>>,
    by_server: HashMap<Str, Vec<usize>>,
}

impl Aliases {
    /// Each location comes with the URL of its cluster, if that is known.
    pub fn new<'a>(locations: impl Iterator<Item = (&'a Location, Option<&'a Str>)>) -> Self {
        let mut aliases = Self::default();
        for (position, (location, server)) in locations.enumerate() {
            let Some(secret) = location.selected_cluster() else {
                aliases.named.push(position);
                continue;
            };
            aliases.by_secret.entry(secret.clone()).or_default().push(position);
            if let Some(server) = server {
                aliases.by_server.entry(server.clone()).or_default().push(position);
            }
        }
        aliases
    }

    /// The locations that may be in the same cluster as these objects, which were found `at` that server.
    pub fn of<'a>(
        &self,
        at: &Location,
        server: Option<&Str>,
        objects: impl Iterator<Item = &'a Snapshot>,
        census: &Census,
    ) -> BTreeSet<usize> {
        let mut positions: BTreeSet<_> = self.named.iter().copied().collect();
        if !self.by_secret.is_empty() {
            positions.extend(at.cluster.iter().filter_map(|secret| self.by_secret.get(secret)).flatten());
            positions.extend(server.and_then(|server| self.by_server.get(server)).into_iter().flatten());
            let secrets = objects.flat_map(|object| census.clusters_with(&object.uid));
            positions.extend(secrets.filter_map(|secret| self.by_secret.get(&*secret)).flatten());
        }
        positions
    }
}
