//! What the webhook does for a rule.

use crate::api::{self, FailurePolicy, Operation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Also for a tenant's rule, and while a rule is invalid, suspended or a dry run.
    Off,
    /// The rule says nothing of it, so the webhook only puts back what an update takes away.
    Default,
    Asked(api::Admission),
}

impl Admission {
    pub(super) fn read(spec: Option<&api::Admission>) -> Self {
        match spec {
            None => Self::Default,
            Some(asked) if asked.operations.is_empty() => Self::Off,
            Some(asked) => Self::Asked(asked.clone()),
        }
    }

    pub fn covers(&self, operation: Operation) -> bool {
        match self {
            Self::Off => false,
            Self::Default => operation == Operation::Update,
            Self::Asked(asked) => asked.operations.contains(&operation),
        }
    }

    pub fn is_asked(&self) -> bool {
        matches!(self, Self::Asked(_))
    }

    /// Whether a request that was not reviewed is to be refused.
    pub fn fails_closed(&self) -> bool {
        matches!(self, Self::Asked(asked) if asked.failure_policy == FailurePolicy::Fail)
    }
}
