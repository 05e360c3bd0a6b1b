//! What `plan` and `approve` say of selectors, on a cluster.

use crate::support::example::{create, install};
use crate::support::{Test, Widgets, assert_mentions, column, yaml};

#[test]
fn a_new_value_that_would_leave_a_service_without_endpoints_fails_the_gate() {
    let t = Widgets::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let pod = t.pod("{name: web, labels: {app: web}}");
    let service = |name, selector| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{clusterIP: None, selector: {selector}}}}}"
        )
    };
    t.create(service("by-team", "{team: red}"));
    t.create(service("by-app", "{app: web}"));
    let _operator = t.operator();
    t.copy_rule("{targets: [{apiVersion: v1, kind: Pod, namespace: $ID}], annotations: null}").wait_synced();
    pod.wait_labels("{app: web, team: red}");

    let renamed = "{apiVersion: v1, kind: ConfigMap, metadata: {name: source, labels: {team: blue}}}";
    let flags = "--with-objects -n $ID --fail-on selectors";
    let line = t.expand("- Service $ID/by-team would stop selecting Pod $ID/web");
    assert_mentions(t.plan(renamed, flags).findings(), &[&line]);
    let plan = yaml(t.plan(renamed, &format!("{flags} -o json")).findings());
    assert_eq!(column(&plan["selectors"], "/object/name"), ["by-team"]);
    t.plan(&format!("{renamed}\n---\n{}", service("by-team", "{team: blue}")), flags).success();

    let reader = t.account("reader");
    reader.grant("[{apiGroups: [metasync.dev], resources: ['*'], verbs: [list]}]");
    reader.grant_in("$ID", "[{apiGroups: [''], resources: [configmaps, pods], verbs: [get, list]}]");
    t.folder.write("renamed.yaml", renamed);
    let plan = || t.folder.ask(&reader.kubeconfig, &t.expand(format!("plan -f renamed.yaml {flags}")));
    assert_mentions(plan().success(), &["note: not every selector is checked: you may not list services"]);
    reader.grant_in("$ID", "[{apiGroups: [''], resources: [services], verbs: [list]}]");
    assert_mentions(plan().stdout, &[&line]);
}

#[test]
fn plan_and_approve_name_what_fleet_would_uninstall() {
    const FLEET: &str = "fleet.cattle.io/v1alpha1";
    let t = Widgets::on(Test::shared());
    let targets = "{targets: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
    for kind in ["Cluster", "GitRepo", "Bundle"] {
        install(&t, FLEET, kind, "Namespaced", if kind == "Cluster" { "{}" } else { targets });
    }
    for (kind, name, label) in
        [("GitRepo", "shop", "env: prod"), ("Bundle", "shop-web", "env: prod"), ("GitRepo", "safe", "tier: a")]
    {
        let spec = format!("{{targets: [{{clusterSelector: {{matchLabels: {{{label}}}}}}}]}}");
        create(&t, FLEET, kind, &format!("metadata: {{name: {name}}}, spec: {spec}"));
    }
    let cluster = t.bare(FLEET, "Cluster", "{name: one}");
    let spec =
        |set| format!("targets: [{{apiVersion: {FLEET}, kind: Cluster, namespace: $ID}}], labels: {{set: {set}}}");
    let _operator = t.operator();
    t.install("r", &spec("{env: prod, tier: a}")).wait_synced();

    let plan = t.plan(&t.manifest("r", &spec("{tier: a}")), "--fail-on selectors").findings();
    t.install("r", &spec("{tier: a}")).wait_hold(1, 0);
    for text in [plan, t.ask("approve csync/$ID-r").findings()] {
        for selector in ["GitRepo $ID/shop", "Bundle $ID/shop-web"] {
            assert_mentions(&text, &[&t.expand(format!("- {selector} would stop selecting Cluster $ID/one"))]);
        }
        assert!(!text.contains("safe"), "{text}");
    }
    cluster.wait_labels("{env: prod, tier: a}");
}
