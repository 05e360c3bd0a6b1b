//! The names that kubectl takes for a kind.

use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};

use super::{Api, Resource, fault::unreadable};
use crate::rule::Kind;

/// In the server's order, in which a group's preferred version comes first.
pub struct KindNames(Vec<Served>);

struct Served {
    resource: Resource,
    singular: Option<String>,
    short_names: Vec<String>,
    categories: Vec<String>,
}

impl KindNames {
    pub async fn read(api: &Api) -> Result<Self, String> {
        let mut all = Vec::new();
        for root in ["/api", "/apis"] {
            let list = api.read(root, ACCEPT_AGGREGATED_DISCOVERY_V2).await;
            let list = list.and_then(|json| Ok(serde_json::from_slice::<APIGroupDiscoveryList>(&json)?));
            for served in list.map_err(|error| unreadable(api, &error))?.items {
                let group = served.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
                for served in served.versions {
                    let api_version = format!("{group}/{}", served.version.unwrap_or_default());
                    all.extend(served.resources.into_iter().filter_map(|found| {
                        let is_namespaced = found.scope.as_deref() == Some("Namespaced");
                        let kind = found.response_kind?.kind?;
                        Some(Served {
                            resource: Resource::known(&api_version, &kind, &found.resource?, is_namespaced),
                            singular: found.singular_resource,
                            short_names: found.short_names,
                            categories: found.categories,
                        })
                    }));
                }
            }
        }
        Ok(Self(all))
    }

    /// Of several that fit, the first counts, as it does for kubectl.
    pub fn resolve(&self, text: &str) -> Result<Resource, String> {
        let lower_case = text.to_lowercase();
        let fitting = self.0.iter().filter_map(|served| Some((served.looseness(&lower_case)?, &served.resource)));
        let best = fitting.min_by_key(|(looseness, _)| *looseness).map(|(_, resource)| resource.clone());
        best.ok_or_else(|| format!("the cluster has no kind {text:?}; kubectl api-resources lists those that it has"))
    }

    /// One kind, or those of a category such as `all`. A kind may come in several versions.
    pub fn expand(&self, text: &str) -> Result<Vec<Resource>, String> {
        let members = self.0.iter().filter(|served| served.categories.iter().any(|category| category == text));
        let members: Vec<_> = members.map(|served| served.resource.clone()).collect();
        if members.is_empty() { Ok(vec![self.resolve(text)?]) } else { Ok(members) }
    }
}

impl Served {
    /// `text` is `name`, `name.group` or `name.version.group`. If it fits: whether it took the start of the group, and
    /// whether a short name.
    fn looseness(&self, text: &str) -> Option<(bool, bool)> {
        let (name, suffix) = text.split_once('.').unwrap_or((text, ""));
        let Kind { name: kind, version } = &self.resource.kind;
        let is_named =
            name == self.resource.plural || name == kind.kind.to_lowercase() || self.singular.as_deref() == Some(name);
        let is_in_group = suffix.is_empty() || *suffix == *kind.group || suffix == format!("{version}.{}", kind.group);
        let fits = (is_named || self.short_names.iter().any(|short| short == name))
            && (is_in_group || kind.group.starts_with(suffix));
        fits.then_some((!is_in_group, !is_named))
    }
}
