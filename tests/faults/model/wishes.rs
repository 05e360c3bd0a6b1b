//! What each rule may have wanted for one key of one target, over every mix of the versions that it may have seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::mapping::Step;
use super::object::text;
use super::rule::Placed;
use super::{Id, Key, Model, Tracked, rule};

/// What a rule wants for a key in one mix of versions.
pub struct Wish<'a> {
    pub rule: &'a Value,
    /// Null unless the rule selects the target, and pairs it.
    pub source: &'a Value,
    pub value: Option<String>,
    pub step: Option<Step>,
    /// The source is missing, and a value that came from one is to stay.
    pub keeps: bool,
}

/// Where a rule had a value from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Set,
    Default,
    Source { name: String, uid: String },
}

/// A rule that may be holding the key.
pub struct Stake<'a> {
    pub id: &'a Id,
    pub rule: &'a Tracked,
    pub wishes: Vec<Wish<'a>>,
    /// Never empty.
    pub origins: BTreeSet<Origin>,
}

impl<'a> Wish<'a> {
    pub fn of(rule: &'a Value, source: &'a Value, placed: Placed, key: &Key) -> Self {
        let (value, step) = rule::wanted_value(rule, source, placed, key).unzip();
        let keeps = step != Some(Step::Set) && rule::keeps(rule, source, placed, key);
        Self { rule, source: rule::paired(rule, source, placed), value, step, keeps }
    }

    /// Whether the rule would give up a value that it holds, for this one or for none.
    pub fn leads_to(&self, value: Option<&String>) -> bool {
        self.value.as_ref() == value && !self.keeps && !rule::orphans(self.rule)
    }

    fn origin(&self) -> Option<Origin> {
        let field = |name| text(&self.source["metadata"][name]).to_owned();
        Some(match self.step? {
            Step::Set => Origin::Set,
            Step::Default => Origin::Default,
            Step::Source => Origin::Source { name: field("name"), uid: field("uid") },
        })
    }
}

impl Model {
    pub(super) fn stakes<'a>(&'a self, target: &'a Tracked, key: &Key) -> Vec<Stake<'a>> {
        self.rules().filter_map(|(id, _)| self.stake(id, target, key)).collect()
    }

    pub(super) fn stake<'a>(&'a self, id: &'a Id, target: &'a Tracked, key: &Key) -> Option<Stake<'a>> {
        let rule = &self.objects[id];
        let wishes = self.wishes(rule, target, key, Duration::MAX);
        let mut origins = target.remains.origins(id, key);
        origins.extend(wishes.iter().filter_map(Wish::origin));
        (!origins.is_empty()).then_some(Stake { id, rule, wishes, origins })
    }

    /// By the versions that are there now.
    pub(super) fn present_wish<'a>(&'a self, rule: &'a Value, target: &'a Value, key: &Key) -> Wish<'a> {
        let placed = self.place(target);
        Wish::of(rule, self.object(&rule::source_of(rule, placed)), placed, key)
    }

    pub(super) fn place<'a>(&'a self, target: &'a Value) -> Placed<'a> {
        let secret = rule::secret_of(target).map_or(&Value::Null, |secret| self.object(&secret));
        Placed { target, namespace: self.object(&Id::namespace()), secret }
    }

    pub(super) fn wishes<'a>(
        &'a self,
        rule: &'a Tracked,
        target: &Tracked,
        key: &Key,
        until: Duration,
    ) -> Vec<Wish<'a>> {
        let mut wishes = Vec::new();
        let versions = |id: &Id| self.objects.get(id).map_or(vec![&Value::Null], |it| it.versions(until).collect());
        let (kind, secrets) = (text(&target.now["kind"]), self.ways_to(target, until));
        let distinct: BTreeMap<_, _> = target.versions(until).map(|it| (rule::labels_read(it), it)).collect();
        for rule in rule.versions(until) {
            // It saves going through every mix of the others' versions.
            if !rule::may_write(rule, kind, key) {
                wishes.push(Wish { rule, source: &Value::Null, value: None, step: None, keeps: false });
                continue;
            }
            let namespaces =
                if rule::has_namespace_selector(rule) { versions(&Id::namespace()) } else { vec![&Value::Null] };
            let places = namespaces.iter().flat_map(|namespace| secrets.iter().map(move |secret| (namespace, secret)));
            for (namespace, secret) in places {
                for placed in distinct.values().map(|target| Placed { target, namespace, secret }) {
                    let sources = versions(&rule::source_of(rule, placed));
                    wishes.extend(sources.into_iter().map(|source| Wish::of(rule, source, placed, key)));
                }
            }
        }
        wishes
    }
}
