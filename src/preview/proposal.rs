//! What `plan` is asked about, and which rules that deletes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Preview;
use crate::{
    api::{DeletionPolicy, RuleObject},
    cluster::DeletionCheck,
    object::Str,
    rule::RuleId,
    view::LiveRule,
};

pub struct Proposal {
    /// They replace their namesakes.
    pub rules: Vec<RuleObject>,
    /// The rules to delete, by namespace and name.
    pub deletions: Vec<(Option<String>, String)>,
    /// Deletes the rules that this label selector selects, and that `rules` lacks. An empty one selects all.
    pub prune: Option<String>,
    /// Manifests, to be applied over their live versions.
    pub objects: Vec<Value>,
    /// For a manifest that names none.
    pub namespace: String,
}

pub(super) struct Deletion {
    /// Without its finalizer, if the operator would skip its cleanup.
    pub object: RuleObject,
    /// Why its keys stay, if they do.
    pub keeps_keys: Option<&'static str>,
}

impl Proposal {
    pub(super) fn tenant_namespaces(&self) -> BTreeSet<&str> {
        let deleted = self.deletions.iter().filter_map(|(namespace, _)| namespace.as_deref());
        let mut namespaces: BTreeSet<_> = self.rules.iter().filter_map(RuleObject::namespace).chain(deleted).collect();
        if self.prune.is_some() || !self.objects.is_empty() {
            namespaces.insert(&self.namespace);
        }
        namespaces
    }
}

impl Preview {
    /// By id.
    pub(super) async fn deletions(&mut self, proposal: &Proposal) -> Result<BTreeMap<Str, Deletion>, String> {
        let kept: BTreeSet<_> = proposal.rules.iter().map(|object| RuleId::of(object).text).collect();
        let mut ids = BTreeSet::new();
        for (namespace, name) in &proposal.deletions {
            let id = &self.named(namespace.as_deref(), name)?.rule.id.text;
            if kept.contains(id) {
                return Err(format!("rule {id} is in the files and in --delete; leave it out of one"));
            }
            ids.insert(id.clone());
        }
        if let Some(selector) = &proposal.prune {
            ids.extend(self.selected(selector, &proposal.rules).await?.difference(&kept).cloned());
        }
        let mut deletions = BTreeMap::new();
        for live in ids.iter().filter_map(|id| self.rules.get(id)) {
            deletions.insert(live.rule.id.text.clone(), self.delete(live.clone()).await?);
        }
        Ok(deletions)
    }

    /// A deletion that goes unseen would pass for "no changes", so rules like those of the files must be readable.
    async fn selected(&mut self, selector: &str, files: &[RuleObject]) -> Result<BTreeSet<Str>, String> {
        if let Some(refusal) = self.refusal() {
            let is_hidden = |rule: &RuleObject| {
                self.hidden.iter().any(|list| (list.kind, list.namespace.as_deref()) == (rule.kind(), rule.namespace()))
            };
            if self.listed.is_empty() || files.iter().any(is_hidden) {
                return Err(format!("--prune cannot tell which rules the files lack: {refusal}"));
            }
            self.warnings.push(format!("{refusal}, so --prune leaves those out"));
        }
        let mut ids = BTreeSet::new();
        for list in &self.listed {
            ids.extend(self.list_rules(list, selector).await?.iter().flatten().map(|object| RuleId::of(object).text));
        }
        if ids.is_empty() && !self.rules.is_empty() {
            self.warnings.push(format!("{selector:?} selects none of the cluster's rules, so --prune deletes nothing"));
        }
        Ok(ids)
    }

    async fn delete(&self, mut live: LiveRule) -> Result<Deletion, String> {
        let check = DeletionCheck::new(&live.rule, live.object.namespace()).skips_cleanup(&self.clusters).await;
        let skips_cleanup = check.map_err(|error| super::unreadable(self.api(), &error))?;
        let reasons = [
            (live.rule.suspend, "it is suspended"),
            (live.rule.dry_run, "it is a dry run"),
            (!live.object.has_finalizer(), "it has no finalizer"),
            (skips_cleanup, "its kubeconfig Secret is gone, or its namespace or CRD is being deleted"),
            (live.rule.deletion_policy == DeletionPolicy::Orphan, "its deletionPolicy is Orphan"),
        ];
        let keeps_keys = reasons.into_iter().find_map(|(applies, why)| applies.then_some(why));
        if skips_cleanup {
            live.object.metadata.finalizers = None;
        }
        Ok(Deletion { object: live.object, keeps_keys })
    }
}
