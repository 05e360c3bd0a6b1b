//! Which labels or annotations a cluster's objects have, with no rule and no operator.
//!
//! Each object is counted as its page arrives, and then forgotten.

pub mod coverage;
pub mod keys;
mod listing;
mod variants;

pub use listing::{Item, Listing};
