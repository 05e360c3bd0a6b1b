//! Which selectors a plan names. Each case has a rule that turns `env: test` into `env: prod`.

use serde_json::Value;

use crate::plan::{offline, rule};
use crate::support::yaml;

/// `subject` is the type and the further metadata and fields of the object `a`. Returns `-field` for each selector
/// that loses it, and `+field` for each that gains it.
fn changes(api_version: &str, kind: &str, labels: &str, others: &str) -> String {
    let r#type = format!("apiVersion: {api_version}, kind: {kind}");
    let rule = rule(&format!("targets: [{{{type}, name: a}}], labels: {{set: {{env: prod}}}}, conflictPolicy: Force"));
    let subject = format!("{{{type}, metadata: {{name: a, namespace: a, labels: {{env: test, {labels}}}}}}}");
    signs(&format!(
        "{rule}{subject}\n---\n{}",
        others.replace("$TEST", "{matchLabels: {env: test}}").replace("$PROD", "{matchLabels: {env: prod}}")
    ))
}

fn signs(text: &str) -> String {
    let output = offline(text, "-n a -o json --fail-on selectors");
    let plan = yaml(&output.stdout);
    let selectors = plan["selectors"].as_array().unwrap_or_else(|| panic!("{}", output.stderr));
    let sign =
        |it: &Value| format!("{}{}", if it["loses"][0].is_null() { '+' } else { '-' }, it["field"].as_str().unwrap());
    let signs = selectors.iter().map(sign).collect::<Vec<_>>().join(" ");
    assert_eq!(output.code, Some(signs.contains('-').into()), "{text}");
    signs
}

fn object(api_version: &str, kind: &str, namespace: &str, body: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: s, namespace: {namespace}}}, {body}}}\n---\n")
}

#[test]
fn services_budgets_and_policies_select_pods() {
    let service = |namespace, spec: &str| object("v1", "Service", namespace, &format!("spec: {spec}"));
    let budget = |spec: &str| object("policy/v1", "PodDisruptionBudget", "a", &format!("spec: {spec}"));
    let policy =
        |namespace, spec: &str| object("networking.k8s.io/v1", "NetworkPolicy", namespace, &format!("spec: {spec}"));
    let from = |namespace, peers: &str| policy(namespace, &format!("{{ingress: [{{from: [{peers}]}}]}}"));
    let of_namespace = |name| format!("namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}");
    for (others, expected) in [
        (service("a", "{selector: {env: test}}"), "-spec.selector"),
        (service("a", "{selector: {env: prod, app: web}}"), "+spec.selector"),
        (service("a", "{selector: {app: web}}"), ""),
        (service("a", "{selector: {env: test, app: db}}"), ""),
        (service("a", "{}"), ""),
        (service("b", "{selector: {env: test}}"), ""),
        (budget("{selector: $TEST}"), "-spec.selector"),
        (budget("{selector: {matchExpressions: [{key: env, operator: In, values: [test, prod]}]}}"), ""),
        (policy("a", "{podSelector: $TEST}"), "-spec.podSelector"),
        (from("a", "{podSelector: $TEST}"), "-spec.ingress[0].from"),
        (from("a", "{podSelector: $TEST}, {podSelector: $PROD}"), ""),
        (policy("a", "{ingress: [{from: [{podSelector: $TEST}]}, {from: [{podSelector: $PROD}]}]}"), ""),
        (policy("a", "{ingress: [{from: [{podSelector: $TEST}], ports: [{port: 1}]}, {}]}"), ""),
        (
            policy(
                "a",
                "{ingress: [{from: [{podSelector: $TEST}]}, {from: [{podSelector: $PROD}], ports: [{port: 1}]}]}",
            ),
            "-spec.ingress[0].from",
        ),
        (from("b", "{podSelector: $TEST}"), ""),
        (from("b", &format!("{{podSelector: $TEST, {}}}", of_namespace("a"))), "-spec.ingress[0].from"),
        (from("b", &format!("{{podSelector: $TEST, {}}}", of_namespace("c"))), ""),
    ] {
        assert_eq!(changes("v1", "Pod", "app: web", &others), expected, "{others}");
    }
    for (peers, expected) in [
        ("{namespaceSelector: $TEST}", "-spec.ingress[0].from"),
        ("{namespaceSelector: $PROD, podSelector: $TEST}", "+spec.ingress[0].from"),
        ("{namespaceSelector: $TEST}, {namespaceSelector: $PROD}", ""),
        ("{namespaceSelector: $TEST}, {namespaceSelector: $PROD, podSelector: $TEST}", "-spec.ingress[0].from"),
    ] {
        assert_eq!(changes("v1", "Namespace", "", &from("b", peers)), expected, "{peers}");
    }
}

#[test]
fn a_pod_template_stands_for_its_pods_even_while_it_waits_for_approval() {
    let spec = "targets: [{apiVersion: apps/v1, kind: Deployment}], conflictPolicy: Force, \
                fields: [{to: spec.template.metadata.labels, set: {env: prod}}]";
    let template = "spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web, env: test}}}}";
    let objects =
        object("apps/v1", "Deployment", "a", template) + &object("v1", "Service", "a", "spec: {selector: {env: test}}");
    assert_eq!(signs(&(rule(spec) + &objects)), "-spec.selector");
}

#[test]
fn fleet_selects_clusters_directly_through_groups_and_across_mapped_namespaces() {
    let fleet = |kind, namespace, body: &str| object("fleet.cattle.io/v1alpha1", kind, namespace, body);
    let repo = |namespace, targets: &str| fleet("GitRepo", namespace, &format!("spec: {{targets: [{targets}]}}"));
    let mapping = fleet("BundleNamespaceMapping", "b", "bundleSelector: {}, namespaceSelector: {}");
    for (others, expected) in [
        (repo("a", "{clusterSelector: $TEST}"), "-spec.targets"),
        (repo("a", "{clusterSelector: $TEST}, {clusterSelector: $PROD}"), ""),
        (repo("a", "{clusterGroup: s}") + &fleet("ClusterGroup", "a", "spec: {selector: $TEST}"), "-spec.targets"),
        (repo("b", "{clusterSelector: $TEST}"), ""),
        (repo("b", "{clusterSelector: $TEST}") + &mapping, "-spec.targets"),
        (
            fleet(
                "Bundle",
                "a",
                "spec: {targets: [{clusterSelector: {}}], targetRestrictions: [{clusterSelector: $PROD}]}",
            ),
            "+spec.targets",
        ),
    ] {
        assert_eq!(changes("fleet.cattle.io/v1alpha1", "Cluster", "", &others), expected, "{others}");
    }
}

#[test]
fn application_sets_select_cluster_secrets() {
    let set = |namespace, generator: &str| {
        object("argoproj.io/v1alpha1", "ApplicationSet", namespace, &format!("spec: {{generators: [{generator}]}}"))
    };
    let argocd = "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}";
    for (others, expected) in [
        (set("a", "{clusters: {selector: $TEST}}"), "-spec.generators[0].clusters"),
        (set("a", "{clusters: {}}"), ""),
        (set("a", "{clusters: {selector: $TEST}}, {clusters: {selector: $PROD}}"), ""),
        (
            set("a", "{clusters: {selector: $TEST, values: {a: b}}}, {clusters: {selector: $PROD}}"),
            "-spec.generators[0].clusters +spec.generators[1].clusters",
        ),
        (set("a", "{merge: {generators: [{clusters: {}}, {clusters: {selector: $TEST}}]}}"), ""),
        (
            set("a", "{clusters: {}, selector: {matchLabels: {metadata.labels.env: test}}}"),
            "-spec.generators[0].clusters",
        ),
        (
            set("a", "{matrix: {generators: [{git: {}}, {clusters: {selector: $PROD}}]}}"),
            "+spec.generators[0].matrix.generators[1].clusters",
        ),
        (set("a", "{clusters: {selector: {matchLabels: {env: '{{env}}'}}}}"), ""),
        (set("b", "{clusters: {selector: $TEST}}"), ""),
        (set("b", "{clusters: {selector: $TEST}}") + argocd, "-spec.generators[0].clusters"),
    ] {
        assert_eq!(changes("v1", "Secret", "argocd.argoproj.io/secret-type: cluster", &others), expected, "{others}");
    }
    assert_eq!(changes("v1", "Secret", "", &set("a", "{clusters: {selector: $TEST}}")), "");
}
