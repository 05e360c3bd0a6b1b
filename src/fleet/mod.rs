//! Which clusters a rule has, and which of them are the same. No I/O.
//!
//! To the rest, a scope is a list of locations: one in each cluster of its fleet, or else just its own.

mod aliases;
mod health;
mod roster;

pub use aliases::Aliases;
pub use health::ClusterHealth;
pub use roster::Roster;
