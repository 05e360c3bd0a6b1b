//! `--log-values`, and the recipe that puts values back.

use std::env::{join_paths, split_paths, var_os};
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::manual::docs::Page;
use crate::support::{Folder, Test, eventually, repository, run, tool};

#[test]
fn what_adopt_overwrote_is_put_back_by_the_recipe_and_is_logged_only_on_request() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: crimson, tier: golden}", "{team: azure}");
    let long = format!("'\"$(exit 1)\n{}", "x".repeat(1000));
    source.annotate("{note: short}");
    target.annotate(json!({"note": long}));
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: target, labels: {app: a}}, data: {db: b}}";
    t.kubectl_with_input("apply -f -", &format!("---\n{manifest}")).success();
    target.label("{stray: old}");
    let mut operator = t.operator_with(&["--log-format=json", "--log-values"]);
    let rule = t.copy_rule("{adopt: [test], labels: {include: ['*'], remove: [stray]}, limits: {removals: unlimited}}");
    target.wait_labels("{team: crimson, tier: golden, app: a}");
    source.label("{team: scarlet}");
    eventually("the second write in the log", || operator.logs().contains("scarlet"));
    rule.merge("{spec: {suspend: true}}");
    rule.wait_reason("Suspended");

    let page = Page::read(&repository("docs/operations.md"));
    let recipe = &page.blocks.iter().find(|block| block.text.contains("metasync.log")).unwrap().text;
    let folder = Folder::new();
    folder.write("metasync.log", operator.logs());
    let folders = ["jq", "kubectl"].map(|name| Path::new(tool(name).get_program()).parent().unwrap().to_owned());
    let path = join_paths(folders.into_iter().chain(split_paths(&var_os("PATH").unwrap()))).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail"]).current_dir(&folder.0).env("HOME", folder.0.path()).env("PATH", path);
    run(shell.env("KUBECONFIG", &t.plane.kubeconfig), &recipe.replace("cost-labels", &t.id)).success();
    assert_eq!(
        (target.labels(), &target.annotations()["note"]),
        (json!({"team": "azure", "tier": "golden", "app": "a", "stray": "old"}), &json!(long))
    );
    assert_eq!(target.at("/data"), json!({"db": "b"}));

    operator.terminate();
    let operator = t.operator_with(&["--log-format=json"]);
    rule.merge("{spec: {suspend: false, conflictPolicy: Force}}");
    eventually("a write in the log", || operator.logs().contains("metasync::change"));
    rule.assert_keeps_secret(&operator, &["azure", "scarlet"]);
}
