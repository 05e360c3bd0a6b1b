//! Two rules with limits, and the approvals of their holds.
//!
//! They share the sources and targets of the others, but no key, so that the model knows whose loss it sees.

use std::time::Duration;

use serde_json::json;

use super::dice::{Dice, LOCAL_TARGETS, SOURCES, TARGETS_PER_KIND, VALUES, object, selection};
use super::extras::RACES;
use super::{Edit, ROUNDS, Script, Step, place_of_restore};
use crate::model::{Id, Key, Kind, Path};

const EDITS_PER_ROUND: usize = 10;
const KEYS: [&str; 3] = ["limited0", "limited1", "limited2"];
/// Each rule has one path to itself.
const PATHS: [Path; 2] = [Path::Labels, Path::Annotations];

pub fn add_to(script: &mut Script, dice: &mut Dice) {
    for edit in script.edits_mut() {
        if let Edit::Recreate(Id { kind: Kind::Source, .. }, entries) = edit {
            let keys = PATHS.into_iter().flat_map(|path| KEYS.map(|key| (path, key.to_owned())));
            entries.extend(keys.map(|key| (key, dice.text(VALUES))));
        }
    }
    script.setup.extend(PATHS.map(|path| rule(dice, path, &KEYS)));

    let at_once = |edit| (Duration::ZERO, Step::Edit(edit));
    let approvals = || PATHS.map(|path| at_once(Edit::Approve(id(path))));
    for (number, round) in script.rounds.iter_mut().enumerate() {
        let restore = place_of_restore(round);
        if number < ROUNDS {
            for _ in 0..EDITS_PER_ROUND {
                round.insert(dice.rng.usize(..round.len()), at_once(edit(dice)));
            }
        } else if let Some(restore) = restore {
            // The restore takes back a typo in each rule, with any hold and approval that it has led to.
            round.insert(restore, at_once(Edit::Approve(id(dice.pick(PATHS)))));
            round.splice(1..1, PATHS.map(|path| at_once(rule(dice, path, &["typo"]))));
            round.extend(PATHS.map(|path| at_once(Edit::Set(source(dice), key(dice, path), "restored".to_owned()))));
        } else {
            // The deletions come after the races, which need a cluster that has settled.
            let last = round.len() - 1;
            round.splice(last..last, approvals());
            round.splice(RACES.len()..RACES.len(), PATHS.map(|path| at_once(Edit::Delete(id(path)))));
        }
    }
}

fn id(path: Path) -> Id {
    Id::new(Kind::Rule, if path == Path::Labels { "limited-by-number" } else { "limited-by-percentage" })
}

fn source(dice: &mut Dice) -> Id {
    object(Kind::Source, dice.rng.usize(..SOURCES))
}

fn key(dice: &mut Dice, path: Path) -> Key {
    (path, dice.text(KEYS))
}

fn edit(dice: &mut Dice) -> Edit {
    let path = dice.pick(PATHS);
    let (source, key) = (source(dice), key(dice, path));
    match dice.rng.u32(..100) {
        0..25 => Edit::Set(source, key, dice.text(VALUES)),
        25..45 => Edit::Unset(source, key),
        45..55 => Edit::Tamper(object(dice.pick(LOCAL_TARGETS), dice.rng.usize(..TARGETS_PER_KIND)), key),
        55..65 => {
            let keys = dice.rng.choose_multiple(KEYS, 2);
            rule(dice, path, &keys)
        }
        _ => Edit::Approve(id(path)),
    }
}

/// A source has about two targets, so the first small cause passes and a later one is held.
fn rule(dice: &Dice, path: Path, keys: &[&str]) -> Edit {
    let mut spec = if path == Path::Labels {
        json!({"match": {"by": "Name"}, "labels": {"include": keys}, "limits": {"removals": 3, "changes": 2}})
    } else {
        let fields = json!([{"source": "metadata.name", "target": "metadata.labels['source']"}]);
        json!({
            "match": {"by": "Fields", "fields": fields},
            "annotations": {"include": keys},
            "limits": {"removals": "20%", "changes": "25%"},
        })
    };
    spec["deletionPolicy"] = json!("Remove");
    spec["source"] = selection(Kind::Source);
    spec["targets"] = json!(LOCAL_TARGETS.map(selection));
    spec["removalDelay"] = json!(format!("{}s", dice.removal_delay.as_secs()));
    Edit::Rule(id(path), spec)
}
