//! A tiny cluster for the model's own tests, in which they play both the editor and the operator.

use std::time::Duration;

use serde_json::{Value, json};

use super::object::pairs;
use super::{Id, Kind, Model, Revision, STAMP, label, set_entry};
use crate::support::yaml;

/// What happens, and a part of the expected verdict.
pub type Case = (&'static str, Option<&'static str>, fn(&mut Scene));

/// Plays each history in a scene of its own.
pub fn check(start: impl Fn() -> Scene, cases: &[Case]) {
    for (name, verdict, history) in cases {
        println!("{name}");
        let mut scene = start();
        history(&mut scene);
        scene.assert_verdict(*verdict);
    }
}

/// A settled cluster in which a rule has copied `k0` to a target that has `k1` of its own.
pub struct Scene {
    pub model: Model,
    pub now: Duration,
}

impl Scene {
    pub fn new(policy: &str) -> Self {
        let mut scene = Self { model: Model::new(Duration::from_secs(10)), now: Duration::ZERO };
        let spec = yaml(format!(
            "{{source: {{kind: Source, name: a}}, targets: [{{kind: Widget}}], labels: {{include: [k*]}}, \
             conflictPolicy: {policy}}}"
        ));
        let status = yaml("{conditions: [{type: Ready, reason: Synced}]}");
        scene.edit(Kind::Rule, json!({"spec": spec, "status": status}));
        scene.edit(Kind::Source, yaml("{kind: Source, metadata: {name: a, labels: {k0: x, k1: x}}}"));
        scene.edit(Kind::Widget, yaml("{kind: Widget, metadata: {name: a, labels: {k1: own}}}"));
        scene.write("k0", Some("x"));
        scene.model.settle();
        scene
    }

    /// Adds a rule that sets `k2` to `t`, and has done so.
    pub fn with_tenant(mut self) -> Self {
        let spec = yaml("{targets: [{kind: Widget}], labels: {set: {k2: t}}, priority: 9}");
        let status = yaml("{conditions: [{type: Ready, reason: Synced}]}");
        self.edit(Kind::TenantRule, json!({"kind": "SyncRule", "spec": spec, "status": status}));
        self.write("k2", Some("t"));
        self.model.settle();
        self
    }

    /// Replaces these fields of the rule's spec, and lets the cluster settle.
    pub fn with_spec(mut self, fields: &str) -> Self {
        self.edit_spec(fields);
        self.model.settle();
        self
    }

    pub fn edit_spec(&mut self, fields: &str) {
        let mut rule = self.model.object(&id(Kind::Rule)).clone();
        for (field, value) in pairs(&yaml(fields)) {
            rule["spec"][field] = value.clone();
        }
        self.edit(Kind::Rule, rule);
    }

    /// By way of its finalizer.
    pub fn delete_rule(&mut self) {
        let mut rule = self.model.object(&id(Kind::Rule)).clone();
        rule["metadata"]["deletionTimestamp"] = json!("now");
        self.observe(Kind::Rule, rule);
        self.observe(Kind::Rule, Value::Null);
    }

    pub fn report(&mut self, status: &str) {
        let mut rule = self.model.object(&id(Kind::Rule)).clone();
        rule["status"] = yaml(status);
        self.observe(Kind::Rule, rule);
    }

    /// Lets time pass, with a review every second.
    pub fn wait(&mut self, seconds: u32) {
        self.model.review_statuses(self.now);
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.model.review_statuses(self.now);
        }
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: Option<&str>) {
        let found = &self.model.violations;
        let is_expected = match (verdict, &found[..]) {
            (Some(verdict), [only]) => only.contains(verdict),
            (verdict, found) => verdict.is_none() && found.is_empty(),
        };
        assert!(is_expected, "expected {verdict:?}, found {found:?}");
    }

    fn labelled(&self, kind: Kind, key: &str, value: Option<&str>) -> Value {
        let mut object = self.model.object(&id(kind)).clone();
        set_entry(&mut object, &label(key), value);
        object
    }

    pub fn observe(&mut self, kind: Kind, object: Value) {
        self.model.observe(Revision { id: id(kind), number: 7, object, seen_at: self.now });
    }

    pub fn stamp(&mut self, object: &mut Value) {
        self.now += Duration::from_secs(1);
        object["metadata"]["annotations"][STAMP] = json!(self.now.as_micros().to_string());
    }

    pub fn edit(&mut self, kind: Kind, mut object: Value) {
        self.stamp(&mut object);
        self.observe(kind, object);
    }

    pub fn delete(&mut self, kind: Kind) {
        self.model.announce_deletion(&id(kind));
        self.observe(kind, Value::Null);
    }

    pub fn edit_label(&mut self, kind: Kind, key: &str, value: Option<&str>) {
        self.edit(kind, self.labelled(kind, key, value));
    }

    /// Sets or removes a label of the target, as the operator.
    pub fn write(&mut self, key: &str, value: Option<&str>) {
        self.observe(Kind::Widget, self.labelled(Kind::Widget, key, value));
    }
}

pub fn id(kind: Kind) -> Id {
    if kind == Kind::Namespace { Id::namespace() } else { Id::new(kind, "a") }
}
