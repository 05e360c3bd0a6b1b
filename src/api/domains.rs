//! Whose a key is, by its prefix.

use super::GROUP;
use crate::object::WHOLE_OBJECT_KEYS;

/// Whether no mapping or expression may read or write the key, however it asks.
pub fn is_off_limits(key: &str) -> bool {
    WHOLE_OBJECT_KEYS.contains(&key) || is_under(key, &[GROUP])
}

/// Case is ignored, because the prefix of an annotation may have any.
pub fn is_under(key: &str, domains: &[impl AsRef<str>]) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return false };
    domains.iter().map(AsRef::as_ref).any(|domain| {
        let parts = prefix.len().checked_sub(domain.len()).and_then(|at| prefix.split_at_checked(at));
        parts.is_some_and(|(sub, rest)| rest.eq_ignore_ascii_case(domain) && (sub.is_empty() || sub.ends_with('.')))
    })
}
