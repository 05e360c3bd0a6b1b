//! The one bound on what is read from a cluster: an answer, a page of a list, or an event of a watch.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;

use super::error::Error;

/// Ten times what etcd stores of one object, and several times the largest OpenAPI document of Kubernetes itself.
pub(super) const MAX_BYTES: usize = 16 << 20;
/// For all that the process is reading at one time.
const SHARED_BYTES: usize = 40 << 20;

static IN_USE: AtomicUsize = AtomicUsize::new(0);

/// It grows only while it leaves as much free as it takes. So however many answers never end, a small one finds room,
/// and none waits for another.
#[derive(Default)]
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let length = self.0.len() + chunk.len();
        let free = SHARED_BYTES.saturating_sub(IN_USE.load(Ordering::Relaxed));
        if length > MAX_BYTES || length > free {
            return Err(Error::TooLarge);
        }
        IN_USE.fetch_add(chunk.len(), Ordering::Relaxed);
        self.0.extend_from_slice(chunk);
        Ok(())
    }

    pub fn take(&mut self) -> Vec<u8> {
        IN_USE.fetch_sub(self.0.len(), Ordering::Relaxed);
        std::mem::take(&mut self.0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.take();
    }
}

pub(super) async fn collect(body: Body) -> Result<Bytes, Error> {
    collect_up_to(body, MAX_BYTES).await
}

pub(super) async fn collect_up_to(mut body: Body, most_bytes: usize) -> Result<Bytes, Error> {
    let mut buffer = Buffer::default();
    while let Some(frame) = body.frame().await {
        if let Some(chunk) = frame.map_err(|error| Error::transport(&error))?.data_ref() {
            buffer.push(chunk)?;
        }
        if buffer.bytes().len() > most_bytes {
            return Err(Error::TooLarge);
        }
    }
    Ok(buffer.take().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_endless_answers_stay_within_the_bound_and_leave_room_for_a_small_one() {
        let chunk = vec![b' '; 16 << 10];
        for count in [1, 3, 200] {
            let mut endless: Vec<_> = (0..count).map(|_| Buffer::default()).collect();
            while !endless.is_empty() {
                endless.retain_mut(|buffer| buffer.push(&chunk).is_ok());
                let lengths = || endless.iter().map(|buffer| buffer.bytes().len());
                assert!(lengths().sum::<usize>() <= SHARED_BYTES && lengths().all(|length| length <= MAX_BYTES));
                assert!(Buffer::default().push(&chunk).is_ok(), "beside {count}");
            }
        }
    }
}
