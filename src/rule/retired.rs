//! Which keys `remove` may list.

use super::{Mapping, syntax};
use crate::{
    api::{MAX_REMOVED, is_off_limits},
    object::Path,
};

/// `reads` are the paths by which the rule selects and pairs a target, and those that its expressions read there.
pub(super) fn check_retired(reads: &[Path], mapping: &Mapping) -> Result<(), String> {
    if mapping.retired.len() > MAX_REMOVED {
        return Err(format!("can have at most {MAX_REMOVED} keys"));
    }
    let map = &mapping.footprint.destination.path;
    for key in &mapping.retired {
        let (valid, path) =
            (if map == Path::labels() { syntax::label_key(key) } else { syntax::annotation_key(key) }, map.child(key));
        let why = match valid {
            Err(_) if key.contains('*') => "it takes whole keys, and no pattern",
            Err(why) => why,
            Ok(()) if is_off_limits(key) => "this key is never written by a rule",
            Ok(()) if mapping.footprint.keys.in_full().any(|written| **written == **key) => "the rule also writes it",
            Ok(()) if reads.iter().any(|read| read.contains(&path)) => {
                "the rule reads it on the same object, so removing it would undo the rule's own work; use a second rule"
            }
            Ok(()) => continue,
        };
        return Err(format!("{key:?}: {why}"));
    }
    Ok(())
}
