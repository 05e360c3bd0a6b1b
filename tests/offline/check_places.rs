//! Which parts of a manifest `metasync check` takes for labels and annotations.

use crate::support::Folder;

/// Asserts that the lines with findings are exactly those that end in `# wrong`.
#[track_caller]
fn assert_marked(files: &[(&str, &str)]) {
    let (folder, mut marked) = (Folder::new(), Vec::new());
    for (name, text) in files {
        folder.write(name, text);
        let lines = text.lines().zip(1..).filter(|(line, _)| line.ends_with("# wrong"));
        marked.extend(lines.map(|(_, number)| format!("{name}:{number}")));
    }
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let report = folder.metasync(&format!("check {}", names.join(" "))).findings();
    let found = report.lines().filter(|line| !line.starts_with("Checked"));
    let found: Vec<_> = found.map(|line| line.split(':').take(2).collect::<Vec<_>>().join(":")).collect();
    assert_eq!(found, marked, "{report}");
}

#[test]
fn in_a_custom_resource_only_what_is_surely_metadata_counts() {
    let manifests = r#"
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  labels: {"k8s:app": web} # wrong
spec:
  endpointSelector:
    matchLabels:
      "k8s:app": "any:web"
      shard: 1 # wrong
    matchExpressions:
    - {key: "k8s:tier", operator: In, values: [a]}
    - {key: cores, operator: Gt, values: [4]}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
spec:
  commonMetadata: {labels: {a: b c}} # wrong
  values:
    podMetadata: {annotations: {port: 80}}
    template: {metadata: {labels: {a: true}}}
---
apiVersion: example.com/v1
kind: Anything
spec:
  podMetadata: {annotations: {port: 80}} # wrong
  alert: {metadata: {labels: {page someone: true}}}
  template: {pod: {metadata: {labels: {a: 1}}}} # wrong
  manifests:
  - {apiVersion: v1, kind: Pod, metadata: {labels: {a: b c}}} # wrong
  - {apiVersion: v1, kind: Pod, metadata: {labels: {a: null, b: {from: c}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
spec:
  infrastructure:
    annotations: {internal: true} # wrong
    labels: {a: b}
"#;
    assert_marked(&[("a.yaml", manifests)]);
}

#[test]
fn variables_are_left_for_the_tool_that_replaces_them() {
    let manifests = r#"
apiVersion: v1
kind: Service
metadata:
  labels:
    app: ${APP}
    ${DOMAIN}/tier: "web-${TIER:=a}"
    zone: $(ZONE)
    price: $5 # wrong
spec: {selector: {app: $APP}}
---
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata: {name: "${NAME}"}
spec:
  targets: [{apiVersion: v1, kind: Pod, namespace: "${NAMESPACE}"}]
  labels: {set: {cluster: "${CLUSTER}"}}
  conflictPolicy: force # wrong
"#;
    assert_marked(&[("a.yaml", manifests)]);
}

#[test]
fn a_kustomization_is_checked_and_its_patches_may_delete_keys() {
    let kustomization = "
labels:
- pairs: {owner: a@example.com} # wrong
commonLabels: {version: 1.10} # wrong
commonAnnotations: {owner: a@example.com}
generatorOptions: {annotations: {reload: true}} # wrong
secretGenerator:
- options: {labels: {a: b c}} # wrong
helmCharts:
- valuesInline: {metadata: {labels: {a: 1}}}
patches: [{path: patches/a.yaml}]
patchesStrategicMerge: [./rule.yaml]
";
    let typed = format!("apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component{kustomization}");
    let service = "apiVersion: v1\nkind: Service\nmetadata:\n  annotations:\n    old: null";
    assert_marked(&[
        ("app/kustomization.yaml", kustomization),
        ("app/patches/a.yaml", &format!("{service}\n    $patch: merge\n    port: 80 # wrong")),
        (
            "app/rule.yaml",
            "{apiVersion: metasync.dev/v1alpha1, kind: SyncRule, metadata: {name: a}, spec: {dryRun: true}}",
        ),
        ("app/whole.yaml", &format!("{service} # wrong")),
        ("component.yaml", &typed),
        ("overlays/dev/service_patch.yaml", service),
        ("unlisted.yaml", &service.replace("v1\nkind: Service", "apps/v1\nkind: Deployment")),
    ]);
}

#[test]
fn a_comment_silences_its_own_line() {
    let manifests = r#"
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata:
  labels:
    a: 1 # metasync:ignore
    b: 1 # wrong
    c: #metasync:ignore, it is deleted
    d: "a # metasync:ignore " # wrong
    e: 1 # metasync:ignored # wrong
spec:
  resources:
  - content: |
      {apiVersion: v1, kind: Pod, metadata: {labels: {a: 1}}} # metasync:ignore
---
{apiVersion: v1, kind: Pod, metadata: {labels: {a: b: c}}} # wrong
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    a: 1 # metasync:ignore
    b: 1 # wrong
"#;
    assert_marked(&[("a.yaml", manifests), ("crlf.yaml", &manifests.replace('\n', "\r\n"))]);
}
