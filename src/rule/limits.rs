//! Limits on loss. A *loss* is the removal of a rule's key from a target, or the change of its value.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use serde::Serialize;

use crate::api::{self, Action, IntOrPercent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LossKind {
    Removal,
    Change,
}

impl LossKind {
    pub const ALL: [Self; 2] = [Self::Removal, Self::Change];

    pub fn action(self) -> Action {
        match self {
            Self::Removal => Action::Remove,
            Self::Change => Action::Change,
        }
    }
}

/// One value for each kind of loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ByLoss<T> {
    pub removals: T,
    pub changes: T,
}

impl<T> ByLoss<T> {
    pub fn from_fn(mut value: impl FnMut(LossKind) -> T) -> Self {
        Self { removals: value(LossKind::Removal), changes: value(LossKind::Change) }
    }
}

/// Counts of targets.
impl fmt::Display for ByLoss<i64> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts =
            [("removals", self.removals), ("changes", self.changes)].into_iter().filter(|(_, count)| *count > 0);
        let parts =
            counts.map(|(kind, count)| format!("{kind} on {count} target{}", if count == 1 { "" } else { "s" }));
        f.write_str(&parts.collect::<Vec<_>>().join(" and "))
    }
}

impl<T> Index<LossKind> for ByLoss<T> {
    type Output = T;

    fn index(&self, kind: LossKind) -> &T {
        match kind {
            LossKind::Removal => &self.removals,
            LossKind::Change => &self.changes,
        }
    }
}

impl<T> IndexMut<LossKind> for ByLoss<T> {
    fn index_mut(&mut self, kind: LossKind) -> &mut T {
        match kind {
            LossKind::Removal => &mut self.removals,
            LossKind::Change => &mut self.changes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Unlimited,
    /// The limit on removals of a rule that sets none.
    Default,
    Targets(u32),
    Percent(u32),
}

pub type Limits = ByLoss<Limit>;

impl Limit {
    pub fn parse(limit: &IntOrPercent) -> Option<Self> {
        let number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?;
        match limit {
            IntOrPercent::Int(targets) => u32::try_from(*targets).ok().map(Self::Targets),
            IntOrPercent::Text(text) if text == "unlimited" => Some(Self::Unlimited),
            IntOrPercent::Text(text) => match text.strip_suffix('%') {
                Some(percent) => number(percent).filter(|percent| *percent <= 100).map(Self::Percent),
                None => number(text).map(Self::Targets),
            },
        }
    }

    /// Whether the rule gives a number or a percentage.
    pub fn is_set(self) -> bool {
        matches!(self, Self::Targets(_) | Self::Percent(_))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unlimited => f.write_str("unlimited"),
            Self::Default => f.write_str("default"),
            Self::Targets(targets) => write!(f, "{targets}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Limits {
    pub const NONE: Self = Self { removals: Limit::Unlimited, changes: Limit::Unlimited };

    /// A limit that cannot be read lets nothing through.
    pub(super) fn read(limits: Option<&api::Limits>) -> Self {
        let read = |limit: &IntOrPercent| Limit::parse(limit).unwrap_or(Limit::Targets(0));
        Self {
            removals: limits.and_then(|limits| limits.removals.as_ref()).map_or(Limit::Default, read),
            changes: limits.and_then(|limits| limits.changes.as_ref()).map_or(Limit::Unlimited, read),
        }
    }

    /// Whoever sets `deletionPolicy: Remove` means it, so only a limit that the rule sets holds its deletion.
    pub fn during_deletion(self) -> Self {
        Self::from_fn(|kind| if self[kind].is_set() { self[kind] } else { Limit::Unlimited })
    }

    /// Whether such a loss can have to wait. A limit that is set holds all of a cause, the other kind included.
    pub fn may_hold(self, kind: LossKind) -> bool {
        self[kind] != Limit::Unlimited || self.removals.is_set() || self.changes.is_set()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_is_a_number_a_percentage_or_unlimited() {
        let valid = [
            (json!(0), Limit::Targets(0)),
            (json!("50"), Limit::Targets(50)),
            (json!("100%"), Limit::Percent(100)),
            (json!("unlimited"), Limit::Unlimited),
        ];
        let invalid = ["-1%", "+1", "101%", "1.5%", "%", "", "Unlimited", "default"].map(|text| (json!(text), None));
        for (limit, expected) in valid.map(|(limit, it)| (limit, Some(it))).into_iter().chain(invalid) {
            assert_eq!(Limit::parse(&serde_json::from_value(limit.clone()).unwrap()), expected, "{limit}");
        }
        assert_eq!(Limit::parse(&IntOrPercent::Int(-1)), None);
    }
}
