//! One run of the engine on a proposal.
//!
//! As in the cluster, the engine first knows the rules and objects as they are, and then meets the change. Each hold
//! that the change leads to is noted and approved, so that all of its consequences show.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    changes::{Change, Delay, Problem},
    lists::Lists,
    manifests::{Applied, is_between},
    proposal::Deletion,
    sandbox::Sandbox,
    selectors::Relabellings,
};
use crate::{
    api::{ALLOW_ROLLOUT, APPROVE, Action, ObjectRef, RuleObject},
    cluster::{Patch, PatchKind},
    engine::{Engine, PendingWrite},
    limits::Held,
    memory::Request,
    object::{Path, Snapshot, Str},
    plan::Decision,
    rule::{ByLoss, Installation, Location, Remarks, Rule, Scope},
    view::{LiveRule, Mode, Paired, Phase, Planned, RuleView, TargetSet},
};

/// What the files and the flags do to the cluster.
#[derive(Default)]
pub(super) struct Edits {
    pub rules: Vec<RuleObject>,
    pub deletions: BTreeMap<Str, Deletion>,
    pub objects: Vec<Applied>,
    /// What `objects` was made from, with the kinds that no rule is about.
    pub manifests: Vec<Value>,
    /// The ids of the rules that are applied or deleted.
    pub given: BTreeSet<Str>,
}

/// What one rule has to say, once nothing more is written.
#[derive(Default)]
pub(super) struct Account {
    pub obstacles: Vec<String>,
    pub could_plan: bool,
    pub matched: usize,
    pub without_source: usize,
    pub remarks: BTreeSet<Remarks>,
    pub problems: Vec<Problem>,
    pub pending: Vec<Change>,
    /// By uid, path and key: those that have the wanted value already, and are taken over by `adopt`.
    pub adopted: BTreeSet<(Box<str>, Str, Str)>,
    pub held: Option<Held>,
}

#[derive(Default)]
pub(super) struct Rehearsal {
    pub accounts: BTreeMap<Str, Account>,
    /// By object, path and key: from the first value to the last.
    pub changes: BTreeMap<(ObjectRef, Str, Str), Change>,
    pub is_at_rest: bool,
    pub relabellings: Relabellings,
    /// Each object before and after a write, or its manifest.
    touched: Vec<(Location, [Arc<Snapshot>; 2])>,
}

/// What the rules that only react would report or do without the proposal. It is no part of the plan.
#[derive(Default)]
struct Standing {
    problems: BTreeSet<Problem>,
    changes: BTreeSet<Change>,
    holds: BTreeMap<Str, ByLoss<i64>>,
}

/// The rules and objects that edits are tried on.
pub(super) struct Stage<'a> {
    pub lists: &'a mut Lists,
    pub installation: &'a Installation,
    /// By id.
    pub rules: &'a BTreeMap<Str, LiveRule>,
    pub warnings: &'a mut Vec<String>,
}

impl Stage<'_> {
    /// Only the rules of `playing` run.
    pub(super) async fn rehearse(&mut self, edits: &Edits, playing: &BTreeSet<Str>) -> (Rehearsal, Sandbox) {
        let chosen = playing.iter().map(|id| (id.clone(), None)).collect();
        let mut sandbox = Sandbox::new(self.installation, self.rules.values().map(|live| &live.object), chosen);
        sandbox.catch_up(self.lists).await;
        let standing = Standing::of(&sandbox, playing.difference(&edits.given));

        edits.rules.iter().for_each(|rule| sandbox.put_rule(rule));
        for deletion in edits.deletions.values() {
            sandbox.put_rule(&deletion.object);
            let _ = sandbox.write_rule(&deletion.object, &Request::Delete);
        }
        sandbox.load(self.lists).await;
        let mut rehearsal = Rehearsal::default();
        for applied in &edits.objects {
            sandbox.put_object(&applied.location.kind, &applied.after.key, &applied.json);
            if let Some(before) = &applied.before {
                rehearsal.relabellings.replace(&applied.location, before, &applied.after);
            }
            if applied.is_changed {
                let before = applied.before.as_ref().unwrap_or(&applied.after);
                rehearsal.touched.push((applied.location.clone(), [before.clone(), applied.after.clone()]));
            }
        }
        sandbox.catch_up(self.lists).await;

        // A deleted rule has no view in the end.
        for id in playing {
            rehearsal.accounts.insert(id.clone(), sandbox.view(id).map(Account::new).unwrap_or_default());
        }
        loop {
            rehearsal.is_at_rest =
                sandbox.rest(self.lists, &mut |engine, write| rehearsal.written(engine, write)).await;
            if !rehearsal.is_at_rest {
                break;
            }
            let has_approved = rehearsal.approve_holds(&mut sandbox, &standing);
            if !has_approved {
                break;
            }
        }
        rehearsal.conclude(&sandbox, &standing);
        (rehearsal, sandbox)
    }
}

impl Standing {
    fn of<'a>(sandbox: &Sandbox, rules: impl Iterator<Item = &'a Str>) -> Self {
        let mut standing = Self::default();
        for view in rules.filter_map(|id| sandbox.view(id)) {
            let rule = view.rule();
            if let Some(hold) = &view.live.object.status.hold {
                standing.holds.insert(rule.id.text.clone(), Held::of(hold).targets);
            }
            for (set, planned) in plans(sandbox, view) {
                standing.problems.extend(problems(rule, set, &planned));
                standing.changes.extend(pending(rule, set, &planned));
                let decisions = planned.plan.decisions.iter();
                standing
                    .changes
                    .extend(decisions.filter_map(|it| Some(Change::of(rule, set, &planned, it, it.change?))));
            }
        }
        standing
    }
}

impl Account {
    fn new(view: &RuleView) -> Self {
        let is_empty_fleet = view.sets.is_empty() && !view.roster.is_empty() && view.roster.readiness().is_ok();
        let is_readable = |set: &TargetSet| {
            !matches!(set.phase, Phase::Halted(_)) && (set.phase.condition().is_none() || set.has_spread_sources())
        };
        Self {
            obstacles: view.obstacles().collect(),
            could_plan: is_empty_fleet || view.sets.iter().any(is_readable),
            ..Self::default()
        }
    }

    fn note_adoptions(&mut self, rule: &Rule, planned: &Planned) {
        let is_adopted = |it: &&Decision| {
            !rule.adopt.is_empty() && !it.is_owned() && it.owned_after.is_some() && it.change.is_none()
        };
        let adopted = planned.plan.decisions.iter().filter(is_adopted);
        self.adopted.extend(adopted.map(|it| (planned.target.uid.clone(), it.path.clone(), it.key.clone())));
    }
}

impl Rehearsal {
    fn written(&mut self, engine: &Engine, write: &PendingWrite) {
        let Some((_, set)) = engine.rules().set(write.set()) else { return };
        let PendingWrite { rule, planned, .. } = write;
        self.accounts.entry(rule.id.text.clone()).or_default().note_adoptions(rule, planned);
        for decision in planned.plan.written(&set.slots, &write.write) {
            if let Some(action) = decision.change {
                self.relabellings.know(&set.location, &planned.target, &decision.path);
                self.note(Change::of(rule, set, planned, decision, action));
            }
        }
        let before = planned.target.clone();
        let after = set.target(&before.key).unwrap_or_else(|| before.clone());
        if let (Some(approval), None) = (before.annotations.get(ALLOW_ROLLOUT), after.annotations.get(ALLOW_ROLLOUT)) {
            let object = set.location.object(&before.key);
            let removal = Change::new(rule, object, Path::annotations().text(), &ALLOW_ROLLOUT.into(), Action::Remove);
            self.note(Change { old_value: Some(approval.clone()), ..removal });
        }
        self.touched.push((set.location.clone(), [before, after]));
    }

    /// Makes one change of two to the same key, such as a removal and the next owner's addition.
    fn note(&mut self, mut change: Change) {
        let entry = (change.object.clone(), change.path.clone(), change.key.clone());
        if let Some(earlier) = self.changes.remove(&entry) {
            change.falls_back |= change.is_default && earlier.action == Action::Remove;
            change.old_value = earlier.old_value;
            change.action = match (&change.old_value, &change.new_value) {
                (old, new) if old == new => return,
                (None, _) => Action::Add,
                (_, None) => Action::Remove,
                _ => Action::Change,
            };
        }
        self.changes.insert(entry, change);
    }

    /// Returns whether there was one.
    fn approve_holds(&mut self, sandbox: &mut Sandbox, standing: &Standing) -> bool {
        let mut has_approved = false;
        for (id, account) in &mut self.accounts {
            let Some(live) = sandbox.view(id).map(|view| view.live.clone()).filter(|live| live.is_running()) else {
                continue;
            };
            let limits = sandbox.engine.limit_status(id);
            if live.rule.dry_run {
                account.held = limits.forecast;
            } else if let Some(hold) =
                limits.hold.filter(|hold| !hold.approved && live.object.approval() != Some(&hold.id))
                && standing.holds.get(id) != Some(&Held::of(&hold).targets)
            {
                account.held.get_or_insert(Held::of(&hold));
                let body = json!({"metadata": {"annotations": {APPROVE: hold.id}}});
                let approval =
                    Request::Patch(Patch { manager: "metasync-approve".into(), kind: PatchKind::Merge, body });
                has_approved |= sandbox.write_rule(&live.object, &approval).is_ok();
            }
        }
        has_approved
    }

    fn conclude(&mut self, sandbox: &Sandbox, standing: &Standing) {
        self.changes.retain(|_, change| !standing.changes.contains(change));
        for (id, account) in &mut self.accounts {
            let Some(view) = sandbox.view(id) else { continue };
            let rule = view.rule();
            for (set, planned) in plans(sandbox, view) {
                account.matched += usize::from(planned.pairing != Paired::Unmatched);
                account.without_source += usize::from(planned.pairing == Paired::NoSource);
                account.problems.extend(problems(rule, set, &planned).filter(|it| !standing.problems.contains(it)));
                for change in pending(rule, set, &planned).filter(|it| !standing.changes.contains(it)) {
                    self.relabellings.know(&set.location, &planned.target, &change.path);
                    account.pending.push(change);
                }
                account.note_adoptions(rule, &planned);
                account.remarks.insert(planned.remarks);
            }
        }
    }

    /// Whether the rule may read or write something that has changed.
    pub fn concerns(&self, rule: &Rule) -> bool {
        self.touched.iter().any(|(at, versions)| {
            let is_between = is_between(rule, &at.kind);
            let reads = |scope: &Scope| {
                let is_there = scope.location.cluster == at.cluster || (scope.fleet.is_some() && at.cluster.is_some());
                let selects = scope.location.kind.name == at.kind.name && versions.iter().any(|it| scope.selects(it));
                is_there && (selects || is_between || (scope.needs_namespaces() && at.kind.name.is("", "Namespace")))
            };
            rule.targets.iter().chain(&rule.source).any(reads)
        })
    }
}

fn plans<'a>(sandbox: &'a Sandbox, view: &'a RuleView) -> impl Iterator<Item = (&'a TargetSet, Planned)> {
    let rules = sandbox.engine.rules();
    view.plans(&rules.rivals, Mode::DryRun { views: &rules.views })
}

fn problems(rule: &Rule, set: &TargetSet, planned: &Planned) -> impl Iterator<Item = Problem> {
    planned.plan.problems().map(|note| Problem::new(rule, Some(set.location.object(&planned.target.key)), note))
}

fn pending(rule: &Rule, set: &TargetSet, planned: &Planned) -> impl Iterator<Item = Change> {
    planned.plan.decisions.iter().filter_map(|decision| {
        let dry_run = decision.change.filter(|_| rule.dry_run).map(|action| (action, Delay::DryRun));
        let (action, delay) = dry_run.or(decision.pending.map(|(action, _)| (action, Delay::Approval)))?;
        Some(Change { waits_for: Some(delay), ..Change::of(rule, set, planned, decision, action) })
    })
}
