//! Two rules on the kind that the webhook sees. One copies, and always has admission. The other has `TargetWins`,
//! defaults and expressions, and has only the default guard in some of its versions.
//!
//! They share their sources with the other rules, and no key with each other.

use std::time::Duration;

use serde_json::{Value, json};

use super::dice::{Dice, SOURCES, TIERS, VALUES, object, selection};
use super::{Edit, Fault, ROUNDS, Round, Script, Step, at_once, place_of_restore};
use crate::model::{Id, Kind, Path, SOURCE_AND_TIER, UPPER_CASE, label};
use crate::support::{Mishap, Traffic};

const DOODADS: usize = 3;
const EDITS_PER_ROUND: usize = 20;
const GUARDED: [&str; 2] = ["k0", "k1"];
const OVERRIDABLE: [&str; 4] = ["k2", "k3", "k4", "computed"];

pub fn add_to(script: &mut Script, dice: &mut Dice) {
    script.setup.extend((0..DOODADS).map(|number| dice.new_target(object(Kind::Doodad, number))));
    script.setup.extend([guarding_rule(dice), overridable_rule(dice)]);
    for (number, round) in script.rounds.iter_mut().enumerate() {
        if number < ROUNDS {
            for _ in 0..EDITS_PER_ROUND {
                round.insert(dice.rng.usize(..round.len()), at_once(Step::Edit(edit(dice))));
            }
            round.splice(..0, wipe_while_unwanted(object(Kind::Doodad, number % DOODADS), dice));
        } else if let Some(restore) = place_of_restore(round) {
            // None comes after it: until a replica has listed again, it adds keys from the lost history.
            round.splice(restore..restore, (0..6).map(|_| at_once(Step::Edit(edit(dice)))));
        } else {
            let last = round.len() - 1;
            round.splice(last..last, ["guarding", "overridable"].map(|it| at_once(Step::Edit(Edit::Delete(id(it))))));
        }
    }
}

/// No source has the keys any more, and their removal is held up. So only the stored object can bring them back.
fn wipe_while_unwanted(target: Id, dice: &mut Dice) -> Round {
    let stall = Fault::Requests(Traffic::Writes(target.kind.plural()), Mishap::StallBefore(Duration::from_secs(1)), 2);
    let pair_with = |source| Step::Edit(Edit::Set(target.clone(), label("source"), source));
    let (unpair, pair) = (pair_with("none".to_owned()), pair_with(source(dice).name));
    [Step::Fault(stall), unpair, Step::Edit(Edit::Wipe(target)), pair].map(at_once).into()
}

fn id(name: &str) -> Id {
    Id::new(Kind::Rule, name)
}

fn source(dice: &mut Dice) -> Id {
    object(Kind::Source, dice.rng.usize(..SOURCES))
}

fn edit(dice: &mut Dice) -> Edit {
    let target = object(Kind::Doodad, dice.rng.usize(..DOODADS));
    let guarded = (dice.pick([Path::Labels, Path::Annotations]), dice.text(GUARDED));
    let overridable = label(dice.pick(OVERRIDABLE));
    match dice.rng.u32(..100) {
        // Never a wanted value, for the reason that an intruder has none.
        0..20 => Edit::Set(target, overridable, dice.text(["own", "mine"])),
        20..38 => Edit::Unset(target, overridable),
        38..46 => Edit::Tamper(target, guarded),
        46..54 => Edit::Unset(target, guarded),
        54..68 => Edit::Wipe(target),
        68..73 => Edit::Set(target, label("tier"), dice.text(TIERS)),
        73..78 => Edit::Set(target, label("source"), source(dice).name),
        78..84 => Edit::Set(source(dice), dice.key([Path::Labels]), dice.text(VALUES)),
        84..94 => dice.new_target(target),
        94..97 => guarding_rule(dice),
        _ => overridable_rule(dice),
    }
}

fn guarding_rule(dice: &mut Dice) -> Edit {
    let spec = json!({
        "labels": {"include": GUARDED, "set": {"guarded": dice.pick(VALUES)}},
        "annotations": {"include": GUARDED},
        "conflictPolicy": dice.pick(["Report", "Force"]),
        "admission": {},
        // So that a target that is unpaired has keys that wait for their removal.
        "missingSourcePolicy": "Ignore",
    });
    rule("guarding", spec, dice)
}

fn overridable_rule(dice: &mut Dice) -> Edit {
    let mut spec = json!({
        "labels": {
            "include": ["k2", "k3", "k4"],
            "compute": {"computed": SOURCE_AND_TIER},
            "defaults": {"k2": "fallback", "k3": dice.pick(["fallback", "other"])},
        },
        "conflictPolicy": "TargetWins",
    });
    if dice.rng.bool() {
        spec["labels"]["transform"] = json!({"value": UPPER_CASE});
    }
    if dice.rng.bool() {
        spec["admission"] = json!({});
    }
    rule("overridable", spec, dice)
}

fn rule(name: &str, mut spec: Value, dice: &Dice) -> Edit {
    let fields = json!([{"source": "metadata.name", "target": "metadata.labels['source']"}]);
    spec["source"] = selection(Kind::Source);
    spec["targets"] = json!([selection(Kind::Doodad)]);
    spec["match"] = json!({"by": "Fields", "fields": fields});
    spec["removalDelay"] = json!(format!("{}s", dice.removal_delay.as_secs()));
    Edit::Rule(id(name), spec)
}
