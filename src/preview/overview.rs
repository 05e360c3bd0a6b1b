//! How the rules are doing. The types are the JSON output of `status`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    Preview,
    lease::{self, LeaseReport},
    remarks::UNREPORTED,
    survey::{Finding, Unsourced},
};
use crate::{
    api::{Counts, Hold, PendingTotals, RuleKind},
    object::Str,
    view::LiveRule,
};

pub struct Question<'a> {
    /// One rule. Without a kind, a `ClusterSyncRule` of that name comes first.
    pub rule: Option<(Option<RuleKind>, &'a str)>,
    /// Only the `SyncRule`s and the targets of this namespace.
    pub only_namespace: Option<&'a str>,
    /// For a caller who may not read every namespace.
    pub own_namespace: &'a str,
    pub problems: bool,
    pub without_source: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub rules: Vec<RuleState>,
    /// One for each shard of those rules.
    pub leases: Vec<LeaseReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problems: Option<Vec<Finding>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_source: Option<Vec<Unsourced>>,
    /// What could not be listed.
    pub errors: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleState {
    pub rule: Str,
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub ready: bool,
    /// None until an operator has reported on the current spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub message: String,
    /// None until an operator has reported on the current spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarded: Option<Guarded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Counts>,
    pub pending_totals: PendingTotals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Guarded {
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Preview {
    pub async fn overview(&mut self, question: &Question<'_>) -> Result<Overview, String> {
        let namespace = question.only_namespace.unwrap_or(question.own_namespace);
        self.read_rules([namespace]).await?;
        let mut rules: Vec<_> = match question.rule {
            Some((Some(kind), name)) => {
                vec![self.named((kind == RuleKind::Tenant).then_some(namespace), name)?.clone()]
            }
            Some((None, name)) => {
                let tenants = |why| self.named(Some(namespace), name).ok().or(self.rules.get(name)).ok_or(why);
                vec![self.named(None, name).or_else(tenants)?.clone()]
            }
            None => self.readable_rules(question.only_namespace)?,
        };
        rules.sort_by(|a, b| (a.object.namespace(), a.object.name()).cmp(&(b.object.namespace(), b.object.name())));

        let mut shards: BTreeSet<_> = rules.iter().map(|live| live.object.shard()).collect();
        shards.extend(rules.is_empty().then_some(None));
        let mut leases = Vec::new();
        for shard in shards {
            leases.push(lease::read(self.api(), &self.installation.namespace, shard).await?);
        }
        let surveyed = if question.problems || question.without_source { rules.as_slice() } else { &[] };
        let survey = self.survey(surveyed, question.only_namespace, question.own_namespace).await;
        Ok(Overview {
            rules: rules.iter().map(RuleState::of).collect(),
            leases,
            problems: question.problems.then_some(survey.problems),
            without_source: question.without_source.then_some(survey.without_source),
            errors: survey.errors,
        })
    }

    fn readable_rules(&mut self, namespace: Option<&str>) -> Result<Vec<LiveRule>, String> {
        match self.refusal() {
            Some(refusal) if self.listed.is_empty() => return Err(refusal),
            refusal => self.warnings.extend(refusal.map(|refusal| format!("{refusal}, so those are not shown"))),
        }
        if let Some(list) = self.listed.iter().find(|list| list.namespace.is_some() && namespace.is_none()) {
            self.warnings.push(format!("you may not list syncrules in every namespace, so these are the {list}"));
        }
        let is_shown = |live: &&LiveRule| live.object.namespace().zip(namespace).is_none_or(|(its, only)| its == only);
        Ok(self.rules.values().filter(is_shown).cloned().collect())
    }
}

impl RuleState {
    fn of(LiveRule { object, rule, .. }: &LiveRule) -> Self {
        let ready = object.status.ready().filter(|_| object.reported_reason().is_some());
        Self {
            rule: rule.id.text.clone(),
            kind: object.kind().name(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            reason: ready.map(|ready| ready.reason.clone()),
            message: ready.map_or(UNREPORTED, |ready| &ready.message).to_owned(),
            guarded: ready.and(object.status.guarded()).map(|it| Guarded {
                status: it.status.clone(),
                reason: it.reason.clone(),
                message: it.message.clone(),
            }),
            targets: object.status.targets,
            pending_totals: object.status.pending_totals.unwrap_or_default(),
            hold: object.status.hold.clone(),
            warnings: object.status.warnings.clone(),
        }
    }
}
