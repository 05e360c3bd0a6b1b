//! A rule `ours`, a rule `rival`, and a target described key by key.

mod found;
mod limits;
mod preconditions;
mod properties;
mod timing;
mod verdicts;

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    FieldSchema, FoundSource, Groups, Intent, KeyStates, Located, Plan, PlanInput, Request, Rival, Rivals, Slot,
    Source, SourceGroup, TargetMatch, plan,
};
use crate::{
    api::RuleObject,
    cluster::{Access, Resource, TargetWrite},
    memory::{self, MemoryCluster},
    object::{GroupKind, Path, Projection, Record, Snapshot, Str, record::OwnedValue},
    rule::{Installation, Rule},
};

const OBJECT_NAME: &str = "/Pod/shop/target";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claimant {
    /// Our field manager, and our record.
    Manager,
    Record,
    Rival,
    /// Someone else, by server-side apply and by an update.
    Helm,
    Kubectl,
}

#[derive(Clone, Debug, Default)]
struct Label {
    on_source: Option<&'static str>,
    on_target: Option<&'static str>,
    claimants: Vec<Claimant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Pair {
    #[default]
    Found,
    Missing,
    Ambiguous,
    /// With what was last seen of the source, and without.
    Stale,
    Unknown,
    Unmatched,
    Deleted,
    Orphaned,
}

#[derive(Clone, Debug, Default)]
struct Case {
    labels: BTreeMap<&'static str, Label>,
    pair: Pair,
    /// Fields of our spec, on top of a rule that copies every label.
    spec: Value,
    /// The same, for what the rule was before an edit.
    earlier_spec: Option<Value>,
    is_controlled: bool,
    rivals_intent: Intent,
    withholds_losses: bool,
    planned_at: Cell<Option<Instant>>,
}

fn rule(name: &str, changes: &Value) -> (RuleObject, Arc<Rule>) {
    let mut spec = json!({
        "source": {"apiVersion": "v1", "kind": "ConfigMap", "name": "source"},
        "targets": [{"apiVersion": "v1", "kind": "Pod"}],
        "labels": {"include": ["*"]},
    });
    for (field, value) in changes.as_object().into_iter().flatten() {
        spec[field] = value.clone();
    }
    let object = RuleObject::from_json(&json!({"metadata": {"name": name}, "spec": spec}).to_string()).unwrap();
    let rule = Rule::parse(&object, &Installation::default()).unwrap();
    (object, Arc::new(rule))
}

fn snapshot(metadata: &Value) -> Snapshot {
    Snapshot::parse(&json!({"metadata": metadata}).to_string(), "v1", "Pod", &Projection::default()).unwrap()
}

impl Case {
    fn of_key(on_source: Option<&'static str>, on_target: Option<&'static str>, claimants: &[Claimant]) -> Self {
        let label = Label { on_source, on_target, claimants: claimants.to_vec() };
        Self { labels: [("k", label)].into(), ..Self::default() }
    }

    fn claimed_by(&self, claimant: Claimant) -> impl Iterator<Item = (&'static str, &Label)> {
        self.labels
            .iter()
            .filter(move |(_, label)| label.claimants.contains(&claimant))
            .map(|(key, label)| (*key, label))
    }

    fn record(&self, claimant: Claimant) -> Option<String> {
        let owned = OwnedValue {
            value: Str::default(),
            trail: Vec::new(),
            offered: false,
            found: None,
            ..OwnedValue::default()
        };
        let keys: Vec<Str> = self.claimed_by(claimant).map(|(key, _)| key.into()).collect();
        let all_owned: Vec<_> = keys.iter().map(|key| (Path::labels().text(), key, &owned)).collect();
        Record::new(OBJECT_NAME, &all_owned).map(|record| record.text())
    }

    fn target(&self) -> Snapshot {
        let mut metadata = json!({"namespace": "shop", "name": "target", "labels": {}, "annotations": {}});
        for (key, value) in self.labels.iter().filter_map(|(key, label)| Some((key, label.on_target?))) {
            metadata["labels"][key] = json!(value);
        }
        let managers = [
            ("metasync/ours", "Apply", Claimant::Manager, self.record(Claimant::Record)),
            ("metasync/rival", "Apply", Claimant::Rival, self.record(Claimant::Rival)),
            ("helm", "Apply", Claimant::Helm, None),
            ("kubectl", "Update", Claimant::Kubectl, None),
        ];
        let mut entries = vec![json!({"manager": "creator", "operation": "Update", "fieldsV1": {"f:spec": {}}})];
        for (manager, operation, claimant, record) in managers {
            let mut fields = Value::Null;
            for (key, _) in self.claimed_by(claimant).filter(|(_, label)| label.on_target.is_some()) {
                fields["f:metadata"]["f:labels"][format!("f:{key}")] = json!({});
            }
            if let Some(record) = record {
                let key = format!("applied.{}", manager.replace('/', ".dev/"));
                fields["f:metadata"]["f:annotations"][format!("f:{key}")] = json!({});
                metadata["annotations"][key] = json!(record);
            }
            if !fields.is_null() {
                entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": fields}));
            }
        }
        metadata["managedFields"] = json!(entries);
        metadata["ownerReferences"] = json!([{"kind": "ReplicaSet", "controller": self.is_controlled}]);
        snapshot(&metadata)
    }

    fn ours(&self) -> (Arc<Rule>, Vec<Slot>) {
        let earlier = self.earlier_spec.iter().flat_map(|spec| rule("ours", spec).1.mappings.clone());
        let history: Vec<_> = earlier.map(|mapping| mapping.footprint).collect();
        let (_, rule) = rule("ours", &self.spec);
        let slots =
            Slot::all(&rule.mappings, &history, |_| FieldSchema { is_granular_map: true, ..FieldSchema::default() });
        (rule, slots)
    }

    fn plan_for(&self, target: &Snapshot, key_states: &KeyStates, now: Option<Instant>) -> Plan {
        self.planned_at.set(now);
        let (ours, slots) = self.ours();
        let (object, rival) = rule("rival", &json!({"labels": {"include": ["k", "a", "b"]}}));
        let rivals = Rivals::from([("rival".into(), Rival::new(&object, rival, &Installation::default()))]);
        let labels: BTreeMap<_, _> =
            self.labels.iter().filter_map(|(key, label)| Some((key, label.on_source?))).collect();
        let source = snapshot(&json!({"namespace": "shop", "name": "source", "labels": labels}));
        let (pod, config_map) = (GroupKind::new("v1", "Pod"), GroupKind::new("v1", "ConfigMap"));
        let source =
            FoundSource { object: source.into(), kind: config_map, cluster: None, secret: None, server: "".into() };
        let (source, none) = (&SourceGroup::new(vec![source]), &SourceGroup::default());
        let scopes: Vec<_> = ours.targets.iter().collect();
        let target_match = match self.pair {
            Pair::Found => TargetMatch::Matched(Source::Found(source), &scopes),
            Pair::Missing => TargetMatch::Matched(Source::Missing, &scopes),
            Pair::Ambiguous => TargetMatch::Matched(Source::Ambiguous, &scopes),
            Pair::Stale => TargetMatch::Matched(Source::Unknown(source), &scopes),
            Pair::Unknown => TargetMatch::Matched(Source::Unknown(none), &scopes),
            Pair::Unmatched => TargetMatch::Unmatched,
            Pair::Deleted => TargetMatch::Deleted,
            Pair::Orphaned => TargetMatch::Orphaned,
        };
        let target = Located { object: target, kind: &pod, cluster: "", secret: None };
        let intent = &|_: &_, _: &_, _: &_| self.rivals_intent.clone();
        plan(&PlanInput {
            rule: &ours,
            slots: &slots,
            target,
            target_match,
            rivals: &rivals,
            intent,
            key_states,
            is_allowed: &|_| now.is_none() || !self.withholds_losses,
            evaluations: &crate::rule::Evaluations::default(),
            is_admission: false,
            request: None,
            now,
        })
    }

    /// As if every delay had run out.
    fn plan(&self) -> Plan {
        self.plan_for(&self.target(), &KeyStates::default(), None)
    }

    fn request(&self, plan: &Plan, target: &Snapshot) -> Option<Request> {
        let (rule, slots) = self.ours();
        plan.next_write(&rule, &slots, target, &Groups::default()).map(|write| write.request)
    }

    /// Sends the plan's request to a cluster in memory, and any that have to follow it.
    fn after(&self, plan: &Plan, target: &Snapshot) -> Snapshot {
        let Some(request) = self.request(plan, target) else { return target.clone() };
        let (rule, resource) = (self.ours().0, Arc::new(Resource::known("v1", "Pod", "pods", true)));
        let (kind, old) = (resource.kind.clone(), as_json(target));
        let write = TargetWrite {
            request: &request,
            access: &Access::Operator,
            resource,
            rule: &rule.id,
            target,
            values: Vec::new(),
            is_unconditional: false,
            needs_body: false,
        };
        let patch = write.patch(old["metadata"]["managedFields"].as_array().unwrap().clone());
        let new =
            MemoryCluster::default().draft(&kind, &old, &memory::Request::Patch(patch), Timestamp::UNIX_EPOCH).unwrap();
        let after = snapshot(&new["metadata"]);
        assert_ne!(after, *target, "{request:?} changes nothing");
        self.after(&self.plan_for(&after, &plan.key_states, self.planned_at.get()), &after)
    }
}

fn as_json(target: &Snapshot) -> Value {
    let managers = target.managers.iter().map(|manager| {
        let mut fields = if manager.claims.is_empty() { json!({"f:spec": {}}) } else { Value::Null };
        for claim in &manager.claims {
            let parent: Path = claim.parent.parse().unwrap();
            parent.keys().fold(&mut fields, |node, key| &mut node[format!("f:{key}")])[&*claim.member] = json!({});
        }
        json!({"manager": manager.name, "operation": if manager.applies { "Apply" } else { "Update" }, "fieldsV1": fields})
    });
    let annotations: Value = target.annotations.iter().map(|(key, _)| (&**key, target.record(key))).collect();
    let owners = target.owners.iter().map(|owner| json!({"kind": owner.kind.kind, "controller": owner.is_controller}));
    json!({"metadata": {
        "namespace": target.key.namespace(),
        "name": target.key.name(),
        "uid": target.uid,
        "resourceVersion": target.resource_version,
        "labels": target.labels.iter().map(|(key, value)| (&**key, &**value)).collect::<Value>(),
        "annotations": annotations,
        "ownerReferences": owners.collect::<Value>(),
        "managedFields": managers.collect::<Value>(),
    }})
}
