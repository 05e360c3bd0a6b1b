//! Two rules without options that have their keys to themselves, so that the model knows whose removal it sees.
//!
//! They are edited and deleted, and their sources come back with some of their keys.

use serde_json::json;

use super::dice::{Dice, LOCAL_TARGETS, SOURCES, TARGETS_PER_KIND, VALUES, object, selection};
use super::{Edit, ROUNDS, Script, Step, at_once};
use crate::model::{Id, Key, Kind, Path, label};

const EDITS_PER_ROUND: usize = 8;
const KEYS: [&str; 3] = ["plain0", "plain1", "plain2"];
/// Each rule has one path to itself.
const PATHS: [Path; 2] = [Path::Labels, Path::Annotations];

pub fn add_to(script: &mut Script, dice: &mut Dice) {
    for edit in script.edits_mut() {
        if let Edit::Recreate(Id { kind: Kind::Source, .. }, entries) = edit {
            for path in PATHS {
                let keys = dice.rng.choose_multiple(KEYS, 2);
                entries.extend(keys.into_iter().map(|key| ((path, key.to_owned()), dice.text(VALUES))));
            }
        }
    }
    script.setup.extend(PATHS.map(|path| rule(dice, path, &KEYS)));
    for round in &mut script.rounds[..ROUNDS] {
        for _ in 0..EDITS_PER_ROUND {
            round.insert(dice.rng.usize(..round.len()), at_once(Step::Edit(edit(dice))));
        }
    }
}

/// Edits that prepare for two accidents, and those: one rule is edited, and the other's source comes back without a
/// key. Each is too small to be held for its size.
pub fn accidents(dice: &mut Dice) -> (Vec<Edit>, [Edit; 2]) {
    // A key of their own, which no deleted rule has left behind.
    let (source, key) = (object(Kind::Source, dice.rng.usize(..SOURCES)), "plain-accident");
    let with = |paths: &[Path]| {
        let entries = paths.iter().map(|path| ((*path, key.to_owned()), "x".to_owned()));
        Edit::Recreate(source.clone(), entries.collect())
    };
    let target = Edit::Recreate(Id::new(Kind::Widget, &source.name), vec![(label("source"), source.name.clone())]);
    let mut before = vec![with(&PATHS), target];
    before.extend(PATHS.map(|path| rule(dice, path, &[key])));
    (before, [rule(dice, Path::Labels, &["typo"]), with(&[Path::Labels])])
}

fn id(path: Path) -> Id {
    Id::new(Kind::Rule, if path == Path::Labels { "plain-labels" } else { "plain-annotations" })
}

fn edit(dice: &mut Dice) -> Edit {
    let path = dice.pick(PATHS);
    let (source, key): (_, Key) = (object(Kind::Source, dice.rng.usize(..SOURCES)), (path, dice.text(KEYS)));
    match dice.rng.u32(..100) {
        0..15 => Edit::Set(source, key, dice.text(VALUES)),
        15..35 => Edit::Unset(source, key),
        35..45 => Edit::Tamper(object(dice.pick(LOCAL_TARGETS), dice.rng.usize(..TARGETS_PER_KIND)), key),
        45..75 => {
            let keys = dice.rng.choose_multiple(KEYS, 2);
            rule(dice, path, &keys)
        }
        75..82 => Edit::Delete(id(path)),
        _ => Edit::Approve(id(path)),
    }
}

fn rule(dice: &Dice, path: Path, keys: &[&str]) -> Edit {
    let mut spec = if path == Path::Labels {
        json!({"match": {"by": "Name"}, "labels": {"include": keys}, "targets": [selection(Kind::Widget)]})
    } else {
        let fields = json!([{"source": "metadata.name", "target": "metadata.labels['source']"}]);
        json!({
            "match": {"by": "Fields", "fields": fields},
            "annotations": {"include": keys},
            "targets": LOCAL_TARGETS.map(selection),
        })
    };
    spec["source"] = selection(Kind::Source);
    spec["removalDelay"] = json!(format!("{}s", dice.removal_delay.as_secs()));
    Edit::Rule(id(path), spec)
}
