use crate::object::{GroupKind, Path, Snapshot, Str, record};

/// An object, and the digest by which trails know it.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub object: &'a Snapshot,
    pub kind: &'a GroupKind,
    /// Tells twins in different clusters apart. Empty for the operator's own.
    pub cluster: &'a str,
    /// The kubeconfig Secret of its cluster, if the rule reads that.
    pub secret: Option<&'a Snapshot>,
}

impl Located<'_> {
    /// The object, or one of its maps, as a step of a trail.
    pub(super) fn step(self, map: Option<&Path>) -> Str {
        let name = record::object_name(self.kind, &self.object.key);
        let place = [self.cluster, &name, map.map_or("", |path| path.text())].join(" ");
        format!("{:016x}", record::digest(&place)).into()
    }
}
