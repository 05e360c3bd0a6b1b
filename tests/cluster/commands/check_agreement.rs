//! `metasync check` against `kubectl apply --dry-run=server`, case by case.

use Verdict::{Invalid, Stricter, Valid};

use crate::support::{Folder, Test, metasync, run};

#[derive(Clone, Copy, Debug)]
enum Verdict {
    Valid,
    Invalid,
    /// The server takes it and `check` does not, for this reason.
    Stricter(#[expect(dead_code, reason = "it is for the reader, and for a failure's message")] &'static str),
}

/// Each case is a manifest whose name holds `NAME`. One run of each program judges them all.
fn assert_agreement(cases: impl IntoIterator<Item = (String, Verdict)>) {
    let (t, folder) = (Test::shared(), Folder::new());
    let cases: Vec<_> = cases.into_iter().enumerate().map(|(n, case)| (format!("case-{n:03}"), case)).collect();
    for (name, (manifest, _)) in &cases {
        folder.write(&format!("{name}.yaml"), t.expand(manifest.replace("NAME", name)));
    }
    let applied = t.kubectl(&format!("apply --dry-run=server -f {}", folder.0.path().display()));
    let report = folder.metasync("check .").findings();

    let mut wrong = Vec::new();
    for (name, (manifest, verdict)) in &cases {
        let accepted = (applied.stdout.contains(name), !report.contains(&format!("{name}.yaml:")));
        if accepted != (!matches!(verdict, Invalid), matches!(verdict, Valid)) {
            let said = applied.stderr.lines().chain(report.lines()).filter(|line| line.contains(name));
            let said: Vec<_> = said.collect();
            wrong.push(format!("{manifest:.600}\n{verdict:?}, but (server, check) accept: {accepted:?}\n{said:#?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn config_map(metadata: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\n  {metadata}\n")
}

#[test]
fn check_and_the_server_agree_on_which_scalars_are_text() {
    let text = r#"a "50" 'yes' yEs nil 1.2.3 12:30:45 2024-01-02 1e999 1e _1 0x 0x1p2 ._5 +inf 1,5 v1 10s """#;
    let other = "50 -1 +1 1.0 1. .5 1e3 1234e56 1_000 010 08 0o17 0x1F 0X1f 0b11 .inf .NaN 99999999999999999999 \
                 true True FALSE yes No on OFF y N [a] {}";
    let text = text.split(' ').chain(["!!str 5", "|\n      5"]).map(|value| (value, Valid));
    let other = other.split(' ').chain(["!!int '5'"]).map(|value| (value, Invalid));
    let nulls = ["", "~", "null", "NULL"].map(|value| (value, Stricter("a null is dropped, or becomes empty")));
    let cases = text.chain(other).chain(nulls);
    assert_agreement(cases.map(|(value, verdict)| (config_map(&format!("annotations:\n    k: {value}")), verdict)));
}

#[test]
fn check_and_the_server_agree_on_keys_and_values() {
    let long = |length| "a".repeat(length);
    let cases = [
        ("labels: {a: b, example.com/A_b.c-9: V_1.x, e: ''}", Valid),
        ("labels:", Valid),
        ("labels: {5: a}", Valid),
        ("labels: {<<: {a: b}, a: c}", Valid),
        (&format!("labels: {{{0}: {0}}}", long(63)), Valid),
        (&format!("labels: {{{}/a: b}}", long(253)), Valid),
        ("annotations: {Example.COM/a: 'any thing, é'}", Valid),
        (&format!("annotations: {{a: {}}}", long(100_000)), Valid),
        (&format!("labels: {{{}: a}}", long(64)), Invalid),
        (&format!("labels: {{a: {}}}", long(64)), Invalid),
        (&format!("labels: {{{}/a: b}}", long(254)), Invalid),
        (&format!("annotations: {{a: {}}}", long(262_144)), Invalid),
        ("labels: {Example.COM/a: b}", Invalid),
        ("labels: {a/b/c: d}", Invalid),
        ("labels: {/a: b}", Invalid),
        ("labels: {'': b}", Invalid),
        ("labels: {~: b}", Invalid),
        ("labels: {a: b c}", Invalid),
        ("labels: {a: é}", Invalid),
        ("labels: {a: b-}", Invalid),
        ("labels: {a: '{{ x }}'}", Invalid),
        ("labels: [a=b]", Invalid),
        ("labels: a=b", Invalid),
        ("annotations: {a b: c}", Invalid),
        ("annotations: {a: [}", Invalid),
        ("labels: {a: b, a: c}", Stricter("the first value is lost")),
        ("labels: {a: b, <<: {a: c}}", Stricter("the merge overwrites the map's own value")),
        ("labels: {a: b}\n  labels: {c: d}", Stricter("the first map is lost")),
        ("labels: {on: a}", Stricter("the key becomes true")),
        ("labels: {1.10: a}", Stricter("the key becomes 1.1")),
    ];
    assert_agreement(cases.map(|(metadata, verdict)| (config_map(metadata), verdict)));
}

#[test]
fn check_and_the_server_agree_on_templates_and_lists() {
    let deployment = |selected: &str, template: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: NAME}}\nspec:\n  \
             selector: {{matchLabels: {{app: {selected}}}}}\n  template:\n    metadata: {template}\n    \
             spec: {{containers: [{{name: a, image: a}}]}}\n"
        )
    };
    let budget = |requirement| {
        let spec = format!("{{selector: {{matchExpressions: [{requirement}]}}}}");
        format!("apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: NAME}}\nspec: {spec}\n")
    };
    let list = |labels| {
        let item = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: NAME, labels: {labels}}}}}");
        format!("apiVersion: v1\nkind: List\nitems:\n- {item}\n")
    };
    assert_agreement([
        (deployment("a", "{labels: {app: a}, annotations: {port: '80'}}"), Valid),
        (deployment("a", "{labels: {app: a}, annotations: {port: 80}}"), Invalid),
        (deployment("a", "{labels: {app: a, b: c d}}"), Invalid),
        (deployment("1", "{labels: {app: '1'}}"), Invalid),
        (budget("{key: v, operator: NotIn, values: ['1']}"), Valid),
        (budget("{key: v, operator: NotIn, values: [yes]}"), Invalid),
        (budget("{key: a b, operator: Exists}"), Invalid),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\ndata: {nodeSelector: a=b}\n".to_owned(), Valid),
        (list("{a: b}"), Valid),
        (list("{a: 1}"), Invalid),
        (format!("{}\n", crate::support::yaml(list("{a: b}"))).repeat(2), Valid),
        ("apiVersion: v1\nmetadata: {name: NAME}\n".to_owned(), Invalid),
    ]);
}

const PODS: &str = "targets: [{apiVersion: v1, kind: Pod}]";
const SET: &str = "labels: {set: {a: b}}";
const ALL: &str = "labels: {include: ['*']}";

fn rule(kind: &str, spec: &str) -> String {
    format!("apiVersion: metasync.dev/v1alpha1\nkind: {kind}\nmetadata:\n  name: NAME\nspec: {{{spec}}}\n")
}

#[test]
fn check_and_the_server_agree_on_the_fields_of_rules() {
    let stalled = Stricter("the operator would report InvalidSpec");
    let invalid_entry = Stricter("the operator would report InvalidEntry");
    let beside_set = [
        ("", Valid),
        ("annotations: null, priority: -5, suspend: yes, conflictPolicy: Force, removalDelay: 1h30m", Valid),
        ("priority: 5.0", Valid),
        ("priority: 1.5", Invalid),
        ("priority: '1'", Invalid),
        ("priority: 3000000000", Invalid),
        ("suspend: 'true'", Invalid),
        ("conflictPolicy: force", Invalid),
        ("removalDelay: 10", Invalid),
        ("removalDelay: soon", Invalid),
        ("removalDelay: -1s", Invalid),
        ("removalDelay: 9000h", Invalid),
        ("removalDelai: 1s", Invalid),
        ("serviceAccountName: a", Invalid),
        ("annotations: {set: {order: 50}}", Invalid),
        ("annotations: {set: {a: yes}}", Invalid),
        ("annotations: {include: a}", Invalid),
        ("annotations: {include: [a]}", Invalid),
        ("fields: [{to: spec.tags, format: KeyValueList, keyField: k, set: {a b: c d}}]", Valid),
        ("fields: [{to: spec.tags, keyField: k}]", Invalid),
        ("fields: [{to: status.tags}]", Invalid),
        ("fields: [{to: 'spec.a[0]'}]", Invalid),
        ("fields: [{to: spec..a}]", Invalid),
        ("fields: [{to: spec.a}, {to: spec.a}]", Invalid),
        ("fields: [{to: spec.a}, {to: spec.a.b}]", stalled),
        ("annotations: {set: {a: null}}", Stricter("the key is dropped")),
        ("priority: 1, priority: 2", Stricter("the first value is lost")),
        ("annotations: {set: {a b: c}}", invalid_entry),
    ];
    let beside_set = beside_set.map(|(more, verdict)| (format!("{PODS}, {SET}, {more}"), verdict));
    let target = |more: &str| format!("targets: [{{apiVersion: v1, kind: Pod, {more}}}], {SET}");
    let others = [
        (PODS.to_owned(), Invalid),
        (SET.to_owned(), Invalid),
        (format!("targets: [], {SET}"), Invalid),
        (format!("targets: [{{kind: Pod}}], {SET}"), Invalid),
        (format!("targets: [{}], {SET}", "{apiVersion: v1, kind: Pod}, ".repeat(100)), Invalid),
        (format!("{PODS}, labels: {{set: {{a: b c}}}}"), invalid_entry),
        (target("selector: {matchExpressions: [{key: a, operator: Exists}]}"), Valid),
        (target("selector: {matchExpressions: [{key: a, operator: In}]}"), Invalid),
        (target("selector: {app: web}"), Invalid),
        (target("namespace: Shop"), Invalid),
    ];
    let specs = beside_set.into_iter().chain(others);
    assert_agreement(specs.map(|(spec, verdict)| (rule("ClusterSyncRule", &spec), verdict)));
}

#[test]
fn check_and_the_server_agree_on_pairing() {
    let node = "source: {apiVersion: v1, kind: Node}";
    let cases = [
        (format!("source: {{apiVersion: v1, kind: Node, name: a}}, {ALL}"), Valid),
        (format!("source: {{apiVersion: v1, kind: Namespace}}, match: {{by: Namespace}}, {ALL}"), Valid),
        (format!("{node}, match: {{by: Fields, fields: [{{source: metadata.name, target: spec.a}}]}}, {ALL}"), Valid),
        (format!("{node}, match: {{by: Owner, via: [{{apiVersion: v1, kind: Pod}}]}}, {ALL}"), Valid),
        ("match: {by: Self}, labels: {include: [a], rename: [{from: 'a*', to: 'b*'}]}".to_owned(), Valid),
        ("match: {by: Self}, labels: {include: [a], rename: [{from: a, to: 'b*'}]}".to_owned(), Invalid),
        (r#"match: {by: Self}, labels: {setFrom: {a: "a['b.c'][0]", b: '["a b"].é'}}"#.to_owned(), Valid),
        ("match: {by: Self}, labels: {setFrom: {a: 'a[b]'}}".to_owned(), Invalid),
        (format!("{node}, {ALL}"), Invalid),
        (format!("{node}, match: {{by: Fields}}, {ALL}"), Invalid),
        (format!("{node}, match: {{by: Self}}, {ALL}"), Invalid),
        (format!("{node}, match: {{by: Namespace}}, {ALL}"), Invalid),
        (format!("{node}, match: {{by: Name, via: [{{apiVersion: v1, kind: Pod}}]}}, {ALL}"), Invalid),
        ("source: {apiVersion: v1, kind: Secret, name: a}, labels: {from: data, include: [a]}".to_owned(), Invalid),
    ];
    assert_agreement(cases.map(|(spec, verdict)| (rule("ClusterSyncRule", &format!("{PODS}, {spec}")), verdict)));
}

#[test]
fn check_and_the_server_agree_on_the_kinds_and_metadata_of_rules() {
    let plain = rule("ClusterSyncRule", &format!("{PODS}, {SET}"));
    let tenant = |more| rule("SyncRule", &format!("targets: [{{apiVersion: v1, kind: Pod, {more}}}], {SET}"));
    assert_agreement([
        (plain.replace("NAME", "NAME\n  namespace: ignored"), Valid),
        (plain.replace("NAME", "NAME\n  creationTimestamp: null") + "status: {observedGeneration: 1}\n", Valid),
        (plain.replace("NAME", "NAME_"), Invalid),
        (plain.replace("NAME", "NAME\n  label: {a: b}"), Invalid),
        (plain.replace("NAME", "NAME\n  labels: {a: 1}"), Invalid),
        (plain.replace("name:", "generateName:"), Invalid),
        (plain.replace("v1alpha1", "v1"), Invalid),
        (plain.replace("ClusterSyncRule", "ClusterRule"), Invalid),
        (plain.replace("spec", "specs"), Invalid),
        (tenant(""), Valid),
        (tenant("namespace: $ID"), Valid),
        (tenant("namespaceSelector: {}"), Invalid),
        (tenant("kubeConfig: {secretRef: {name: a}}"), Invalid),
        (
            tenant("namespace: other").replace("NAME", "NAME\n  namespace: $ID"),
            Stricter("the operator would report InvalidSpec"),
        ),
    ]);
}

#[test]
fn every_kind_that_kubernetes_serves_is_known_without_a_cluster_by_its_plural_and_scope() {
    let t = Test::shared();
    let groups = t.get("/apis").unwrap();
    let versions = crate::support::column(&groups["groups"], "/preferredVersion/groupVersion");
    let is_built_in = |it: &&str| !it.contains('.') || it.contains(".k8s.io/");
    let mut count = 0;
    for version in versions.into_iter().filter(is_built_in).chain(["v1"]) {
        let list = t.get(&format!("/{}/{version}", if version == "v1" { "api" } else { "apis" })).unwrap();
        for found in list["resources"].as_array().unwrap().iter().filter(|it| !it["name"].to_string().contains('/')) {
            let target = serde_json::json!({
                "apiVersion": version, "kind": found["kind"], "namespace": "a", "kubeConfig": {"secretRef": {"name": "a"}},
            });
            let spec = format!("{{targets: [{target}], labels: {{set: {{a: b}}}}}}");
            let rule = format!(
                "{{apiVersion: metasync.dev/v1alpha1, kind: ClusterSyncRule, metadata: {{name: a}}, spec: {spec}}}"
            );
            let output = run(metasync().args(["rbac", "--for=remote", "-f", "-"]), &rule).success();
            let role = &crate::support::chart::documents(&output)[2];
            assert_eq!(role["rules"][0]["resources"][0], found["name"]);
            assert_eq!(role["kind"] == "Role", found["namespaced"] == true, "{found}");
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}
