//! Login plugins: which may run, when they run again, and what a bad one can hold up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Account, Audit, Folder, Object, Remote, Test, copy_labels, eventually, here, run, through};

/// It notes each run, and prints the file `credential`. Its last argument can make it misbehave.
const SCRIPT: &str = r#"#!/bin/sh
cd "$(dirname "$0")" || exit
echo "$* $KUBERNETES_EXEC_INFO" >> runs
echo "$AAD_LOGIN_METHOD $AZURE_CLIENT_ID" >> variables
echo hunter2 >&2
case $3 in
  hangs) sleep 300 & echo $! > child; wait ;;
  fails) echo hunter2; exit 3 ;;
  babbles) echo hunter2 ;;
  *) cat credential ;;
esac
"#;

struct Plugin {
    folder: Folder,
    flag: String,
}

impl Plugin {
    fn new(token: &str) -> Self {
        let folder = Folder::new();
        let path = folder.0.path().join("login");
        let entry = |command| json!({"command": command, "path": path, "args": ["aws", "--cluster-name", "*"]});
        let env = json!({"AAD_LOGIN_METHOD": "workloadidentity", "AZURE_CLIENT_ID": "metasync-*"});
        let azure = json!({"command": "argocd-k8s-auth", "path": path, "args": ["azure"], "env": env});
        folder
            .write("login", SCRIPT)
            .write("list", json!([entry("login"), entry("argocd-k8s-auth"), azure]).to_string());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        let plugin = Self { flag: format!("--credential-plugins={}", folder.0.path().join("list").display()), folder };
        plugin.give(token, None);
        plugin
    }

    fn give(&self, token: &str, expiry: Option<Timestamp>) {
        let status = json!({"token": token, "expirationTimestamp": expiry});
        self.folder.write("next", json!({"kind": "ExecCredential", "status": status}).to_string());
        fs::rename(self.folder.0.path().join("next"), self.folder.0.path().join("credential")).unwrap();
    }

    fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.folder.0.path().join(file)).unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

/// With the idle fields that the tools of EKS and GKE write.
fn exec(cluster: &str) -> Value {
    json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "login",
        "args": ["aws", "--cluster-name", cluster],
        "env": null,
        "installHint": "Install it.",
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
    })
}

fn store(t: &Test, remote: &Remote, name: &str, exec: &Value) {
    let mut config = remote.account.config();
    config["users"][0]["user"] = json!({"exec": exec});
    t.kubeconfig_secret(name, config);
}

/// A rule that sets a label called `name` on the remote target, through the Secret of that name.
fn rule_through(t: &Test, name: &str) -> Object {
    t.rule_named(&format!("$ID-{name}"), json!({"targets": [through(name, "target")], "labels": {"set": {name: "x"}}}))
}

#[test]
fn only_a_listed_plugin_runs_and_with_only_the_allowed_arguments() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (target, plugin) = (remote.config_map("{name: target}"), Plugin::new(&remote.account.token()));
    let operator = t.operator_with(&[&plugin.flag]);
    for (name, field, value, named) in [
        ("unlisted", "command", json!(plugin.folder.0.path().join("login")), "not listed"),
        ("extra", "args", json!(["aws", "--cluster-name", "prod", "hunter2"]), "arguments"),
        ("variable", "env", json!([{"name": "PROFILE", "value": "hunter2"}]), "has env"),
    ] {
        let mut exec = exec("prod");
        exec[field] = value;
        store(&t, &remote, name, &exec);
        let rule = rule_through(&t, name);
        rule.wait_reason("InvalidKubeConfig");
        assert!(rule.ready_message().contains(named), "{}", rule.ready_message());
        rule.assert_keeps_secret(&operator, &["hunter2"]);
    }
    assert_eq!(plugin.lines("runs"), [""; 0]);

    store(&t, &remote, "eks", &exec("prod"));
    rule_through(&t, "eks").wait_synced();
    let (server, config) = remote.account.for_argocd(json!({"awsAuthConfig": {"clusterName": "test"}}));
    t.argocd_secret("argo", &server, &config);
    rule_through(&t, "argo").wait_synced();
    assert_eq!(target.labels(), json!({"eks": "x", "argo": "x"}));
    let info = json!({"apiVersion": exec("")["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
    assert_eq!(plugin.lines("runs"), ["prod", "test"].map(|name| format!("aws --cluster-name {name} {info}")));
}

#[test]
fn argo_cds_login_for_aks_passes_only_the_listed_variables_with_the_values_that_fit() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (target, plugin) = (remote.config_map("{name: target}"), Plugin::new(&remote.account.token()));
    let operator = t.operator_with(&[&plugin.flag]);
    let store = |env: Value| {
        let version = &exec("")["apiVersion"];
        let exec = json!({"command": "argocd-k8s-auth", "args": ["azure"], "apiVersion": version, "env": env, "provideClusterInfo": true});
        let (server, config) = remote.account.for_argocd(json!({"execProviderConfig": exec}));
        t.argocd_secret("aks", &server, &config);
    };
    let rule = rule_through(&t, "aks");
    for (env, named) in
        [(json!({"AZURE_CLIENT_ID": "hunter2"}), "AZURE_CLIENT_ID"), (json!({"LD_PRELOAD": "hunter2"}), "a name")]
    {
        store(env);
        eventually("the refusal", || rule.condition("Ready")["message"].as_str().is_some_and(|it| it.contains(named)));
        rule.assert_keeps_secret(&operator, &["hunter2"]);
    }
    assert_eq!(plugin.lines("runs"), [""; 0]);

    store(json!({"AAD_LOGIN_METHOD": "workloadidentity", "AZURE_CLIENT_ID": "metasync-1"}));
    target.wait_labels("{aks: x}");
    assert_eq!(plugin.lines("variables"), ["workloadidentity metasync-1"]);
}

#[test]
fn plan_runs_a_plugin_only_if_it_is_given_the_list() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let plugin = Plugin::new(&remote.account.token());
    remote.config_map("{name: target}");
    store(&t, &remote, "eks", &exec("prod"));
    let spec = json!({"targets": [through("eks", "target")], "labels": {"set": {"team": "crimson"}}});
    let rule = json!({"apiVersion": "metasync.dev/v1alpha1", "kind": "ClusterSyncRule", "metadata": {"name": "$ID"}, "spec": spec});
    plugin.folder.write("rule.yaml", t.expand(rule));
    let plan = |flag: &str| {
        let output = plugin
            .folder
            .ask(&t.plane.kubeconfig, &t.expand(format!("plan -f rule.yaml --operator-namespace $ID {flag}")));
        output.stdout + &output.stderr
    };
    let refused = plan("");
    assert!(refused.contains("--credential-plugins") && plugin.lines("runs").is_empty(), "{refused}");
    let planned = plan(&plugin.flag);
    assert!(planned.contains("crimson"), "{planned}");
    plugin.folder.metasync("plan -f rule.yaml --credential-plugins rule.yaml").assert_error("must be a list");
}

#[test]
fn a_token_is_replaced_when_it_expires_or_is_rejected_and_nothing_is_listed_or_written_for_that() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = t.config_map("{name: source, labels: {team: red}}");
    let target = remote.config_map("{name: target}");
    let successor = Remote::on(&remote.plane, &t, "successor");
    let plugin = Plugin::new("");
    let (first, second) = (remote.account.token(), successor.account.token());
    plugin.give(&first, Some(Timestamp::now() + SignedDuration::from_secs(10)));
    store(&t, &remote, "eks", &exec("prod"));
    let rule = t.rule(copy_labels(&here("source"), &[through("eks", "target")]));
    let operator = t.operator_with(&[&plugin.flag]);
    rule.wait_synced();

    // Nothing rejects the first token, so only its expiry can bring the second into use.
    let (old, new) = (remote.audit(), successor.audit());
    plugin.give(&second, None);
    let is_watching = |since: &Audit| since.requests().iter().any(|it| it.verb == "watch" && it.code == 200);
    eventually("a watch with the second token", || is_watching(&new));

    // Deleting the account ends its tokens; one of the same name has the same rights.
    let runs = plugin.lines("runs").len();
    plugin.give(&Account::new(&remote.plane, &remote, "$ID", "remote").token(), None);
    successor.object("v1", "ServiceAccount", "successor").delete();
    let again = remote.audit();
    eventually("a watch with the third token", || is_watching(&again));
    assert_eq!(plugin.lines("runs").len(), runs + 1);
    for request in old.requests().into_iter().chain(new.requests()) {
        // A page of one only asks for the server's position.
        assert!(request.verb == "watch" || request.uri.ends_with("limit=1"), "{request:?}");
    }
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    rule.assert_keeps_secret(&operator, &[&first, &second, "hunter2"]);
}

#[test]
fn a_bad_plugin_holds_up_its_own_cluster_alone_and_is_never_quoted() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (target, plugin) = (remote.config_map("{name: target}"), Plugin::new(&remote.account.token()));
    let operator = t.operator_with(&[&plugin.flag]);
    let start = |name| {
        store(&t, &remote, name, &exec(name));
        rule_through(&t, name)
    };
    let hangs = start("hangs");
    eventually("the plugin to hang", || !plugin.lines("child").is_empty());
    let child = plugin.lines("child").remove(0);
    let (fails, babbles) = (start("fails"), start("babbles"));
    start("works").wait_synced();
    assert_eq!(target.labels(), json!({"works": "x"}));
    for (rule, reason, named) in [
        (babbles, "InvalidKubeConfig", "printed no ExecCredential"),
        (fails, "ClusterUnreachable", "status: 3"),
        (hangs, "ClusterUnreachable", "did not finish"),
    ] {
        rule.wait_reason(reason);
        assert!(rule.ready_message().contains(named), "{}", rule.ready_message());
        rule.assert_keeps_secret(&operator, &["hunter2"]);
        rule.merge("{spec: {deletionPolicy: Orphan}}");
        rule.delete();
        rule.wait_gone();
    }
    // The first run has timed out, and a later one ends with its rule.
    let has_ended = |pid: &str| {
        let state = run(Command::new("ps").args(["-o", "stat=", "-p", pid]), "").stdout;
        state.is_empty() || state.starts_with('Z')
    };
    eventually("its children to end", || has_ended(&child) && plugin.lines("child").iter().all(|pid| has_ended(pid)));
}
