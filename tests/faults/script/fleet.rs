//! A rule for a fleet, whose clusters join, leave, are deselected and get new credentials.
//!
//! A cluster that comes back deselected is cleaned only if the operator has missed its absence. So in one round, a
//! cluster either leaves and joins, or is deselected and selected.

use serde_json::{Value, json};

use super::dice::{Dice, SOURCES, object, selection};
use super::{ClusterEvent, Edit, Fault, ROUNDS, Round, Script, Step, at_once, place_of_restore};
use crate::model::{CLUSTER, Id, Kind, NAMESPACE, Path, SOURCE_OF_CLUSTER, label};

pub const CLUSTERS: usize = 3;
pub const UNITS: usize = 2 * CLUSTERS;
const EDITS_PER_ROUND: usize = 6;
const EVENTS_PER_ROUND: usize = 4;
/// The label of a Secret that the rule wants to be `yes`.
const MEMBER: &str = "member";

#[derive(Clone, Copy, PartialEq)]
enum Membership {
    Absent,
    Selected,
    Deselected,
}

pub fn cluster_secrets() -> [Id; CLUSTERS] {
    std::array::from_fn(|number| object(Kind::Secret, number))
}

pub fn add_to(script: &mut Script, dice: &mut Dice) {
    let mut members = [Membership::Selected, Membership::Selected, Membership::Absent];
    script.setup.extend((0..UNITS).map(|number| new_unit(dice, number)));
    script.setup.extend([join(dice, 0), join(dice, 1), rule(dice)]);
    for (number, round) in script.rounds.iter_mut().enumerate() {
        if number < ROUNDS {
            for _ in 0..EDITS_PER_ROUND {
                round.insert(dice.rng.usize(..round.len()), at_once(Step::Edit(edit(dice))));
            }
            add_events(round, &mut members, dice);
        } else if let Some(restore) = place_of_restore(round) {
            // The restore takes it back. It would not take back a token.
            round.insert(restore, at_once(Step::Edit(select(dice.rng.usize(..CLUSTERS), "no"))));
        } else {
            round.insert(round.len() - 1, at_once(Step::Edit(Edit::Delete(id()))));
        }
    }
}

fn add_events(round: &mut Round, members: &mut [Membership; CLUSTERS], dice: &mut Dice) {
    use Membership::{Absent, Deselected, Selected};
    let may_leave = members.map(|member| member == Absent || dice.rng.u32(..3) == 0);
    let mut places: Vec<_> = (0..EVENTS_PER_ROUND).map(|_| dice.rng.usize(..round.len())).collect();
    places.sort_unstable();
    for (earlier, place) in places.into_iter().enumerate() {
        let cluster = dice.rng.usize(..CLUSTERS);
        let (secret, member) = (object(Kind::Secret, cluster), members[cluster]);
        let (event, edit, next) = match member {
            Absent => (ClusterEvent::Joins, join(dice, cluster), Selected),
            _ if dice.rng.u32(..3) == 0 => (ClusterEvent::Rotates, Edit::Rotate(secret), member),
            _ if may_leave[cluster] => (ClusterEvent::Leaves, Edit::Delete(secret), Absent),
            Selected => (ClusterEvent::Deselected, select(cluster, "no"), Deselected),
            Deselected => (ClusterEvent::Reselected, select(cluster, "yes"), Selected),
        };
        members[cluster] = next;
        round.insert(place + earlier, at_once(Step::Fault(Fault::Cluster(event, edit))));
    }
}

fn id() -> Id {
    Id::new(Kind::Rule, "fleet")
}

fn source_name(dice: &mut Dice) -> String {
    object(Kind::Source, dice.rng.usize(..SOURCES)).name
}

pub fn join(dice: &mut Dice, cluster: usize) -> Edit {
    let labels = vec![(label(MEMBER), "yes".to_owned()), (label("source"), source_name(dice))];
    Edit::Join(object(Kind::Secret, cluster), labels)
}

fn select(cluster: usize, value: &str) -> Edit {
    Edit::Set(object(Kind::Secret, cluster), label(MEMBER), value.to_owned())
}

pub fn new_unit(dice: &mut Dice, number: usize) -> Edit {
    let entries = vec![
        (label(CLUSTER), object(Kind::Secret, number % CLUSTERS).name),
        (dice.key([Path::Labels]), "theirs".to_owned()),
    ];
    Edit::Recreate(object(Kind::Unit, number), entries)
}

fn edit(dice: &mut Dice) -> Edit {
    let number = dice.rng.usize(..UNITS);
    let unit = object(Kind::Unit, number);
    match dice.rng.u32(..100) {
        0..25 => Edit::Set(object(Kind::Secret, number % CLUSTERS), label("source"), source_name(dice)),
        25..45 => Edit::Tamper(unit, dice.key([Path::Labels])),
        45..70 => Edit::Wipe(unit),
        70..90 => new_unit(dice, number),
        _ => rule(dice),
    }
}

/// Those of every cluster that is selected.
pub fn units() -> Value {
    let mut units = selection(Kind::Unit);
    let selector = json!({"matchLabels": {MEMBER: "yes"}});
    units["kubeConfig"] = json!({"secretSelector": {"namespace": NAMESPACE, "selector": selector}});
    units
}

/// Its keys never change: one that it dropped while a cluster was away would stay there.
fn rule(dice: &mut Dice) -> Edit {
    let spec = json!({
        "source": selection(Kind::Source),
        "targets": [units()],
        "match": {"by": "Fields", "fields": [{"source": "metadata.name", "target": SOURCE_OF_CLUSTER}]},
        "labels": {"include": ["k*"], "set": {"in-fleet": "yes"}},
        "conflictPolicy": dice.pick(["Report", "Yield", "Force"]),
        "removalDelay": format!("{}s", dice.removal_delay.as_secs()),
    });
    Edit::Rule(id(), spec)
}
