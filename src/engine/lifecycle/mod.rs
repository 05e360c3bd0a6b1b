//! A rule's finalizer, inventory and status. Nothing here waits or reads a clock.
//!
//! A rule's life reads from top to bottom in [`Lifecycle::next_action`]: it gets its finalizer, its inventory is
//! stored, it may write, its status follows its targets, and once it is deleted and has cleaned up, it is let go.

mod guard;
mod inventory;
mod lateness;
mod machine;
mod observed;
mod registration;
mod status;
#[cfg(test)]
mod tests;
mod write;

pub use guard::Guard;
pub use machine::Lifecycle;
pub use observed::Observed;
pub use registration::{GuardCoverage, Registration};
pub use write::{Action, RuleWrite};
