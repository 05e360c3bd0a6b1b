//! The objects whose labels change, and what that does to one selector.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    api::ObjectRef,
    object::{Entries, GroupKind, Path, Snapshot, Str, json},
    rule::{Location, SecretKey},
};

/// Something as it is, and as it would be.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Both<T> {
    pub before: T,
    pub after: T,
}

impl<T> Both<T> {
    pub fn map<'a, U>(&'a self, of: impl Fn(&'a T) -> U) -> Both<U> {
        Both { before: of(&self.before), after: of(&self.after) }
    }

    pub fn zip<'a, U>(&'a self, other: &'a Both<U>) -> Both<(&'a T, &'a U)> {
        Both { before: (&self.before, &other.before), after: (&self.after, &other.after) }
    }
}

impl Both<bool> {
    /// What one selector loses or gains, but for what those that do the same job keep, or had already.
    pub fn unless(&self, any: &Self) -> Self {
        Self { before: self.before && !any.after, after: self.after && !any.before }
    }
}

pub(super) struct Subject {
    pub object: ObjectRef,
    pub cluster: Option<SecretKey>,
    /// That of what gets the labels. For a workload's template, it is Pod.
    pub kind: GroupKind,
    pub labels: Both<Entries>,
}

/// By object, and by the path of its labels.
#[derive(Default)]
pub struct Relabellings(BTreeMap<(ObjectRef, Str), Subject>);

/// Part of the JSON output of `plan`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SelectorChange {
    /// The one that selects.
    pub object: ObjectRef,
    pub field: String,
    pub loses: Vec<ObjectRef>,
    pub gains: Vec<ObjectRef>,
}

impl Relabellings {
    /// Takes the labels at `path` as they are before any change, unless they are known. Other maps are passed over.
    pub fn know(&mut self, at: &Location, object: &Snapshot, path: &Str) {
        let (kind, labels) = if path == Path::labels().text() {
            (at.kind.name.clone(), object.labels.clone())
        } else if matches!(&*at.kind.name.group, "apps" | "batch") && path.ends_with(".template.metadata.labels") {
            let entries = object.body.get(path).and_then(|labels| json::entries(labels)).into_iter().flatten();
            (GroupKind::new("v1", "Pod"), entries.filter_map(|(key, value)| Some((key, value?))).collect())
        } else {
            return;
        };
        let (object, labels) = (at.object(&object.key), Both { before: labels.clone(), after: labels });
        let subject = Subject { object: object.clone(), cluster: at.cluster.clone(), kind, labels };
        self.0.entry((object, path.clone())).or_insert(subject);
    }

    /// For an object whose manifest is applied.
    pub fn replace(&mut self, at: &Location, before: &Snapshot, after: &Snapshot) {
        self.know(at, before, Path::labels().text());
        if let Some(subject) = self.0.get_mut(&(at.object(&before.key), Path::labels().text().clone())) {
            subject.labels.after = after.labels.clone();
        }
    }

    pub fn set(&mut self, object: &ObjectRef, path: &Str, key: &Str, value: Option<&Str>) {
        if let Some(subject) = self.0.get_mut(&(object.clone(), path.clone())) {
            subject.labels.after = subject.labels.after.with(key, value);
        }
    }

    pub(super) fn into_changed(self) -> impl Iterator<Item = Subject> {
        self.0.into_values().filter(|subject| subject.labels.before != subject.labels.after)
    }
}

impl SelectorChange {
    /// `None` if it keeps all its objects, and gets no new one.
    pub(super) fn of<'a>(
        object: &ObjectRef,
        field: &str,
        subjects: impl IntoIterator<Item = &'a Subject>,
        selects: impl Fn(&Subject) -> Both<bool>,
    ) -> Option<Self> {
        let (mut loses, mut gains) = (Vec::new(), Vec::new());
        for subject in subjects {
            match selects(subject) {
                Both { before: true, after: false } => loses.push(subject.object.clone()),
                Both { before: false, after: true } => gains.push(subject.object.clone()),
                _ => {}
            }
        }
        let has_changed = !(loses.is_empty() && gains.is_empty());
        has_changed.then(|| Self { object: object.clone(), field: field.to_owned(), loses, gains })
    }
}
