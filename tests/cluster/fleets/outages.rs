//! A fleet of which one cluster hangs or dies.

use serde_json::json;

use crate::support::fleet::{Member, in_fleet, private_plane};
use crate::support::{Folder, Remote, Revisions, Test, assert_mentions, copy_labels, eventually, here};

#[test]
fn a_cluster_that_is_down_never_looks_empty_and_holds_up_only_what_it_could_feed() {
    let t = Test::shared();
    let steady = Member::new(Remote::shared(&t), "{zone: a}");
    let shaky = Member::new(Remote::on(&private_plane(), &t, "shaky"), "{gpu: 'yes'}");
    let [total, of_steady, of_shaky] = ["total", "remote", "shaky"].map(|name| t.config_map(json!({"name": name})));
    let mut spec = copy_labels(&in_fleet("object"), &[here("total")]);
    spec["match"] = json!({"by": "All"});
    spec["labels"]["compute"] = json!({"clusters": "size(sources)"});
    let all = t.rule_named("$ID-all", &spec);
    spec["targets"] = json!([here("remote"), here("shaky")]);
    spec["match"] =
        json!({"by": "Fields", "fields": [{"source": "$cluster.metadata.name", "target": "metadata.name"}]});
    let each = t.rule_named("$ID-each", &spec);
    let mut operator = t.operator();
    total.wait_labels("{zone: a, gpu: 'yes', clusters: '2'}");
    of_shaky.wait_labels("{gpu: 'yes', clusters: '1'}");
    each.wait_synced();

    let (untouched, bystander) = ([total.watch(), of_shaky.watch()], steady.observe());
    shaky.remote.plane.kill_apiserver();
    for rule in [&all, &each] {
        rule.wait_clusters(2, 1);
        assert_mentions(rule.wait_reason("ClusterUnreachable")["conditions"].to_string(), &["/shaky"]);
    }
    bystander.assert_no_request();
    operator.restart();
    steady.object.label("{zone: null, rack: b}");
    of_steady.wait_labels("{rack: b, clusters: '1'}");
    all.pass_again("ClusterUnreachable");
    untouched.iter().for_each(Revisions::assert_none);

    // Once its Secret is deleted, its sources are gone.
    shaky.remote.secret.delete();
    total.wait_labels("{rack: b, clusters: '1'}");
    of_shaky.wait_labels("{gpu: 'yes', clusters: '0'}");
    each.wait_reason("SourceMissing");
    all.wait_synced();
}

#[test]
fn edits_previews_and_a_deletion_go_on_past_a_cluster_that_hangs() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let steady = Member::new(Remote::shared(&t), "{}");
    let shaky = Member::new(Remote::on(&private_plane(), &t, "shaky"), "{}");
    let rule = t.rule(copy_labels(&here("source"), &[in_fleet("object")]));
    let _operator = t.operator();
    rule.wait_counts("{matched: 2, synced: 2}");

    shaky.remote.plane.freeze_apiserver();
    source.label("{team: blue}");
    steady.object.wait_labels("{team: blue}");
    let bystander = steady.observe();
    rule.wait_clusters(2, 1);
    bystander.assert_no_request();

    let (folder, mut edited) = (Folder::new(), rule.get());
    edited["spec"]["labels"]["set"] = json!({"tier": "gold"});
    folder.write("rule.json", edited.to_string());
    let ask = |args: &str| folder.ask(&t.plane.kubeconfig, &t.expand(format!("{args} --operator-namespace $ID")));
    let plan = ask("plan -f rule.json");
    assert_eq!(plan.code, Some(2));
    assert_mentions(plan.stdout, &["/remote", "tier"]);
    assert_mentions(plan.stderr, &["/shaky"]);
    assert_mentions(ask("explain cm/object -n $ID --secret $ID/remote").success(), &["blue", "from ConfigMap"]);

    rule.delete_with_keys();
    steady.object.wait_released();
    eventually("the status to say what the deletion waits for", || {
        let message = rule.ready_message();
        message.contains("deletion cannot finish") && message.contains("/shaky")
    });
    shaky.remote.plane.thaw_apiserver();
    rule.wait_gone();
    assert_eq!(shaky.object.labels(), json!({}));
}
