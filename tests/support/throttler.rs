//! An HTTPS server on loopback that answers every request with 429, as an overloaded API server does.

use std::convert::Infallible;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::runtime;

pub struct Throttler {
    /// The `cluster` of a kubeconfig that leads to it.
    pub cluster: Value,
    task: JoinHandle<()>,
}

impl Throttler {
    pub fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("make a certificate");
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        #[allow(deprecated, reason = "it is the provider that kube uses by default")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().expect("TLS").with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key.into());
        let acceptor = TlsAcceptor::from(Arc::new(config.expect("use the certificate")));
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let server = format!("https://{}", listener.local_addr().expect("it is bound"));
        let cluster = json!({"server": server, "certificate-authority-data": ByteString(made.cert.pem().into_bytes())});
        Self { cluster, task: runtime().spawn(serve(listener, acceptor)) }
    }
}

impl Drop for Throttler {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor) {
    while let Ok((socket, _)) = listener.accept().await {
        let Ok(stream) = acceptor.accept(socket).await else { continue };
        let refuse = service_fn(async |_| {
            let response = http::Response::builder().status(429).header("retry-after", "1");
            Ok::<_, Infallible>(response.body("Too many requests".to_owned()).expect("a valid response"))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), refuse));
    }
}
