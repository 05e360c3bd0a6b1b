//! Restarts while one cluster of the fleet is out, and a rule without options whose hold spans the clusters.
//!
//! It has twelve targets, so the default limit holds a key that its source drops. It would not hold the eight that
//! are in view.

use std::time::Duration;

use serde_json::json;

use super::dice::{Dice, object, selection};
use super::extras::SPAN;
use super::fleet::{CLUSTERS, UNITS, join, new_unit, units};
use super::{Edit, LastingFault, Outage, ROUNDS, Report, Round, Script, Step, at_once, defaults};
use crate::model::{Id, Kind, label};

const TARGETS: usize = 4 * CLUSTERS;
const KEYS: [&str; 2] = ["spanning0", "spanning1"];
/// How long an operator with a partial view gets to do wrong, besides the removal delay.
const TEMPTATION: Duration = Duration::from_secs(3);

pub fn add_to(script: &mut Script, seed: u64, dice: &mut Dice) {
    script.setup.extend((UNITS..TARGETS).map(|number| new_unit(dice, number)));
    script.setup.extend([Edit::Recreate(source(), KEYS.map(|key| (label(key), "x".to_owned())).into()), rule(dice)]);

    // One amid the random edits, with whatever holds those have led to.
    let (round, restart) = (&mut script.rounds[dice.rng.usize(..ROUNDS)], restart(dice, Outage::Down));
    let begin = dice.rng.usize(..round.len() - SPAN);
    round.insert(begin + SPAN, (dice.removal_delay + TEMPTATION, Step::End(restart.clone())));
    round.insert(begin, at_once(Step::Begin(restart)));

    let (mut before, accidents) = defaults::accidents(dice);
    before.extend((0..CLUSTERS).map(|cluster| join(dice, cluster)));
    script.rounds[ROUNDS - 1].extend(before.into_iter().map(Step::Edit).map(at_once));
    // The operator waits for a silent cluster, so only some seeds have one.
    let outage = if seed.is_multiple_of(4) { Outage::Silent } else { Outage::Down };
    script.rounds.insert(ROUNDS, restart_during_hold(dice, outage, accidents));
}

/// No rule meets more than one cause here, so the model knows what each hold is about.
fn restart_during_hold(dice: &mut Dice, outage: Outage, accidents: [Edit; 2]) -> Round {
    let restart = restart(dice, outage);
    let mut steps = vec![
        Step::Edit(Edit::Unset(source(), label(dice.pick(KEYS)))),
        Step::Await(id(), Report::Hold(TARGETS)),
        Step::Begin(restart.clone()),
    ];
    // They come just before the restart, or while no operator leads.
    let place = steps.len() - dice.rng.usize(..2);
    steps.splice(place..place, accidents.map(Step::Edit));
    steps.push(Step::Await(id(), Report::UnavailableCluster));
    let mut round: Round = steps.into_iter().map(at_once).collect();
    round.push((dice.removal_delay + TEMPTATION, Step::End(restart)));
    round
}

fn restart(dice: &mut Dice, outage: Outage) -> LastingFault {
    LastingFault::RestartWithout(object(Kind::Secret, dice.rng.usize(..CLUSTERS)), outage)
}

fn id() -> Id {
    Id::new(Kind::Rule, "spanning")
}

fn source() -> Id {
    Id::new(Kind::Source, "spanning")
}

fn rule(dice: &Dice) -> Edit {
    let mut spec = json!({
        "source": selection(Kind::Source),
        "targets": [units()],
        "labels": {"include": KEYS},
        "removalDelay": format!("{}s", dice.removal_delay.as_secs()),
    });
    spec["source"]["name"] = json!(source().name);
    Edit::Rule(id(), spec)
}
