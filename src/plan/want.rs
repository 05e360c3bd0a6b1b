//! What a rule wants of one key, before anyone else's claims are looked at.

use std::collections::BTreeMap;

use crate::{
    object::{Str, record::Trail},
    rule::Origin,
};

pub(super) type Wants = BTreeMap<Str, Want>;

#[derive(Clone, Debug)]
pub(super) enum Want {
    Value {
        value: Str,
        origin: Origin,
        trail: Trail,
    },
    Invalid(Str),
    /// Merged sources disagree on it.
    Ambiguous,
    Unknown,
    /// The source is gone, and its keys are to stay.
    Kept,
    /// It got its value when the target was created, and keeps that.
    AsCreated,
    /// `remove` lists it, and it is not the rule's own.
    Retired,
    Unwanted,
    /// Unwanted, because the source has it from this target.
    Returning,
    /// To stay on the target without being ours.
    Disowned,
}

impl Want {
    pub fn is_value(&self) -> bool {
        matches!(self, Self::Value { .. })
    }

    pub fn text_bytes(&self) -> usize {
        if let Self::Value { value: text, .. } | Self::Invalid(text) = self { text.len() } else { 0 }
    }

    /// Takes in what a further source gives for the key. A doubt outweighs a value, and a value outweighs none.
    pub fn merge(&mut self, other: Self) {
        let weight = |want: &Self| match want {
            Self::Invalid(_) => 4,
            Self::Ambiguous => 3,
            Self::Unknown => 2,
            Self::Value { .. } => 1,
            _ => 0,
        };
        match (&*self, &other) {
            (Self::Value { value: ours, .. }, Self::Value { value, .. }) if ours != value => *self = Self::Ambiguous,
            _ if weight(&other) > weight(self) => *self = other,
            _ => {}
        }
    }
}
