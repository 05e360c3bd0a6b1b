//! Reading a list in pages. The server counts objects, but it is bytes that take memory.

use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    body::MAX_BYTES,
    error::Error,
    http::{Api, encode},
};

/// A page is sized to be about an eighth of the list, within these bounds. So a short list takes little
/// memory, and a long one few requests.
const BYTES: RangeInclusive<usize> = 96 << 10..=1 << 20;
/// Fewer only if so many would be too large.
const ITEMS: RangeInclusive<usize> = 20..=2000;
const TOO_MANY_BYTES: usize = 2 << 20;
/// A list that started over after each pause might never end.
const PAUSES_PER_PAGE: u32 = 5;

#[derive(Deserialize)]
pub struct Page<T> {
    pub metadata: ListMeta,
    pub items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
    /// Not every server says.
    pub remaining_item_count: usize,
}

/// `url` ends in `?` or `&`. Returns the paging that gave a page small enough.
pub async fn read_page(
    api: &Api,
    url: &str,
    accept: &str,
    from: &str,
    mut paging: Paging,
) -> Result<(Bytes, Paging), Error> {
    let mut pauses = 0;
    loop {
        let url = format!("{url}limit={}&continue={}", paging.limit, encode(from));
        match api.read_up_to(&url, accept, paging.most_bytes()).await {
            Ok(bytes) => return Ok((bytes, paging)),
            Err(Error::TooLarge) if paging.can_shrink() => paging.was_too_large(),
            Err(Error::Throttled(_)) if pauses < PAUSES_PER_PAGE => pauses += 1,
            Err(error) => return Err(error),
        }
    }
}

/// What `read` makes of each item of a list. `url` ends in `?` or `&`.
pub async fn list_all<T>(
    api: &Api,
    url: &str,
    accept: &str,
    read: impl Fn(&str) -> serde_json::Result<T>,
) -> Result<Vec<T>, Error> {
    let mut all = Vec::new();
    for_each_item(api, url, accept, |item| read(item).map(|item| all.push(item))).await?;
    Ok(all)
}

/// The same, with no more in memory than a page.
pub async fn for_each_item(
    api: &Api,
    url: &str,
    accept: &str,
    mut take: impl FnMut(&str) -> serde_json::Result<()>,
) -> Result<(), Error> {
    let (mut from, mut paging) = (String::new(), Paging::new());
    loop {
        let bytes;
        (bytes, paging) = read_page(api, url, accept, &from, paging).await?;
        let (metadata, items) = paging.decode(&bytes, &from)?;
        items.into_iter().try_for_each(|item| take(item.get()))?;
        if metadata.next_page.is_empty() {
            return Ok(());
        }
        from = metadata.next_page;
    }
}

/// How many objects to ask for in the next page.
#[derive(Clone, Copy)]
pub struct Paging {
    pub limit: usize,
    /// Lowered by a page that was too large, since the large objects may still lie ahead of the next.
    ceiling: usize,
    bytes_so_far: usize,
}

impl Paging {
    pub fn new() -> Self {
        Self { limit: 50, ceiling: *ITEMS.end(), bytes_so_far: 0 }
    }

    /// Where to give up on the page, as when large objects follow many small ones.
    pub fn most_bytes(&self) -> usize {
        if self.can_shrink() { TOO_MANY_BYTES } else { MAX_BYTES }
    }

    pub fn can_shrink(&self) -> bool {
        self.limit > 1
    }

    pub fn was_too_large(&mut self) {
        self.limit = (self.limit / 4).max(1);
        self.ceiling = self.limit;
    }

    /// Decodes the page that began at `from`, and sizes the next by it.
    pub fn decode<'a>(&mut self, bytes: &'a [u8], from: &str) -> Result<(ListMeta, Vec<&'a RawValue>), Error> {
        let Page { metadata, items } = serde_json::from_slice(bytes)?;
        // A proxy that drops the query would give the first page for ever.
        if !from.is_empty() && metadata.next_page == from {
            return Err(Error::Unreadable);
        }
        let items = items.unwrap_or_default();
        self.was_read(bytes.len(), items.len(), metadata.remaining_item_count);
        Ok((metadata, items))
    }

    fn was_read(&mut self, bytes: usize, items: usize, items_to_come: usize) {
        self.bytes_so_far += bytes;
        let item_bytes = (bytes / items.max(1)).max(1);
        let total = items_to_come.saturating_mul(item_bytes).saturating_add(self.bytes_so_far);
        let wanted = (total / 8).clamp(*BYTES.start(), *BYTES.end());
        self.ceiling = (self.ceiling * 2).min(*ITEMS.end());
        let fewest = (BYTES.end() / item_bytes).clamp(1, *ITEMS.start());
        self.limit = (self.limit * wanted / bytes.max(1)).max(fewest).min(self.ceiling);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists runs of (count, size), and returns the requests that it takes and the most bytes read for one.
    fn list(runs: &[(usize, usize)]) -> (usize, usize) {
        let sizes: Vec<_> = runs.iter().flat_map(|&(count, size)| std::iter::repeat_n(size, count)).collect();
        let (mut paging, mut rest, mut requests, mut most) = (Paging::new(), &sizes[..], 0, 0);
        while !rest.is_empty() {
            let (page, after) = rest.split_at(paging.limit.min(rest.len()));
            let bytes = page.iter().sum::<usize>();
            (requests, most) = (requests + 1, most.max(bytes.min(paging.most_bytes())));
            if bytes > paging.most_bytes() {
                paging.was_too_large();
            } else {
                paging.was_read(bytes, page.len(), after.len());
                rest = after;
            }
        }
        (requests, most)
    }

    #[test]
    fn a_page_that_leads_back_to_itself_is_refused() {
        let page = br#"{"metadata": {"continue": "a"}, "items": []}"#;
        assert!(Paging::new().decode(page, "").is_ok() && Paging::new().decode(page, "b").is_ok());
        assert!(matches!(Paging::new().decode(page, "a"), Err(Error::Unreadable)));
    }

    #[test]
    fn a_list_takes_few_requests_and_little_memory_in_any_order() {
        const MIB: usize = 1 << 20;
        // The objects, then the most requests and the most bytes of a page
        let cases = [
            (&[(1000, 1000)][..], 10, MIB / 8),
            (&[(100_000, 1000)], 100, MIB),
            (&[(1500, 30_000)], 50, 2 * MIB),
            (&[(20_000, 500), (1500, 30_000)], 75, 2 * MIB),
            (&[(5000, 500), (100, 30_000)].repeat(10), 150, 2 * MIB),
            (&[(100, MIB)], 103, 2 * MIB),
            (&[(100, 1000), (3, 6 * MIB)], 20, 6 * MIB),
        ];
        for (runs, most_requests, most_bytes) in cases {
            let (requests, bytes) = list(runs);
            assert!(requests <= most_requests && bytes <= most_bytes, "{runs:?}: {requests} requests, {bytes} bytes");
        }
    }
}
