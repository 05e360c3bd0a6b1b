//! How many objects to ask for in each page of a list. The server counts objects, but it is bytes that take memory.

use std::ops::RangeInclusive;

/// A page is sized to be about an eighth of the list, within these bounds. So a short list takes little
/// memory, and a long one few requests.
const BYTES: RangeInclusive<usize> = 96 << 10..=1 << 20;
const ITEMS: RangeInclusive<usize> = 20..=2000;
const TOO_MANY_BYTES: usize = 2 << 20;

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
        if self.limit > *ITEMS.start() { TOO_MANY_BYTES } else { usize::MAX }
    }

    pub fn was_too_large(&mut self) {
        self.limit = (self.limit / 4).max(*ITEMS.start());
        self.ceiling = self.limit;
    }

    pub fn was_read(&mut self, bytes: usize, items: usize, items_to_come: usize) {
        self.bytes_so_far += bytes;
        let total = items_to_come.saturating_mul(bytes / items.max(1)).saturating_add(self.bytes_so_far);
        let wanted = (total / 8).clamp(*BYTES.start(), *BYTES.end());
        self.ceiling = (self.ceiling * 2).min(*ITEMS.end());
        self.limit = (self.limit * wanted / bytes.max(1)).clamp(*ITEMS.start(), self.ceiling);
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
    fn a_list_takes_few_requests_and_little_memory_in_any_order() {
        const MIB: usize = 1 << 20;
        // The objects, then the most requests and the most bytes of a page
        let cases = [
            (&[(1000, 1000)][..], 10, MIB / 8),
            (&[(100_000, 1000)], 100, MIB),
            (&[(1500, 30_000)], 50, 2 * MIB),
            (&[(20_000, 500), (1500, 30_000)], 75, 2 * MIB),
            (&[(5000, 500), (100, 30_000)].repeat(10), 150, 2 * MIB),
            (&[(100, MIB)], 6, 20 * MIB),
        ];
        for (runs, most_requests, most_bytes) in cases {
            let (requests, bytes) = list(runs);
            assert!(requests <= most_requests && bytes <= most_bytes, "{runs:?}: {requests} requests, {bytes} bytes");
        }
    }
}
