//! What a write does to a target, and why, for the change log.

use serde_json::json;

use crate::{
    api::Action,
    object::{Path, Str},
    plan::{Decision, Verdict, Write},
    scheduler::Cause,
    view::{Paired, Planned, RuleView, TargetSet},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeCause {
    RuleDeleted,
    TargetUnselected,
    /// The rule lists the key under `remove`.
    KeyRetired,
    /// The rule no longer writes the key.
    RuleChanged,
    SourceGone,
    SourceChanged,
    /// The rule was created or edited, or the operator has started.
    RuleApplied,
    Repair,
    TargetChanged,
    /// Only the record or the field manager changes.
    RecordOnly,
}

/// Each list is of paths, with commas between them.
pub struct ChangeEntry {
    pub object: String,
    pub source: String,
    pub cause: ChangeCause,
    pub added: String,
    pub changed: String,
    pub removed: String,
    /// As JSON, and only if the operator is asked to log them.
    pub values: Option<String>,
}

impl ChangeEntry {
    pub(super) fn new(
        view: &RuleView,
        set: &TargetSet,
        planned: &Planned,
        write: &Write,
        cause: Cause,
        is_repair: bool,
    ) -> Self {
        let (rule, is_deleted) = (view.rule(), view.live.object.is_deleted());
        let written = || planned.plan.written(&set.slots, write);
        let cause_of = |decision: &Decision| match (decision.change, planned.pairing, cause) {
            (Some(Action::Remove), ..) if is_deleted => ChangeCause::RuleDeleted,
            (Some(Action::Remove), ..) if decision.verdict == Verdict::Retired => ChangeCause::KeyRetired,
            (Some(Action::Remove), Paired::Unmatched, _) => ChangeCause::TargetUnselected,
            (Some(Action::Remove), ..) if !decision.is_still_written(&set.slots) => ChangeCause::RuleChanged,
            (Some(Action::Remove), Paired::NoSource, _) => ChangeCause::SourceGone,
            (Some(Action::Remove), _, Cause::Pass) => ChangeCause::RuleApplied,
            (Some(Action::Remove), ..) => ChangeCause::SourceChanged,
            _ if is_repair => ChangeCause::Repair,
            (.., Cause::Source(_)) => ChangeCause::SourceChanged,
            (.., Cause::Pass) => ChangeCause::RuleApplied,
            (.., Cause::Target(_)) => ChangeCause::TargetChanged,
        };
        let keys = |action| {
            let keys = written().filter(|decision| decision.change == Some(action));
            keys.map(|decision| key_path(&decision.path, &decision.key)).collect::<Vec<_>>().join(",")
        };
        let source = match planned.source(rule, set) {
            Some(source) => source.to_string(),
            None if planned.sources.is_empty() => String::new(),
            None => format!("{} sources", planned.sources.len()),
        };
        Self {
            object: set.location.object(&planned.target.key).to_string(),
            source,
            cause: written().map(cause_of).min().unwrap_or(ChangeCause::RecordOnly),
            added: keys(Action::Add),
            changed: keys(Action::Change),
            removed: keys(Action::Remove),
            values: rule.logs_values.then(|| values(set, planned, written())),
        }
    }
}

fn values<'a>(set: &TargetSet, planned: &Planned, written: impl Iterator<Item = &'a Decision>) -> String {
    let keys = written.filter(|decision| decision.change.is_some()).map(|decision| {
        let new = decision.wanted.as_ref().filter(|_| decision.change != Some(Action::Remove)).map(|(value, _)| value);
        let is_taken = decision.current.is_some() && !decision.is_owned();
        json!({"path": decision.path, "key": decision.key, "old": decision.current, "new": new, "taken": is_taken})
    });
    let object = set.location.object(&planned.target.key);
    json!({"object": object, "uid": planned.target.uid, "keys": keys.collect::<Vec<_>>()}).to_string()
}

fn key_path(map: &Str, key: &str) -> String {
    let mut text = map.to_string();
    Path::push_key(&mut text, key);
    text
}
