//! Sets of short digests, by which a status names targets, keys and values without showing them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;

use crate::object::record;

pub(super) type Digests = BTreeSet<u32>;

/// The most that one list in a status has, which is 53 KB. Further targets are known only by their number.
pub(super) const MAX_LISTED: usize = 10_000;

pub(super) fn digest(text: &str) -> u32 {
    shorten(record::digest(text))
}

pub(super) fn shorten(digest: u64) -> u32 {
    u32::try_from(digest >> 32).unwrap_or_default()
}

pub(super) fn read(stored: Option<&ByteString>) -> Digests {
    let (digests, _) = stored.map_or(&[][..], |bytes| &bytes.0).as_chunks();
    digests.iter().take(MAX_LISTED).copied().map(u32::from_be_bytes).collect()
}

pub(super) fn store(digests: &Digests, most: usize) -> Option<ByteString> {
    let bytes: Vec<_> = digests.iter().take(most).flat_map(|digest| digest.to_be_bytes()).collect();
    (!bytes.is_empty()).then_some(ByteString(bytes))
}

/// By target. A target is stored with all of its digests or not at all.
pub(super) type Pairs = BTreeMap<u32, Digests>;

pub(super) fn read_pairs(stored: Option<&ByteString>) -> Pairs {
    let (digests, _) = stored.map_or(&[][..], |bytes| &bytes.0).as_chunks();
    let mut pairs = Pairs::new();
    for [target, digest] in digests.as_chunks().0.iter().take(MAX_LISTED / 2) {
        pairs.entry(u32::from_be_bytes(*target)).or_default().insert(u32::from_be_bytes(*digest));
    }
    pairs
}

pub(super) fn store_pairs(pairs: &Pairs) -> Option<ByteString> {
    let mut flat = Vec::new();
    for (target, digests) in pairs {
        if flat.len() + 2 * digests.len() <= MAX_LISTED {
            flat.extend(digests.iter().flat_map(|digest| [*target, *digest]));
        }
    }
    (!flat.is_empty()).then(|| ByteString(flat.into_iter().flat_map(u32::to_be_bytes).collect()))
}

/// Some targets, of which a status may have named only a part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Targets {
    pub listed: Digests,
    pub unlisted: i64,
}

impl Targets {
    /// A status can hold any number.
    pub fn read(count: i64, stored: Option<&ByteString>) -> Self {
        let listed = read(stored);
        Self { unlisted: (count.clamp(0, u32::MAX.into()) - number(listed.len())).max(0), listed }
    }

    pub fn count(&self) -> i64 {
        number(self.listed.len()) + self.unlisted
    }
}

pub(super) fn number(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
