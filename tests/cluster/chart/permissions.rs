//! What the chart's roles let the operator do, as the API server decides it.

use crate::support::{Account, Test, eventually, run};

/// Installs or upgrades a release in the test's namespace, and returns the operator's account.
pub fn install(t: &Test, values: &str) -> Account {
    let arguments = t.expand(
        "upgrade --install $ID charts/metasync --set=crds.enabled=false,admission.configurationName=$ID --values=-",
    );
    run(t.command("helm").args(arguments.split(' ')), &t.expand(values)).success();
    t.account("$ID-metasync-operator")
}

pub fn can(t: &Test, account: &Account, request: &str) -> bool {
    t.kubectl(&format!("auth can-i --as={} {request}", account.user)).stdout.trim() == "yes"
}

#[test]
fn by_default_it_patches_workloads_and_can_do_little_else() {
    let t = Test::shared();
    let account = install(&t, "{}");
    let targets = [
        ("", &["pods", "services", "configmaps", "persistentvolumeclaims"][..]),
        ("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"]),
        ("batch", &["jobs", "cronjobs"]),
        ("networking.k8s.io", &["ingresses"]),
    ];
    eventually("the roles to take effect", || account.can("list", "", "secrets", "$ID"));
    let verbs = |group, resource| {
        let all = ["get", "list", "watch", "patch", "update", "create", "delete"];
        all.into_iter().filter(|verb| account.can(verb, group, resource, "")).collect::<Vec<_>>().join(" ")
    };
    for (group, resources) in targets {
        for resource in resources {
            assert_eq!(verbs(group, resource), "get list watch patch", "{resource}");
        }
    }
    for resource in ["namespaces", "nodes"] {
        assert_eq!(verbs("", resource), "get list watch", "{resource}");
    }
    for resource in ["secrets", "serviceaccounts"] {
        assert_eq!(verbs("", resource), "", "{resource}");
    }
    for resource in ["roles", "rolebindings", "clusterroles", "clusterrolebindings"] {
        assert_eq!(verbs("rbac.authorization.k8s.io", resource), "", "{resource}");
    }
    assert!(!account.can("list", "", "secrets", "kube-system"));
    assert!(can(&t, &account, "update leases/metasync"));
    assert!(!can(&t, &account, "update leases/other"));
    assert!(can(&t, &account, "impersonate serviceaccounts/metasync"));
    assert!(!can(&t, &account, "impersonate serviceaccounts/$ID-metasync-operator"));
}

#[test]
fn values_widen_and_narrow_the_roles() {
    let t = Test::shared();
    t.namespace("{name: $ID-clusters}");
    let account = install(
        &t,
        "{tenants: {serviceAccountNames: []}, shards: [{name: big}], rbac: {
            defaultTargets: false,
            extraSources: [{apiGroups: [example.com], resources: [machines]}],
            extraTargets: [{apiGroups: [''], resources: [nodes]}],
            kubeConfigNamespaces: [$ID-clusters, $ID]}}",
    );
    eventually("the roles to take effect", || {
        account.can("patch", "", "nodes", "")
            && account.can("watch", "", "secrets", "$ID-clusters")
            && can(&t, &account, "update leases/metasync-big")
    });
    assert!(account.can("watch", "example.com", "machines", ""));
    assert!(!account.can("patch", "example.com", "machines", ""));
    assert!(!account.can("list", "apps", "deployments", ""));
    assert!(!can(&t, &account, "impersonate serviceaccounts/metasync"));
}

#[test]
fn the_value_that_a_forbidden_message_names_clears_it() {
    let t = Test::shared();
    let account = install(&t, "{shards: [{name: $ID}]}");
    let _operator = t.operator_as(&account, &["--leader-elect"]);
    let target = t.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: target}}");
    let rule = t.rule(
        "{targets: [{apiVersion: v1, kind: ServiceAccount, namespace: $ID, name: target}], labels: {set: {a: b}}}",
    );
    rule.wait_reason("Forbidden");
    let message = rule.condition("Ready")["message"].to_string();
    assert!(message.contains("rbac.extraTargets") && message.contains("serviceaccounts"), "{message}");

    install(&t, "{shards: [{name: $ID}], rbac: {extraTargets: [{apiGroups: [''], resources: [serviceaccounts]}]}}");
    rule.wait_synced();
    target.wait_labels("{a: b}");
}
