//! The webhook's configuration, and what a rule's status says of it.

use serde_json::{Value, json};

use crate::support::{Admitting, RefusedBy, Test, assert_mentions, eventually_eq, metasync, run, why_invalid, yaml};

/// For each webhook, its resources and their operations.
fn intercepted(t: &Admitting) -> Value {
    let of_webhook = |webhook: &Value| -> Value {
        let rules = webhook["rules"].as_array().into_iter().flatten();
        rules.map(|rule| (rule["resources"][0].as_str().unwrap_or_default(), rule["operations"].clone())).collect()
    };
    let webhooks = t.configuration.at("/webhooks");
    webhooks.as_array().into_iter().flatten().filter(|it| it["name"] != "probe.metasync.dev").map(of_webhook).collect()
}

#[test]
fn the_configuration_has_just_what_the_rules_ask_for_and_is_put_right_when_it_is_edited() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let _replica = t.replica(&[]);
    let rule = t.guard("copy", "{admission: {operations: [Create]}}");
    rule.wait_reason("NoTargets");
    assert_eq!(intercepted(&t), yaml("[{widgets: [CREATE]}]"));

    // A rule that cannot run keeps no other from being registered.
    let strict = "admission: {failurePolicy: Fail}";
    let odd = ["selector: {matchLabels: {a: 'not valid'}}", "namespace: 'Not valid'", r#"name: "a\"\\\u0007'é""#];
    for (number, scope) in odd.iter().enumerate() {
        let spec = t.copy_spec(t.text(&format!("{{{strict}, targets: [{{$W, {scope}}}]}}")));
        let Ok(odd) = t.try_rule(&format!("$ID-odd-{number}"), spec) else { continue };
        odd.wait(
            "a verdict",
            |it| matches!(it["status"]["conditions"][0]["reason"].as_str(), Some(it) if it != "Progressing"),
        );
        rule.pass_again("NoTargets");
        odd.delete();
    }
    let later = t.guard("later", "{targets: [{apiVersion: $ID.example.com/v1, kind: Gadget}]}");
    later.wait_reason("KindNotFound");
    t.guard("copy", "{}").wait_reason("NoTargets");
    let widgets = yaml("[{widgets: [UPDATE], widgets/*: [UPDATE]}, {widgets: [CREATE]}]");
    eventually_eq(widgets.clone(), || intercepted(&t));
    assert_eq!(rule.at("/spec/admission"), yaml("{operations: [Create, Update], failurePolicy: Ignore}"));

    t.configuration.update(|it| it["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]));
    eventually_eq(widgets.clone(), || intercepted(&t));
    t.configuration.delete();
    t.configuration.wait("a webhook", |it| it["webhooks"][0].is_object());
    assert_eq!(intercepted(&t), widgets);

    rule.delete();
    eventually_eq(json!([]), || intercepted(&t));
    t.crd("$ID.example.com", "Gadget", "Cluster", "{}");
    later.wait_reason("NoTargets");
    eventually_eq(yaml("[{gadgets: [UPDATE], gadgets/*: [UPDATE]}, {gadgets: [CREATE]}]"), || intercepted(&t));
}

#[test]
fn a_restart_writes_nothing_and_a_standby_caches_no_targets() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    t.many(0..20, |_| "{labels: {}, spec: {}}".to_owned());
    let (mut replica, rule) = (t.replica(&[]), t.guard("copy", "{admission: {failurePolicy: Fail}}"));
    rule.wait_synced();
    let audit = t.audit();

    t.balancer.route(&[]);
    replica.restart();
    t.balancer.route(&[&replica]);
    t.wait_admitted(&rule, "{}");
    // The status of a later rule shows that the configuration has been looked at.
    let barrier = t.guard("barrier", "{targets: [{$W, name: none}]}");
    barrier.wait_reason("NoTargets");
    let mut writes = audit.writes();
    writes.retain(|write| write.name != barrier.name && write.resource != "selfsubjectreviews");
    assert!(writes.is_empty(), "{writes:#?}");

    t.create(
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: metasync-$ID},
          spec: {holderIdentity: nobody, leaseDurationSeconds: 3600, renewTime: '2100-01-01T00:00:00.000000Z'}}",
    );
    let standby = t.replica(&["--leader-elect"]);
    assert_eq!(standby.metric("metasync_cache_objects", &[]).to_string(), "1", "the source");
    assert!(replica.metric("metasync_cache_objects", &[]) > 20.0);
}

#[test]
fn without_a_webhook_or_the_right_to_register_it_the_rule_says_so_and_still_syncs() {
    let t = Admitting::on(Test::shared());
    let (source, widget) = (t.config_map("{name: source, labels: {team: red}}"), t.widget("{name: a}"));
    let (plain, rule) = (t.operator(), t.guard("copy", "{}"));
    rule.wait_reason("AdmissionUnavailable");
    assert_mentions(rule.ready_message(), &["admission.enabled"]);
    widget.wait_labels("{team: red}");
    drop(plain);

    let account = t.account("limited");
    account.grant_operator_basics();
    account.grant("[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [list, watch, patch]}]");
    account.grant_in("$ID", "[{apiGroups: [''], resources: [configmaps, secrets], verbs: ['*']}]");
    let _replica = t.replica_as(&account, &[]);
    source.label("{team: blue}");
    widget.wait_labels("{team: blue}");
    rule.wait("the cause", |it| it["status"].to_string().contains("MutatingWebhookConfiguration"));
    rule.wait_reason("AdmissionUnavailable");

    account.grant(
        "[{apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations],
           resourceNames: [metasync-$ID], verbs: [list, watch, create, patch]}]",
    );
    rule.wait_synced();
    t.wait_admitted(&rule, "{}");
}

#[test]
fn a_rule_adds_no_key_to_a_kind_that_the_operator_has_no_right_to() {
    let t = Admitting::on(Test::shared());
    let account = t.account("limited");
    account.grant_operator_basics();
    account.grant_in("$ID", "[{apiGroups: [''], resources: [secrets], verbs: ['*']}]");
    account.grant_in("$ID", "[{apiGroups: [$ID.example.com], resources: [widgets], verbs: ['*']}]");
    account.grant("[{apiGroups: [admissionregistration.k8s.io], resources: ['*'], verbs: ['*']}]");
    let _replica = t.replica_as(&account, &[]);
    let set = |key: &str, scope: &str| {
        t.guard(
            key,
            &format!("{{source: null, annotations: null, labels: {{set: {{{key}: x}}}}, targets: [{{$W{scope}}}]}}"),
        )
    };
    set("everywhere", "").wait_reason("Forbidden");
    t.wait_admitted(&set("here", ", namespace: $ID"), "{}");
    assert_eq!(t.widget("{name: a}").labels(), yaml("{here: x}"));
}

#[test]
fn admission_is_refused_for_tenants_for_other_clusters_and_with_half_its_flags() {
    let t = Test::shared();
    let tenant = t.try_apply(
        "{apiVersion: metasync.dev/v1alpha1, kind: SyncRule, metadata: {name: a},
          spec: {targets: [{apiVersion: v1, kind: ConfigMap}], labels: {set: {a: b}}, admission: {}}}",
    );
    assert_mentions(why_invalid(RefusedBy::Crd, tenant), &["admission"]);
    for changes in [
        "{admission: {}, targets: [{apiVersion: v1, kind: ConfigMap, kubeConfig: {secretRef: {name: a}}}]}",
        "{admission: {operations: [Delete]}}",
    ] {
        assert_mentions(why_invalid(RefusedBy::Crd, t.try_rule("$ID", t.copy_spec(changes))), &["admission"]);
    }
    for flags in [
        "--admission-listen=127.0.0.1:0",
        "--admission-service=a",
        "--admission-listen=127.0.0.1:0 --admission-service=a --admission-url=https://127.0.0.1",
        "--admission-listen=127.0.0.1:0 --admission-url=http://127.0.0.1",
    ] {
        assert_mentions(run(metasync().arg("run").args(flags.split(' ')), "").failure(), &["--admission-"]);
    }
}
