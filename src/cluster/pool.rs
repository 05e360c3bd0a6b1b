//! HTTP/2 connections to one API server.
//!
//! kube's own client speaks HTTP/1.1, which takes a connection for each watch. hyper's speaks HTTP/2 on a single
//! connection, where every request past the server's limit on streams would wait for a watch to end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    client::conn::{
        TrySendError,
        http2::{self, SendRequest},
    },
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connection as _, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// kube-apiserver allows 100, which is also the least that the standard recommends.
const STREAMS_PER_CONNECTION: usize = 80;
/// A connection that has been silent for this long is pinged, and is dropped if it does not answer.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// Longer than a watch may be silent. Otherwise the watch would break first, and wait once more before it reports.
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(26);
/// A server that takes no request on so many new connections in a row is not just shedding some.
const MOST_RESENDS: usize = 30;

/// For an `https` server that is reached without a proxy.
pub(super) fn client(config: &Config) -> Result<Client, BoxError> {
    let pool = Arc::new(Pool::new(config)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| pool.clone().send(request));
    Ok(Client::new(service, &config.default_namespace))
}

struct Pool {
    connector: HttpsConnector<HttpConnector>,
    connections: Mutex<Vec<Connection>>,
    /// Locked while connecting, so that a burst of requests opens one connection.
    connecting: tokio::sync::Mutex<()>,
    /// Some proxies in front of an API server speak only HTTP/1.1.
    lacks_http2: AtomicBool,
    http1: legacy::Client<HttpsConnector<HttpConnector>, Body>,
}

/// Each clone stands for one stream in use.
#[derive(Clone)]
struct Connection {
    sender: SendRequest<Body>,
    streams: Arc<()>,
}

impl Pool {
    fn new(config: &Config) -> Result<Self, BoxError> {
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_only();
        if let Some(name) = config.tls_server_name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut http1 = legacy::Builder::new(TokioExecutor::new());
        Ok(Self {
            connector: tls.enable_all_versions().wrap_connector(tcp),
            connections: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            lacks_http2: AtomicBool::new(false),
            http1: http1.pool_timer(TokioTimer::new()).build(config.rustls_https_connector()?),
        })
    }

    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = hyper::Error>>, BoxError> {
        let (response, connection) = self.send_until_taken(request).await?;
        // The stream is in use until the body is dropped.
        let keep_stream = move |frame| {
            let _in_use = &connection;
            frame
        };
        Ok(response.map(|body| body.map_frame(keep_stream)))
    }

    /// API servers and their load balancers end connections now and then, to spread the load.
    async fn send_until_taken(
        &self,
        request: Request<Body>,
    ) -> Result<(Response<Incoming>, Option<Connection>), BoxError> {
        let mut resends = 0;
        let (head, body) = request.into_parts();
        loop {
            let body = body.try_clone().ok_or("the request's body is a stream")?;
            let request = Request::from_parts(head.clone(), body);
            let Some(mut connection) = self.connection(request.uri()).await? else {
                return Ok((self.http1.request(request).await?, None));
            };
            match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, Some(connection))),
                Err(error) if was_never_taken(&error) && resends < MOST_RESENDS => {
                    resends += 1;
                    self.connections.lock().retain(|other| !Arc::ptr_eq(&other.streams, &connection.streams));
                }
                Err(error) => return Err(error.into_error().into()),
            }
        }
    }

    /// `None` if the server does not speak HTTP/2.
    async fn connection(&self, uri: &Uri) -> Result<Option<Connection>, BoxError> {
        if let Some(connection) = self.with_room() {
            return Ok(Some(connection));
        }
        let _turn = self.connecting.lock().await;
        let opened_meanwhile = self.with_room();
        if opened_meanwhile.is_some() || self.lacks_http2.load(Ordering::Relaxed) {
            return Ok(opened_meanwhile);
        }
        let stream = self.connector.clone().oneshot(uri.clone()).await?;
        if !stream.connected().is_negotiated_h2() {
            self.lacks_http2.store(true, Ordering::Relaxed);
            return Ok(None);
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT);
        let (sender, driver) = builder.keep_alive_while_idle(true).handshake(stream).await?;
        // It ends with the last sender.
        tokio::spawn(driver);
        let connection = Connection { sender, streams: Arc::default() };
        self.connections.lock().push(connection.clone());
        Ok(Some(connection))
    }

    fn with_room(&self) -> Option<Connection> {
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.sender.is_closed());
        connections.iter().find(|connection| Arc::strong_count(&connection.streams) <= STREAMS_PER_CONNECTION).cloned()
    }
}

/// It never left, or the server says that it has not begun on it (RFC 9113, section 8.7). So even a write may be repeated.
fn was_never_taken(error: &TrySendError<Request<Body>>) -> bool {
    let cause = std::error::Error::source(error.error()).and_then(|cause| cause.downcast_ref::<h2::Error>());
    let is_refusal = |cause: &h2::Error| {
        let is_past_goodbye = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
        cause.is_remote() && (is_past_goodbye || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    error.message().is_some() || cause.is_some_and(is_refusal)
}
