//! As whom, and in which cluster.

use crate::rule::{SecretKey, Tenant};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Operator,
    Tenant(Tenant),
    Remote(SecretKey),
}

impl Access {
    /// `None` for the operator's own cluster.
    pub fn cluster(&self) -> Option<&SecretKey> {
        if let Self::Remote(secret) = self { Some(secret) } else { None }
    }
}
