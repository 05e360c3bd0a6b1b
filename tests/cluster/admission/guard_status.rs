//! The condition `Guarded`, and which requests the default guard sees.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Admitting, PlaneOptions, Test, Verdict, assert_mentions, eventually, yaml};

#[test]
fn each_reason_says_why_a_rule_is_not_guarded_and_only_asking_for_admission_affects_ready() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let widget = t.widget("{name: a}");
    let without_webhook = t.operator();
    let rule = t.guard("copy", "{admission: null}");
    rule.wait_synced();
    assert_mentions(rule.wait_guard("NoWebhook"), &["admission.enabled"]);
    assert_mentions(t.ask("status csync/$ID-copy").success(), &["GUARDED", "False (NoWebhook)"]);
    drop(without_webhook);

    let _replica = t.replica(&[]);
    rule.wait_guard("Guarded");
    assert_eq!(yaml(t.ask("status csync/$ID-copy -o json").success())["rules"][0]["guarded"]["status"], "True");
    let unseen =
        "targets: [{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, name: none}]";
    let remote = "targets: [{$W, kubeConfig: {secretSelector: {name: none-*}}}]";
    for (changes, guard, ready) in [
        ("admission: {operations: []}", "Off", "Synced"),
        ("suspend: true", "Off", "Suspended"),
        ("dryRun: true", "Off", "DryRun"),
        (
            "admission: null, labels: null, annotations: null, fields: [{to: spec.a, set: {a: b}}]",
            "NotCovered",
            "Synced",
        ),
        (&format!("admission: null, {remote}"), "NotCovered", "NoTargets"),
        (&format!("admission: null, {unseen}"), "NotCovered", "NoTargets"),
        (unseen, "NotCovered", "AdmissionUnavailable"),
    ] {
        let other = t.guard("other", &format!("{{{changes}}}"));
        other.wait_guard(guard);
        other.wait_reason(ready);
        other.delete();
        other.wait_gone();
    }
    let tenant = t.apply(t.text(
        "{apiVersion: metasync.dev/v1alpha1, kind: SyncRule, metadata: {name: a}, spec: {targets: [{$W}], labels: {set: {a: b}}}}",
    ));
    tenant.wait_guard("NotCovered");

    rule.merge("{spec: {admission: {operations: []}}}");
    eventually("the guard to end", || widget.label("{team: null}")["metadata"]["labels"]["team"].is_null());
}

#[test]
fn only_a_write_that_takes_a_key_away_in_a_covered_namespace_costs_a_call() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let replica = t.replica(&[]);
    let in_namespace = |name: &str, labels: &str| {
        t.namespace(format!("{{name: $ID-{name}, labels: {labels}}}"));
        t.widget(&format!("{{name: a, namespace: $ID-{name}, labels: {{own: a}}, annotations: {{own: a}}}}"))
    };
    let widgets =
        [in_namespace("named", "{}"), in_namespace("selected", "{a: $ID, b: $ID}"), in_namespace("other", "{}")];
    let scopes = [
        "namespace: $ID-named",
        "namespaceSelector: {matchLabels: {a: $ID}}",
        "namespaceSelector: {matchLabels: {b: $ID}}",
    ];
    for (number, scope) in scopes.iter().enumerate() {
        let rule = t.guard(&number.to_string(), &format!("{{admission: null, targets: [{{$W, {scope}}}]}}"));
        rule.wait_guard("Guarded");
        rule.wait_synced();
    }

    let before = replica.reviews();
    t.widget("{name: b, namespace: $ID-named}");
    for widget in &widgets {
        widget.merge("{metadata: {labels: {new: a}, annotations: {new: a}}, spec: {size: 1}}");
        widget.merge("{spec: {size: 2}}");
    }
    assert_eq!(replica.reviews(), before);
    for (widget, calls) in widgets.iter().zip([2, 2, 0]) {
        let before = replica.reviews();
        widget.label("{own: b}");
        widget.annotate("{own: null}");
        assert_eq!(replica.reviews() - before, calls, "{}", widget.url());
    }
}

#[test]
fn no_review_shows_a_secret_that_the_operator_could_not_list() {
    let t = Admitting::on(Test::shared());
    let account = t.account("limited");
    account.grant_operator_basics();
    account.grant_in("$ID", "[{apiGroups: [''], resources: [secrets], verbs: ['*']}]");
    account.grant("[{apiGroups: [admissionregistration.k8s.io], resources: ['*'], verbs: ['*']}]");
    let replica = t.replica_as(&account, &[]);
    let on_secrets = |name: &str, scope: &str| {
        let targets = format!("[{{apiVersion: v1, kind: Secret, name: target{scope}}}]");
        t.guard(name, &format!("{{source: null, annotations: null, labels: {{set: {{a: b}}}}, targets: {targets}}}"))
    };
    assert_mentions(on_secrets("everywhere", "").wait_guard("NotCovered"), &["cannot list secrets"]);
    on_secrets("here", ", namespace: $ID").wait_guard("Guarded");

    t.namespace("{name: $ID-other}");
    t.bare("v1", "Secret", "{name: target, namespace: $ID-other, labels: {x: a}}").label("{x: null}");
    assert_eq!(replica.reviews(), 0);
    assert_eq!(t.bare("v1", "Secret", "{name: target}").labels(), yaml("{a: b}"));
}

#[test]
fn behind_a_firewall_rules_sync_no_write_waits_and_the_guard_returns_by_itself() {
    let t = Admitting::on(Test::shared());
    let (source, widget) = (t.config_map("{name: source, labels: {team: red}}"), t.widget("{name: a}"));
    let mut replica = t.replica(&[]);
    let (rule, asking) = (t.guard("copy", "{admission: null}"), t.guard("asking", "{targets: [{$W, name: b}]}"));
    rule.wait_guard("Guarded");
    rule.wait_synced();
    let (statuses, token) = (rule.watch(), t.configuration.at("/webhooks/0/clientConfig/url").to_string());
    let has_only_its_probe = || t.configuration.at("/webhooks").as_array().is_some_and(|all| all.len() == 1);

    let (firewall, closed_at) = (t.balancer.swallow(), Instant::now());
    assert_mentions(rule.wait_guard("Unreachable"), &["admission.port"]);
    assert!(has_only_its_probe() && closed_at.elapsed() < Duration::from_secs(30));
    asking.wait_reason("AdmissionUnavailable");
    source.label("{team: blue}");
    widget.wait_labels("{team: blue}");
    assert_mentions(t.ask("status csync/$ID-copy").success(), &["not guarded: the API server cannot reach"]);
    rule.assert_keeps_secret(&replica, &[&token[token.len() - 60..token.len() - 1]]);

    // A new leader does not register it on trust.
    let configurations = t.configuration.watch();
    replica.restart();
    asking.pass_again("AdmissionUnavailable");
    configurations.assert_none();

    t.balancer.route(&[&replica]);
    drop(firewall);
    rule.wait_guard("Guarded");
    assert_eq!(widget.label("{team: null}")["metadata"]["labels"]["team"], "blue");
    asking.wait_reason("NoTargets");
    assert!(statuses.all().iter().all(|rule| rule["status"]["conditions"][0]["status"] == "True"));
}

#[test]
fn a_kind_for_which_the_cluster_refuses_a_webhook_costs_no_other_rule_its_guard() {
    let t = Admitting::on(Test::private(PlaneOptions::default()));
    let resource = "{apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: ['*'],
                     resources: [mutatingwebhookconfigurations]}";
    let has_no_nodes = "object.?webhooks.orValue([]).all(w, w.rules.all(r, !('nodes' in r.resources)))";
    let binding = t.policy(&format!(
        r#"{{matchConstraints: {{resourceRules: [{resource}]}}, validations: [{{expression: "{has_no_nodes}", message: not on nodes}}]}}"#
    ));
    let trial = json!({"metadata": {"name": "trial"}, "webhooks": [{
        "name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["UPDATE"]}],
    }]});
    eventually("the policy to take effect", || {
        t.post(&format!("{}?dryRun=All", t.configuration.collection), &trial).is_err()
    });
    t.config_map("{name: source, labels: {team: red}}");
    let (widget, _replica) = (t.widget("{name: a}"), t.replica(&[]));
    let on_nodes = t.guard("nodes", "{admission: null, targets: [{apiVersion: v1, kind: Node}]}");
    let rule = t.guard("copy", "{admission: null}");

    assert_mentions(on_nodes.wait_guard("Refused"), &["not on nodes"]);
    on_nodes.wait_reason("NoTargets");
    rule.wait_guard("Guarded");
    widget.wait_labels("{team: red}");
    assert_eq!(widget.label("{team: null}")["metadata"]["labels"]["team"], "red");
    binding.delete();
    on_nodes.wait_guard("Guarded");
}

#[test]
fn a_key_that_an_earlier_webhook_sets_is_a_conflict_that_force_settles() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    t.webhook(|widget| match widget["metadata"]["labels"]["team"] {
        Value::Null => Verdict::Patch(json!([{"op": "add", "path": "/metadata/labels", "value": {"team": "theirs"}}])),
        _ => Verdict::Allow,
    });
    let widget = t.widget("{name: a}");
    widget.merge("{spec: {size: 1}}");
    let _replica = t.replica(&["--admission-configuration=zz-$ID"]);
    let rule = t.guard("copy", "{}");
    rule.wait_guard("Guarded");
    assert_mentions(&rule.wait_problem("Conflict")["message"], &["a webhook may have set it", "Force"]);

    rule.merge("{spec: {conflictPolicy: Force}}");
    widget.wait_labels("{team: red}");
    assert_eq!(widget.label("{team: null}")["metadata"]["labels"]["team"], "red");
    assert!(!t.configuration.exists());
    t.object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "zz-$ID").delete();
}
