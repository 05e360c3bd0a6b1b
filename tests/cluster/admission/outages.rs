//! Admission when no replica answers, and requests that are no reviews.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use k8s_openapi::ByteString;
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde::Deserialize;
use serde_json::json;

use crate::support::{Admitting, Test, assert_mentions, eventually, yaml};

#[test]
fn with_ignore_a_write_that_no_replica_answers_goes_through_and_is_repaired() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let (widget, mut replica, rule) = (t.widget("{name: a}"), t.replica(&[]), t.guard("copy", "{}"));
    rule.wait_synced();
    t.wait_admitted(&rule, "{}");
    assert_eq!(t.configuration.at("/webhooks/0/timeoutSeconds"), 2);

    replica.freeze();
    widget.label("{team: null}");
    assert_eq!(widget.labels(), json!({}));
    replica.thaw();
    widget.wait_labels("{team: red}");
    eventually("the miss to be counted", || replica.metric("metasync_admission_missed_total", &[]) > 0.0);

    t.balancer.route(&[]);
    replica.kill();
    widget.label("{team: null}");
    let new = t.widget("{name: b}");
    assert_eq!((widget.labels(), new.labels()), (json!({}), json!({})));
    replica.restart();
    widget.wait_labels("{team: red}");
    new.wait_labels("{team: red}");
}

#[test]
fn with_fail_only_the_rules_targets_are_refused_and_the_operator_can_start_again() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    t.namespace("{name: $ID-app}");
    let mut replica = t.replica(&[]);
    let rule =
        t.guard("copy", "{admission: {failurePolicy: Fail}, targets: [{$W, selector: {matchLabels: {strict: x}}}]}");
    rule.wait_reason("NoTargets");
    t.wait_admitted(&rule, "{labels: {strict: x}}");
    let create = |namespace, name, labels| {
        t.try_create(t.text(&format!("{{$W, metadata: {{namespace: {namespace}, name: {name}, labels: {labels}}}}}")))
    };
    let guarded = create("$ID-app", "guarded", "{strict: x}").expect("create");
    assert_eq!(guarded.labels(), yaml("{strict: x, team: red}"));

    t.balancer.route(&[]);
    replica.kill();
    assert_mentions(create("$ID-app", "a", "{strict: x}").err().expect("a refusal").message, &["metasync.dev"]);
    guarded.try_merge("{metadata: {labels: null}}").expect_err("a refusal");
    guarded.merge("{spec: {size: 1}}");
    create("$ID-app", "unselected", "{}").expect("create");
    let exempt = ["kube-system", "$ID"].map(|namespace| create(namespace, "a", "{strict: x}").expect("create"));

    // Its own writes need no webhook.
    replica.restart();
    for widget in exempt {
        widget.wait_labels("{strict: x, team: red}");
    }
    t.object("v1", "ConfigMap", "source").label("{team: blue}");
    guarded.wait_labels("{strict: x, team: blue}");
}

#[test]
fn a_request_without_the_token_or_malformed_or_too_large_is_refused_and_reveals_nothing() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: crimson}}");
    let (replica, rule) = (t.replica(&[]), t.guard("copy", "{}"));
    t.wait_admitted(&rule, "{}");
    let secret = |key| ByteString::deserialize(t.secret.at(&format!("/data/{key}"))).expect("base64").0;
    let (token, mut roots) = (String::from_utf8(secret("token")).expect("text"), RootCertStore::empty());
    roots.add(CertificateDer::from_pem_slice(&secret("tls.crt")).expect("PEM")).expect("a certificate");
    #[allow(deprecated, reason = "it takes the provider that kube uses, for a server on loopback")]
    let tls = Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth());
    let send = |line: &str, length: usize, body: &str| {
        let client = ClientConnection::new(tls.clone(), ServerName::from(t.balancer.address.ip())).expect("a client");
        let mut stream = StreamOwned::new(client, TcpStream::connect(replica.webhook_address()).expect("connect"));
        let request = format!("{line} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).expect("send");
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).expect("text");
        let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP response");
        (head[9..12].to_owned(), body.to_owned())
    };
    let review = |metadata: &str| {
        let request = "uid: u, kind: {group: $ID.example.com, version: v1, kind: Widget}, operation: CREATE";
        t.parse(t.text(&format!("request: {{{request}, namespace: $ID, object: {{$W, metadata: {metadata}}}}}")))
            .to_string()
    };
    let (good, post) = (review("{name: a}"), format!("POST /{token}"));
    assert_mentions(send(&post, good.len(), &good).1, &["JSONPatch"]);

    let nested = "[".repeat(5000);
    for (line, length, body, code) in [
        // These are refused before a body is sent.
        ("POST /", good.len(), "", "404"),
        (&post[..post.len() - 1], good.len(), "", "404"),
        (&post, (8 << 20) + 1, "", "413"),
        (&format!("GET /{token}"), 0, "", "405"),
        (&post, 2, "{}", "400"),
        (&post, nested.len(), &nested, "400"),
    ] {
        assert_eq!(send(line, length, body), (code.to_owned(), String::new()), "{line} {length}");
    }
    // The API server calls the webhook before it validates an object.
    for metadata in [
        "7",
        "{}",
        "{name: a, labels: {a: [s3cret]}, annotations: s3cret}",
        "{name: a, managedFields: [s3cret, {manager: metasync/$ID-copy, operation: Apply, fieldsV1: 7}]}",
        "{name: a, ownerReferences: s3cret}",
        "{generateName: 'é/', labels: null}",
    ] {
        let odd = review(metadata);
        assert_mentions(send(&post, odd.len(), &odd).1, &[r#""allowed":true"#]);
    }
    assert!(replica.metric("metasync_admission_reviews_total", &[r#"result="unauthorized""#]) > 1.0);
    rule.assert_keeps_secret(&replica, &["crimson", "s3cret", &token]);
}
