//! What the operator would do, and why it did what it did. Nothing here decides or writes to a real cluster: it copies
//! `lists` of that into a `sandbox`, with the caller's own credentials, and runs the engine there.

mod apply;
pub mod changes;
pub mod definitions;
pub mod explanation;
mod files;
pub mod forecast;
pub mod holds;
pub mod lease;
mod lists;
mod lookup;
mod manifests;
pub mod offline;
pub mod overview;
pub mod proposal;
mod rehearsal;
mod remarks;
mod rules;
mod sandbox;
pub mod selectors;
pub mod survey;

use std::{collections::BTreeMap, sync::Arc};

use kube::Config;
pub use lists::Reading;
use parking_lot::Mutex;

use self::{
    lists::{Lists, Origin},
    sandbox::Sandbox,
};
use crate::{
    api::RuleKind,
    cluster::{Api, Clusters, Plugins, unreadable},
    object::Str,
    rule::Installation,
    view::LiveRule,
};

pub struct Preview {
    clusters: Arc<Clusters>,
    lists: Lists,
    installation: Installation,
    /// By id.
    rules: BTreeMap<Str, LiveRule>,
    /// The rules that the caller may list, and those that it may not.
    listed: Vec<RuleList>,
    hidden: Vec<RuleList>,
    /// Why the result may be incomplete.
    pub warnings: Vec<String>,
}

/// The rules of one kind, in one namespace or in all.
struct RuleList {
    kind: RuleKind,
    namespace: Option<String>,
}

impl Preview {
    pub fn new(config: Config, plugins: Plugins, installation: Installation) -> Result<Self, String> {
        let clusters =
            Clusters::for_preview(config, plugins).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
        let (rules, listed, hidden, warnings) = Default::default();
        let clusters = Arc::new(clusters);
        let lists = Lists::new(Origin::Clusters(clusters.clone()));
        Ok(Self { clusters, lists, installation, rules, listed, hidden, warnings })
    }

    pub fn progress(&self) -> Arc<Mutex<Reading>> {
        self.lists.progress.clone()
    }

    fn api(&self) -> &Api {
        &self.clusters.api
    }

    /// An engine that has read the objects of these rules, and has written nothing.
    async fn inspect(&mut self, rules: impl IntoIterator<Item = LiveRule>) -> Sandbox {
        let rules: Vec<_> = rules.into_iter().map(Arc::new).collect();
        let chosen = rules.iter().map(|live| (live.rule.id.text.clone(), Some(live.clone()))).collect();
        let all = self.rules.values().chain(rules.iter().map(|live| &**live));
        let mut sandbox = Sandbox::new(&self.installation, all.map(|live| &live.object), chosen);
        sandbox.load(&mut self.lists).await;
        sandbox
    }
}
