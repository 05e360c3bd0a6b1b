//! What one rule may spend on one target.

use std::cell::{Cell, RefCell};

use super::budget::Budget;

/// Once this many whole budgets of steps or memory are spent, each further expression gets only a small part of one.
const WHOLE_BUDGETS: usize = 3;
const SMALL_PART: usize = 50;
/// For all the work besides expressions, such as going through the keys of the sources.
const OTHER_STEPS: usize = 1_000_000;
const OTHER_STEPS_PER_SOURCE: usize = 1000;

/// Each expression has one budget for all the keys and sources that it is evaluated for.
#[derive(Default)]
pub struct Costs {
    sources: Cell<usize>,
    steps: Cell<usize>,
    bytes: Cell<usize>,
    other_steps: Cell<usize>,
    /// What is left to each expression, by its address.
    budgets: RefCell<Vec<(usize, Budget)>>,
}

impl Costs {
    pub fn allow_for(&self, sources: usize) {
        self.sources.set(sources);
    }

    /// All that have been taken, by expressions or otherwise.
    pub fn steps(&self) -> usize {
        self.steps.get() + self.other_steps.get()
    }

    /// For work besides expressions. Returns whether that is still within its limit.
    pub fn spend(&self, steps: usize) -> bool {
        self.other_steps.set(self.other_steps.get().saturating_add(steps));
        self.other_steps.get() <= OTHER_STEPS + self.sources.get() * OTHER_STEPS_PER_SOURCE
    }

    pub(super) fn charge<T>(&self, expression: usize, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budgets = self.budgets.borrow_mut();
        let known = budgets.iter().position(|(known, _)| *known == expression);
        let mut budget = known.map_or_else(|| self.new_budget(), |index| budgets.swap_remove(index).1);
        let before = budget;
        let result = work(&mut budget);
        self.steps.set(self.steps.get() + before.steps_left() - budget.steps_left());
        self.bytes.set(self.bytes.get() + before.bytes_left() - budget.bytes_left());
        budgets.push((expression, budget));
        result
    }

    fn new_budget(&self) -> Budget {
        let whole = Budget::new(self.sources.get());
        let has_room = self.steps.get() < WHOLE_BUDGETS * whole.steps_left()
            && self.bytes.get() < WHOLE_BUDGETS * whole.bytes_left();
        if has_room { whole } else { whole.divided_by(SMALL_PART) }
    }
}
