use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{
    object::{Entries, GroupKind, Path, Reached, Snapshot, Str},
    rule::Selector,
};

/// The hash of something that objects are looked up by. Hashes can collide, so a lookup gives candidates to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

impl Term {
    /// Every object has it.
    pub const ANY: Self = Self(0);

    fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn name(name: &str) -> Self {
        Self::of(('n', name))
    }

    pub fn owner(kind: &GroupKind, name: &str) -> Self {
        Self::of(('o', kind, name))
    }

    pub fn rule(id: &str) -> Self {
        Self::of(('r', id))
    }

    pub fn fields(values: &[Str]) -> Self {
        Self::of(('f', values))
    }

    fn label(key: &str, value: Option<&str>) -> Self {
        Self::of(('l', key, value))
    }

    pub fn of_labels(labels: &Entries) -> impl Iterator<Item = Self> {
        let terms = labels.iter().flat_map(|(key, value)| [Self::label(key, None), Self::label(key, Some(value))]);
        terms.chain([Self::ANY])
    }

    /// Alternative lists of terms. Whatever the selector selects has a term of each list.
    pub fn of_selector(selector: &Selector) -> impl Iterator<Item = Vec<Self>> {
        selector.required().map(|(key, values)| match values {
            [] => vec![Self::label(key, None)],
            values => values.iter().map(|value| Self::label(key, Some(value))).collect(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Name,
    Owners,
    Fields(Vec<Path>),
    /// Finds an object by the labels that its `spec.selector` selects.
    Selector,
}

impl Index {
    /// Alternative lists of terms. The object may be filed under any one of the lists.
    pub fn alternatives(&self, object: &Snapshot) -> Vec<Vec<Term>> {
        match self {
            Self::Name => vec![vec![Term::name(object.key.name())]],
            Self::Owners => vec![object.owners.iter().map(|owner| Term::owner(&owner.kind, &owner.name)).collect()],
            Self::Fields(paths) => {
                vec![Reached::from(object).combinations(paths).iter().map(|values| Term::fields(values)).collect()]
            }
            Self::Selector => {
                let Some(selector) = Selector::of_source(object) else { return Vec::new() };
                let required: Vec<_> = Term::of_selector(&selector).collect();
                if required.is_empty() { vec![vec![Term::ANY]] } else { required }
            }
        }
    }
}
