//! Which kubeconfigs are accepted, how they change, and that they stay secret.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::support::{Account, Object, Operator, Remote, Test, copy_labels, here, through, yaml};

/// An operator that logs all that it can, so that no level hides a leak.
fn verbose_operator(t: &Test) -> Operator {
    let mut command = t.operator_command(&t.operator_account().kubeconfig, &[]);
    command.env("RUST_LOG", "trace");
    let mut operator = Operator::spawn(command);
    operator.wait_ready();
    operator
}

/// A rule that sets a label called `name` on the remote target, through a Secret with this text.
fn rule_through(t: &Test, name: &str, kubeconfig: &str) -> Object {
    t.kubeconfig_secret(name, kubeconfig);
    t.rule_named(&format!("$ID-{name}"), json!({"targets": [through(name, "target")], "labels": {"set": {name: "x"}}}))
}

fn base64(text: &str) -> Value {
    json!(ByteString(text.into()))
}

/// A part of a token that no other token has, and that a message cut short could still hold.
fn signature(token: &str) -> &str {
    &token.rsplit('.').next().unwrap()[..20]
}

#[test]
fn each_forbidden_form_is_refused_by_name_and_has_no_effect() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    let directory = tempfile::tempdir().unwrap();
    let (ran, file) = (directory.path().join("ran"), directory.path().join("file"));
    let token = remote.account.token();
    fs::write(&file, &token).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [ran]});
    let provider = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": ran}});
    let forms = [
        ("user", "exec", exec, "exec"),
        ("user", "auth-provider", provider, "auth-provider"),
        ("user", "tokenFile", json!(file), "tokenFile"),
        ("user", "client-certificate", json!(file), "client-certificate"),
        ("user", "client-key", json!(file), "client-key"),
        ("cluster", "certificate-authority", json!(file), "certificate-authority"),
        ("cluster", "proxy-url", json!(url), "proxy-url"),
        ("cluster", "insecure-skip-tls-verify", json!(true), "insecure-skip-tls-verify"),
        ("cluster", "server", json!(url), "https"),
    ];
    let (audit, revisions, operator) = (remote.audit(), target.watch(), verbose_operator(&t));

    let mut rules = Vec::new();
    for (number, (section, field, value, name)) in forms.into_iter().enumerate() {
        let mut config = remote.account.config();
        config[format!("{section}s")][0][section][field] = value;
        rules.push((rule_through(&t, &format!("form-{number}"), &config.to_string()), name));
    }
    for (rule, name) in &rules {
        rule.wait_reason("InvalidKubeConfig");
        assert!(rule.ready_message().contains(name), "{name}: {}", rule.ready_message());
        rule.assert_keeps_secret(&operator, &[signature(&token)]);
    }
    assert!(!ran.exists());
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(audit.requests().len(), 0);
    revisions.assert_none();

    t.kubeconfig_secret("form-0", remote.account.config());
    rules[0].0.wait_synced();
    assert_eq!(target.labels(), json!({"form-0": "x"}));
}

#[test]
fn a_broken_kubeconfig_is_reported_without_being_quoted() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let secret = "hunter2hunter2";
    let with = |pointer, value| {
        let mut config = remote.account.config();
        *config.pointer_mut(pointer).unwrap() = value;
        config.to_string()
    };
    let broken = [
        ("empty", String::new()),
        ("bare-token", secret.to_owned()),
        ("bad-yaml", format!("users:\n- name: a\n  user: {{token: {secret}: [}}\n")),
        ("wrong-type", with("/users/0/user", json!(secret))),
        ("no-context", with("/contexts", json!([]))),
        ("bad-authority", with("/clusters/0/cluster/certificate-authority-data", json!(secret))),
        ("bad-key", with("/users/0/user", json!({"client-certificate-data": secret, "client-key-data": secret}))),
        ("bad-header", with("/users/0/user/token", json!(format!("{secret}\n{secret}")))),
        (
            "endless-url",
            with("/clusters/0/cluster/server", json!(format!("https://127.0.0.1:1/{}", "a".repeat(65_510)))),
        ),
        ("rejected", with("/users/0/user/token", json!(secret))),
    ];
    let operator = verbose_operator(&t);
    let rules = broken.map(|(name, text)| (rule_through(&t, name, &text), name, base64(&text)));
    for (rule, name, stored) in rules {
        rule.wait_reason("InvalidKubeConfig");
        assert!(rule.ready_message().contains(name), "{name}: {}", rule.ready_message());
        let mut secrets = vec![secret];
        secrets.extend(stored.as_str().filter(|stored| !stored.is_empty()));
        rule.assert_keeps_secret(&operator, &secrets);
    }
}

#[test]
fn a_kubeconfig_works_however_it_was_saved() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    let plain = serde_yaml::to_string(&remote.account.config()).unwrap();
    let mut extended = remote.account.config();
    extended["preferences"] = json!({});
    extended["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = json!(false);
    extended["clusters"][0]["cluster"]["extensions"] = json!([{"name": "tool", "extension": {"version": 1}}]);
    let saved = [
        ("windows", format!("\u{feff}{}", plain.replace('\n', "\r\n"))),
        ("marked", format!("---\n# Generated.\n{plain}---\n")),
        ("extended", extended.to_string()),
        ("plain", plain),
    ];
    let _operator = t.operator();
    for rule in saved.map(|(name, text)| rule_through(&t, name, &text)) {
        rule.wait_synced();
    }
    assert_eq!(target.labels(), json!({"plain": "x", "windows": "x", "marked": "x", "extended": "x"}));
}

#[test]
fn a_secret_is_found_by_namespace_and_key_once_it_exists() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    t.namespace("{name: $ID-fleet}");
    let mut place = through("remote", "target");
    place["kubeConfig"]["secretRef"] = json!({"namespace": "$ID-fleet", "name": "remote", "key": "config"});
    let rule = t.rule(json!({"targets": [place], "labels": {"set": {"team": "red"}}}));
    let _operator = t.operator();
    rule.wait_reason("InvalidKubeConfig");
    let missing = rule.ready_message();
    assert!(missing.contains(&t.expand("$ID-fleet/remote")), "{missing}");

    let secret = t.create("{apiVersion: v1, kind: Secret, metadata: {namespace: $ID-fleet, name: remote}}");
    rule.wait("a message about the key", |_| rule.ready_message() != missing);
    assert!(rule.ready_message().contains("key"), "{}", rule.ready_message());

    secret.merge(json!({"stringData": {"config": remote.account.config().to_string()}}));
    target.wait_labels("{team: red}");
    rule.wait_synced();
}

#[test]
fn a_rotated_token_is_picked_up_and_removes_nothing() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = t.config_map("{name: source, labels: {team: red}}");
    let target = remote.config_map("{name: target}");
    let rule = t.rule(copy_labels(&here("source"), &[through("remote", "target")]));
    let operator = verbose_operator(&t);
    rule.wait_synced();
    let (old_token, revisions) = (remote.account.token(), target.watch());

    // Deleting the account ends its tokens; one of the same name has the same rights.
    remote.object("v1", "ServiceAccount", "remote").delete();
    rule.wait_reason("InvalidKubeConfig");
    revisions.assert_none();
    let renewed = Account::new(&remote.plane, &remote, "$ID", "remote");
    source.label("{team: blue}");
    t.kubeconfig_secret("remote", renewed.config());
    target.wait_labels("{team: blue}");
    rule.wait_synced();

    revisions.assert_label_stayed("team");
    rule.assert_keeps_secret(&operator, &[signature(&old_token), signature(&renewed.token())]);
}

#[test]
fn a_client_certificate_works_and_a_server_with_another_authority_is_not_trusted() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    let (certificate, key) = remote.client_certificate();
    let (mut config, key) = (remote.account.config(), base64(&key));
    config["users"][0]["user"] = json!({"client-certificate-data": base64(&certificate), "client-key-data": key});
    let operator = verbose_operator(&t);
    let rule = rule_through(&t, "certificate", &config.to_string());
    rule.wait_synced();
    rule.assert_keeps_secret(&operator, &[key.as_str().unwrap(), "PRIVATE KEY"]);

    config["clusters"][0]["cluster"]["certificate-authority-data"] = base64(&certificate);
    let untrusted = rule_through(&t, "untrusted", &config.to_string());
    untrusted.wait_reason("ClusterUnreachable");
    assert!(untrusted.ready_message().contains("certificate"), "{}", untrusted.ready_message());
    assert_eq!(target.labels(), json!({"certificate": "x"}));
}

#[test]
fn a_server_that_answers_404_to_everything_is_unreachable_rather_than_without_the_kind() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    // Only the administrator is told 404 for an unknown path; others get 403.
    let mut config = yaml(fs::read_to_string(&remote.plane.kubeconfig).unwrap());
    let server = &mut config["clusters"][0]["cluster"]["server"];
    *server = json!(format!("{}/nowhere", server.as_str().unwrap()));
    let _operator = t.operator();
    let rule = rule_through(&t, "astray", &config.to_string());
    rule.wait_reason("ClusterUnreachable");
    assert!(rule.ready_message().contains("404"), "{}", rule.ready_message());
}
