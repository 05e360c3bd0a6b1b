use std::sync::Arc;

use super::{Str, intern_list};

/// An immutable string map, sorted by key and cheap to clone. The keys lie apart from the values, because objects that
/// differ in a value mostly have the same keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entries {
    keys: Arc<[Str]>,
    values: Arc<[Str]>,
}

impl Entries {
    /// Like `collect`, for maps that many objects are likely to have in common.
    pub fn shared(entries: impl IntoIterator<Item = (Str, Str)>) -> Self {
        let (keys, values) = sorted(entries);
        Self { keys: intern_list(&keys), values: intern_list(&values) }
    }

    /// The same where only the keys are.
    pub fn with_shared_keys(entries: impl IntoIterator<Item = (Str, Str)>) -> Self {
        let (keys, values) = sorted(entries);
        if keys.is_empty() { Self::default() } else { Self { keys: intern_list(&keys), values: values.into() } }
    }

    pub fn get(&self, key: &str) -> Option<&Str> {
        self.values.get(self.keys.binary_search_by(|candidate| (**candidate).cmp(key)).ok()?)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Str)> {
        self.keys.iter().zip(self.values.iter())
    }

    /// The size as the API server counts it against the limit on annotations.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// A copy in which `key` has `value`, or is absent.
    pub fn with(&self, key: &Str, value: Option<&Str>) -> Self {
        self.with_all(&[(key, value)])
    }

    /// The same for several keys.
    pub fn with_all(&self, changes: &[(&Str, Option<&Str>)]) -> Self {
        let mut entries: Vec<_> =
            changes.iter().copied().chain(self.iter().map(|(key, value)| (key, Some(value)))).collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.dedup_by_key(|(key, _)| *key);
        entries.into_iter().filter_map(|(key, value)| Some((key.clone(), value?.clone()))).collect()
    }
}

/// Of a repeated key, the first entry counts.
fn sorted(entries: impl IntoIterator<Item = (Str, Str)>) -> (Vec<Str>, Vec<Str>) {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|later, first| later.0 == first.0);
    entries.into_iter().unzip()
}

impl FromIterator<(Str, Str)> for Entries {
    fn from_iter<I: IntoIterator<Item = (Str, Str)>>(entries: I) -> Self {
        let (keys, values) = sorted(entries);
        if keys.is_empty() { Self::default() } else { Self { keys: keys.into(), values: values.into() } }
    }
}
