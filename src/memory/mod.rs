//! A cluster in memory, for previews and for the simulator. No I/O and no clock.
//!
//! It has what the engine relies on: revisions and preconditions, finalizers, server-side apply and `managedFields`,
//! merge patches, and lists and watches that fit together. It validates nothing, knows no schema, and treats every list
//! as atomic. `tests/simulator/differential.rs` compares it with a real API server.

mod cluster;
mod fields;
mod refusal;
mod write;

pub use cluster::{MemoryCluster, Stored};
pub use refusal::Refusal;
pub use write::Request;
