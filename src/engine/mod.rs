//! The whole operator without I/O. [`Engine::step`] takes one [`Input`] and the time, and returns [`Effect`]s. It has no
//! task and no clock. Its random numbers come from a seed, and how long its work takes from a stopwatch that it is given.
//! So a driver can run it on real clusters or in memory.
//!
//! | File | Has |
//! |---|---|
//! | `io` | The inputs and the effects. |
//! | `step` | The step, and each rule's `lifecycle`: its finalizer, inventory and status. |
//! | `reconciler` | All target sets, with the schedulers of their clusters and the ledgers of their rules. |
//! | `set` | Which targets of one set an event concerns, their plans, its `waits`, and their `progress`. |
//! | `targets` | Their queue, their timers and their totals (`outcome`). |
//! | `target` | The state machine of one target. |
//! | `write`, `change` | One write to it, and what the log says of that. |
//!
//! A target is planned as soon as an event concerns it, so the totals are true before the first request. It is planned
//! again when its turn comes, so no write is older than the wait for it.

mod change;
mod evaluator;
mod io;
mod lifecycle;
mod outcome;
mod progress;
mod reconciler;
mod set;
mod step;
mod target;
mod targets;
#[cfg(test)]
mod tests;
mod waits;
mod write;

pub use change::{ChangeCause, ChangeEntry};
pub use io::{Effect, Effects, Input, Now, Report, RuleUid};
pub use lifecycle::{Action, Guard, GuardCoverage, Registration, RuleWrite};
pub use step::{Engine, Settings};
pub use write::PendingWrite;
