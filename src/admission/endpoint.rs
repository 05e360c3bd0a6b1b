//! How the API server reaches the webhook.

use http::Uri;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum Endpoint {
    /// On its port 443.
    Service {
        namespace: String,
        name: String,
    },
    Url(Uri),
}

impl Endpoint {
    pub fn parse_url(text: &str) -> Result<Self, &'static str> {
        let is_base =
            |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && !text.contains(['?', '#', '@']);
        let url = text.parse().ok().filter(is_base);
        url.map(Self::Url).ok_or("must be an https URL without a path, such as https://127.0.0.1:9443")
    }

    /// The name that the certificate must have.
    pub(super) fn host(&self) -> String {
        match self {
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        }
    }

    pub(super) fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name, "port": 443, "path": format!("/{path}")}})
            }
            Self::Url(url) => json!({"url": format!("{url}{path}")}),
        }
    }
}
