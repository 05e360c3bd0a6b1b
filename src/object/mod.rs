//! What is kept of a Kubernetes object.
//!
//! A [`Snapshot`] has the object's identity, labels, annotations and owners, who manages which key, and the values
//! at the paths that a [`Projection`] names. A [`Record`] is the annotation in which a rule lists the keys it owns.

mod declared;
mod document;
mod entries;
mod excerpt;
mod intern;
pub mod json;
mod key;
mod managers;
mod path;
mod reached;
pub mod record;
mod snapshot;

pub use document::Document;
pub use entries::Entries;
pub use excerpt::Excerpt;
pub use intern::{Str, intern, intern_list, is_sweep_due};
pub use key::{GroupKind, ObjectKey};
pub use managers::{Claim, HELM, MANAGER_PREFIX, Manager, RecentManagers, is_entry_of, without_claims};
pub use path::{Path, Step};
pub use reached::Reached;
pub use record::Record;
pub use snapshot::{LAST_APPLIED, Owner, Projection, Snapshot, WHOLE_OBJECT_KEYS, is_digest, same_value};

/// Frees what no object uses any more.
pub fn sweep_interned() {
    declared::DECLARED.sweep();
    managers::MANAGERS.sweep();
    snapshot::OWNERS.sweep();
    intern::sweep();
}
