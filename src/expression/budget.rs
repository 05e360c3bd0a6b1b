//! What one expression may spend. Work is paid for before it is done, and memory is not given back.

use super::error::{EvalError, Stop};

const STEPS: usize = 200_000;
const STEPS_PER_SOURCE: usize = 200;
const BYTES: usize = 4 << 20;
const BYTES_PER_SOURCE: usize = 2 << 10;
/// How much text one step reads.
const BYTES_PER_STEP: usize = 16;
/// An element of a list or map, with room for the collection to grow.
const ITEM_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(sources: usize) -> Self {
        Self { steps: STEPS + sources * STEPS_PER_SOURCE, bytes: BYTES + sources * BYTES_PER_SOURCE }
    }

    pub fn divided_by(&self, divisor: usize) -> Self {
        Self { steps: self.steps / divisor, bytes: self.bytes / divisor }
    }

    pub fn steps_left(&self) -> usize {
        self.steps
    }

    pub fn bytes_left(&self) -> usize {
        self.bytes
    }

    pub fn steps(&mut self, count: usize) -> Result<(), Stop> {
        self.steps = self.steps.checked_sub(count).ok_or(Stop::Error(EvalError::Limit("step")))?;
        Ok(())
    }

    pub fn scan(&mut self, bytes: usize) -> Result<(), Stop> {
        self.steps(1 + bytes / BYTES_PER_STEP)
    }

    pub fn bytes(&mut self, count: usize) -> Result<(), Stop> {
        self.bytes = self.bytes.checked_sub(count).ok_or(Stop::Error(EvalError::Limit("memory")))?;
        Ok(())
    }

    pub fn items(&mut self, count: usize) -> Result<(), Stop> {
        self.bytes(count.saturating_mul(ITEM_BYTES))?;
        self.steps(count)
    }
}
