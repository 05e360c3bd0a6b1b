//! What would change if a [`Proposal`] were applied. The types are the JSON output of `plan`.

use std::{cmp::Reverse, collections::BTreeSet};

use serde::Serialize;

use super::{
    Preview,
    changes::{Change, KeySummary, Problem},
    manifests::Applied,
    proposal::{Deletion, Proposal},
    rehearsal::{Account, Edits, Rehearsal, Stage},
    rules::warning_of_stop,
    sandbox::Sandbox,
    selectors::{SelectorChange, selector_changes},
};
use crate::{
    api::{MissingSourcePolicy, NO_SOURCES_MESSAGE, Reason, RuleKind, RuleObject},
    limits::describe_forecast,
    object::Str,
    plan::Note,
    rule::{ByLoss, Evaluations, Remarks, Rule, RuleId},
    view::{LiveRule, Phase, RuleView, Witnesses},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub rules: Vec<RuleSummary>,
    pub changes: Vec<Change>,
    pub pending_changes: Vec<Change>,
    pub problems: Vec<Problem>,
    pub summary: Vec<KeySummary>,
    /// Of any rule, also one that only reacts.
    pub holds: Vec<ExpectedHold>,
    pub selectors: Vec<SelectorChange>,
    /// Which selectors could not be checked, and why.
    pub notes: BTreeSet<String>,
    /// What could not be planned.
    pub errors: BTreeSet<String>,
    /// Whether anything could.
    #[serde(skip)]
    pub has_planned: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSummary {
    pub rule: Str,
    pub suspended: bool,
    pub deleted: bool,
    /// Why the keys of a deleted rule stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keeps_keys: Option<&'static str>,
    /// Some of its objects could not be read, so the counts may be too low.
    pub incomplete: bool,
    pub matched: usize,
    pub without_source: usize,
    /// Keys that have the wanted value already, and that the rule would take over by `adopt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted_keys: Option<usize>,
    pub skipped_keys: BTreeSet<Str>,
    /// Patterns and paths that give nothing on any source.
    pub warnings: Vec<String>,
    /// The targets whose removals and changes would pass the rule's limits, and wait for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<ByLoss<i64>>,
}

/// The targets whose removals and changes would wait for approval.
#[derive(Serialize)]
pub struct ExpectedHold {
    pub rule: Str,
    #[serde(flatten)]
    pub targets: ByLoss<i64>,
    pub message: String,
}

impl Preview {
    /// The cluster's other rules join in where they would react.
    pub async fn forecast(&mut self, mut proposal: Proposal) -> Result<Forecast, String> {
        self.read_rules(proposal.tenant_namespaces()).await?;
        self.warn_of_hidden_rivals();
        let deletions = self.deletions(&proposal).await?;
        let rules: Vec<_> = proposal.rules.into_iter().map(|rule| self.as_applied(rule)).collect();
        let given = rules.iter().chain(deletions.values().map(|deletion| &deletion.object));
        let mut given: Vec<_> = given.map(|rule| LiveRule::new(rule.clone(), &self.installation)).collect();
        given.sort_by_key(|live| Reverse(live.rule.rank()));
        if let Some(refusal) = self.refusal().filter(|_| !proposal.objects.is_empty()) {
            // With no rule to react, any change to a source would pass for "no changes".
            let has_namespace = proposal.objects.iter().any(|object| object["kind"] == "Namespace");
            if (self.listed.is_empty() && given.is_empty()) || (has_namespace && self.hides(RuleKind::Cluster)) {
                return Err(format!("--with-objects cannot tell which rules read these objects: {refusal}"));
            }
            self.warnings.push(format!("{refusal}, so what those would do about the objects is not shown"));
        }
        for manifest in proposal.objects.iter_mut().filter(|manifest| manifest["metadata"].is_object()) {
            if manifest["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
                manifest["metadata"]["namespace"] = proposal.namespace.as_str().into();
            }
        }
        let objects = self.apply_all(&given, &proposal.objects).await?;
        let ids = given.iter().map(|it| it.rule.id.text.clone()).collect();
        let edits = Edits { rules, deletions, objects, manifests: proposal.objects, given: ids };
        let Self { lists, installation, rules, warnings, .. } = self;
        let (forecast, _) = Stage { lists, installation, rules, warnings }.play(&edits, &given).await;
        Ok(forecast)
    }

    /// As the API server would store it.
    fn as_applied(&self, mut rule: RuleObject) -> RuleObject {
        let Some(LiveRule { object: stored, .. }) = self.rules.get(&RuleId::of(&rule).text) else {
            rule.metadata.generation = Some(1);
            return rule;
        };
        let mut metadata = stored.metadata.clone();
        metadata.generation = metadata.generation.map(|it| it.saturating_add((rule.spec != stored.spec).into()));
        if rule.approval().is_some() {
            metadata.annotations = rule.metadata.annotations;
        }
        RuleObject { metadata, spec: rule.spec, status: stored.status.clone() }
    }
}

impl Stage<'_> {
    /// `given` are the rules that `edits` applies or deletes, the highest rank first.
    pub(super) async fn play(&mut self, edits: &Edits, given: &[LiveRule]) -> (Forecast, Sandbox) {
        // No write tells the others of a rule that goes without cleaning up, or that gets a lower priority.
        let gives_way = |live: &&LiveRule| {
            let stored = self.rules.get(&live.rule.id.text);
            stored.is_some_and(|stored| stored.rule.rank() > live.rule.rank())
                || edits.deletions.contains_key(&live.rule.id.text)
        };
        let vacated = given.iter().filter(gives_way).flat_map(|live| live.inventory.iter());
        let vacated: BTreeSet<_> = vacated.map(|(at, _)| at.kind.name.clone()).collect();
        // Nor does one tell of a deletion that is under way.
        let kinds: BTreeSet<_> = given.iter().flat_map(LiveRule::locations).map(|at| &at.kind.name).collect();
        let leaving = self.rules.values().filter(|live| live.object.is_deleted() && live.is_running());
        let leaving = leaving.filter(|live| live.locations().any(|at| kinds.contains(&at.kind.name)));
        let mut playing = edits.given.clone();
        playing.extend(leaving.map(|live| live.rule.id.text.clone()));
        loop {
            let (mut rehearsal, sandbox) = self.rehearse(edits, &playing).await;
            let may_react = |rule: &Rule| {
                rule.targets.iter().any(|scope| vacated.contains(&scope.location.kind.name)) || rehearsal.concerns(rule)
            };
            let others = self
                .rules
                .iter()
                .filter(|(id, live)| !playing.contains(*id) && live.is_running() && !live.rule.dry_run);
            let joining: Vec<_> = others.filter(|(_, live)| may_react(&live.rule)).map(|(id, _)| id.clone()).collect();
            if joining.is_empty() {
                self.warnings.extend(playing.iter().filter_map(|id| warning_of_stop(self.rules.get(id)?)));
                let mut labels = std::mem::take(&mut rehearsal.relabellings);
                let mut forecast = self.conclude(rehearsal, &sandbox, edits, given);
                for change in forecast.changes.iter().chain(&forecast.pending_changes) {
                    labels.set(&change.object, &change.path, &change.key, change.new_value.as_ref());
                }
                forecast.selectors = selector_changes(self.lists, labels, &edits.manifests, &mut forecast.notes).await;
                return (forecast, sandbox);
            }
            playing.extend(joining);
        }
    }

    /// These would otherwise pass for "no changes".
    fn unplanned_fleet_changes(&self, given: &[LiveRule], applied: &[Applied]) -> Vec<String> {
        let rules = self.rules.values().chain(given).filter(|live| live.is_running());
        let pairs = rules.flat_map(|live| applied.iter().map(move |secret| (&live.rule, secret)));
        let why = "which plan cannot foresee; the rule may then add, change or remove keys for that cluster";
        let changes = pairs.filter(|(rule, secret)| secret.changes_clusters_of(rule));
        changes
            .map(|(rule, it)| format!("rule {}: the files change how it takes Secret {}, {why}", rule.id, it.after.key))
            .collect()
    }

    fn conclude(&mut self, mut rehearsal: Rehearsal, sandbox: &Sandbox, edits: &Edits, given: &[LiveRule]) -> Forecast {
        let mut forecast = Forecast { has_planned: given.is_empty(), ..Forecast::default() };
        let others = self.rules.values().filter(|live| !edits.given.contains(&live.rule.id.text));
        for live in given.iter().chain(others) {
            let rule = &live.rule;
            let Some(account) = rehearsal.accounts.remove(&rule.id.text) else { continue };
            if edits.given.contains(&rule.id.text) {
                let deletion = edits.deletions.get(&rule.id.text);
                let view = sandbox.view(&rule.id.text).filter(|_| deletion.is_none());
                forecast.summarize(rule, view, &account, deletion);
            } else if let Some(obstacle) = account.obstacles.first() {
                self.warnings
                    .push(format!("rule {} may react to these changes in ways not shown: {obstacle}", rule.id));
            }
            if let Some(held) = account.held {
                let message = describe_forecast(rule, &held);
                forecast.holds.push(ExpectedHold { rule: rule.id.text.clone(), targets: held.targets, message });
            }
            forecast.problems.extend(account.problems);
            forecast.pending_changes.extend(account.pending);
        }
        forecast.changes = rehearsal.changes.into_values().collect();
        forecast.summary = KeySummary::of(forecast.changes.iter().chain(&forecast.pending_changes));
        if !forecast.has_planned && !forecast.errors.is_empty() {
            self.warnings.clear();
        }
        forecast.errors.extend(self.unplanned_fleet_changes(given, &edits.objects));
        if !rehearsal.is_at_rest {
            forecast.errors.insert("these rules never come to rest: they keep undoing each other's changes".to_owned());
        }
        forecast
    }
}

impl Forecast {
    fn summarize(&mut self, rule: &Rule, view: Option<&RuleView>, account: &Account, deletion: Option<&Deletion>) {
        let &Account { matched, without_source, .. } = account;
        if matched > 0 && matched == without_source && rule.missing_source_policy == MissingSourcePolicy::Report {
            let message = NO_SOURCES_MESSAGE.to_owned();
            self.problems.push(Problem::new(rule, None, Note::of_target(Reason::NoSources, message)));
        }
        self.errors.extend(account.obstacles.iter().map(|obstacle| format!("rule {}: {obstacle}", rule.id)));
        self.has_planned |= account.could_plan;
        self.rules.push(RuleSummary {
            rule: rule.id.text.clone(),
            suspended: rule.suspend,
            deleted: deletion.is_some(),
            keeps_keys: deletion.and_then(|deletion| deletion.keeps_keys),
            incomplete: !account.obstacles.is_empty(),
            matched,
            without_source,
            adopted_keys: Some(account.adopted.len()).filter(|keys| *keys > 0),
            skipped_keys: account.remarks.iter().flat_map(|remarks| remarks.skipped.iter().cloned()).collect(),
            warnings: view.map(|view| warnings(view, &account.remarks)).unwrap_or_default(),
            held: account.held.as_ref().map(|held| held.targets),
        });
    }
}

fn warnings(view: &RuleView, remarks: &BTreeSet<Remarks>) -> Vec<String> {
    let readable = view.sets.iter().filter(|set| set.phase == Phase::Working(None));
    let witnesses: Vec<_> = readable.map(|set| Witnesses::find(view.rule(), set)).collect();
    let gives = |probe| witnesses.iter().any(|witnesses| witnesses.gives(probe));
    // The objects that a `where` does not select have no outcome.
    let mut of_conditions = Remarks::default();
    for set in view.sets.iter().filter(|_| view.rule().targets.iter().any(|scope| scope.condition.is_some())) {
        for object in set.targets.objects().within(None) {
            let evaluations = Evaluations::default();
            for scope in set.matching(object).into_iter().flatten() {
                // Only what it leaves in `evaluations` is of use.
                let _ = scope.meets_condition(object, &evaluations);
            }
            of_conditions.yields = of_conditions.yields.and(evaluations.yields());
        }
    }
    view.rule().warnings(gives, remarks.iter().chain([&of_conditions]))
}
