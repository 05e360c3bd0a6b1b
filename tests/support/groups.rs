//! Widgets in groups, each with a source of its own, so that one edit reaches a chosen number of targets.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Value, json};

use super::{Object, Test, Widgets, eventually_eq};

/// The widgets are `n0`, `n1` and so on, labelled `app: bulk`. The sources are the `ConfigMap`s `s0`, `s1` and so on.
pub struct Groups {
    widgets: Widgets,
    pub sources: Vec<Object>,
}

impl Deref for Groups {
    type Target = Widgets;

    fn deref(&self) -> &Widgets {
        &self.widgets
    }
}

impl Groups {
    /// What every source begins with.
    pub const LABELS: &str = "{team: crimson, tier: golden}";

    /// Groups of these sizes, on the shared control plane.
    pub fn of(sizes: &[usize]) -> Self {
        Self::on(Test::shared(), sizes)
    }

    pub fn on(t: Test, sizes: &[usize]) -> Self {
        let mut groups = Self { widgets: Widgets::on(t), sources: Vec::new() };
        groups.create_source("spare");
        let mut first = 0;
        for (group, size) in sizes.iter().enumerate() {
            groups.sources.push(groups.create_source(&format!("s{group}")));
            groups.many(first..first + size, |_| format!("{{labels: {{app: bulk}}, spec: {{source: s{group}}}}}"));
            first += size;
        }
        groups
    }

    pub fn create_source(&self, name: &str) -> Object {
        self.config_map(format!("{{name: {name}, labels: {}}}", Self::LABELS))
    }

    pub fn create_target(&self, name: &str, source: &str) -> Object {
        self.create(
            self.text(&format!(
                "{{$W, metadata: {{name: {name}, labels: {{app: bulk}}}}, spec: {{source: {source}}}}}"
            )),
        )
    }

    /// The `targets` of a rule for the widgets with this `app` label.
    pub fn targets(&self, app: &str) -> Value {
        self.parse(self.text(&format!("[{{$W, namespace: $ID, selector: {{matchLabels: {{app: {app}}}}}}}]")))
    }

    /// Copies `team` and `tier`, and removes without delay. The fields of `changes` replace its own, and `null`
    /// drops one.
    pub fn spec(&self, changes: &str) -> Value {
        let mut spec = self.parse(
            "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID}
match: {by: Fields, fields: [{source: metadata.name, target: spec.source}]}
labels: {include: [team, tier]}
removalDelay: 0s",
        );
        spec["targets"] = self.targets("bulk");
        for (field, value) in self.parse(self.text(changes)).as_object().expect("the changes are a map") {
            spec[field] = value.clone();
        }
        spec.as_object_mut().expect("a spec is a map").retain(|_, value| !value.is_null());
        spec
    }

    /// The manifest of the rule `$ID` with `spec`, for the commands that read files.
    pub fn rule_file(&self, changes: &str) -> String {
        let (kind, metadata) = ("ClusterSyncRule", json!({"name": self.id}));
        json!({"apiVersion": "metasync.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": self.spec(changes)})
            .to_string()
    }

    /// Applies `spec` as the rule `$ID`, and waits until it is synced.
    #[track_caller]
    pub fn synced_rule(&self, changes: &str) -> Object {
        let rule = self.rule(self.spec(changes));
        rule.wait_no_hold();
        rule
    }

    /// How many widgets a label selector selects.
    pub fn count(&self, selector: &str) -> usize {
        self.list(&format!("{}?labelSelector={selector}", self.named("any").collection)).len()
    }

    #[track_caller]
    pub fn wait_count(&self, selector: &str, expected: usize) {
        eventually_eq(expected, || self.count(selector));
    }

    /// Each widget's `resourceVersion`. If it is the same later, a watch would have seen no revision in between.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let text = |widget: &Value, field| widget["metadata"][field].as_str().expect("it is stored").to_owned();
        let widgets = self.list(&self.named("any").collection);
        widgets.iter().map(|widget| (text(widget, "name"), text(widget, "resourceVersion"))).collect()
    }

    /// A barrier that leaves the spec alone, since an edit would change the id of a hold: a target comes and goes,
    /// and the rule's status follows.
    #[track_caller]
    pub fn let_a_target_pass(&self, rule: &Object) {
        let matched = rule.at("/status/targets/matched").as_u64().expect("a count");
        let passing = self.create_target("passing", "spare");
        passing.wait_at("/metadata/labels/tier", "golden");
        rule.wait_at("/status/targets/matched", matched + 1);
        passing.delete();
        rule.wait_at("/status/targets/matched", matched);
    }
}
