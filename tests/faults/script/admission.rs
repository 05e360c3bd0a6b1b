//! `failurePolicy: Fail` in half of the seeds, and a round in which a replica is cut off while a rule is deleted.

use serde_json::json;

use super::dice::{Dice, object, selection};
use super::{Edit, LastingFault, ROUNDS, Report, Script, Step, at_once};
use crate::model::{Id, Kind};

pub fn add_to(script: &mut Script, seed: u64, dice: &mut Dice) {
    let (guarding, short_lived) = (Id::new(Kind::Rule, "guarding"), Id::new(Kind::Rule, "short-lived"));
    for edit in script.edits_mut().filter(|_| seed % 4 < 2) {
        if let Edit::Rule(id, spec) = edit
            && *id == guarding
        {
            spec["admission"]["failurePolicy"] = json!("Fail");
        }
    }

    let spec = json!({
        "targets": [selection(Kind::Doodad)],
        "labels": {"set": {"short-lived": "x"}},
        "admission": {},
        "deletionPolicy": "Remove",
        "removalDelay": format!("{}s", dice.removal_delay.as_secs()),
    });
    let steps = [
        Step::Edit(Edit::Rule(short_lived.clone(), spec)),
        Step::Await(short_lived.clone(), Report::Synced),
        Step::Begin(LastingFault::CutOffReplica),
        Step::Edit(Edit::Delete(short_lived.clone())),
        Step::Await(short_lived, Report::Nothing),
        Step::Edit(Edit::Wipe(object(Kind::Doodad, 0))),
        Step::Edit(dice.new_target(object(Kind::Doodad, 1))),
        Step::End(LastingFault::CutOffReplica),
    ];
    script.rounds.insert(ROUNDS, steps.map(at_once).into());
}
