//! Decides what one rule does to one target. No I/O and no clock.
//!
//! For every key that the rule wants, owns or remembers, a [`Plan`] has a [`Decision`] with its reason. The
//! operator, status, dry runs, `plan` and `explain` all render these. [`Plan::next_write`] gives the one request to
//! send now; the rare change that needs several is planned again after each.
//!
//! | File | Answers |
//! |---|---|
//! | `slot`, `contents` | Which maps and lists does the rule write, and what is in them? `taints` picks among a key's taints. |
//! | `sources` | Which objects is it paired with? `memo` has what follows from those alone. |
//! | `wants` | What does the rule want of each key? `trails` keeps it from going round in a circle. |
//! | `claims` | Who owns each key now? `declared` adds those who have it in a manifest. |
//! | `table` | So what happens to it? |
//! | `rollout` | May that happen now, if it restarts pods? |
//! | `edit` | What does one write change, and what does the rule own then? |
//! | `write` | Which request does that, without harming anything else? |
//! | `amendment` | Or, at admission, what is added to someone else's request? `guarded` has the keys to put back. |

mod amendment;
mod bare;
mod checked_keys;
mod claims;
mod constraints;
mod contents;
mod decision;
mod declared;
mod edit;
mod guard;
mod guarded;
mod input;
mod key_states;
mod layout;
mod located;
mod matching;
mod memo;
mod output;
mod planner;
mod rivals;
mod rollout;
mod slot;
mod sources;
mod table;
mod taints;
#[cfg(test)]
mod tests;
mod trails;
mod want;
mod wants;
mod write;

pub use amendment::{Amendment, AmendmentInput, Entry, Reach};
pub use constraints::Constraints;
pub use decision::{Decision, Lineage, Loss, Note, Successor, Verdict, Wait};
pub use guarded::{Guarded, Protection};
pub use input::{PlanInput, Source, TargetMatch};
pub use key_states::KeyStates;
pub use located::Located;
pub use output::Plan;
pub use planner::plan;
pub use rivals::{Intent, Rival, Rivals};
pub use slot::{FieldSchema, Slot};
pub use sources::{FoundSource, SourceGroup};
pub use write::{Group, Groups, Request, Write};
