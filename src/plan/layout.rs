use super::{PlanInput, claims::Claims, contents::Contents};
use crate::object::{
    Str,
    record::{Unusable, names, value_digest},
};

/// What a plan keeps of the target in order to write to it.
pub(super) struct TargetLayout {
    pub contents: Vec<Contents>,
    pub object_name: String,
    pub record: RecordState,
    pub through: Option<Str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RecordState {
    Ours,
    /// Inert, so it is replaced only to make room for a real one.
    Copied,
    /// Copied again and again by the target's controller, as from a Deployment to its `ReplicaSet`. Replacing it would
    /// start a fight, so the field manager alone says which keys are owned.
    Inherited,
}

impl TargetLayout {
    pub(super) fn new(input: &PlanInput, contents: Vec<Contents>, claims: &Claims) -> Self {
        let target = claims.target();
        let record = match &claims.record {
            Some(Err(Unusable::Copied(from))) => {
                let namespace = target.key.namespace().unwrap_or_default();
                let mut controllers = target.owners.iter().filter(|owner| owner.is_controller);
                let inherited = controllers
                    .any(|owner| names(from, &[&owner.kind.group, &owner.kind.kind, namespace, &owner.name].join("/")));
                if inherited { RecordState::Inherited } else { RecordState::Copied }
            }
            _ => RecordState::Ours,
        };
        let secret = input.target.secret.filter(|_| input.rule.reads_secret_of_targets());
        let through = secret.map(|secret| value_digest(secret.key.as_str()));
        // A record from before the object had its name is worth no write.
        let object_name = match &claims.record {
            Some(Ok(record)) => record.object.clone(),
            _ => claims.object_name.clone(),
        };
        Self { contents, object_name, record, through }
    }
}
