//! A key may have a taint for each effect. The rule's entry is the one that it owns, or else the one that it wants.

use super::{
    Slot,
    claims::Claims,
    contents::Contents,
    want::{Want, Wants},
};
use crate::rule::Layout;

pub(super) fn choose_owned(slots: &[Slot], contents: &mut [Contents], claims: &Claims) {
    for (slot, contents) in slots.iter().zip(contents) {
        contents.choose_taints(slot, claims.known_values(slot));
    }
}

pub(super) fn choose_wanted(slots: &[Slot], contents: &mut [Contents], wants: &mut [Wants]) {
    for ((slot, contents), wants) in slots.iter().zip(contents).zip(wants) {
        if slot.destination.layout != Layout::TaintList {
            continue;
        }
        let mut new = Vec::new();
        for (key, want) in wants.iter_mut() {
            let Want::Value { value, .. } = want else { continue };
            if contents.entries.get(key).is_none() {
                new.push((key, value.clone()));
            } else if contents.is_other_taint(key, value) && contents.has_taint(key, value) {
                // Someone has the new one. Once the old one has gone, theirs is the key's entry.
                *want = Want::Unwanted;
            }
        }
        contents.choose_taints(slot, new.iter().map(|(key, value)| (*key, value)));
    }
}
