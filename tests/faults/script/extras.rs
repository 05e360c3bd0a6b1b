//! Three rules that depend on a right each (one with a `namespaceSelector`, a tenant's, and one for a remote cluster),
//! and the faults that take several steps.

use std::time::Duration;

use serde_json::{Value, json};

use super::dice::{Dice, KEYS, LOCAL_TARGETS, RULES, SOURCES, TARGETS_PER_KIND, TIERS, VALUES, object, selection};
use super::{Edit, Fault, LastingFault, ROUNDS, Right, Round, Script, Step, at_once};
use crate::model::{Id, Kind, Path, label};

/// The name of the kubeconfig Secret that a rule names.
pub const REMOTE: &str = "remote";
/// The label of the Namespace that the `namespaceSelector` wants to be `live`.
pub const STAGE: &str = "stage";

/// The faults that open the last round.
pub const RACES: [Fault; 3] = [Fault::FailLastWrite, Fault::OvertakeWrite, Fault::OutrunWrite];

const EDITS_PER_ROUND: usize = 12;
const GIZMOS: usize = 3;
/// How many steps a lasting fault goes on for.
pub const SPAN: usize = 10;
/// Two such requests in a row take longer than a renewal of the Lease may.
const VERY_SLOW: Duration = Duration::from_millis(1600);

pub fn add_to(script: &mut Script, seed: u64, dice: &mut Dice) {
    script.setup.extend((0..GIZMOS).map(|number| dice.new_target(object(Kind::Gizmo, number))));
    script.setup.extend(KEYS.map(|key| Edit::Set(Id::namespace(), label(key), dice.text(VALUES))));
    script.setup.extend(Right::ALL.map(|right| rule(dice, right)));

    for round in &mut script.rounds[..ROUNDS] {
        for _ in 0..EDITS_PER_ROUND {
            let step = Step::Edit(edit(dice));
            insert(dice, round, step);
        }
    }
    let round = dice.rng.usize(..ROUNDS);
    insert(dice, &mut script.rounds[round], Step::Fault(Fault::RotateCredentials));
    add_lasting_faults(&mut script.rounds[..ROUNDS], seed, dice);

    let ambushes = &mut script.rounds[ROUNDS];
    let last = ambushes.len() - 1;
    ambushes.splice(last..last, Right::ALL.map(|right| at_once(Step::Edit(Edit::Delete(right.rule())))));
    ambushes.splice(..0, RACES.map(|fault| at_once(Step::Fault(fault))));
    // It takes a round of its own, so it goes to seeds that wait for no Lease to run out.
    if seed % 5 == 2 {
        script.rounds.insert(ROUNDS, restore(dice));
    }
}

fn add_lasting_faults(rounds: &mut [Round], seed: u64, dice: &mut Dice) {
    let latency = if seed % 5 == 1 { VERY_SLOW } else { Duration::from_millis(dice.rng.u64(50..400)) };
    let right = Right::ALL[usize::try_from(seed / 2 % 3).expect("a small number")];
    for fault in
        [LastingFault::SlowServer(latency), LastingFault::BusyTarget(local_target(dice)), LastingFault::Revoked(right)]
    {
        let number = dice.rng.usize(..rounds.len());
        let round = &mut rounds[number];
        let begin = dice.rng.usize(..round.len() - SPAN);
        round.insert(begin + SPAN, at_once(Step::End(fault.clone())));
        round.insert(begin, at_once(Step::Begin(fault)));
    }
}

fn insert(dice: &mut Dice, round: &mut Round, step: Step) {
    round.insert(dice.rng.usize(..round.len()), (dice.pause(), step));
}

fn local_target(dice: &mut Dice) -> Id {
    object(dice.pick(LOCAL_TARGETS), dice.rng.usize(..TARGETS_PER_KIND))
}

fn source(dice: &mut Dice) -> Id {
    object(Kind::Source, dice.rng.usize(..SOURCES))
}

fn edit(dice: &mut Dice) -> Edit {
    let gizmo = object(Kind::Gizmo, dice.rng.usize(..GIZMOS));
    let key = dice.key([Path::Labels]);
    match dice.rng.u32(..100) {
        0..15 => Edit::Set(Id::namespace(), label(STAGE), dice.text(["live", "live", "idle"])),
        15..25 => Edit::Set(Id::namespace(), key, dice.text(VALUES)),
        25..32 => Edit::Unset(Id::namespace(), key),
        // Never the wanted value: a write that has lost several races goes without a precondition, and would share it.
        32..70 => Edit::Intrude(local_target(dice), dice.key(Path::ALL), "theirs".to_owned()),
        70..76 => Edit::Tamper(gizmo, key),
        76..82 => Edit::Wipe(gizmo),
        82..88 => dice.new_target(gizmo),
        _ => {
            let right = dice.pick(Right::ALL);
            rule(dice, right)
        }
    }
}

/// Each has a key that no other rule wants, for which the model can hold it to account, and two that are disputed.
fn rule(dice: &mut Dice, right: Right) -> Edit {
    let disputed = dice.rng.choose_multiple(KEYS, 2);
    let with = |kind, field: &str, value: &Value| {
        let mut selection = selection(kind);
        selection[field] = value.clone();
        selection
    };
    let source_with = |dice: &mut Dice, field, value| {
        if dice.rng.bool() { with(Kind::Source, field, value) } else { selection(Kind::Source) }
    };
    let live = json!({"matchLabels": {STAGE: "live"}});
    let tier = json!({"matchLabels": {"tier": dice.pick(TIERS)}});
    let remote = json!({"secretRef": {"name": REMOTE}});
    let mut spec = match right {
        Right::Namespaces => json!({
            "source": source_with(dice, "namespaceSelector", &live),
            "targets": [with(dice.pick(LOCAL_TARGETS), "namespaceSelector", &live)],
            "match": {"by": "Name"},
            "labels": {"include": disputed, "set": {"selected": "yes"}},
            "priority": -1,
        }),
        Right::Tenant => json!({
            "source": selection(Kind::Namespace),
            "targets": [with(Kind::Widget, "selector", &tier)],
            "match": {"by": "Namespace"},
            "labels": {"include": [STAGE, disputed[0], disputed[1]]},
            // It loses to every other rule all the same.
            "priority": 100,
        }),
        Right::Remote => json!({
            "source": source_with(dice, "kubeConfig", &remote),
            "targets": [with(Kind::Gizmo, "kubeConfig", &remote), with(Kind::Gadget, "selector", &tier)],
            "match": {"by": "Name"},
            "labels": {"include": ["active", disputed[0], disputed[1]]},
            "priority": -2,
        }),
    };
    spec["conflictPolicy"] = json!(dice.pick(["Report", "Yield", "Force"]));
    spec["removalDelay"] = json!(format!("{}s", dice.removal_delay.as_secs()));
    Edit::Rule(right.rule(), spec)
}

/// Edits that a restore undoes, the last of which leave removals under way. Those after it make no key unwanted, so
/// nothing excuses a removal, and an operator that still watches the lost history misses them.
fn restore(dice: &mut Dice) -> Round {
    let (emptied, rule) = (source(dice), dice.rng.usize(..RULES));
    let mut lost: Vec<_> = (0..6).map(|_| dice.edit()).collect();
    lost.push(dice.rule(rule));
    lost.push(Edit::Set(Id::namespace(), label(STAGE), "idle".to_owned()));
    lost.extend(KEYS.map(|key| Edit::Unset(emptied.clone(), label(key))));
    let mut later: Vec<_> =
        (0..3).map(|_| Edit::Set(source(dice), dice.key([Path::Labels]), dice.text(VALUES))).collect();
    later.extend([local_target(dice), object(Kind::Gizmo, 0)].map(Edit::Wipe));

    let mut round = vec![at_once(Step::Snapshot)];
    round.extend(lost.into_iter().map(|edit| (dice.pause(), Step::Edit(edit))));
    round.push(at_once(Step::Fault(Fault::RestoreEtcd)));
    round.extend(later.into_iter().map(|edit| (dice.pause(), Step::Edit(edit))));
    round
}
