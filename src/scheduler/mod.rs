//! When work is done, and in which order. No I/O and no clock.
//!
//! | File | Answers |
//! |---|---|
//! | `shares` | Who may plan now, and who has to rest? |
//! | `writes` | Which write to a cluster goes next? |
//! | `concurrency` | How many may be under way? |
//! | `backoff`, `retries` | When is a target that has failed tried again, and which of many first? |
//! | `turns`, `timers` | The queues that all of these use. |

mod backoff;
mod concurrency;
mod retries;
mod shares;
mod timers;
mod turns;
mod writes;

pub use backoff::{Attempt, Circumstances, Contention, Retry, Revision, WriteBackoff};
pub use concurrency::WriteLimits;
pub use retries::Retries;
pub use shares::{COSTLY_PLAN, Party, Shares, Stopwatch};
pub use timers::Timers;
pub use turns::{Queue, Turns};
pub use writes::{Answer, Cause, ObjectId, Turn, WriteScheduler};
