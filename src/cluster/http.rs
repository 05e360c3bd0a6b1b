//! Requests, on top of kube's client. Its higher layers log response bodies, set no deadline and retry unseen.
//!
//! Every request passes through [`Api::send`], which is where a server's `Retry-After` and the Lease are obeyed.

use std::{
    fmt::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::TryFutureExt;
use http::{HeaderValue, Method, Request, StatusCode, header};
use kube::{Client, Config, client::Body, core::Status};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    body::{collect, collect_up_to},
    clock,
    error::Error,
    fence::Fence,
    login::Login,
    pacing::{Throttle, jittered},
    patch::{Patch, PatchKind},
    pool,
    tls::prefer_cheap_handshakes,
};
use crate::object::Str;

pub const JSON: &str = "application/json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// An admission webhook may take 30 s.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);

const MAX_URL_BYTES: usize = 2048;

/// One identity on one API server.
#[derive(Clone)]
pub struct Api {
    client: Client,
    pub server: Str,
    /// The certificate authorities, which tell two clusters at one URL apart.
    authorities: Arc<Option<Vec<Vec<u8>>>>,
    impersonated: Option<HeaderValue>,
    login: Option<Arc<Login>>,
    /// A request waits for all of these, and a 429 sets the last. So a tenant's 429 pauses only that tenant.
    throttles: Vec<Arc<Throttle>>,
    fence: Fence,
}

impl Api {
    pub fn new(config: Config) -> Result<Self, Error> {
        let is_direct = config.proxy_url.is_none() && config.cluster_url.scheme_str() == Some("https");
        Self::connect(config, is_direct)
    }

    /// It shares no connection, so a request that hangs takes no later one with it. And it never pauses.
    pub fn for_lease(config: Config) -> Result<Self, Error> {
        Ok(Self { throttles: Vec::new(), ..Self::connect(config, false)? })
    }

    fn connect(mut config: Config, tries_http2: bool) -> Result<Self, Error> {
        // kube panics on a token that is no valid header, and on a URL that outgrows its type.
        if serde_json::to_value(&config.auth_info)?["token"].as_str().is_some_and(|t| HeaderValue::from_str(t).is_err())
        {
            return Err(Error::Transport("the token has a line break or another control character".to_owned()));
        }
        if config.cluster_url.path().len() > MAX_URL_BYTES {
            return Err(Error::Transport("the server's URL is too long".to_owned()));
        }
        prefer_cheap_handshakes();
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("metasync/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let client =
            if tries_http2 { pool::client(&config) } else { Client::try_from(config.clone()).map_err(Into::into) };
        let client = client.map_err(|error| match Error::transport(&*error) {
            // rustls has no variant for it, only the name that its parser gives.
            Error::Transport(cause) if cause.contains("UnsupportedCertVersion") => Error::OldCertificate,
            other => other,
        })?;
        Ok(Self::over(client, &config))
    }

    pub fn over(client: Client, config: &Config) -> Self {
        Self {
            client,
            server: config.cluster_url.to_string().trim_end_matches('/').into(),
            authorities: Arc::new(config.root_cert.clone()),
            impersonated: None,
            login: None,
            throttles: vec![Arc::default()],
            fence: Fence::default(),
        }
    }

    /// Its writes fail while the fence is closed.
    pub fn behind(self, fence: Fence) -> Self {
        Self { fence, ..self }
    }

    pub(super) fn with_login(self, login: Option<Login>) -> Self {
        Self { login: login.map(Arc::new), ..self }
    }

    /// Another identity on the same connections.
    pub(super) fn impersonating(&self, user: &str) -> Result<Self, Error> {
        let user = HeaderValue::from_str(user).map_err(|error| Error::transport(&error))?;
        let throttles = self.throttles.iter().cloned().chain([Arc::default()]).collect();
        Ok(Self { impersonated: Some(user), throttles, ..self.clone() })
    }

    pub(super) fn is_same_cluster(&self, other: &Self) -> bool {
        self.server == other.server && self.authorities == other.authorities
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.read(url, JSON).await?)?)
    }

    pub async fn read(&self, url: &str, accept: &str) -> Result<Bytes, Error> {
        self.get_with(url, accept, collect).await
    }

    pub(super) async fn read_up_to(&self, url: &str, accept: &str, most_bytes: usize) -> Result<Bytes, Error> {
        self.get_with(url, accept, |body| collect_up_to(body, most_bytes)).await
    }

    /// Returns as soon as the headers are in.
    pub(super) async fn open(&self, url: &str, accept: &str) -> Result<Body, Error> {
        self.get_with(url, accept, futures::future::ok).await
    }

    /// A read waits for the end of a pause.
    async fn get_with<T, F>(&self, url: &str, accept: &str, read: impl FnOnce(Body) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        while let Some(until) = self.paused_until() {
            sleep(jittered(until.saturating_duration_since(clock::now()))).await;
        }
        let request = Request::get(url).header(header::ACCEPT, accept).body(Bytes::new());
        timeout(READ_TIMEOUT, async { read(self.send(request).await?).await }).await.map_err(|_| Error::Timeout)?
    }

    /// Sends `body`, and returns the metadata of the object as it then is.
    pub async fn write(&self, method: Method, url: &str, content_type: &str, body: &Value) -> Result<Bytes, Error> {
        self.write_accepting(METADATA, method, url, content_type, body).await
    }

    pub async fn patch(&self, url: &str, patch: &Patch, accept: &str) -> Result<Bytes, Error> {
        // An apply refuses unknown fields in any case. Validating only makes the server parse it twice.
        let (content_type, options) = match patch.kind {
            PatchKind::Apply => (APPLY_PATCH, "?fieldValidation=Ignore&"),
            PatchKind::ForcedApply => (APPLY_PATCH, "?force=true&fieldValidation=Ignore&"),
            PatchKind::Merge => (MERGE_PATCH, "?fieldValidation=Ignore&"),
            PatchKind::StrictMerge => (MERGE_PATCH, "?fieldValidation=Strict&"),
            PatchKind::Status => (MERGE_PATCH, "/status?"),
        };
        let url = format!("{url}{options}fieldManager={}", encode(&patch.manager));
        self.write_accepting(accept, Method::PATCH, &url, content_type, &patch.body).await
    }

    /// A write does not wait for the end of a pause, since it would be out of date by then.
    pub async fn write_accepting(
        &self,
        accept: &str,
        method: Method,
        url: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Bytes, Error> {
        self.may_write()?;
        let request = Request::builder().method(method).uri(url);
        let request = request.header(header::ACCEPT, accept).header(header::CONTENT_TYPE, content_type);
        let request = request.body(yaml_safe_json(body).into_bytes().into());
        timeout(WRITE_TIMEOUT, async { collect(self.send(request).await?).await }).await.map_err(|_| Error::Timeout)?
    }

    pub(super) fn may_write(&self) -> Result<(), Error> {
        match self.paused_until() {
            Some(until) => Err(Error::Throttled(until)),
            None if self.fence.is_open() => Ok(()),
            None => Err(Error::Fenced),
        }
    }

    fn paused_until(&self) -> Option<Instant> {
        self.throttles.iter().filter_map(|throttle| throttle.paused_until()).max()
    }

    async fn send(&self, request: http::Result<Request<Bytes>>) -> Result<Body, Error> {
        let mut request = request.map_err(|error| Error::transport(&error))?;
        if let Some(user) = &self.impersonated {
            request.headers_mut().insert("impersonate-user", user.clone());
        }
        let send = |request: Request<Bytes>| {
            self.client.send(request.map(Body::from)).map_err(|error| Error::transport(&error))
        };
        let response = match &self.login {
            Some(login) => login.authorize(request, send).await?,
            None => send(request).await?,
        };
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status = serde_json::from_slice::<Status>(&collect(body).await?).unwrap_or_default();
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        // One kind whose cache is not ready gets a 429 too, which must not pause the others.
        let is_overloaded = head.status == StatusCode::TOO_MANY_REQUESTS && !status.message.contains("initializing");
        if let (true, Some(seconds), Some(throttle)) = (is_overloaded, seconds, self.throttles.last()) {
            return Err(Error::Throttled(throttle.pause(Duration::from_secs(u64::max(seconds, 1)))));
        }
        let reason = head.status.canonical_reason().unwrap_or_default().to_owned();
        Err(Error::Refused(Box::new(Status { code: head.status.as_u16(), reason, ..status })))
    }
}

/// The server reads an apply as YAML, which folds or refuses some characters that JSON leaves unescaped.
fn yaml_safe_json(body: &Value) -> String {
    let json = body.to_string();
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        if matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
        safe
    })
}

/// Text as one segment of a URL's path, or one value in its query.
pub(super) fn encode(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}
