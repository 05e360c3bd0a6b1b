//! A remote source is deleted, and its cluster freezes before it can say whether the whole kind went.

use crate::support::{Object, Operator, PlaneOptions, Proxy, Remote, Test, Traffic, copy_labels, eventually_eq, here};

const TARGETS: usize = 24;
/// More than the permits that are left if each of the removals has one.
const BYSTANDERS: usize = 20;

struct Scene {
    operator: Operator,
    proxy: Proxy,
    rule: Object,
    source: Object,
    targets: Vec<Object>,
    remote: Remote,
}

impl Scene {
    fn new(t: &Test) -> Self {
        let plane = Test::private(PlaneOptions { without_crds: true, ..PlaneOptions::default() }).plane;
        let remote = Remote::on(&plane, t, "remote");
        remote.crd("example.com", "Widget", "Namespaced", "{}");
        remote.account.grant_in("$ID", "[{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}]");
        let source = widget(&remote, "{name: source, labels: {team: red}}");
        let target = |index| t.config_map(format!("{{name: target-{index}, labels: {{role: target}}}}"));
        let targets = (0..TARGETS).map(target).collect();
        let rule = t.rule(
            "source: {apiVersion: example.com/v1, kind: Widget, namespace: $ID, name: source,
  kubeConfig: {secretRef: {name: remote}}}
targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: target}}}]
labels: {include: ['*']}
missingSourcePolicy: Ignore
limits: {removals: unlimited}
removalDelay: 0s",
        );
        let proxy = t.proxy();
        let operator = t.operator_behind(&proxy, &["--concurrency=32"]);
        rule.wait_synced();
        Self { operator, proxy, rule, source, targets, remote }
    }

    /// The operator is stopped meanwhile, so that it reads of the deletion only when the cluster is frozen.
    fn delete_source_and_freeze_its_cluster(&self) {
        let marker = widget(&self.remote, "{name: marker}");
        let revisions = marker.watch();
        self.operator.freeze();
        self.source.delete();
        // Watches are served in order, so the deletion has gone out when a later change has.
        marker.label("{after: deletion}");
        revisions.all();
        self.remote.plane.freeze_apiserver();
        self.operator.thaw();
    }
}

fn widget(remote: &Remote, metadata: &str) -> Object {
    remote.bare("example.com/v1", "Widget", metadata)
}

#[test]
fn removals_that_wait_for_a_frozen_cluster_leave_the_local_permits_to_other_rules() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let source = t.config_map("{name: local-source}");
    let bystanders: Vec<_> = (0..BYSTANDERS)
        .map(|index| {
            let target = t.config_map(format!("{{name: bystander-{index}}}"));
            t.rule_named(&format!("$ID-{index}"), copy_labels(&here("local-source"), &[target.reference()]))
        })
        .collect();
    for rule in &bystanders {
        rule.wait_synced();
    }

    scene.delete_source_and_freeze_its_cluster();
    scene.proxy.hold(Traffic::TargetWrites);
    source.label("{team: blue}");
    eventually_eq(BYSTANDERS, || scene.proxy.held());
    scene.proxy.release();

    scene.remote.plane.thaw_apiserver();
    for target in &scene.targets {
        target.wait_labels("{role: target}");
    }
}

#[test]
fn a_removal_that_waited_for_a_frozen_cluster_is_planned_again() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let revisions: Vec<_> = scene.targets.iter().map(Object::watch).collect();
    scene.delete_source_and_freeze_its_cluster();

    let edited = scene.rule.merge("{spec: {removalDelay: 1h}}");
    scene.rule.wait_at("/status/observedGeneration", &edited["metadata"]["generation"]);
    scene.remote.plane.thaw_apiserver();
    scene.rule.wait_counts(&format!("{{matched: {TARGETS}, withoutSource: {TARGETS}}}"));

    widget(&scene.remote, "{name: source, labels: {team: blue}}");
    for (target, revisions) in scene.targets.iter().zip(revisions) {
        target.wait_labels("{role: target, team: blue}");
        revisions.assert_label_stayed("team");
    }
}
