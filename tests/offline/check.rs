//! What `metasync check` reports, and where.

use crate::support::{Folder, Output, assert_mentions, metasync, repository, run};

const INGRESS: &str = "\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    class: alb
    order: 50
";
const ORDER: &str = r#"annotation "order": 50 is read as a number, not as text; quote it: "50""#;

fn check(text: &str) -> Output {
    run(metasync().args(["check", "-"]), text)
}

/// Asserts that the findings are at exactly these places, and hold these words.
#[track_caller]
fn assert_findings(text: &str, expected: &[(&str, &str)]) {
    let report = check(text).findings();
    assert_eq!(report.lines().count(), expected.len() + 1, "{report}");
    for (line, (place, words)) in report.lines().zip(expected) {
        assert!(line.starts_with(&format!("<stdin>:{place}: ")) && line.contains(words), "{place} {words}:\n{report}");
    }
}

fn indented(text: &str) -> String {
    text.lines().flat_map(|line| ["      ", line, "\n"]).collect()
}

#[test]
fn an_unquoted_number_is_reported_with_its_place_its_key_and_the_mend() {
    let folder = Folder::new();
    let report = folder.write("ingress.yaml", INGRESS).metasync("check ingress.yaml").findings();
    assert_eq!(report, format!("ingress.yaml:7:5: {ORDER}\nChecked 1 object in 1 file: 1 finding.\n"));

    let report = folder.write("ingress.yaml", INGRESS.replace("50", "\"50\"")).metasync("check ingress.yaml").success();
    assert_eq!(report, "Checked 1 object in 1 file: no findings.\n");
}

#[test]
fn every_mistake_of_a_file_is_reported_in_one_run() {
    let manifest = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
  labels:
    backup: off
    empty:
    team: a b
    a/b/c: x
    on: call
    tier: web
    tier: db
    nested: {a: b}
";
    assert_findings(
        manifest,
        &[
            ("6:5", r#"label "backup": off is read as a boolean, not as text; quote it: "off""#),
            ("7:5", r#"label "empty": the value is null"#),
            ("8:5", r#"label "team": a label value must be letters"#),
            ("9:5", r#"label "a/b/c": a key can have only one /"#),
            ("10:5", r#"label "on": the key is read as true; quote it: "on""#),
            ("12:5", r#"label "tier": duplicate key, so the one on line 11 is lost"#),
            ("13:5", r#"label "nested": the value is a map"#),
        ],
    );
}

#[test]
fn templates_selectors_and_the_items_of_lists_are_checked() {
    let list = "\
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: a}
  spec:
    jobTemplate:
      spec:
        template:
          metadata:
            labels: {version: 1.10}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: b}
  spec:
    selector:
      matchLabels: {shard: 1}
    volumeClaimTemplates:
    - metadata:
        annotations: {backup: yes}
";
    assert_findings(list, &[("12:22", r#"quote it: "1.10""#), ("18:21", "shard"), ("21:23", "backup")]);
}

#[test]
fn what_only_resembles_labels_is_left_alone() {
    let manifests = r#"
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: a}
spec:
  labels: {retries: 3}
  template:
    metadata:
      labels: {cluster: "{{name}}"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: b}
spec:
  schema:
    properties:
      matchLabels: {type: object, additionalProperties: {type: string}}
"#;
    assert_eq!(check(manifests).success(), "Checked 2 objects in 1 file: no findings.\n");
}

#[test]
fn manifests_that_a_fleet_bundle_embeds_are_reported_at_their_place_in_the_bundle() {
    let bundle = format!(
        "\
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {{name: shop}}
spec:
  resources:
  - name: ingress.yaml
    content: |

      # The shop.
{block}  - name: quoted.yaml
    content: {INGRESS:?}
  - {{name: packed.yaml, encoding: base64+gz, content: H4sIAAAAAAAA}}
  - {{name: templates/a.yaml, content: 'apiVersion: v1 kind: {{{{ .Values.kind }}}}'}}
",
        block = indented(INGRESS)
    );
    let (in_block, in_quotes) = (format!("{ORDER} (in ingress.yaml)"), format!("{ORDER} (in quoted.yaml:7:5)"));
    assert_findings(&bundle, &[("16:11", &in_block), ("18:5", &in_quotes)]);
    assert!(check(&bundle).stdout.ends_with("Passed over 2 files with no plain manifest.\n"));
}

#[test]
fn a_rule_is_reported_at_the_field_that_is_wrong() {
    let rule = |rest: &str| {
        format!(
            "apiVersion: metasync.dev/v1alpha1\nkind: ClusterSyncRule\nmetadata: {{name: a}}\nspec:\n  \
             targets:\n  - {{apiVersion: v1, kind: Pod}}\n  {rest}\n"
        )
    };
    let cases = [
        ("lables: {set: {a: b}}", "7:3", "spec.lables: unknown field; did you mean labels?"),
        ("labels: {set: {order: 50}}", "7:18", r#"spec.labels.set["order"]: 50 is read as a number"#),
        ("labels: {set: {team: a b}}", "7:18", r#"spec.labels.set["team"]: a label value must be"#),
        ("labels: {include: [*]}", "7:22", "text that starts with * or & needs quotes"),
        ("labels: {set: {a: b}}\n  conflictPolicy: force", "8:3", "did you mean Force?"),
        ("labels: {set: {a: b}}\n  removalDelay: soon", "8:3", "removalDelay must be a duration"),
        ("match: {by: Self}\n  labels: {setFrom: {a: .spec.a}}", "8:22", "is not a path: put one dot between keys"),
        ("labels: {}", "4:1", "the rule writes nothing"),
        (
            "match: {by: Self}\n  labels:\n    setFrom: {a: metadata.resourceVersion}",
            "9:15",
            "changes with every write",
        ),
    ];
    for (rest, place, words) in cases {
        assert_findings(&rule(rest), &[(place, words)]);
    }
}

#[test]
fn in_a_folder_yaml_that_is_no_manifest_is_passed_over_and_counted() {
    let folder = Folder::new();
    folder
        .write("apps/shop/ingress.yml", INGRESS)
        .write("apps/broken.yaml", "apiVersion: v1\nkind: [Pod\n")
        .write("apps/no-kind.yaml", "apiVersion: v1\nmetadata: {name: a}\n")
        .write("chart/Chart.yaml", "apiVersion: v2\nname: shop\n")
        .write("chart/values.yaml", "metadata:\n  labels: {replicas: 3}\n")
        .write("chart/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {{ .Values.metadata }}\n")
        .write("empty.yaml", "")
        .write("README.md", INGRESS)
        .write(".git/ingress.yaml", INGRESS);

    let report = folder.metasync("check .").findings();
    let files: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("./apps/")?.split(':').next()).collect();
    assert_eq!(files, ["broken.yaml", "no-kind.yaml", "shop/ingress.yml"]);
    assert!(report.ends_with("3 findings. Passed over 4 files with no plain manifest.\n"), "{report}");

    let piped = check("metadata:\n  labels: {}\n").findings();
    assert!(piped.contains("not a Kubernetes manifest: it has no apiVersion and no kind"), "{piped}");
}

#[test]
fn a_file_gives_the_same_findings_however_it_was_saved() {
    let utf16 = format!("\u{feff}{INGRESS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let anchored = INGRESS.replace("  annotations:\n", "  finalizers: []\n  x: &all\n") + "  annotations: {<<: *all}\n";
    let json = serde_json::to_string_pretty(&crate::support::yaml(INGRESS)).expect("JSON").replace("  ", "\t");
    let forms: [(Vec<u8>, _); 6] = [
        (INGRESS.replace('\n', "\r\n").into(), "7:5"),
        (format!("\u{feff}{INGRESS}").into(), "7:5"),
        (utf16, "7:5"),
        (format!("---\n# nothing\n---\n{INGRESS}---\n").into(), "10:5"),
        (anchored.into(), "8:5"),
        (json.into(), "7:4"),
    ];
    let folder = Folder::new();
    for (bytes, place) in forms {
        let report = folder.write("a.yaml", bytes).metasync("check a.yaml").findings();
        assert_eq!(report, format!("a.yaml:{place}: {ORDER}\nChecked 1 object in 1 file: 1 finding.\n"));
    }
}

#[test]
fn a_syntax_error_is_the_one_finding_of_its_document_and_the_next_is_checked() {
    let broken = INGRESS.replacen(' ', "\u{a0}", 1);
    assert_findings(&format!("{broken}---\n{INGRESS}"), &[("2:5", "no-break space"), ("15:5", ORDER)]);
}

#[test]
fn json_objects_one_after_another_are_each_checked() {
    let line = crate::support::yaml(INGRESS).to_string();
    let column = line.find("\"order\"").expect("the key") + 1;
    assert_findings(&format!("{line}\n{line}\n"), &[(&format!("1:{column}"), ORDER), (&format!("2:{column}"), ORDER)]);
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    let cases: [(Vec<u8>, _); 4] = [
        (vec![b'#'; (32 << 20) + 1], "a.yaml is larger than the limit of 32 MiB"),
        ("[".repeat(100_000).into(), "limit of 200 levels"),
        (bomb.into(), "limit of 5000000 values"),
        (b"name: caf\xe9".into(), "a.yaml is not UTF-8"),
    ];
    let folder = Folder::new();
    for (bytes, cause) in cases {
        folder.write("a.yaml", bytes);
        folder.metasync("check a.yaml").assert_error(cause);
        folder.metasync("plan -f a.yaml").assert_error(cause);
    }
}

#[test]
fn a_file_that_cannot_be_read_does_not_hide_the_findings_of_the_others() {
    let folder = Folder::new();
    let output = folder.write("a.yaml", INGRESS).metasync("check missing.yaml a.yaml");
    assert_eq!((output.code, output.stdout), (Some(2), format!("a.yaml:7:5: {ORDER}\n")));
}

#[test]
fn control_characters_of_a_file_never_reach_the_terminal() {
    let report = check(&INGRESS.replace("order", r#""\e[2J\nx""#)).findings();
    assert!(report.contains(r"\u{1b}[2J\nx") && !report.contains('\u{1b}'), "{report}");
}

#[test]
fn the_examples_and_the_crds_are_clean() {
    let report = run(metasync().arg("check").args([repository("examples"), repository("crds")]), "").success();
    assert!(report.contains("no findings"), "{report}");
}

#[test]
fn a_built_in_kind_that_does_not_exist_is_found() {
    let check = |text: &str| run(metasync().args(["check", "-"]), text);
    let rule = |version: &str, kind: &str| {
        let spec = format!("{{targets: [{{apiVersion: {version}, kind: {kind}}}], labels: {{set: {{a: b}}}}}}");
        format!("{{apiVersion: metasync.dev/v1alpha1, kind: ClusterSyncRule, metadata: {{name: a}}, spec: {spec}}}")
    };
    let object = |version: &str, kind: &str| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: a}}}}");
    for (text, advice) in [
        (rule("apps/v1", "Deploymnet"), "did you mean Deployment?"),
        (rule("v1", "Deployment"), "it is in the group apps"),
        (rule("batch/v1", "Task"), "use one of CronJob, Job"),
        (object("v1", "Configmap"), "did you mean ConfigMap?"),
    ] {
        assert_mentions(check(&text).findings(), &["there is no kind", advice]);
    }
    for text in [rule("example.com/v1", "Deploymnet"), rule("scheduling.k8s.io/v1", "Later"), object("v1", "Config")] {
        check(&text).success();
    }
}

#[test]
fn json_documents_have_their_own_lines_and_a_placeholder_gets_the_hint_about_templates() {
    let document = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","labels":{"shard":"{{shard}}"}}}"#;
    let report = run(metasync().args(["check", "-"]), &[document; 3].join("\n---\n")).findings();
    let findings: Vec<_> = report.lines().filter(|line| line.ends_with("render it first")).collect();
    assert_eq!(findings.iter().map(|line| line.split(':').nth(1).unwrap()).collect::<Vec<_>>(), ["1", "3", "5"]);
}
