//! The operator: the engine's driver for real clusters, the webhook's threads, the Lease, and shutdown.
//!
//! The `driver` shares one thread with its `watches` and requests, since the API server is the limit. The Lease and the
//! webhook have threads of their own, so that no amount of planning can delay a renewal or a review.

pub mod driver;
mod feed;
pub mod lease;
mod process;
mod report;
mod rule_watch;
mod rule_writes;
mod thread;
mod watches;
pub mod webhook;

pub use process::{Options, run};
