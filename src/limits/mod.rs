//! Which losses of a rule go ahead, and which wait for approval. No I/O and no clock.
//!
//! The planner withholds every loss, and each plan is entered in the rule's [`Ledger`]. The operator, a dry run and
//! `plan` all use that, so they give one answer. `docs/limits.md` says what a hold promises.
//!
//! | File | Answers |
//! |---|---|
//! | `decide` | Do these losses pass the limit? |
//! | `cause` | Is a removal due to an edit, or to a source that was created again? |
//! | `successors` | Has such a source had the key since? |
//! | `servers` | Has a Secret come to lead to another server? |
//! | `entry` | Where does each loss of one target stand? |
//! | `window` | Which targets have had a loss in the last ten minutes? |
//! | `hold` | Which targets, keys and values does a hold, or its approval, cover? |
//! | `ledger` | So what goes ahead now, and what must the status remember? |
//! | `message` | How is a hold put to a person? |
//!
//! The status is the only memory that outlasts a process, and a restart may see only some of the targets. So the status
//! names, by digests, the targets that are on hold or have been counted. None is dropped from there for being unseen.

mod cause;
mod decide;
mod digests;
mod entry;
mod hold;
mod ledger;
mod message;
mod servers;
mod sighting;
mod successors;
#[cfg(test)]
mod tests;
mod window;

pub use cause::Acquaintance;
pub use hold::{Coverage, Held};
pub use ledger::{Ledger, LimitStatus, Reach, Sight};
pub use message::{describe_causes, describe_forecast, describe_hold};
pub use sighting::{Sighting, set_digest};
pub use window::Minute;
