//! The counts that a run reports.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use crate::model::Model;

/// What a run did. A fault counts once, and only if it struck.
#[derive(Clone, Default)]
pub struct Tally {
    faults: BTreeMap<String, u64>,
    pub edits: u64,
    pub revisions: u64,
    pub removals: u64,
    pub approvals: u64,
    pub answered: u64,
    pub unanswered: u64,
    pub refused: u64,
}

impl Tally {
    pub fn fault_count(&self) -> u64 {
        self.faults.values().sum()
    }

    pub fn add(&mut self, other: Self) {
        for (name, count) in other.faults {
            *self.faults.entry(name).or_default() += count;
        }
        self.edits += other.edits;
        self.revisions += other.revisions;
        self.removals += other.removals;
        self.approvals += other.approvals;
        self.answered += other.answered;
        self.unanswered += other.unanswered;
        self.refused += other.refused;
    }

    pub fn count(&mut self, prefix: &str, fault: impl Debug) {
        let variant: String = format!("{fault:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        self.count_named(&format!("{prefix}{variant}"));
    }

    pub fn count_named(&mut self, fault: &str) {
        *self.faults.entry(fault.to_owned()).or_default() += 1;
    }

    pub fn with_counts_of(&self, model: &Model) -> Self {
        let &Model { operator_revisions: revisions, removals, approvals, answered, unanswered, refused, .. } = model;
        Self { revisions, removals, approvals, answered, unanswered, refused, ..self.clone() }
    }
}

impl Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { faults, edits, revisions, removals, approvals, answered, unanswered, refused } = self;
        let total = self.fault_count();
        write!(formatter, "{edits} edits, {revisions} revisions by the operator, {removals} keys removed, ")?;
        write!(formatter, "{approvals} holds approved, {answered} reviews answered and {unanswered} not, ")?;
        write!(formatter, "{refused} edits refused, {total} faults {faults:?}")
    }
}
