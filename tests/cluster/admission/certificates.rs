//! The webhook's certificate and token change without a failed call.

use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Admitting, Test, eventually};

/// The `data` of a Secret whose certificate ends in an hour.
fn nearly_expired() -> Value {
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).expect("a valid name");
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock");
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + now + Duration::from_hours(1);
    let key = rcgen::KeyPair::generate().expect("make a key");
    let bytes = |text: String| ByteString(text.into_bytes());
    let certificate = params.self_signed(&key).expect("make a certificate").pem();
    json!({"tls.crt": bytes(certificate), "tls.key": bytes(key.serialize_pem()), "token": bytes("ab".repeat(32))})
}

fn text(base64: Value) -> String {
    String::from_utf8(ByteString::deserialize(base64).expect("base64").0).expect("text")
}

#[test]
fn a_nearly_expired_certificate_and_a_deleted_secret_are_replaced_under_load() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    t.namespace("{name: $ID-app}");
    let widget = t.widget("{name: a, namespace: $ID-app}");
    let leader = t.replica(&["--leader-elect"]);
    let rule = t.guard("copy", "{admission: {failurePolicy: Fail}}");
    rule.wait_synced();
    t.wait_admitted(&rule, "{}");
    let standby = t.replica(&["--leader-elect"]);
    t.balancer.route(&[&leader, &standby]);
    let (revisions, statuses) = (widget.watch(), rule.watch());

    let wait_registered = |earlier: &Value| {
        let secret = t.secret.wait("a new certificate", |secret| secret["data"]["tls.crt"] != earlier["tls.crt"]);
        eventually("its token and certificate to be registered", || {
            let (data, client) = (t.secret.at("/data"), t.configuration.at("/webhooks/0/clientConfig"));
            text(client["caBundle"].clone()).contains(&text(data["tls.crt"].clone()))
                && client["url"].as_str().is_some_and(|url| url.contains(&text(data["token"].clone())))
        });
        secret["data"].clone()
    };
    thread::scope(|scope| {
        let changes = scope.spawn(|| {
            let old = nearly_expired();
            t.secret.merge(json!({"data": old}));
            let renewed = wait_registered(&old);
            assert_ne!(renewed["token"], old["token"]);
            t.secret.delete();
            assert_ne!(wait_registered(&renewed)["token"], renewed["token"]);
            eventually("the earlier certificates to leave the bundle", || {
                t.configuration.at("/webhooks/0/clientConfig/caBundle") == t.secret.at("/data/tls.crt")
            });
        });
        while !changes.is_finished() {
            widget.label("{team: null}");
            // An open connection would hide a certificate that the API server does not trust.
            t.balancer.close_connections();
            thread::sleep(Duration::from_millis(100));
        }
    });
    assert!(leader.reviews() > 0 && standby.reviews() > 0);
    revisions.assert_none();
    statuses.assert_none();
}
