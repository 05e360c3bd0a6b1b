//! What the replicas share through a Secret: a self-signed certificate, its key, and the token of the webhook's path.

use std::{
    collections::BTreeMap,
    fmt::Write,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tower::BoxError;

const LIFETIME: Duration = Duration::from_hours(365 * 24);
const RENEW_BEFORE: Duration = Duration::from_hours(120 * 24);
/// The API server's clock may be behind.
const BACKDATING: Duration = Duration::from_hours(24);
const TOKEN_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub struct Credentials {
    pub token: String,
    /// As PEM.
    pub certificate: String,
    pub key: Arc<CertifiedKey>,
}

pub fn provider() -> Result<&'static Arc<CryptoProvider>, &'static str> {
    CryptoProvider::get_default().ok_or("TLS has not been set up")
}

pub fn is_token(text: &str) -> bool {
    text.len() == 2 * TOKEN_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Credentials {
    /// `None` if the Secret lacks any part, or the parts do not fit together.
    pub fn read(secret: &Value) -> Option<Self> {
        let data = BTreeMap::<String, ByteString>::deserialize(&secret["data"]).ok()?;
        let text = |key| str::from_utf8(&data.get(key)?.0).ok();
        let (certificate, token) = (text("tls.crt")?, text("token").filter(|token| is_token(token))?);
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?];
        let key = PrivateKeyDer::from_pem_slice(text("tls.key")?.as_bytes()).ok()?;
        let key = Arc::new(CertifiedKey::from_der(chain, key, provider().ok()?).ok()?);
        Some(Self { token: token.to_owned(), certificate: certificate.to_owned(), key })
    }

    /// The `data` of a Secret with a new certificate and a new token.
    pub fn issue(host: &str, now: SystemTime) -> Result<Value, BoxError> {
        // The default, P-384, takes ten times as long for each handshake and each check.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::new([host.to_owned()])?;
        let now = rcgen::date_time_ymd(1970, 1, 1) + now.duration_since(UNIX_EPOCH)?;
        (params.not_before, params.not_after) = (now - BACKDATING, now + LIFETIME);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Some clients mix up two trusted certificates of one name.
        params.distinguished_name.push(DnType::CommonName, format!("metasync {:016x}", fastrand::u64(..)));
        let token = new_token()?;
        let parts = [("tls.crt", params.self_signed(&key)?.pem()), ("tls.key", key.serialize_pem()), ("token", token)];
        Ok(json!(BTreeMap::from(parts.map(|(name, text)| (name, ByteString(text.into_bytes()))))))
    }

    /// Whether a client that trusts the certificate would refuse it for `host`, now or soon.
    pub fn needs_renewal(&self, host: &str, now: SystemTime) -> bool {
        let verify = |time: SystemTime| -> Result<_, BoxError> {
            let (certificate, mut roots) = (self.key.end_entity_cert()?, RootCertStore::empty());
            roots.add(certificate.clone())?;
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()?.clone()).build()?;
            let time = UnixTime::since_unix_epoch(time.duration_since(UNIX_EPOCH)?);
            Ok(verifier.verify_server_cert(certificate, &[], &ServerName::try_from(host)?, &[], time)?)
        };
        verify(now).and(verify(now + RENEW_BEFORE)).is_err()
    }
}

fn new_token() -> Result<String, BoxError> {
    let (mut bytes, mut token) = ([0; TOKEN_BYTES], String::new());
    provider()?.secure_random.fill(&mut bytes).map_err(|_| "the system gives no random numbers")?;
    bytes.iter().try_for_each(|byte| write!(token, "{byte:02x}"))?;
    Ok(token)
}

#[cfg(test)]
impl Credentials {
    pub fn for_test(host: &str) -> Self {
        crate::cluster::prefer_cheap_handshakes();
        Self::read(&json!({"data": Self::issue(host, SystemTime::now()).unwrap()})).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_renewed_when_two_thirds_of_its_life_are_over_or_its_name_is_wrong() {
        for (issued_for, host, days, needs_renewal) in [
            ("a.b.svc", "a.b.svc", 0, false),
            ("a.b.svc", "a.b.svc", 244, false),
            ("a.b.svc", "a.b.svc", 246, true),
            ("a.b.svc", "a.c.svc", 0, true),
            ("127.0.0.1", "127.0.0.1", 0, false),
            ("::1", "::1", 0, false),
        ] {
            let then = SystemTime::now() + Duration::from_hours(24 * days);
            assert_eq!(Credentials::for_test(issued_for).needs_renewal(host, then), needs_renewal, "{host} {days}");
        }
    }
}
