//! The names of the keys in an object's last applied manifest. Its values are never kept: it may have a Secret's data.

use std::sync::{Arc, LazyLock};

use super::{Claim, Path, intern::Pool, json};

pub(super) static DECLARED: Pool<Arc<[Claim]>> = Pool::new();

/// The keys that `manifest` lists in any of `maps`.
pub(super) fn keys<'a>(manifest: Option<&str>, name: &str, maps: impl Iterator<Item = &'a Path>) -> Arc<[Claim]> {
    static NAME: LazyLock<Path> = LazyLock::new(|| Path::of(&["metadata", "name"]));
    let Some(root) = manifest.and_then(json::members) else { return Arc::default() };
    // Some controllers copy the annotation from an object to those that they make of it.
    let named = json::descend(&root, &NAME).and_then(|name| json::scalar(&name).ok().flatten());
    if named.is_some_and(|named| !named.is_empty() && *named != *name) {
        return Arc::default();
    }
    let mut claims = Vec::new();
    for map in maps {
        let Some(text) = json::descend(&root, map) else { continue };
        for (key, value) in json::members(&text).into_iter().flatten() {
            // A null deletes the key.
            if value.get() != "null" {
                claims.push(Claim::shared(map, &["f:", &key].concat()));
            }
        }
    }
    claims.sort();
    DECLARED.share(claims.as_slice())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_of_the_objects_own_manifest_are_declared() {
        for (manifest, expected) in [
            (r#"{"metadata":{"name":"a","labels":{"y":"1","x":""}},"data":{"z":"1"}}"#, &["x", "y"][..]),
            (r#"{"metadata":{"labels":{"x":null,"y":"1"}}}"#, &["y"]),
            (r#"{"metadata":{"name":"other","labels":{"x":"1"}}}"#, &[]),
            (r#"{"metadata":{"labels":["x"]}}"#, &[]),
            (r#"{"metadata":"#, &[]),
            ("", &[]),
        ] {
            let claims = keys(Some(manifest), "a", [Path::labels()].into_iter());
            assert_eq!(claims.iter().filter_map(Claim::key).collect::<Vec<_>>(), expected, "{manifest}");
        }
    }
}
