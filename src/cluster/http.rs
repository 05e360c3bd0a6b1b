//! Requests, on top of kube's client. Its higher layers log response bodies, set no deadline and retry unseen.

use std::{fmt::Write, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, Config, client::Body, core::Status};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use super::tls::prefer_cheap_handshakes;
use crate::object::Str;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// An admission webhook may take 30 s.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);

const MAX_URL_BYTES: usize = 2048;

/// Its text leaves out the server's message, which may quote a value.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {} {}", .0.code, .0.reason)]
    Refused(Box<Status>),
    #[error("{0}")]
    Transport(String),
    #[error("no answer in time")]
    Timeout,
    #[error("the API server's answer could not be read")]
    Unreadable,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// The innermost cause says the most, and has no port or address that would change from one try to the next.
    pub(super) fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::Transport(causes.last().unwrap_or(error).to_string())
    }
}

/// `None` if the server refused with one of these codes.
pub fn unless<T>(codes: &[u16], answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        answer => answer.map(Some),
    }
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub server: Str,
}

impl Api {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        // kube panics on a token that a header cannot hold, and on a URL that outgrows its type.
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
        let server = config.cluster_url.to_string().trim_end_matches('/').into();
        Ok(Self { client: Client::try_from(config).map_err(|error| Error::transport(&error))?, server })
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.read(url, JSON).await?)?)
    }

    pub async fn read(&self, url: &str, accept: &str) -> Result<Bytes, Error> {
        timeout(READ_TIMEOUT, async { collect(self.open(url, accept).await?).await })
            .await
            .map_err(|_| Error::Timeout)?
    }

    /// `None` if the answer is longer than `most_bytes`.
    pub(super) async fn read_up_to(&self, url: &str, accept: &str, most_bytes: usize) -> Result<Option<Bytes>, Error> {
        let read = async {
            match Limited::new(self.open(url, accept).await?, most_bytes).collect().await {
                Ok(body) => Ok(Some(body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => Ok(None),
                Err(error) => Err(Error::transport(&*error)),
            }
        };
        timeout(READ_TIMEOUT, read).await.map_err(|_| Error::Timeout)?
    }

    /// Returns as soon as the headers are in.
    pub(super) async fn open(&self, url: &str, accept: &str) -> Result<Body, Error> {
        self.send(Request::get(url).header(header::ACCEPT, accept).body(Body::empty())).await
    }

    /// Sends `body`, and returns the metadata of the object as it then is.
    pub async fn write(&self, method: Method, url: &str, content_type: &str, body: &Value) -> Result<Bytes, Error> {
        let request = Request::builder().method(method).uri(url);
        let request = request.header(header::ACCEPT, METADATA).header(header::CONTENT_TYPE, content_type);
        let request = request.body(yaml_safe_json(body).into_bytes().into());
        timeout(WRITE_TIMEOUT, async { collect(self.send(request).await?).await }).await.map_err(|_| Error::Timeout)?
    }

    async fn send(&self, request: http::Result<Request<Body>>) -> Result<Body, Error> {
        let request = request.map_err(|error| Error::transport(&error))?;
        let response = self.client.send(request).await.map_err(|error| Error::transport(&error))?;
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
        }
        let status = serde_json::from_slice::<Status>(&collect(response.into_body()).await?).unwrap_or_default();
        let reason = code.canonical_reason().unwrap_or_default().to_owned();
        Err(Error::Refused(Box::new(Status { code: code.as_u16(), reason, ..status })))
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

async fn collect(body: Body) -> Result<Bytes, Error> {
    Ok(body.collect().await.map_err(|error| Error::transport(&error))?.to_bytes())
}

/// Text as one segment of a URL's path, or one value in its query.
pub(super) fn encode(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}
