//! Operators that run metasync's own webhook. On the shared control plane, their rules must target only widgets.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Account, Balancer, Object, Operator, Proxy, Test, Widgets, eventually};

pub struct Admitting {
    widgets: Widgets,
    pub balancer: Balancer,
    pub configuration: Object,
    pub secret: Object,
}

impl Deref for Admitting {
    type Target = Widgets;

    fn deref(&self) -> &Widgets {
        &self.widgets
    }
}

impl Admitting {
    pub fn on(t: Test) -> Self {
        let name = t.shard.as_ref().map_or("metasync".to_owned(), |shard| format!("metasync-{shard}"));
        Self {
            configuration: t.object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", &name),
            secret: t.object("v1", "Secret", &format!("{name}-admission")),
            balancer: Balancer::start(),
            widgets: Widgets::on(t),
        }
    }

    /// Starts a replica, and sends all new connections to it.
    #[track_caller]
    pub fn replica(&self, args: &[&str]) -> Operator {
        self.replica_as(self.operator_account(), args)
    }

    #[track_caller]
    pub fn replica_as(&self, account: &Account, args: &[&str]) -> Operator {
        let url = format!("--admission-url=https://{}", self.balancer.address);
        let replica = self.operator_as(account, &[args, &["--admission-listen=127.0.0.1:0", &url]].concat());
        self.balancer.route(&[&replica]);
        replica
    }

    /// The same behind a proxy.
    #[track_caller]
    pub fn replica_behind(&self, proxy: &Proxy, args: &[&str]) -> Operator {
        let url = format!("--admission-url=https://{}", self.balancer.address);
        let replica = self.operator_behind(proxy, &[args, &["--admission-listen=127.0.0.1:0", &url]].concat());
        self.balancer.route(&[&replica]);
        replica
    }

    /// Applies the rule `$ID-<name>`, which has admission and copies everything from the `ConfigMap` `source` to
    /// every widget. `changes` are as in `copy_spec`.
    #[track_caller]
    pub fn guard(&self, name: &str, changes: &str) -> Object {
        let mut spec = self.parse(self.text("{targets: [{$W}], admission: {}}"));
        let fields = self.parse(self.text(changes)).as_object().cloned().expect("the changes are a map");
        spec.as_object_mut().expect("a spec is a map").extend(fields);
        self.rule_named(&format!("$ID-{name}"), self.copy_spec(spec))
    }

    /// The object as the server would store it, were it created at `collection`.
    #[track_caller]
    pub fn trial(&self, collection: &str, object: &Value) -> Value {
        self.post(&format!("{collection}?dryRun=All"), object).expect("a dry run")
    }

    /// Waits until a new widget with this metadata would get a record of `rule`. The API server takes in a stored
    /// configuration at its own pace.
    #[track_caller]
    pub fn wait_admitted(&self, rule: &Object, metadata: &str) {
        let (widget, record) = (self.named("trial"), format!("applied.metasync.dev/{}", rule.name));
        let mut object = json!({"apiVersion": widget.api_version, "kind": "Widget", "metadata": self.parse(metadata)});
        object["metadata"]["name"] = json!(widget.name);
        eventually("admission to take effect", || {
            self.trial(&widget.collection, &object)["metadata"]["annotations"][&record].is_string()
        });
    }
}

impl Drop for Admitting {
    fn drop(&mut self) {
        let _ = self.request("DELETE", &self.configuration.url(), "application/json", &Value::Null);
    }
}

impl Object {
    /// Waits for this reason of a rule's `Guarded` condition, and returns its message.
    #[track_caller]
    pub fn wait_guard(&self, reason: &str) -> String {
        let guarded = |rule: &Value| {
            let conditions = rule["status"]["conditions"].as_array().into_iter().flatten();
            let mut current = conditions.filter(|it| it["observedGeneration"] == rule["metadata"]["generation"]);
            current.find(|it| it["type"] == "Guarded").cloned().unwrap_or_default()
        };
        let condition = guarded(&self.wait(&format!("Guarded to say {reason}"), |it| guarded(it)["reason"] == reason));
        assert_eq!(condition["status"], if reason == "Guarded" { "True" } else { "False" });
        condition["message"].as_str().unwrap_or_default().to_owned()
    }
}

impl Operator {
    /// How many reviews its webhook has answered.
    #[track_caller]
    pub fn reviews(&self) -> u64 {
        format!("{:.0}", self.metric("metasync_admission_review_seconds_count", &[]).abs()).parse().expect("a count")
    }
}
