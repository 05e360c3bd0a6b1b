use std::{fmt, time::Instant};

use super::Slot;
use crate::{
    api::{ALLOW_ROLLOUT, Action, LossCause, Reason},
    object::{Str, record::OwnedValue},
    rule::{LossKind, Origin},
};

/// What becomes of one key.
#[derive(Clone, Debug)]
pub struct Decision {
    pub(super) slot: usize,
    pub path: Str,
    pub key: Str,
    /// The value on the target. That of a long annotation may be a digest.
    pub current: Option<Str>,
    /// The value that the rule wants, if any, and where it comes from.
    pub wanted: Option<(Str, Origin)>,
    /// How the rule owns the key before this plan is carried out, and after.
    pub(super) owned_before: Option<OwnedValue>,
    pub owned_after: Option<OwnedValue>,
    /// Another rule is letting go of the key.
    pub is_offered_to_us: bool,
    /// Its value from a source is to give way to the default, which counts as a removal.
    pub falls_back: bool,
    /// The change that this plan makes.
    pub change: Option<Action>,
    /// A change that has to wait.
    pub pending: Option<(Action, Wait)>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Delay(Instant),
    /// For the limits of the rule.
    Limit,
    Approval,
    /// Approved once, like a removal that is nearly due or a loss that is on hold.
    Companion,
    /// A key of `remove` waits until the target has the keys that rules want there.
    Replacement,
}

/// A removal or a change that counts against the rule's limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub kind: LossKind,
    pub path: Str,
    pub key: Str,
    /// The new value of a change, or the default that a removal falls back to.
    pub value: Option<Str>,
    /// False while a removal waits for its delay.
    pub is_due: bool,
    /// As far as one plan can tell. Only the ledger knows of edits and of sources that are new.
    pub cause: LossCause,
    pub lineage: Lineage,
}

/// What has become of the source that a key came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// It is still the target's, or has no part in the loss.
    Unbroken,
    /// No uid is on record, but the source of that name is no younger than the target.
    Presumed,
    /// None of the target's sources is known to have its name.
    Untraced,
    Successor(Successor),
}

/// An object that has the name of a key's source, but is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Successor {
    /// Digests: of its uid, and of that with the key.
    pub uid: u64,
    pub key: u64,
    pub created: u32,
    /// Otherwise no uid is on record, and it is only young enough to be one.
    pub is_certain: bool,
}

impl Loss {
    pub fn is_of_same_key(&self, other: &Self) -> bool {
        (self.kind, &self.key, &self.path) == (other.kind, &other.key, &other.path)
    }

    /// The order of losses, in which a permission for one is a permission for its equal.
    pub fn subject(&self) -> (LossKind, &Str, &Str, Option<&Str>) {
        (self.kind, &self.path, &self.key, self.value.as_ref())
    }
}

/// Why. Its text never has a value in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Owned,
    /// Someone else has set the wanted value, and keeps the key.
    Theirs(Str),
    Conflict(Obstacle),
    /// A conflict that is not reported.
    Yielded(Obstacle),
    Invalid(Str),
    /// Merged sources disagree, so the key stays as it is.
    Ambiguous,
    /// The source is unknown, so the key stays.
    Kept,
    /// There is no source, and `missingSourcePolicy` is not `Ignore`.
    KeptWithoutSource,
    Unwanted,
    /// Unwanted, because the source has it from this target.
    Returning,
    /// Unwanted, and left on the target for someone else.
    Released,
    /// Unwanted, and left on the target because it was there before the rule.
    LeftAsFound,
    /// It got its value when the target was created.
    AsCreated,
    /// `remove` lists it.
    Retired,
    /// The same, but it stays for someone.
    Stays {
        keeper: Keeper,
        is_reported: bool,
    },
}

/// Why a key of `remove` stays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keeper {
    Rule(Str),
    /// The manager that applies or declares it.
    Manifest(Str),
    Controller,
    /// The rule reads it on this very object.
    Itself,
}

impl fmt::Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rule(id) => write!(f, "rule {id} writes it; take it out of that rule"),
            Self::Manifest(manager) => {
                write!(f, "a manifest has it, applied by {manager}; take it out of that manifest")
            }
            Self::Controller => f.write_str(
                "the object's controller may select by it; take it out of the template, or off the object by hand",
            ),
            Self::Itself => f.write_str("this rule reads it on this object; use a second rule"),
        }
    }
}

/// What keeps a rule from its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Manager(Str),
    /// The key has another value, and no manager.
    Orphan,
    /// The manager that applies a manifest which lists the key.
    Manifest(Str),
    /// A manager that applies the whole of an atomic field.
    WholeField(Str),
    Rule {
        id: Str,
        is_tie: bool,
    },
    /// The manager of a label on a Pod or `ReplicaSet` that has a controller.
    Controller(Str),
    Selector,
}

impl Obstacle {
    fn remedy(&self) -> &'static str {
        match self {
            Self::Manager(_) => "remove it there, or use adopt, or conflictPolicy TargetWins or Force",
            Self::Orphan => "use conflictPolicy Force, or remove it there if no webhook sets it",
            Self::Manifest(_) => "remove it from the manifest, or use adopt, or conflictPolicy TargetWins or Force",
            Self::WholeField(_) => "remove it there, or use conflictPolicy Force or Yield",
            Self::Rule { is_tie: true, .. } => "give one rule a higher priority, or exclude the key",
            Self::Rule { .. } | Self::Controller(_) | Self::Selector => "exclude the key, or use conflictPolicy Yield",
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Manager(manager) => write!(f, "set by {manager}"),
            Self::Orphan => {
                f.write_str("has another value and no manager, so a webhook may have set it, or a deleted rule left it")
            }
            Self::Manifest(manager) => write!(f, "declared in the manifest that was last applied (by {manager})"),
            Self::WholeField(manager) => write!(f, "the whole field is applied by {manager}"),
            Self::Rule { id, is_tie: true } => write!(f, "held with another value by rule {id} (metasync/{id})"),
            Self::Rule { id, is_tie: false } => {
                write!(f, "held with another value by rule {id} (metasync/{id}), which outranks this one")
            }
            Self::Controller(manager) => {
                write!(f, "set by {manager}, and never changed, because the controller may select by it")
            }
            Self::Selector => f.write_str("the workload's selector uses this key, so it is never changed"),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Owned => f.write_str("held by this rule"),
            Self::Theirs(manager) => write!(f, "already has this value from {manager}, and is left to it"),
            Self::Conflict(obstacle) => write!(f, "{obstacle}; {}", obstacle.remedy()),
            Self::Yielded(obstacle) => write!(f, "{obstacle}; the rule's conflictPolicy leaves it so"),
            Self::Invalid(why) => f.write_str(why),
            Self::Ambiguous => f.write_str("its sources give it different values; make them agree, or exclude the key"),
            Self::Kept => f.write_str("kept as it is, because the source cannot be read"),
            Self::KeptWithoutSource => f.write_str("kept as it is, because the target has no source"),
            Self::Unwanted => f.write_str("no longer wanted"),
            Self::AsCreated => f.write_str("set when the object was created, and kept as it is"),
            Self::Retired => f.write_str("listed under remove"),
            Self::Stays { keeper, .. } => write!(f, "listed under remove, but stays: {keeper}"),
            Self::Returning => f.write_str("the source has it from this object, and a key never returns"),
            Self::Released => f.write_str("no longer wanted, and left in place for others"),
            Self::LeftAsFound => {
                f.write_str("no longer wanted, and left in place because it was there before the rule")
            }
        }
    }
}

/// A problem of a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub reason: Reason,
    pub path: Option<Str>,
    pub key: Option<Str>,
    pub message: String,
}

impl Note {
    pub fn of_target(reason: Reason, message: String) -> Self {
        Self { reason, path: None, key: None, message }
    }

    pub fn of_path(reason: Reason, path: &Str, message: String) -> Self {
        Self { reason, path: Some(path.clone()), key: None, message }
    }
}

impl Decision {
    /// Whether the target has the key from this rule, before the plan is carried out.
    pub fn is_owned(&self) -> bool {
        self.owned_before.is_some()
    }

    pub(super) fn is_loss(&self) -> bool {
        self.change == Some(Action::Remove) || (self.change.is_some() && self.is_owned())
    }

    /// As status shows a change that waits.
    pub fn shown_as(&self, action: Action) -> Action {
        if self.falls_back { Action::Remove } else { action }
    }

    /// Whether the rule as it is now could write this key. `slots` are those that the plan was made for.
    pub fn is_still_written(&self, slots: &[Slot]) -> bool {
        slots.get(self.slot).is_some_and(|slot| slot.writes_now(&self.key))
    }

    pub fn problem(&self) -> Option<Note> {
        let (reason, message) = match (&self.verdict, self.pending) {
            (Verdict::Conflict(_) | Verdict::Stays { is_reported: true, .. }, _) => {
                (Reason::Conflict, self.verdict.to_string())
            }
            (Verdict::Ambiguous, _) => (Reason::AmbiguousSource, self.verdict.to_string()),
            (Verdict::Invalid(_), _) => (Reason::InvalidEntry, self.verdict.to_string()),
            (_, Some((_, Wait::Approval))) => (
                Reason::AwaitingApproval,
                format!("the change waits until the target has the annotation {ALLOW_ROLLOUT}: once, or always"),
            ),
            (_, Some((_, Wait::Companion))) => (
                Reason::AwaitingApproval,
                "approved; it goes with a change that waits for removalDelay or spec.limits, so that pods restart once"
                    .to_owned(),
            ),
            _ => return None,
        };
        Some(Note { reason, path: Some(self.path.clone()), key: Some(self.key.clone()), message })
    }
}
