//! What is known of the clusters. No I/O: it asks for watches, and is told what they bring.
//!
//! There is one [`Store`] for each identity, kind and namespace that some rule needs. A store has the union of its
//! subscribers' projections, the indexes that they ask for, and the routes by which an event reaches only those that it
//! may concern. Its watch is closed when its last [`Subscription`] goes.

mod census;
mod event;
mod index;
mod objects;
mod outbox;
mod routes;
mod store;
mod stores;

pub use census::Census;
pub use event::{ClusterId, Event, ObjectEvent, Role, Tag, TargetSetId};
pub use index::{Index, Term};
pub use outbox::{OpenWatch, SchemaQuery, StoreKey, WatchEffect, WatchId};
pub use routes::{EventFilter, WatchSpec};
pub use store::{State, Store, StoreNews};
pub use stores::{Cache, Copies, Subscription};
