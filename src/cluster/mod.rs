//! Everything that talks to an API server.
//!
//! A [`Cluster`] is one [`Access`]: the operator's own identity, a tenant's, or a kubeconfig in a Secret. It lives as
//! long as something uses it. [`write`] is the only code that changes a target.

mod batching;
mod discovery;
mod fault;
mod follow;
mod gate;
mod http;
mod kubeconfig;
mod paging;
mod redact;
mod schema;
mod secret;
mod tls;
pub mod write;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

pub use batching::{pause_under_load, set_alone};
pub use discovery::{Resource, discover};
pub use fault::{Fault, Purpose, Trouble};
pub use follow::{Change, Query, Sink, follow};
pub use gate::{Busy, Fence, Gate, Limits, Permit};
pub use http::{Api, Error, MERGE_PATCH, METADATA, unless};
use kube::Config;
use parking_lot::Mutex;
pub use schema::field_schemas;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    object::Str,
    rule::{SecretKey, Tenant},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Operator,
    Tenant(Tenant),
    Remote(SecretKey),
}

#[derive(Clone)]
pub enum Link {
    /// The kubeconfig has not been read yet.
    Loading,
    Up(Api),
    Down(Fault),
}

pub struct Cluster {
    pub gate: Arc<Gate>,
    pub is_preview: bool,
    link: watch::Sender<Link>,
    _secret_watch: Option<AbortOnDropHandle<()>>,
}

impl Cluster {
    pub fn link(&self) -> watch::Receiver<Link> {
        self.link.subscribe()
    }

    pub async fn api(&self) -> Result<Api, Fault> {
        let mut link = self.link();
        loop {
            match &*link.borrow_and_update() {
                Link::Up(api) => return Ok(api.clone()),
                Link::Down(fault) => return Err(fault.clone()),
                Link::Loading => {}
            }
            // Cannot fail: `self` holds the sender.
            let _ = link.changed().await;
        }
    }

    /// The server's URL, if the kubeconfig is usable.
    pub fn server(&self) -> Option<Str> {
        match &*self.link.borrow() {
            Link::Up(api) => Some(api.server.clone()),
            Link::Loading | Link::Down(_) => None,
        }
    }
}

pub struct Clusters {
    /// The operator's own identity in its own cluster.
    pub api: Api,
    pub fence: Fence,
    config: Config,
    limits: Limits,
    local_gate: Arc<Gate>,
    is_preview: bool,
    open: Mutex<HashMap<Access, Weak<Cluster>>>,
}

impl Clusters {
    pub fn new(config: Config, limits: Limits, fence: Fence) -> Result<Self, Error> {
        let local_gate = Arc::new(Gate::new(limits));
        let api = Api::new(config.clone())?;
        Ok(Self { api, fence, config, limits, local_gate, is_preview: false, open: Mutex::default() })
    }

    /// For a person with read access: lists are taken once and not watched, and no tenant is impersonated.
    pub fn for_preview(config: Config) -> Result<Self, Error> {
        let limits = Limits::new(Some(0), 0);
        Ok(Self { is_preview: true, ..Self::new(config, limits, Fence::default())? })
    }

    pub fn get(&self, access: &Access) -> Arc<Cluster> {
        let mut open = self.open.lock();
        if let Some(cluster) = open.get(access).and_then(Weak::upgrade) {
            return cluster;
        }
        let is_preview = self.is_preview;
        let local = |link| Cluster {
            gate: self.local_gate.clone(),
            is_preview,
            link: watch::Sender::new(link),
            _secret_watch: None,
        };
        let cluster = Arc::new(match access {
            Access::Tenant(tenant) if !is_preview => local(self.impersonate(tenant)),
            Access::Operator | Access::Tenant(_) => local(Link::Up(self.api.clone())),
            Access::Remote(secret) => {
                let link = watch::Sender::new(Link::Loading);
                let task =
                    tokio::spawn(secret::keep_linked(self.api.clone(), secret.clone(), link.clone(), is_preview));
                Cluster {
                    gate: Arc::new(Gate::new(self.limits)),
                    is_preview,
                    link,
                    _secret_watch: Some(AbortOnDropHandle::new(task)),
                }
            }
        });
        open.retain(|_, cluster| cluster.strong_count() > 0);
        open.insert(access.clone(), Arc::downgrade(&cluster));
        cluster
    }

    fn impersonate(&self, Tenant { namespace, account }: &Tenant) -> Link {
        let mut config = self.config.clone();
        let user = &mut config.auth_info;
        user.impersonate = Some(format!("system:serviceaccount:{namespace}:{account}"));
        // With no groups given, the server adds those of a ServiceAccount.
        (user.impersonate_groups, user.impersonate_uid, user.impersonate_user_extra) = (None, None, None);
        Api::new(config).map_or_else(|error| Link::Down(Fault::Unreachable(error.to_string())), Link::Up)
    }
}
