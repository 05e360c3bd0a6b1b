//! `SyncRule`s, with an operator that has the chart's roles and no others.

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{
    Account, Api, Object, Operator, PlaneOptions, Refusal, RefusedBy, Remote, Test, eventually, through, why_invalid,
};

const SYNC_CONFIG_MAPS: &str = r#"[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}]"#;
const READ_CONFIG_MAPS: &str = r#"[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]"#;
const EVERYTHING: &str = r#"[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]"#;

/// The operator in the test's namespace, and a team in the namespace `$ID-team`.
struct Tenancy {
    operator: Operator,
    operator_account: Account,
    /// The administrator, working in the team's namespace, which is also its `$ID`.
    team: Api,
    /// The team's `metasync` account, at first without rights.
    account: Account,
}

impl Tenancy {
    fn new(t: &Test, helm_flags: &str) -> Self {
        let templates = "--show-only templates/serviceaccount.yaml --show-only templates/rbac.yaml";
        let rendered = t.helm(&format!("template $ID charts/metasync {templates} {helm_flags}")).success();
        let installed = t.apply_all(&rendered);
        let operator_account = t.account(&installed.iter().find(|it| it.kind == "ServiceAccount").unwrap().name);
        eventually("the chart's roles", || {
            operator_account.can("list", "metasync.dev", "syncrules", "")
                && operator_account.can("list", "", "secrets", &t.id)
        });
        let mut team = Api::clone(t);
        team.id = t.namespace("{name: $ID-team}").name;
        let account = Account::new(&t.plane, &team, "$ID", "metasync");
        Self { operator: t.operator_as(&operator_account, &[]), operator_account, team, account }
    }

    #[track_caller]
    fn try_rule(&self, name: &str, spec: impl Display) -> Result<Object, Refusal> {
        self.team.try_apply(json!({
            "apiVersion": "metasync.dev/v1alpha1",
            "kind": "SyncRule",
            "metadata": {"name": name},
            "spec": self.team.parse(spec),
        }))
    }

    #[track_caller]
    fn rule(&self, name: &str, spec: impl Display) -> Object {
        self.try_rule(name, spec).unwrap()
    }

    /// A source with the label `team: red`, a target, and the rule `copy` between them.
    fn source_target_and_rule(&self) -> (Object, Object, Object) {
        let source = self.team.config_map("{name: source, labels: {team: red}}");
        (source, self.team.config_map("{name: target}"), self.rule("copy", copy()))
    }
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name})
}

fn copy() -> Value {
    let labels = json!({"include": ["*"]});
    json!({"source": config_map("source"), "targets": [config_map("target")], "labels": labels, "removalDelay": "0s"})
}

#[test]
fn a_sync_rule_acts_as_its_account_and_stays_in_its_namespace() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    // Even an account that could reach further.
    tenancy.account.grant(SYNC_CONFIG_MAPS);
    t.namespace("{name: $ID-neighbour}");
    t.config_map("{namespace: $ID-neighbour, name: source, labels: {private: x}}");
    let neighbour = t.config_map("{namespace: $ID-neighbour, name: target, labels: {team: theirs}}").watch();
    let audit = t.audit_of(&tenancy.operator_account.user);
    let (source, target, rule) = tenancy.source_target_and_rule();

    assert_eq!(rule.wait_synced()["targets"]["matched"], 1);
    assert_eq!(target.labels(), json!({"team": "red"}));
    assert!(target.record("$ID_copy").is_some());
    assert!(target.managers().contains(&t.expand("metasync/$ID-team_copy")));
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    rule.assert_keeps_secret(&tenancy.operator, &["neighbour"]);

    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(target.labels(), json!({}));
    target.wait_released();
    neighbour.assert_none();
    let requests: Vec<_> = audit.requests().into_iter().filter(|request| request.resource == "configmaps").collect();
    assert!(!requests.is_empty());
    for request in requests {
        assert_eq!((&request.impersonated, &request.namespace), (&tenancy.account.user, &tenancy.team.id));
    }
}

#[test]
fn a_sync_rule_that_reaches_outside_its_namespace_is_invalid() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant(EVERYTHING);
    let outside = t.config_map("{name: target}").watch();
    let inside = tenancy.team.config_map("{name: target}").watch();
    tenancy.team.config_map("{name: source, labels: {team: red}}");
    t.config_map("{name: source, labels: {private: x}}");

    let additions = [
        // A CEL rule cannot read the rule's own namespace.
        ("namespace", json!(t.id), RefusedBy::Operator),
        ("namespaceSelector", json!({}), RefusedBy::Crd),
        ("kubeConfig", json!({"secretRef": {"name": "remote"}}), RefusedBy::Crd),
    ];
    for (side, pointer) in [("source", "/source"), ("target", "/targets/0")] {
        for (field, value, refused_by) in &additions {
            let mut spec = copy();
            spec.pointer_mut(pointer).unwrap()[field] = value.clone();
            let why = why_invalid(*refused_by, tenancy.try_rule(&format!("{side}-{}", field.to_lowercase()), spec));
            assert!(why.contains(field), "{side}: {why}");
        }
    }
    outside.assert_none();
    inside.assert_none();

    let mut spec = copy();
    spec["targets"][0]["namespace"] = json!("$ID");
    tenancy.rule("own", spec).wait_synced();
}

#[test]
fn a_sync_rule_cannot_touch_cluster_scoped_objects() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant(EVERYTHING);
    let role = t.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-team}}");
    role.label("{private: x}");
    let own_namespace = t.object("v1", "Namespace", "$ID-team");
    let target = tenancy.team.config_map("{name: target}");
    let untouched = [role.watch(), own_namespace.watch(), target.watch()];
    let audit = t.audit_of(&tenancy.operator_account.user);

    let named = |it: &Object| json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name});
    let (set, all) = (json!({"set": {"team": "red"}}), json!({"include": ["*"]}));
    let specs = [
        json!({"targets": [named(&role)], "labels": set}),
        json!({"targets": [named(&own_namespace)], "labels": set}),
        json!({"source": named(&role), "targets": [named(&target)], "labels": all}),
        json!({"source": named(&t.object("v1", "Namespace", "$ID")), "targets": [named(&target)], "labels": all}),
        json!({
            "source": {"apiVersion": "v1", "kind": "ConfigMap"}, "targets": [named(&target)], "labels": all,
            "match": {"by": "Owner", "via": [{"apiVersion": role.api_version, "kind": role.kind}]},
        }),
    ];
    for (number, spec) in specs.iter().enumerate() {
        // This takes discovery, or the rule's own namespace, and a CEL rule has neither.
        assert_ne!(why_invalid(RefusedBy::Operator, tenancy.try_rule(&format!("rule-{number}"), spec)), "", "{spec}");
    }
    for object in untouched {
        object.assert_none();
    }
    assert!(audit.requests().iter().all(|request| request.resource != "clusterroles"));
}

#[test]
fn the_only_namespace_that_is_a_source_is_its_own_and_only_by_its_metadata() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    let namespace = t.object("v1", "Namespace", "$ID-team");
    namespace.label("{team: red}");
    let target = tenancy.team.config_map("{name: target}");
    let spec = |pairing: Value, labels: Value| {
        let source = json!({"apiVersion": "v1", "kind": "Namespace"});
        json!({"source": source, "targets": [config_map("target")], "match": pairing, "labels": labels})
    };

    tenancy.rule("own", spec(json!({"by": "Namespace"}), json!({"include": ["team"]})));
    target.wait_labels("{team: red}");
    namespace.label("{team: blue}");
    target.wait_labels("{team: blue}");

    let beyond_metadata = spec(json!({"by": "Namespace"}), json!({"setFrom": {"phase": "status.phase"}}));
    assert!(why_invalid(RefusedBy::Operator, tenancy.try_rule("beyond", beyond_metadata)).contains("metadata"));

    // Pairing by a field that the team controls must not find another Namespace.
    t.namespace("{name: $ID-neighbour, labels: {private: x}}");
    target.annotate(t.expand("{wanted: $ID-neighbour}"));
    let pairing =
        json!({"by": "Fields", "fields": [{"source": "metadata.name", "target": "metadata.annotations.wanted"}]});
    let probe = tenancy.rule("probe", spec(pairing, json!({"include": ["*"]})));
    probe.wait_reason("NoSources");
    probe.assert_keeps_secret(&tenancy.operator, &["neighbour", "private"]);
    assert_eq!(target.labels(), json!({"team": "blue"}));
}

#[test]
fn a_sync_rule_can_do_no_more_than_its_account_and_gains_what_that_is_granted() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    // The operator itself reads these ConfigMaps, and must not lend what it sees.
    let (_, target, rule) = tenancy.source_target_and_rule();
    let targets = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID-team", "name": "source"}]);
    t.rule(json!({"targets": targets, "annotations": {"set": {"seen": "yes"}}})).wait_synced();
    let revisions = target.watch();

    let status = rule.pass_again("Forbidden");
    assert_eq!(status["targets"]["matched"].as_u64().unwrap_or_default(), 0);
    let message = rule.ready_message();
    assert!(["list", "configmaps", "metasync"].iter().all(|word| message.contains(word)), "{message}");
    assert!(!message.contains("rbac.extra"), "a chart value would not help: {message}");

    tenancy.account.grant_in("$ID", READ_CONFIG_MAPS);
    rule.wait("a refused patch", |rule| rule["status"]["conditions"].to_string().contains("patch"));
    rule.wait_reason("Forbidden");
    revisions.assert_none();

    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    target.wait_labels("{team: red}");
    rule.wait_synced();
}

#[test]
fn revoking_the_right_to_read_ends_the_reads_and_removes_nothing() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    // A kind that the chart does not grant to the operator.
    let read_accounts = r#"[{apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch]}]"#;
    let binding = tenancy.account.grant_in("$ID", read_accounts);
    let source =
        tenancy.team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: source, labels: {team: red}}}");
    let target = tenancy.team.config_map("{name: target}");
    let mut spec = copy();
    spec["source"]["kind"] = json!("ServiceAccount");
    let rule = tenancy.rule("copy", spec);
    rule.wait_synced();
    let revisions = target.watch();

    binding.delete();
    let start = Instant::now();
    rule.wait_reason("Forbidden");
    // The promised 30 s, and an allowance for a loaded machine.
    assert!(start.elapsed() < Duration::from_secs(40), "noticed after {:?}", start.elapsed());
    source.label("{team: unseen}");
    rule.pass_again("Forbidden");
    revisions.assert_none();

    tenancy.account.grant_in("$ID", read_accounts);
    target.wait_labels("{team: unseen}");
    rule.wait_synced();
}

#[test]
fn only_the_accounts_that_the_chart_lists_can_be_impersonated() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "--set tenants.serviceAccountNames={metasync,labeller}");
    let target = tenancy.team.config_map("{name: target}");
    let rule_as = |name: &str| {
        Account::new(&t.plane, &tenancy.team, "$ID", name).grant_in("$ID", SYNC_CONFIG_MAPS);
        let labels = json!({"set": {name: "x"}});
        tenancy.rule(name, json!({"serviceAccountName": name, "targets": [config_map("target")], "labels": labels}))
    };
    rule_as("labeller").wait_synced();
    let unlisted = rule_as("deployer");
    unlisted.wait_reason("Forbidden");
    assert!(unlisted.ready_message().contains("tenants.serviceAccountNames"), "{}", unlisted.ready_message());
    assert_eq!(target.labels(), json!({"labeller": "x"}));

    // Nor can a rule in the operator's namespace borrow the operator's account.
    let own = t.config_map("{name: target}").watch();
    let name = &tenancy.operator_account.name;
    let spec = json!({"serviceAccountName": name, "targets": [config_map("target")], "labels": {"set": {"a": "b"}}});
    t.apply(
        json!({"apiVersion": "metasync.dev/v1alpha1", "kind": "SyncRule", "metadata": {"name": "own"}, "spec": spec}),
    )
    .wait_reason("Forbidden");
    own.assert_none();
    let refusal =
        t.helm(&format!("template $ID charts/metasync --set tenants.serviceAccountNames={{{name}}}")).failure();
    assert!(refusal.contains("tenants.serviceAccountNames"), "{refusal}");
}

#[test]
fn a_sync_rule_never_beats_a_cluster_sync_rule() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    let (_, target, rule) = tenancy.source_target_and_rule();
    rule.merge("{spec: {priority: 1000, conflictPolicy: Force}}");
    rule.wait_synced();
    let whole_time = target.watch();

    t.namespace("{name: $ID-finance}");
    t.config_map("{namespace: $ID-finance, name: budget, labels: {team: official}}");
    let cluster_rule = t.rule(
        "
        source: {apiVersion: v1, kind: ConfigMap, namespace: $ID-finance, name: budget}
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID-team, name: target}]
        labels: {include: [team]}
        priority: -1000
        removalDelay: 0s",
    );
    target.wait_labels("{team: official}");
    let while_beaten = target.watch();
    rule.pass_again("Conflict");
    cluster_rule.wait_synced();
    assert!(while_beaten.all().iter().all(|revision| revision["metadata"]["labels"]["team"] == "official"));
    let told = json!([rule.at("/status"), rule.events()]).to_string();
    assert!(!told.contains("finance") && !told.contains("budget"), "{told}");

    cluster_rule.delete();
    target.wait_labels("{team: red}");
    whole_time.assert_label_stayed("team");
}

#[test]
fn an_inventory_that_names_another_namespace_leads_nowhere() {
    let t = Test::shared();
    let mut tenancy = Tenancy::new(&t, "");
    tenancy.account.grant(SYNC_CONFIG_MAPS);
    let (_, _, rule) = tenancy.source_target_and_rule();
    let inventory = rule.wait_synced()["inventory"].to_string();
    let foreign = inventory.replace("-team", "-neighbour");
    assert_ne!(foreign, inventory);

    // As when a rule is restored, with its status, into another namespace.
    tenancy.operator.kill();
    let patch = t.parse(format!("{{status: {{inventory: {foreign}}}}}"));
    t.request("PATCH", &format!("{}/status", rule.url()), "application/merge-patch+json", &patch).unwrap();
    let audit = t.audit_of(&tenancy.operator_account.user);
    tenancy.operator.restart();
    rule.pass_again("Synced");
    rule.delete();
    rule.wait_gone();
    assert!(audit.requests().iter().all(|request| !request.namespace.ends_with("-neighbour")));
}

#[test]
fn kubeconfigs_are_read_only_in_the_operators_namespace_and_those_listed() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    t.namespace("{name: $ID-listed}");
    let _tenancy = Tenancy::new(&t, "--set rbac.kubeConfigNamespaces={$ID-listed}");
    let rule_through = |namespace: &str| {
        let mut there = Api::clone(&t);
        there.id = t.expand(namespace);
        there.kubeconfig_secret("remote", remote.account.config());
        let mut place = through("remote", "target");
        place["kubeConfig"]["secretRef"]["namespace"] = json!(namespace);
        t.rule_named(namespace, json!({"targets": [place], "labels": {"set": {namespace: "x"}}}))
    };

    rule_through("$ID").wait_synced();
    rule_through("$ID-listed").wait_synced();
    let unlisted = rule_through("$ID-team");
    unlisted.wait_reason("Forbidden");
    assert!(unlisted.ready_message().contains("rbac.kubeConfigNamespaces"), "{}", unlisted.ready_message());
    assert_eq!(target.labels(), t.parse("{$ID: x, $ID-listed: x}"));
}

#[test]
fn in_a_terminating_namespace_a_sync_rule_is_released_without_cleanup() {
    let t = Test::shared();
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    let (_, target, rule) = tenancy.source_target_and_rule();
    rule.wait_synced();
    let revisions = target.watch();

    // No controller empties the namespace here, so the target is still there to look at.
    t.object("v1", "Namespace", "$ID-team").delete();
    rule.delete();
    rule.wait_gone();
    revisions.assert_none();
}

#[test]
fn a_namespace_with_a_sync_rule_in_it_can_be_deleted() {
    let t = Test::private(PlaneOptions { controller_manager: true, ..PlaneOptions::default() });
    let tenancy = Tenancy::new(&t, "");
    tenancy.account.grant_in("$ID", SYNC_CONFIG_MAPS);
    let (_, _, rule) = tenancy.source_target_and_rule();
    rule.merge("{spec: {removalDelay: 1h}}");
    rule.wait_synced();
    assert_eq!(rule.at("/metadata/finalizers"), json!(["metasync.dev/cleanup"]));

    let namespace = t.object("v1", "Namespace", "$ID-team");
    namespace.delete();
    namespace.wait_gone();
}
