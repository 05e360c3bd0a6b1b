//! Whether a scope selects an object. With a `namespaceSelector`, that may be unknown.

use crate::{
    cache::Subscription,
    object::{ObjectKey, Snapshot},
    rule::Scope,
};

/// `None` while the object's Namespace is unknown: its watch is not current, or has yet to deliver it.
pub(super) fn selects(scope: &Scope, namespaces: Option<&Subscription>, object: &Snapshot) -> Option<bool> {
    if !scope.selects(object) {
        return Some(false);
    }
    let Some(selector) = scope.namespace_selector.as_ref().filter(|_| scope.needs_namespaces()) else {
        return Some(true);
    };
    let namespaces = namespaces?.current()?;
    Some(selector.matches(&namespaces.get(&ObjectKey::new(None, object.key.namespace()?))?.labels))
}
