//! The entries of a forecast. The types are part of the JSON output of `plan`.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{
    api::{ALLOW_ROLLOUT, Action, ObjectRef},
    object::Str,
    plan::{Decision, Note},
    rule::{Origin, Rule},
    view::{Planned, TargetSet},
};

pub const MAX_EXAMPLES: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub object: ObjectRef,
    pub path: Str,
    pub key: Str,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_value: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_value: Option<Str>,
    /// The new value is the default, so the change counts as a removal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub falls_back: bool,
    #[serde(skip)]
    pub(super) is_default: bool,
    pub rule: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<Delay>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Delay {
    Approval,
    DryRun,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    /// None for a problem of the whole rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Str>,
    pub rule: Str,
    pub reason: String,
    pub message: String,
}

/// What one rule does to one key, on all objects.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeySummary {
    pub rule: Str,
    pub path: Str,
    pub key: Str,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<Delay>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub falls_back: bool,
    pub count: usize,
    pub examples: Vec<ObjectRef>,
}

impl KeySummary {
    pub(super) fn of<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<Self> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Change { object, rule, action, path, key, waits_for, falls_back, .. } in changes {
            groups.entry((rule, *action, path, key, *waits_for, *falls_back)).or_default().push(object);
        }
        let summaries = groups.into_iter().map(|((rule, action, path, key, waits_for, falls_back), objects)| Self {
            rule: rule.clone(),
            path: path.clone(),
            key: key.clone(),
            action,
            waits_for,
            falls_back,
            count: objects.len(),
            examples: objects.into_iter().take(MAX_EXAMPLES).cloned().collect(),
        });
        summaries.collect()
    }

    /// An approval that is used up goes too, but nothing is lost with it.
    pub fn is_removal(&self) -> bool {
        self.falls_back || (self.action == Action::Remove && *self.key != *ALLOW_ROLLOUT)
    }
}

impl Change {
    pub(super) fn of(rule: &Rule, set: &TargetSet, planned: &Planned, decision: &Decision, action: Action) -> Self {
        let wanted = decision.wanted.as_ref().filter(|_| action != Action::Remove);
        let is_copied = wanted.is_some_and(|(_, origin)| is_from_source(origin));
        let is_default = wanted.is_some_and(|(_, origin)| *origin == Origin::Default);
        let replaces_anothers_value = decision.is_offered_to_us && action == Action::Change;
        Self {
            old_value: decision.current.clone(),
            falls_back: decision.falls_back || (is_default && replaces_anothers_value),
            is_default,
            new_value: wanted.map(|(value, _)| value.clone()),
            source: planned.source(rule, set).filter(|_| is_copied),
            ..Self::new(rule, set.location.object(&planned.target.key), &decision.path, &decision.key, action)
        }
    }

    pub(super) fn new(rule: &Rule, object: ObjectRef, path: &Str, key: &Str, action: Action) -> Self {
        let (path, key, rule) = (path.clone(), key.clone(), rule.id.text.clone());
        Self {
            object,
            path,
            key,
            action,
            old_value: None,
            new_value: None,
            falls_back: false,
            is_default: false,
            rule,
            source: None,
            waits_for: None,
        }
    }
}

pub(super) fn is_from_source(origin: &Origin) -> bool {
    !matches!(origin, Origin::Rule | Origin::Default)
}

impl Problem {
    pub(super) fn new(rule: &Rule, object: Option<ObjectRef>, Note { reason, path, key, message }: Note) -> Self {
        Self { object, path, key, rule: rule.id.text.clone(), reason: reason.to_string(), message }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = [self.object.as_ref().map(ToString::to_string), self.path.as_deref().map(str::to_owned)];
        let place: Vec<_> =
            place.into_iter().flatten().chain(self.key.as_ref().map(|key| format!("{key:.320}"))).collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        write!(f, "{}: {}", self.reason, self.message)
    }
}
