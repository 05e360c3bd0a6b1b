//! Reading the cluster's rules, as far as the caller may.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Preview, RuleList, unreadable};
use crate::{
    api::{Reason, RuleKind, RuleObject},
    cluster::{Error, JSON, Resource, list_all},
    view::LiveRule,
};

impl fmt::Display for RuleList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.plural())?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

impl Preview {
    /// Someone who may not list the `SyncRule`s of every namespace still gets those of `namespaces`.
    pub(super) async fn read_rules(&mut self, namespaces: impl IntoIterator<Item = &str>) -> Result<(), String> {
        self.read_list(RuleList { kind: RuleKind::Cluster, namespace: None }).await?;
        let is_allowed = self.read_list(RuleList { kind: RuleKind::Tenant, namespace: None }).await?;
        let namespaces = Vec::from_iter(namespaces);
        if !is_allowed && !namespaces.is_empty() {
            // Their lists take the place of the one that was just refused.
            self.hidden.pop();
            for namespace in namespaces {
                self.read_list(RuleList { kind: RuleKind::Tenant, namespace: Some(namespace.to_owned()) }).await?;
            }
        }
        Ok(())
    }

    /// Returns whether that was allowed.
    async fn read_list(&mut self, list: RuleList) -> Result<bool, String> {
        let Some(objects) = self.list_rules(&list, "").await? else {
            self.hidden.push(list);
            return Ok(false);
        };
        let rules = objects.into_iter().map(|object| LiveRule::new(object, &self.installation));
        self.rules.extend(rules.map(|live| (live.rule.id.text.clone(), live)));
        self.listed.push(list);
        Ok(true)
    }

    /// `None` if that is not allowed. Without the CRD there are no rules.
    pub(super) async fn list_rules(&self, list: &RuleList, selector: &str) -> Result<Option<Vec<RuleObject>>, String> {
        let url = Resource::of_rules(list.kind).collection_url(list.namespace.as_deref());
        let url = format!("{url}?labelSelector={}&", utf8_percent_encode(selector, NON_ALPHANUMERIC));
        match list_all(self.api(), &url, JSON, RuleObject::from_json).await {
            Err(error) if error.code() == Some(404) => Ok(Some(Vec::new())),
            Err(error) if error.code() == Some(403) => Ok(None),
            Err(Error::Refused(status)) if status.code == 400 => {
                Err(format!("{selector:?} is not a label selector: {:.400}", status.message))
            }
            answer => answer.map(Some).map_err(|error| unreadable(self.api(), &error)),
        }
    }

    /// Says which rules the caller may not list, if there are any.
    pub(super) fn refusal(&self) -> Option<String> {
        let hidden: Vec<_> = self.hidden.iter().map(ToString::to_string).collect();
        (!hidden.is_empty()).then(|| format!("you may not list {}", hidden.join(" or ")))
    }

    pub(super) fn warn_of_hidden_rivals(&mut self) {
        let warning = self.refusal().map(|it| format!("{it}, so the keys of those rules look like anyone else's"));
        self.warnings.extend(warning);
    }

    pub(super) fn hides(&self, kind: RuleKind) -> bool {
        self.hidden.iter().any(|list| list.kind == kind)
    }

    /// A rule that the caller has named. One with a namespace is a `SyncRule`.
    pub(super) fn named(&self, namespace: Option<&str>, name: &str) -> Result<&LiveRule, String> {
        let kind = if namespace.is_some() { RuleKind::Tenant } else { RuleKind::Cluster };
        let found = self.rules.values().find(|live| (live.object.namespace(), live.object.name()) == (namespace, name));
        found.ok_or_else(|| {
            let title = format!("{} {}{name}", kind.name(), namespace.map(|it| format!("{it}/")).unwrap_or_default());
            match self.refusal().filter(|_| self.hides(kind)) {
                Some(refusal) => format!("cannot look for {title}: {refusal}"),
                None => format!("{title} not found"),
            }
        })
    }
}

/// Only the operator knows what a tenant takes, so what is shown of such a rule is not being done.
pub(super) fn warning_of_stop(live: &LiveRule) -> Option<String> {
    let ready = live.object.status.ready().filter(|ready| ready.reason == Reason::OverBudget.to_string())?;
    Some(format!("the operator has stopped rule {}: {:.400}", live.rule.id, ready.message))
}
