//! The client of each [`Access`]. It lives for as long as something uses it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use kube::Config;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{
    access::Access,
    credentials::{Connector, Dial},
    error::Error,
    fault::Fault,
    fence::Fence,
    http::Api,
    link::SharedLink,
    plugins::Plugins,
    secret::Linker,
};
use crate::rule::Tenant;

pub struct Cluster {
    pub link: Arc<SharedLink>,
    _secret_reader: Option<AbortOnDropHandle<()>>,
}

impl Cluster {
    /// Waits until the kubeconfig has been read.
    pub async fn api(&self) -> Result<Api, Fault> {
        self.link.wait_for(|link| link.api.clone()).await
    }
}

pub struct Clusters {
    /// The operator's own identity in its own cluster.
    pub api: Api,
    /// The same, without any impersonation that the operator's own kubeconfig asks for.
    impersonator: Api,
    connector: Arc<Connector>,
    is_preview: bool,
    open: Mutex<BTreeMap<Access, Weak<Cluster>>>,
}

impl Clusters {
    pub fn new(config: Config, fence: Fence, plugins: Plugins) -> Result<Self, Error> {
        Self::dialled(config, fence, plugins, Box::new(Api::new))
    }

    pub fn dialled(mut config: Config, fence: Fence, plugins: Plugins, dial: Dial) -> Result<Self, Error> {
        let api = dial(config.clone())?.behind(fence.clone());
        let user = &mut config.auth_info;
        let impersonator = if user.impersonate.take().is_some() {
            (user.impersonate_groups, user.impersonate_uid, user.impersonate_user_extra) = (None, None, None);
            dial(config)?.behind(fence.clone())
        } else {
            api.clone()
        };
        let connector = Arc::new(Connector { api: api.clone(), fence, plugins, dial });
        Ok(Self { api, impersonator, connector, is_preview: false, open: Mutex::default() })
    }

    /// For a person with read access: Secrets are not watched, and no tenant is impersonated.
    pub fn for_preview(config: Config, plugins: Plugins) -> Result<Self, Error> {
        Ok(Self { is_preview: true, ..Self::new(config, Fence::default(), plugins)? })
    }

    pub fn get(&self, access: &Access) -> Arc<Cluster> {
        let mut open = self.open.lock();
        if let Some(cluster) = open.get(access).and_then(Weak::upgrade) {
            return cluster;
        }
        let link = Arc::new(SharedLink::default());
        let mut reader = None;
        match access {
            Access::Tenant(tenant) if !self.is_preview => link.change(|link| link.api = Some(self.impersonate(tenant))),
            Access::Operator | Access::Tenant(_) => link.change(|link| link.api = Some(Ok(self.api.clone()))),
            Access::Remote(secret) => {
                let linker = Linker::new(secret.clone(), self.connector.clone(), link.clone());
                reader = Some(AbortOnDropHandle::new(tokio::spawn(linker.run(self.is_preview))));
            }
        }
        let cluster = Arc::new(Cluster { link, _secret_reader: reader });
        open.retain(|_, cluster| cluster.strong_count() > 0);
        open.insert(access.clone(), Arc::downgrade(&cluster));
        cluster
    }

    /// With no groups given, the server adds those of a ServiceAccount.
    fn impersonate(&self, Tenant { namespace, account }: &Tenant) -> Result<Api, Fault> {
        let api = self.impersonator.impersonating(&format!("system:serviceaccount:{namespace}:{account}"));
        api.map_err(|error| Fault::Unreachable(error.to_string()))
    }
}
