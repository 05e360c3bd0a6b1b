//! What the server has now, for those who cannot wait for a watch to tell.

use super::{Api, Error, Identity, Query, Resource, WithMetadata, http::METADATA_LIST, paging::Page};

/// The latest revisions of the first `limit` objects. It lists, since sources may not be allowed a `get`.
pub async fn latest_revisions(
    api: &Api,
    resource: &Resource,
    namespace: Option<&str>,
    name: Option<&str>,
    limit: usize,
) -> Result<Vec<Identity>, Error> {
    let url = format!("{}limit={limit}", Query::of(resource, namespace, name).url(resource));
    let page: Page<WithMetadata<Identity>> = serde_json::from_slice(&api.read(&url, METADATA_LIST).await?)?;
    Ok(page.items.into_iter().flatten().map(|item| item.metadata).collect())
}
