//! What tenants cost the operator, and each other's rules.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Object, Operator, Proxy, Test, Traffic, eventually, here};

fn sync_rule(t: &Test, name: &str, spec: &Value) -> Object {
    t.apply(
        json!({"apiVersion": "metasync.dev/v1alpha1", "kind": "SyncRule", "metadata": {"name": name}, "spec": spec}),
    )
}

/// Lets every account of the test's namespace sync these resources there.
fn grant_to_all_accounts(t: &Test, resources: &[&str]) {
    let version = "rbac.authorization.k8s.io/v1";
    let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["get", "list", "watch", "patch"]}]);
    t.create(json!({"apiVersion": version, "kind": "Role", "metadata": {"name": "sync"}, "rules": rules}));
    t.create(format!(
        "{{apiVersion: {version}, kind: RoleBinding, metadata: {{name: sync}}, roleRef: {{kind: Role, name: sync}},
           subjects: [{{kind: Group, name: 'system:serviceaccounts:$ID'}}]}}"
    ));
}

/// The limit is both soft and hard, so the operator cannot raise it.
fn operator_with_open_files(t: &Test, limit: usize) -> Operator {
    let usual = t.operator_command(&t.operator_account().kubeconfig, &[]);
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]);
    command.arg(usual.get_program()).args(usual.get_args());
    for (name, value) in usual.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut operator = Operator::spawn(command);
    operator.wait_ready();
    operator
}

/// The 120 watches are also more than the 100 streams that the API server allows on one HTTP/2 connection.
#[test]
fn tenants_may_have_more_watches_than_the_operator_may_open_files() {
    const KINDS: [&str; 4] = ["ConfigMap", "Secret", "ServiceAccount", "LimitRange"];
    let t = Test::shared();
    grant_to_all_accounts(&t, &["configmaps", "secrets", "serviceaccounts", "limitranges"]);
    let operator = operator_with_open_files(&t, 64);
    // One namespace will do: tenants with different accounts cannot share a watch.
    let tenant = |number| {
        let name = format!("tenant-{number}");
        let objects = KINDS.map(|kind| t.bare("v1", kind, json!({"name": name})));
        let targets = objects.each_ref().map(Object::reference);
        let spec = json!({"serviceAccountName": name, "targets": targets, "labels": {"set": {"team": "red"}}});
        (name, spec, objects)
    };
    let tenants: Vec<_> = (0..30).map(tenant).collect();

    let rules: Vec<_> = tenants.iter().map(|(name, spec, _)| sync_rule(&t, name, spec)).collect();

    for rule in &rules {
        rule.wait_counts("{matched: 4, synced: 4}");
    }
    // Only a watch that is open can tell of a wipe.
    let objects = || tenants.iter().flat_map(|(_, _, objects)| objects);
    for object in objects() {
        object.label("{team: null}");
    }
    objects().for_each(|object| object.wait_labels("{team: red}"));
    assert_eq!(operator.http("/healthz").0, 200);

    // Every operator on this control plane reads these rules.
    drop(operator);
    for rule in rules {
        rule.merge("{metadata: {finalizers: null}}");
        rule.delete();
    }
}

#[test]
fn a_tenant_that_reads_more_of_its_namespace_does_not_pause_an_administrators_rule() {
    let t = Test::shared();
    grant_to_all_accounts(&t, &["configmaps"]);
    let namespace = t.object("v1", "Namespace", "$ID");
    let (administrators, tenants) = (t.config_map("{name: administrators}"), t.config_map("{name: tenants}"));
    let proxy = Proxy::start(&t.operator_account().kubeconfig);
    let mut operator = Operator::spawn(t.operator_command(&proxy.kubeconfig, &[]));
    operator.wait_ready();
    let from_namespace = |target: &Object, mapping: Value| {
        let source = json!({"apiVersion": "v1", "kind": "Namespace"});
        json!({"source": source, "targets": [here(&target.name)], "match": {"by": "Namespace"}, "annotations": mapping})
    };
    let reading = |path: &str| from_namespace(&tenants, json!({"setFrom": {"read": path}}));
    t.rule(from_namespace(&administrators, json!({"include": ["step"]}))).wait_synced();
    sync_rule(&t, "reader", &reading("metadata.name")).wait_synced();

    // A list that never ends turns the shortest pause into one that shows.
    proxy.hold(Traffic::Lists("namespaces"));
    for path in ["metadata.generateName", "metadata.finalizers[0]", "metadata.creationTimestamp"] {
        let lists = proxy.count(Traffic::Lists("namespaces"));
        let rule = sync_rule(&t, "reader", &reading(path));
        eventually("the operator to act on the edit", || {
            proxy.count(Traffic::Lists("namespaces")) > lists
                || rule.at("/status/observedGeneration") == rule.at("/metadata/generation")
        });
        namespace.annotate(json!({"step": path}));
        administrators.wait_annotations(json!({"step": path}));
    }

    proxy.release();
    tenants.wait_annotations(json!({"read": namespace.at("/metadata/creationTimestamp")}));
}
