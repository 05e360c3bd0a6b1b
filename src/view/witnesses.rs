//! Which of a rule's patterns and paths give something on some source.
//!
//! For each, one source that does is remembered. So an event costs a search only if it takes a witness away.

use std::cell::Cell;

use super::{TargetSet, selection::selects};
use crate::{
    cache::{ClusterId, Subscription},
    object::{ObjectKey, Reached, Snapshot},
    rule::{Pairing, Probe, Rule},
};

/// How many keys one search of a tenant's rule looks at. It is made out of turn, and only a warning depends on it.
const MOST_KEYS_OF_TENANT: usize = 50_000;

/// In the order of [`Rule::probes`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Witnesses(Vec<Option<Witness>>);

type Witness = (ClusterId, ObjectKey);

impl Witnesses {
    pub fn find(rule: &Rule, set: &TargetSet) -> Self {
        let keys_seen = &Cell::new(0);
        Self(rule.probes().map(|probe| set.witness(rule, probe, None, keys_seen)).collect())
    }

    /// A source has changed. Returns whether that changes what gives something.
    pub fn update(&mut self, rule: &Rule, set: &TargetSet, source: &Witness) -> bool {
        let (mut has_changed, keys_seen) = (false, &Cell::new(0));
        for (probe, witness) in
            rule.probes().zip(&mut self.0).filter(|(_, it)| it.as_ref().is_none_or(|it| it == source))
        {
            let had_one = witness.is_some();
            *witness = set
                .witness(rule, probe, Some(source), keys_seen)
                .or_else(|| had_one.then(|| set.witness(rule, probe, None, keys_seen))?);
            has_changed |= had_one != witness.is_some();
        }
        has_changed
    }

    pub fn gives(&self, probe: usize) -> bool {
        self.0.get(probe).is_some_and(Option::is_some)
    }
}

impl TargetSet {
    /// Among all the sources, or just `only`.
    fn witness(&self, rule: &Rule, probe: Probe, only: Option<&Witness>, keys_seen: &Cell<usize>) -> Option<Witness> {
        let may_give = |source: Reached| {
            let Snapshot { labels, annotations, body, .. } = source.object;
            if rule.tenant.is_some() && keys_seen.get() <= MOST_KEYS_OF_TENANT {
                keys_seen.set(keys_seen.get() + labels.len() + annotations.len() + body.len() + body.bytes() / 16);
            }
            keys_seen.get() > MOST_KEYS_OF_TENANT || probe.gives(source)
        };
        let among = |id: ClusterId, store: &Subscription, gives: &dyn Fn(&Snapshot) -> bool| {
            let objects = store.objects();
            let found = match only {
                Some((_, key)) => objects.get(key).filter(|object| gives(object)),
                None => objects.within(None).find(|object| gives(object)),
            };
            found.map(|object| (id, object.key.clone()))
        };
        let Some(sources) = &self.sources else {
            let gives = |object: &Snapshot| self.selects(object) && may_give(self.reached(object));
            return (rule.pairing == Pairing::Itself).then(|| among(ClusterId::default(), &self.targets, &gives))?;
        };
        let mut clusters = only.map_or_else(|| sources.clusters.range(..), |(id, _)| sources.clusters.range(id..=id));
        clusters.find_map(|(id, cluster)| {
            let is_source =
                |object: &Snapshot| selects(&sources.scope, cluster.namespaces.as_ref(), object) == Some(true);
            among(*id, &cluster.objects, &|object| is_source(object) && may_give(cluster.reached(object)))
        })
    }
}
