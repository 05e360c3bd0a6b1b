use std::fmt;

use super::Installation;
use crate::{api::SecretRef, object::ObjectKey};

/// The key of the Secret that holds another cluster's kubeconfig.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SecretKey {
    pub namespace: String,
    pub name: String,
    pub key: String,
    /// By a `secretSelector`, rather than named.
    pub is_selected: bool,
}

impl SecretKey {
    pub fn new(secret: &SecretRef, installation: &Installation) -> Self {
        let SecretRef { name, namespace, key } = secret.clone();
        Self { namespace: namespace.unwrap_or_else(|| installation.namespace.clone()), name, key, is_selected: false }
    }

    /// The same however a rule finds the Secret.
    #[must_use]
    pub fn plain(&self) -> Self {
        Self { is_selected: false, ..self.clone() }
    }

    pub fn object(&self) -> ObjectKey {
        ObjectKey::new(Some(&self.namespace), &self.name)
    }
}

impl fmt::Display for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
