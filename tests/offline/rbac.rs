//! `metasync rbac`.

use serde_json::{Value, json};

use crate::plan::rule;
use crate::support::chart::{documents, of_kind, render};
use crate::support::example::{definitions, file, names};
use crate::support::{Output, metasync, run, yaml};

fn rbac(text: &str, args: &str) -> Output {
    run(metasync().args(["rbac", "-f", "-"]).args(args.split_whitespace()), text)
}

fn setting(targets: &str) -> String {
    rule(&format!("targets: [{targets}], labels: {{set: {{a: b}}}}"))
}

#[test]
fn the_values_of_every_example_are_those_that_rbac_prints() {
    for name in names() {
        let crds = definitions(&documents(&file("objects/", &name)));
        let text = crds.iter().fold(file("", &name), |text, crd| format!("{text}\n---\n{crd}"));
        let expected = documents(&file("values/", &name)).pop().unwrap_or(json!({}));
        assert_eq!(yaml(rbac(&text, "").success()), expected, "{name}");
    }
}

#[test]
fn only_what_the_charts_defaults_lack_is_printed() {
    let secrets = "{apiGroups: [''], resources: [secrets]";
    let fields = |to: &str| {
        rule(&format!("targets: [{{apiVersion: apps/v1, kind: Deployment}}], fields: [{{to: {to}, set: {{a: b}}}}]"))
    };
    let tenant = "{apiVersion: metasync.dev/v1alpha1, kind: SyncRule, metadata: {name: r}, spec: \
                  {serviceAccountName: own, targets: [{apiVersion: v1, kind: Secret}], labels: {set: {a: b}}}}";
    for (text, expected) in [
        (fields("spec.template.metadata.labels"), "{}".to_owned()),
        (
            fields("spec.template.spec.nodeSelector"),
            "rbac: {extraTargets: [{apiGroups: [apps], resources: [deployments]}]}".to_owned(),
        ),
        (
            setting("{apiVersion: v1, kind: Secret, namespace: a}"),
            format!("rbac: {{extraTargets: [{secrets}, namespaces: [a]}}]}}"),
        ),
        (
            setting("{apiVersion: v1, kind: Secret, namespace: a}, {apiVersion: v1, kind: Secret}"),
            format!("rbac: {{extraTargets: [{secrets}}}]}}"),
        ),
        (setting("{apiVersion: v1, kind: Node, kubeConfig: {secretRef: {name: prod}}}"), "{}".to_owned()),
        (tenant.to_owned(), "tenants: {serviceAccountNames: [own]}".to_owned()),
    ] {
        assert_eq!(yaml(rbac(&text, "").success()), yaml(&expected), "{text}");
    }
}

#[test]
fn an_entry_with_namespaces_is_granted_only_there() {
    let objects = render("rbac: {extraTargets: [{apiGroups: [''], resources: [secrets], namespaces: [a, b]}]}");
    let patches_secrets = |role: &&Value| {
        role["rules"].as_array().into_iter().flatten().any(|rule| {
            rule["resources"] == json!(["secrets"]) && rule["verbs"] == json!(["get", "list", "watch", "patch"])
        })
    };
    assert_eq!(of_kind(&objects, "ClusterRole").into_iter().filter(patches_secrets).count(), 0);
    let roles = of_kind(&objects, "Role").into_iter().filter(patches_secrets);
    assert_eq!(roles.map(|role| &role["metadata"]["namespace"]).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn what_cannot_be_known_is_not_guessed() {
    rbac(&setting("{apiVersion: example.com/v1, kind: Octopus}"), "").assert_error("add its CRD with -f");
    rbac(&setting("{apiVersion: v1, kind: Pod}"), "--for remote").assert_error("no rule in the files has a kubeConfig");
    rbac(&setting("{apiVersion: v1, kind: Pod}"), "--for tenant").assert_error("there is no SyncRule");
}
