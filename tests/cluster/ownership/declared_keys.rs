//! A key that a manifest declares is its declarer's, also where that does not use server-side apply.

use serde_json::{Value, json};

use crate::support::{Object, Test, Widgets, assert_mentions, eventually, run};

const COPY: &str = "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}, targets: [{$W}], \
                    labels: {include: [team, tier]}";

#[derive(Clone, Copy, Debug)]
enum Tool {
    Kubectl,
    Helm3,
    /// Client-side apply under a name of its own.
    ArgoCd,
}

impl Tool {
    fn apply(self, t: &Widgets, metadata: Value) {
        let mut manifest = t.parse(t.text("{$W, spec: {}}"));
        manifest["metadata"] = metadata;
        manifest["metadata"]["name"] = json!("target");
        let kubectl =
            |flags| t.kubectl_with_input(&format!("apply --validate=false {flags} -f -"), &manifest.to_string());
        match self {
            Self::Kubectl => kubectl(""),
            Self::ArgoCd => kubectl("--field-manager=argocd-controller"),
            Self::Helm3 => {
                t.folder.write("Chart.yaml", "{apiVersion: v2, name: widget, version: 1.0.0}");
                t.folder.write("templates/widget.yaml", manifest.to_string());
                let arguments = ["upgrade", "--install", "--disable-openapi-validation", "widget"];
                run(t.command("helm3").args(arguments).arg(t.folder.0.path()), "")
            }
        }
        .success();
    }

    fn declare(self, t: &Widgets, labels: &str) {
        self.apply(t, json!({"labels": t.parse(labels)}));
    }
}

fn scene(tool: Tool, options: &str) -> (Widgets, [Object; 3]) {
    let t = Widgets::on(Test::shared());
    let source = t.config_map("{name: source, labels: {team: red, tier: gold}}");
    tool.declare(&t, "{app: shop}");
    let objects = [source, t.named("target"), t.install("copy", &format!("{COPY}, {options}"))];
    (t, objects)
}

#[test]
fn another_value_is_a_conflict_and_the_rules_returns_when_the_manifest_drops_it() {
    for tool in [Tool::Kubectl, Tool::Helm3, Tool::ArgoCd] {
        let (t, [_, target, rule]) = scene(tool, "");
        let mut operator = t.operator();
        target.wait_at("/metadata/labels/team", "red");
        let revisions = target.watch();

        tool.declare(&t, "{app: shop, team: search}");

        rule.wait_reason("Conflict");
        assert_mentions(rule.ready_message(), &["team", "declared in the manifest"]);
        t.assert_rests(&mut operator, &rule, "Conflict", &target);
        assert!(revisions.all().iter().all(|it| it["metadata"]["labels"]["team"] == "search"), "{tool:?}");
        tool.declare(&t, "{app: shop}");
        target.wait_at("/metadata/labels/team", "red");
        rule.wait_synced();
    }
}

#[test]
fn an_equal_value_is_neither_changed_nor_removed() {
    for tool in [Tool::Kubectl, Tool::Helm3, Tool::ArgoCd] {
        let (t, [source, target, rule]) = scene(tool, "deletionPolicy: Remove");
        let _operator = t.operator();
        target.wait_at("/metadata/labels/team", "red");
        // Helm 3 leaves a trace only of what it has had to write.
        if matches!(tool, Tool::Helm3) {
            tool.declare(&t, "{app: shop, team: other, tier: other}");
        }
        tool.declare(&t, "{app: shop, team: red, tier: gold}");
        rule.pass_again("Synced");
        let revisions = target.watch();

        source.label("{team: null, tier: silver}");
        rule.wait_reason("Conflict");
        rule.delete();
        rule.wait_gone();

        target.wait_released();
        for labels in revisions.all().iter().map(|it| &it["metadata"]["labels"]).chain([&target.labels()]) {
            assert_eq!((&labels["team"], &labels["tier"]), (&json!("red"), &json!("gold")), "{tool:?}");
        }
    }
}

#[test]
fn a_writer_that_applies_its_manifest_whenever_it_differs_has_to_do_so_once() {
    let (t, [source, target, rule]) = scene(Tool::ArgoCd, "");
    let mut operator = t.operator();
    target.wait_at("/metadata/labels/team", "red");
    let mut syncs = 0;
    let mut heal = || {
        if target.labels()["team"] != "search" {
            Tool::ArgoCd.declare(&t, "{app: shop, team: search}");
            syncs += 1;
        }
    };

    for tier in ["a", "b", "c"] {
        heal();
        source.label(format!("{{team: {tier}, tier: {tier}}}"));
        eventually("the rule's other key", || {
            heal();
            target.labels()["tier"] == tier
        });
        operator.restart();
    }

    rule.pass_again("Conflict");
    heal();
    assert_eq!(syncs, 1);
}

#[test]
fn adopt_and_force_take_a_declared_key() {
    for (tool, options) in [
        (Tool::Kubectl, "adopt: [kubectl-client-side-apply]"),
        (Tool::Helm3, "adopt: [helm]"),
        (Tool::ArgoCd, "conflictPolicy: Force"),
    ] {
        let (t, [source, target, rule]) = scene(tool, options);
        tool.declare(&t, "{app: shop, team: search}");
        let _operator = t.operator();

        target.wait_at("/metadata/labels/team", "red");
        source.label("{team: blue}");
        target.wait_at("/metadata/labels/team", "blue");
        source.label("{team: null}");
        target.wait_at("/metadata/labels/team", "null");
        rule.wait_synced();
    }
}

#[test]
fn an_export_that_has_the_record_declares_nothing() {
    let (t, [source, target, rule]) = scene(Tool::Kubectl, "");
    let _operator = t.operator();
    rule.wait_synced();
    let mut annotations = target.at("/metadata/annotations");
    annotations.as_object_mut().unwrap().retain(|key, _| key.starts_with("applied.metasync.dev/"));

    Tool::Kubectl.apply(&t, json!({"labels": target.labels(), "annotations": annotations}));
    source.label("{team: blue, tier: null}");

    target.wait_labels("{app: shop, team: blue}");
    rule.wait_synced();
}

#[test]
fn plan_foretells_the_conflict_with_a_manifest() {
    let (t, [.., rule]) = scene(Tool::Kubectl, "");
    let _operator = t.operator();
    rule.wait_synced();

    let manifest = t.text("{$W, metadata: {name: target, namespace: $ID, labels: {team: search}}, spec: {}}");

    assert_mentions(t.plan(&manifest, "--with-objects").findings(), &["Conflict", "declared in the manifest"]);
}
