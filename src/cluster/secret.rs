//! Keeps a remote cluster's client in step with the Secret that has its credentials.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    Change, Error, Fault, Query, Reflector, Resource, WatchHandler,
    credentials::{Connector, Credentials, SecretData},
    jittered,
    link::SharedLink,
};
use crate::rule::SecretKey;

const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Linker {
    secret: SecretKey,
    connector: Arc<Connector>,
    link: Arc<SharedLink>,
    /// What the link was made from. A new link renews every watch of the cluster.
    current: Option<Result<Credentials, Fault>>,
    is_seen: bool,
    has_led_to_cluster: bool,
}

impl Linker {
    pub fn new(secret: SecretKey, connector: Arc<Connector>, link: Arc<SharedLink>) -> Self {
        Self { secret, connector, link, current: None, is_seen: false, has_led_to_cluster: false }
    }

    /// A Secret that a rule names is watched. For those that it selects, one watch on metadata serves the namespace.
    pub async fn run(mut self, lists_once: bool) {
        let SecretKey { namespace, name, is_selected, .. } = self.secret.clone();
        let api = self.connector.api.clone();
        if !is_selected {
            let query = Query { lists_once, ..Query::of(&Resource::of_secrets(), Some(&namespace), Some(&name)) };
            match Reflector::new(query).run(&api, &mut self).await {}
        }
        let url = Resource::of_secrets().object_url(Some(&namespace), &name);
        loop {
            let announced = self.link.get().announced_version;
            match api.get::<SecretData>(&url).await {
                Ok(data) => {
                    self.read(&data);
                    let known = [&announced, &data.metadata.resource_version];
                    self.link.wait_for(|link| (!known.contains(&&link.announced_version)).then_some(())).await;
                }
                Err(error) => {
                    match (&error, error.code()) {
                        (_, Some(404)) => self.set(Err(Fault::SecretGone)),
                        (_, Some(403)) => self.set(Err(Fault::SecretForbidden)),
                        (Error::Throttled(_), _) => {}
                        _ if self.current.is_none() => self.set(Err(Fault::of(&error, None))),
                        _ => {}
                    }
                    sleep(jittered(RETRY)).await;
                }
            }
        }
    }

    fn read(&mut self, data: &SecretData) {
        if self.secret.is_selected && !self.has_led_to_cluster && data.is_other_of_cluster_api(&self.secret) {
            self.set(Err(Fault::NotACluster));
        } else {
            self.has_led_to_cluster = true;
            self.set(Credentials::read(data, &self.secret, &self.connector.plugins).map_err(Fault::BadKubeConfig));
        }
        self.link.change(|link| link.secret_version.clone_from(&data.metadata.resource_version));
    }

    fn set(&mut self, credentials: Result<Credentials, Fault>) {
        if self.current.as_ref() == Some(&credentials) {
            return;
        }
        let api = credentials.clone().and_then(|credentials| self.connector.link(&credentials));
        self.link.change(|link| {
            link.api = Some(api);
            link.number += 1;
        });
        self.current = Some(credentials);
    }
}

impl WatchHandler for Linker {
    fn listing(&mut self, _: &Arc<Resource>) -> bool {
        self.is_seen = false;
        true
    }

    fn change(&mut self, change: Change) -> serde_json::Result<()> {
        match change {
            Change::Present(json) => {
                self.is_seen = true;
                self.read(&serde_json::from_str(json)?);
            }
            Change::Listed if self.is_seen => {}
            Change::Listed | Change::Deleted(_) => self.set(Err(Fault::SecretGone)),
            Change::Failed(Fault::Forbidden { .. }) => self.set(Err(Fault::SecretForbidden)),
            Change::Failed(fault) if self.current.is_none() => self.set(Err(fault)),
            // An outage of the local cluster is no reason to drop a remote one.
            Change::Failed(_) | Change::Interrupted | Change::Resumed => {}
        }
        Ok(())
    }
}
