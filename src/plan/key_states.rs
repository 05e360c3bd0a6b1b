//! What one plan of a target leaves for the next. It is never stored, so delays start again after a restart.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::object::{
    Str,
    record::{Found, OwnedValue},
};

/// Sorted by path and key. A list, because every target has one while a rule is being deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyStates(Vec<((Str, Str), KeyState)>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum KeyState {
    /// A key that is owned although the source gives no value for it. This value repairs it.
    Retained { owned: OwnedValue, unwanted_since: Option<Instant>, offer: Option<OfferClock> },
    /// The clocks of a key that is being let go. That may take several tries, which must not start the delay again.
    Leaving { unwanted_since: Option<Instant>, offer: Option<OfferClock>, found: Option<Arc<Found>> },
    /// A found key, which a wipe of the record must not turn into one that the rule added.
    Found(Arc<Found>),
    /// A key that only the record shows to be owned, so that a wipe of the record would lose it.
    Recorded,
    /// For admission: someone else has set the wanted value. The rule owns the key like this if they take it away.
    Equal(OwnedValue),
    /// A key that another rule won. If it is absent or on offer, that rule gets a moment to write it first.
    Lost { free_since: Option<Instant> },
}

/// An offer is there to give an heir time, and the outage that hides our source may hide the heir's too. So unlike a
/// delay it stands still while the source is unknown. It does not start again, or a flapping source would keep it open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OfferClock {
    RunningSince(Instant),
    PausedAfter(Duration),
}

impl OfferClock {
    pub fn paused(self, now: Option<Instant>) -> Self {
        match (self, now) {
            (Self::RunningSince(since), Some(now)) => Self::PausedAfter(now.saturating_duration_since(since)),
            _ => self,
        }
    }

    pub fn start(self, now: Instant) -> Instant {
        match self {
            Self::RunningSince(since) => since,
            Self::PausedAfter(elapsed) => now.checked_sub(elapsed).unwrap_or(now),
        }
    }
}

impl KeyState {
    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Retained { .. } | Self::Recorded)
    }
}

impl KeyStates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let value = |state: &KeyState| if let KeyState::Retained { owned, .. } = state { owned.value.len() } else { 0 };
        self.0.iter().map(|((_, key), state)| size_of::<KeyState>() + 64 + key.len() + value(state)).sum()
    }

    /// For when it cannot be told what is wanted.
    pub fn with_offers_paused(&self, now: Option<Instant>) -> Self {
        let mut key_states = self.clone();
        for (_, key_state) in &mut key_states.0 {
            if let KeyState::Retained { offer, .. } | KeyState::Leaving { offer, .. } = key_state {
                *offer = offer.map(|offer| offer.paused(now));
            }
        }
        key_states
    }

    /// For a target that may have gone back in time. Which keys are ours is then read from it alone, as after a
    /// restart, but delays go on.
    pub fn without_claims(&self) -> Self {
        let kept = self.0.iter().filter_map(|(name, state)| match state {
            KeyState::Recorded => None,
            &KeyState::Retained { ref owned, unwanted_since, offer } => {
                Some((name.clone(), KeyState::Leaving { unwanted_since, offer, found: owned.found.clone() }))
            }
            _ => Some((name.clone(), state.clone())),
        });
        Self(kept.collect())
    }

    pub(super) fn get(&self, path: &Str, key: &Str) -> Option<&KeyState> {
        let index = self.0.binary_search_by(|((at, name), _)| (at, name).cmp(&(path, key))).ok()?;
        Some(&self.0[index].1)
    }

    /// Keys are decided one after the other, so only the last can be there already. [`Self::finish`] must follow.
    pub(super) fn set(&mut self, path: &Str, key: &Str, key_state: KeyState) {
        self.0.pop_if(|((at, name), _)| at == path && name == key);
        if self.0.is_empty() {
            self.0.reserve_exact(1);
        }
        self.0.push(((path.clone(), key.clone()), key_state));
    }

    /// For the key that was decided last: its delay has run out, and must not start again.
    pub(super) fn keep_clock(&mut self, path: &Str, key: &Str, since: Instant) {
        match self.0.last_mut().filter(|((at, name), _)| at == path && name == key) {
            Some((_, KeyState::Retained { unwanted_since, .. })) => *unwanted_since = Some(since),
            _ => self.set(path, key, KeyState::Leaving { unwanted_since: Some(since), offer: None, found: None }),
        }
    }

    pub(super) fn finish(&mut self) {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.shrink_to_fit();
    }

    pub(super) fn retained_values<'a>(&'a self, path: &'a Str) -> impl Iterator<Item = (&'a Str, &'a Str)> {
        self.0.iter().filter_map(move |((at, key), key_state)| match key_state {
            KeyState::Retained { owned, .. } if at == path => Some((key, &owned.value)),
            _ => None,
        })
    }

    pub(super) fn owned_keys<'a>(&'a self, path: &'a Str) -> impl Iterator<Item = &'a Str> {
        let owned = self.0.iter().filter(move |((at, _), key_state)| at == path && key_state.is_ours());
        owned.map(|((_, key), _)| key)
    }
}
