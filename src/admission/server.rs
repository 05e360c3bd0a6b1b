//! The webhook's HTTPS server. A request without the token is refused before its body is read.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Reviewer, Rotation, call::Call, credentials::provider};
use crate::telemetry::metrics;

/// A review has two objects, and the API server takes none of more than 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
/// For a handshake, and for a body. The API server has given up by then.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than the API server keeps an idle connection. If the webhook closed one first, a call could fail on it.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// How long calls may still arrive after a replica has been told to stop.
const DRAIN: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const BACKLOG: u32 = 1024;

#[derive(Clone)]
pub struct Server {
    pub reviewer: Arc<Reviewer>,
    pub rotation: Arc<Mutex<Rotation>>,
    pub stopping: CancellationToken,
}

#[derive(Debug)]
struct Certificates(Arc<Mutex<Rotation>>);

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.lock().certificate()
    }
}

impl Server {
    /// Takes the address, but refuses connections until [`Self::serve`], so that callers go to another replica.
    pub fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        Ok(socket)
    }

    /// Once it is `stopping`, it closes each connection with its next answer, and returns after [`DRAIN`].
    pub fn serve(self, socket: TcpSocket) -> io::Result<impl Future<Output = ()>> {
        let versions = ServerConfig::builder_with_provider(provider().map_err(io::Error::other)?.clone());
        let tls = versions.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_no_client_auth();
        let tls = tls.with_cert_resolver(Arc::new(Certificates(self.rotation.clone())));
        Ok(self.accept(socket.listen(BACKLOG)?, Arc::new(tls).into()))
    }

    async fn accept(self, listener: TcpListener, tls: TlsAcceptor) {
        let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        connections.spawn(self.clone().converse(tls.clone(), stream, closing.clone()));
                    }
                    Err(_) => sleep(ACCEPT_RETRY).await,
                }
            }
        };
        let drain = async {
            self.stopping.cancelled().await;
            sleep(DRAIN).await;
        };
        tokio::select! {
            () = accept => {}
            () = drain => {}
        }
        drop(listener);
        closing.cancel();
        connections.close();
        let _ = timeout(READ_TIMEOUT, connections.wait()).await;
    }

    async fn converse(self, tls: TlsAcceptor, stream: TcpStream, closing: CancellationToken) {
        let Ok(Ok(stream)) = timeout(READ_TIMEOUT, tls.accept(stream)).await else { return };
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::default());
        match self.review(request).await {
            Ok(answer) => {
                *response.body_mut() = answer.into();
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            }
            Err(status) => {
                metrics().count_review(if status == StatusCode::NOT_FOUND { "unauthorized" } else { "malformed" });
                *response.status_mut() = status;
            }
        }
        if self.stopping.is_cancelled() || response.status() != StatusCode::OK {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn review(&self, request: Request<Incoming>) -> Result<String, StatusCode> {
        let (started, call) = (Instant::now(), Call::parse(request.uri().path()));
        let (call, _) = call.filter(|(_, token)| self.rotation.lock().accepts(token)).ok_or(StatusCode::NOT_FOUND)?;
        if request.method() != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let body = match timeout(READ_TIMEOUT, Limited::new(request.into_body(), MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(StatusCode::PAYLOAD_TOO_LARGE),
            Ok(Err(_)) => return Err(StatusCode::BAD_REQUEST),
            Err(_) => return Err(StatusCode::REQUEST_TIMEOUT),
        };
        let review = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        let (answer, result) = self.reviewer.answer(call, review).await;
        if let Some(result) = result {
            metrics().count_review(result);
            metrics().review_time.observe(started.elapsed().as_secs_f64());
        }
        Ok(answer.to_string())
    }
}
