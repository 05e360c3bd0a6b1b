//! kubectl and Helm keep working on guarded objects, and come to rest.

use crate::support::{Admitting, Test, assert_mentions, yaml};

#[test]
fn apply_diff_dry_run_and_helm_upgrade_keep_the_keys_and_leave_no_diff() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red, equal: x}, annotations: {owner: ann}}");
    let _replica = t.replica(&[]);
    // Otherwise a forced apply of another value would stand, as a conflict.
    let rule = t.guard("copy", "{conflictPolicy: Force}");
    rule.wait_reason("NoTargets");
    t.wait_admitted(&rule, "{}");
    let audit = t.audit();
    let manifest = |name: &str, labels: &str| {
        yaml(t.text(&format!("{{$W, metadata: {{name: {name}, labels: {labels}}}, spec: {{}}}}"))).to_string()
    };

    for (name, flags) in [("client", ""), ("server", "--server-side --force-conflicts")] {
        let kubectl = |verb, labels| t.kubectl_with_input(&format!("{verb} {flags} -f -"), &manifest(name, labels));
        let dry = kubectl("apply --validate=false --dry-run=server -o yaml", "{}").success();
        assert_mentions(dry, &["team: red", "owner: ann"]);
        assert!(!t.named(name).exists());
        // The second drops a key that the rule wants too, and edits one that it holds.
        for labels in ["{equal: x, own: a}", "{team: blue, own: b}"] {
            kubectl("apply --validate=false", labels).success();
            assert_eq!(kubectl("diff", labels).success(), "");
        }
        let revisions = t.named(name).watch();
        kubectl("apply --validate=false", "{team: blue, own: b}").success();
        revisions.assert_none();
        assert_eq!(t.named(name).labels(), yaml("{team: red, equal: x, own: b}"));
    }

    t.folder.write("Chart.yaml", "{apiVersion: v2, name: widget, version: 1.0.0}");
    for helm in crate::support::chart::HELMS {
        for labels in ["{equal: x, own: a}", "{own: b}"] {
            t.folder.write("templates/widget.yaml", manifest(helm, labels));
            let mut command = t.command(helm);
            command.args(["upgrade", "--install", "--disable-openapi-validation", helm]).arg(t.folder.0.path());
            crate::support::run(&mut command, "").success();
        }
        assert_eq!(t.named(helm).labels(), yaml("{team: red, equal: x, own: b, app.kubernetes.io/managed-by: Helm}"));
    }
    rule.wait_counts("{matched: 4, synced: 4}");
    assert_eq!(audit.writes_to("widgets").len(), 0);
}
