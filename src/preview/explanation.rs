//! Why an object has the keys that it has, and not others. The types are the JSON output of `explain`.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde::Serialize;

use super::{
    Preview,
    changes::is_from_source,
    remarks::{mismatch, on_hold, remark, scopes, state, uncomputed, unselected},
    rules::warning_of_stop,
};
pub use super::{lookup::Address, remarks::PassedOver};
use crate::{
    api::{ObjectRef, RuleKind},
    object::{Claim, GroupKind, Path, Snapshot, Str, WHOLE_OBJECT_KEYS, record},
    plan::{Decision, Rivals},
    rule::{Fleet, Location, Origin, Pattern, Rule, Scope},
    view::{Evaluation, LiveRule, Mode, Paired, Planned, RuleView},
};

#[derive(Serialize)]
pub struct Explanation {
    pub object: ObjectRef,
    /// The labels, the annotations, then what rules own in fields.
    pub entries: Vec<Entry>,
    /// Those that target the object's kind, or have left something on it.
    pub rules: Vec<RuleAccount>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub path: Str,
    pub key: Str,
    /// None for an annotation whose value is a whole object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Str>,
    #[serde(rename = "heldBy")]
    pub owners: Vec<Owner>,
    /// The field managers, other than those of `owners`.
    pub managers: BTreeSet<Str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub rule: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<ObjectRef>,
    /// The path on the source, or `set`, `compute` or `defaults`. None if the rule has no value for the key now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Str>,
    /// That of `compute`, or those of `transform`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expressions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleAccount {
    pub rule: Str,
    /// Whether the object is known to be one of its targets.
    pub selects: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<ObjectRef>,
    /// In place of `source`, if several are merged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<ObjectRef>,
    pub notes: Vec<String>,
    pub passed_over: Vec<PassedOver>,
    /// It does not select the object, and could not write the key that was asked about.
    #[serde(skip)]
    pub is_bystander: bool,
}

impl Preview {
    /// With `key`, only what concerns that key.
    pub async fn explain(&mut self, address: Address<'_>, key: Option<&str>) -> Result<Explanation, String> {
        let (location, object) = self.find(address).await?;
        self.warn_of_hidden_rivals();
        let rules: Vec<_> = self.rules.values().filter(|live| may_concern(live, &location, &object)).cloned().collect();
        self.warnings.extend(rules.iter().filter_map(warning_of_stop));
        let sandbox = self.inspect(rules.iter().map(|live| narrowed(live, &location, &object))).await;
        let mut explanation = Explanation::of(&location, &object);
        for live in &rules {
            let Some(view) = sandbox.view(&live.rule.id.text) else { continue };
            explanation.add_rule(live, view, &location, &object, &sandbox.engine.rules().rivals);
        }
        for id in object.rule_ids().filter(|id| !self.rules.contains_key(*id)).collect::<BTreeSet<_>>() {
            let kind = if id.contains('_') { RuleKind::Tenant } else { RuleKind::Cluster };
            let note = if self.hides(kind) {
                format!("has written to this object; you may not list {}, so no more is known of it", kind.plural())
            } else {
                "is not among this cluster's rules: it is gone, or writes from another cluster".to_owned()
            };
            explanation.rules.push(RuleAccount { rule: id.into(), notes: vec![note], ..RuleAccount::default() });
        }
        if let Some(key) = key {
            explanation.keep_only(key, &rules);
        }
        Ok(explanation)
    }
}

fn may_concern(live: &LiveRule, at: &Location, object: &Snapshot) -> bool {
    let mut targets = live.object.spec.iter().flat_map(|spec| &spec.targets);
    // In any version. Another group's kind of the same name is another kind.
    let would_if_valid = live.invalid.is_some()
        && targets.any(|it| it.kube_config.is_none() && GroupKind::new(&it.api_version, &it.kind) == at.kind.name);
    object.key.is_in(live.object.namespace())
        && (at.cluster.is_none() || live.rule.tenant.is_none())
        && (scopes(&live.rule, at).next().is_some() || would_if_valid || object.is_marked_by(&live.rule.id.text))
}

/// The rule as far as it is about this object, so that no more is listed than its kind in its namespace.
fn narrowed(live: &LiveRule, at: &Location, object: &Snapshot) -> LiveRule {
    let one_cluster = |scope: &Scope| {
        let fleet = scope.fleet.clone().zip(at.cluster.as_ref());
        fleet.map(|(fleet, secret)| Fleet { name: Pattern::new(&secret.name), ..fleet })
    };
    let targets = scopes(&live.rule, at).filter(|scope| scope.selects(object)).map(|scope| {
        let location = Location { namespace: at.namespace.clone(), ..scope.location.clone() };
        Scope { location, fleet: one_cluster(scope), ..scope.clone() }
    });
    let mut source = live.rule.source.clone();
    // It stays the same fleet as the targets', so that they still take it from their own cluster.
    if let Some(source) = source.as_mut().filter(|source| scopes(&live.rule, at).any(|it| it.fleet == source.fleet)) {
        source.fleet = one_cluster(source);
    }
    let mut narrowed = live.clone();
    narrowed.rule = Arc::new(Rule { targets: targets.collect(), source, suspend: false, ..Rule::clone(&live.rule) });
    let of_kind = live.inventory.iter().filter(|(other, _)| other.kind.name == at.kind.name);
    let history = (at.clone(), of_kind.flat_map(|(_, writes)| writes.iter().cloned()).collect());
    narrowed.inventory = object.is_marked_by(&live.rule.id.text).then_some(history).into_iter().collect();
    narrowed
}

fn expressions(rule: &Rule, decision: &Decision, origin: &Origin) -> Vec<String> {
    let mapping = rule.mappings.iter().find(|mapping| *mapping.footprint.destination.path.text() == decision.path);
    let formulas = mapping.into_iter().flat_map(|mapping| match origin {
        Origin::Computed => [mapping.compute.get(&decision.key), None],
        Origin::Key(..) if !mapping.set_from.contains_key(&decision.key) => {
            [mapping.transform_key.as_ref(), mapping.transform_value.as_ref()]
        }
        _ => [None, None],
    });
    formulas.flatten().map(|formula| formula.expression.text().to_owned()).collect()
}

impl Owner {
    fn of(rule: &Rule, decision: &Decision, source: Option<&ObjectRef>, note: Option<String>) -> Self {
        let origin = decision.wanted.as_ref().map(|(_, origin)| origin);
        Self {
            rule: rule.id.text.clone(),
            source: source.filter(|_| origin.is_some_and(is_from_source)).cloned(),
            from: origin.map(|origin| match origin {
                Origin::Rule => "set".into(),
                Origin::Default => "defaults".into(),
                Origin::Computed => "compute".into(),
                Origin::Key(map, key) => map.child(key).text().clone(),
                Origin::Value(path) => path.text().clone(),
            }),
            expressions: origin.map(|origin| expressions(rule, decision, origin)).unwrap_or_default(),
            note,
        }
    }
}

impl Explanation {
    fn of(location: &Location, object: &Snapshot) -> Self {
        let mut entries = Vec::new();
        for (path, map) in [(Path::labels(), &object.labels), (Path::annotations(), &object.annotations)] {
            for (key, value) in map.iter().filter(|(key, _)| !key.starts_with(record::PREFIX)) {
                let managers = object.managers.iter().filter(|manager| manager.owns(&Claim::on_key(path, key)));
                entries.push(Entry {
                    path: path.text().clone(),
                    key: key.clone(),
                    value: (!WHOLE_OBJECT_KEYS.contains(&&**key)).then(|| value.clone()),
                    owners: Vec::new(),
                    managers: managers.map(|manager| manager.name.clone()).collect(),
                });
            }
        }
        Self { object: location.object(&object.key), entries, rules: Vec::new() }
    }

    /// `rules` are those of the first accounts, in their order.
    fn keep_only(&mut self, key: &str, rules: &[LiveRule]) {
        self.entries.retain(|entry| *entry.key == *key);
        for (account, LiveRule { rule, .. }) in self.rules.iter_mut().zip(rules) {
            let may_write = rule.mappings.iter().any(|mapping| mapping.footprint.keys.may_write(key));
            let owns = self.entries.iter().flat_map(|entry| &entry.owners).any(|owner| owner.rule == account.rule);
            account.passed_over.retain(|passed| *passed.key == *key);
            account.is_bystander &= !may_write;
            if account.selects && !owns && account.passed_over.is_empty() {
                if !may_write {
                    account.notes.push(format!("does not write {key}"));
                } else if account.source.is_some() && account.notes.is_empty() {
                    account.notes.push(format!("its source has nothing that gives {key}"));
                }
            }
        }
    }

    fn add_rule(&mut self, live: &LiveRule, view: &RuleView, at: &Location, object: &Snapshot, rivals: &Rivals) {
        let rule = &*live.rule;
        let mut account = RuleAccount { rule: rule.id.text.clone(), ..RuleAccount::default() };
        let mut working = view.sets.iter().filter(|set| set.phase.is_working());
        let planned =
            working.find_map(|set| match view.evaluate(set, &set.target(&object.key)?, rivals, Mode::Preview) {
                Evaluation::Planned(planned) => Some((set, planned)),
                _ => None,
            });
        account.notes.extend(view.obstacles());
        let pairing = planned.as_ref().map_or(Paired::Unmatched, |(_, planned)| planned.pairing);
        account.selects = pairing != Paired::Unmatched;
        if !account.selects && account.notes.is_empty() && live.invalid.is_none() && !live.object.is_deleted() {
            account.is_bystander = true;
            account.notes.push(format!(
                "does not select this object: {}",
                mismatch(rule, at, object, view.sets.iter().any(|set| !set.is_retired()))
            ));
        } else {
            account.notes.extend(state(live, &self.object));
        }
        if let Some((set, planned)) = planned {
            account.source = planned.source(rule, set);
            if planned.sources.len() > 1 {
                account.sources = planned.sources.iter().map(|it| it.reference(rule, &set.location)).collect();
            }
            let finds = match pairing {
                Paired::NoSource => Some("no source"),
                Paired::Ambiguous => Some("several sources"),
                _ => None,
            };
            if let Some((finds, sought)) = finds.zip(set.sought(rule, &planned.target)) {
                account.notes.push(format!("finds {finds} for this object; it looks for {sought}"));
            }
            self.add_plan(live, &planned, &mut account);
        }
        self.rules.push(account);
    }

    fn add_plan(&mut self, live: &LiveRule, planned: &Planned, account: &mut RuleAccount) {
        let rule = &*live.rule;
        for note in planned.plan.problems().filter(|note| note.key.is_none()) {
            let path = note.path.map(|path| format!(" in {path}")).unwrap_or_default();
            account.notes.push(format!("{}{path}: {}", note.reason, note.message));
        }
        let entries = self.entries.iter().enumerate();
        let shown: HashMap<_, _> = entries.map(|(index, it)| ((it.path.clone(), it.key.clone()), index)).collect();
        for decision in &planned.plan.decisions {
            let (path, key) = (decision.path.clone(), decision.key.clone());
            if decision.is_owned() {
                let note = on_hold(live, planned, decision).or_else(|| remark(decision));
                let owner = Owner::of(rule, decision, account.source.as_ref(), note);
                let index = shown.get(&(path.clone(), key.clone()));
                if let Some(entry) = index.and_then(|index| self.entries.get_mut(*index)) {
                    entry.managers.remove(&rule.id.manager);
                    entry.owners.push(owner);
                } else {
                    let value = decision.current.clone();
                    self.entries.push(Entry { path, key, value, owners: vec![owner], managers: BTreeSet::new() });
                }
            } else if let Some(why) = remark(decision) {
                account.passed_over.push(PassedOver { path, key, why });
            }
        }
        let is_job = GroupKind::new(&self.object.api_version, &self.object.kind).is("batch", "Job");
        if is_job && rule.mappings.iter().any(|mapping| mapping.footprint.destination.in_pod_template) {
            account.notes.push("writes a Job's template only at its creation, since it cannot change".into());
        }
        if planned.pairing == Paired::Sourced {
            account.passed_over.extend(rule.mappings.iter().flat_map(|mapping| uncomputed(mapping, planned)));
        }
        if let [source] = &planned.sources[..] {
            let unselected = |mapping| unselected(mapping, source.reached(), &planned.target);
            account.passed_over.extend(rule.mappings.iter().flat_map(unselected));
        }
    }
}
