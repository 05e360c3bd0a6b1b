//! What the API server asks for, by the path at which it calls.
//!
//! The answers of a review reveal synced values, so its path has a secret token. When a call fails under
//! `failurePolicy: Fail`, the API server shows the path to the author of the write. So reviews are registered with
//! `Ignore`, and `fail_closed` has the webhooks that refuse what was not reviewed.

use std::fmt::Write;

use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Review,
    /// A review that leaves this proof on the object.
    ProvenReview(String),
    /// The request lacks that proof.
    Unreviewed,
    /// The leader's dry run. It is answered with this digest, that of the configuration which the API server goes by.
    Probe(String),
}

/// It can be shown to anyone, and still keeps out those who have seen no path at all.
pub fn public_name(token: &str) -> String {
    Sha256::digest(token).iter().fold(String::new(), |mut name, byte| {
        let _ = write!(name, "{byte:02x}");
        name
    })
}

/// Not to be guessed, or a writer could bring it along.
pub fn proof(token: &str) -> String {
    format!("metasync/{:.32}", public_name(&format!("proof {token}")))
}

impl Call {
    /// Without its first slash.
    pub fn path(&self, token: &str) -> String {
        match self {
            Self::Review => token.to_owned(),
            Self::ProvenReview(_) => format!("{token}/proven"),
            Self::Unreviewed => format!("{}/unreviewed", public_name(token)),
            Self::Probe(digest) => format!("{token}/probe/{digest}"),
        }
    }

    /// Also returns the public name of the token that the caller must have known.
    pub fn parse(path: &str) -> Option<(Self, String)> {
        match path.trim_start_matches('/').split('/').collect::<Vec<_>>()[..] {
            [token] => Some((Self::Review, public_name(token))),
            [token, "proven"] => Some((Self::ProvenReview(proof(token)), public_name(token))),
            [name, "unreviewed"] => Some((Self::Unreviewed, name.to_owned())),
            [token, "probe", digest] => Some((Self::Probe(digest.to_owned()), public_name(token))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_that_writers_may_see_opens_no_other() {
        let (token, name) = ("secret", public_name("secret"));
        for call in [Call::Review, Call::ProvenReview(proof(token)), Call::Unreviewed, Call::Probe("1".into())] {
            assert_eq!(Call::parse(&call.path(token)), Some((call, name.clone())));
        }
        assert!(!Call::Unreviewed.path(token).contains(token));
        for path in [name.clone(), format!("{name}/proven"), format!("{name}/probe/1")] {
            assert_ne!(Call::parse(&path).unwrap().1, name);
        }
    }
}
