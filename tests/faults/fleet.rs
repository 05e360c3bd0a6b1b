//! The clusters of the fleet. Each is a TLS proxy on loopback, with a token of its own, which shows of the API
//! server's units only those that are labelled with the cluster's name.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::model::{CLUSTER, Id, Kind};
use crate::script::Outage;
use crate::support::{Api, runtime};

/// By the Secret that leads to each.
pub struct Fleet(BTreeMap<Id, Cluster>);

struct Cluster {
    /// Its entry in a kubeconfig.
    address: Value,
    gateway: Arc<Gateway>,
    _server: AbortOnDropHandle<()>,
}

struct Gateway {
    name: String,
    token: Mutex<String>,
    upstream: kube::Client,
    outage: watch::Sender<Option<Outage>>,
    /// Whether the outage has struck a request.
    has_struck: AtomicBool,
}

impl Fleet {
    pub fn start(upstream: &Api, secrets: impl IntoIterator<Item = Id>) -> Self {
        Self(secrets.into_iter().map(|secret| (secret.clone(), Cluster::start(upstream, secret.name))).collect())
    }

    /// The `data` of a Secret with a new token. The old one is refused from now on, but open watches go on.
    pub fn issue_credentials(&self, secret: &Id) -> Value {
        let (cluster, token) = (&self.0[secret], format!("{:x}", fastrand::u64(..)));
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": cluster.address}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        *cluster.gateway.token.lock() = token;
        json!({"value": ByteString(kubeconfig.to_string().into_bytes())})
    }

    /// Open watches go on, so it is for an operator that is about to start.
    pub fn begin_outage(&self, secret: &Id, outage: Outage) {
        self.0[secret].gateway.outage.send_replace(Some(outage));
    }

    /// Returns whether it has struck.
    pub fn end_outage(&self, secret: &Id) -> bool {
        let gateway = &self.0[secret].gateway;
        gateway.outage.send_replace(None);
        gateway.has_struck.swap(false, Ordering::Relaxed)
    }
}

impl Cluster {
    fn start(upstream: &Api, name: String) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("make a certificate");
        let address = json!({
            "server": format!("https://{}", listener.local_addr().expect("it is bound")),
            "certificate-authority-data": ByteString(identity.cert.pem().into_bytes()),
        });
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "it takes the provider that kube uses, for a server on loopback")]
        let tls = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![identity.cert.into()], key);
        let tls = Arc::new(tls.expect("a usable certificate")).into();
        let (token, outage, has_struck) = Default::default();
        let gateway = Arc::new(Gateway { name, token, upstream: upstream.client.clone(), outage, has_struck });
        let server = runtime().spawn(Arc::clone(&gateway).serve(listener, tls));
        Self { address, gateway, _server: AbortOnDropHandle::new(server) }
    }
}

impl Gateway {
    async fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) {
        while let Ok((socket, _)) = listener.accept().await {
            let (gateway, tls) = (Arc::clone(&self), tls.clone());
            tokio::spawn(async move {
                socket.set_nodelay(true)?;
                let stream = TokioIo::new(tls.accept(socket).await?);
                let service = service_fn(|request| gateway.forward(request));
                http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
            });
        }
    }

    async fn sit_out_outage(&self) -> io::Result<()> {
        let Some(outage) = *self.outage.borrow() else { return Ok(()) };
        self.has_struck.store(true, Ordering::Relaxed);
        match outage {
            Outage::Down => Err(io::ErrorKind::ConnectionReset.into()),
            Outage::Silent => {
                self.outage.subscribe().wait_for(Option::is_none).await.map(drop).map_err(io::Error::other)
            }
        }
    }

    /// An error closes the connection without an answer.
    async fn forward(&self, request: Request<Incoming>) -> io::Result<Response<Body>> {
        self.sit_out_outage().await?;
        let (head, body) = request.into_parts();
        let credentials = format!("Bearer {}", self.token.lock());
        if head.headers.get(AUTHORIZATION).is_none_or(|sent| *sent != credentials) {
            let status = json!({"apiVersion": "v1", "kind": "Status", "code": 401, "reason": "Unauthorized"});
            let refusal = Response::builder().status(StatusCode::UNAUTHORIZED).body(status.to_string().into());
            return refusal.map_err(io::Error::other);
        }
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let own = path.ends_with(Kind::Unit.plural()).then(|| format!("&labelSelector={CLUSTER}%3D{}", self.name));
        let mut request =
            Request::builder().method(head.method).uri(format!("{path}?{query}{}", own.unwrap_or_default()));
        for (name, value) in head.headers.iter().filter(|(name, _)| [ACCEPT, CONTENT_TYPE].contains(name)) {
            request = request.header(name, value);
        }
        let body = kube::client::Body::from(body.collect().await.map_err(io::Error::other)?.to_bytes());
        let answer = self.upstream.send(request.body(body).map_err(io::Error::other)?).await;
        Ok(answer.map_err(io::Error::other)?.map(Body::new))
    }
}
