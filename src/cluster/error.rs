//! How a request can fail.

use std::time::Instant;

use kube::core::Status;

/// Its text leaves out the server's message, which may quote a value.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {} {}", .0.code, .0.reason)]
    Refused(Box<Status>),
    /// No request may be sent before this time.
    #[error("the API server asks for a pause (429 Too Many Requests)")]
    Throttled(Instant),
    /// The Lease has not been renewed in time. The process exits, unless a late renewal succeeds.
    #[error("the Lease may have run out")]
    Fenced,
    #[error("{0}")]
    Transport(String),
    /// A login plugin failed in a way that waiting cannot mend.
    #[error("its login plugin {0}")]
    Plugin(String),
    #[error(
        "the client certificate is X.509 version 1, as MicroK8s issues, and only version 3 is supported; \
         use a token, or issue the certificate again with an extension such as extendedKeyUsage=clientAuth"
    )]
    OldCertificate,
    #[error("no answer in time")]
    Timeout,
    #[error("an answer passes the size limit, which is 16 MiB, and less while other large ones are being read")]
    TooLarge,
    #[error("the API server's answer could not be read")]
    Unreadable,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// The innermost cause says the most, and has no port or address that would change from one try to the next.
    pub(super) fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::Transport(causes.last().unwrap_or(error).to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}

/// `None` if the server refused with one of these codes.
pub fn unless<T>(codes: &[u16], answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        answer => answer.map(Some),
    }
}
