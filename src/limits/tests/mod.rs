//! A rule with 60 targets in three sets, against a status that is stored only when the test says so.

mod cases;
mod promises;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{Acquaintance, Ledger, Minute, Reach, Sight, Sighting, sighting::Extent, sighting::TargetRef};
use crate::{
    api::{Hold, LossCause, RuleObject, Status},
    cache::TargetSetId,
    object::{GroupKind, ObjectKey, Projection, Snapshot, record::digest},
    plan::{FoundSource, Lineage, Loss, SourceGroup, Successor},
    rule::{ByLoss, Installation, LossKind, Rule},
};

const TARGETS: u8 = 60;
const PER_SET: u8 = 20;
/// Those that a source has, unless a target is about to lose them.
const KEYS: [&str; 5] = ["a", "b", "later", "edited", "recreated"];

#[derive(Clone, Debug)]
enum Step {
    /// The sources of these targets drop a key.
    Drop(Range<u8>, &'static str),
    /// The same, with a delay that has yet to run out.
    DropLater(Range<u8>),
    /// They give the key `value` another value.
    Change(Range<u8>, &'static str),
    /// One cause that does both.
    DropAndChange(Range<u8>, Range<u8>),
    /// An edit of the rule takes the key `edited` from them.
    Edit(Range<u8>),
    /// Their sources are created again with the keys that they had, or without the key `recreated`.
    Recreate(Range<u8>, bool),
    /// Their records name no uid, as those of 0.1, and their sources are older than they are.
    Upgrade(Range<u8>),
    /// This target is first seen now, with a key from its first source that the present one has never had.
    Arrive(u8),
    Undo(Range<u8>),
    /// An edit of the rule that changes only its limits.
    SetLimits(Value),
    Approve,
    Wait(i64),
    /// So many of the targets whose losses are allowed are written.
    Write(usize),
    /// Afterwards these sets cannot be read.
    Hide([bool; 3]),
    /// Afterwards the sources of these targets, and of no others, do not pair.
    Unpair(Range<u8>),
    /// Afterwards another rule keeps the keys of these targets, and of no others, for now.
    Share(Range<u8>),
    /// The rule is suspended, which its status shows, and resumed.
    Suspend,
    Crash,
}

/// A target, a key, and the new value of a change.
type Subject = (u8, &'static str, Option<&'static str>);

struct Target {
    /// By key: the new value of a change, and whether it is due.
    losses: BTreeMap<&'static str, (Option<&'static str>, bool)>,
    /// The record names source 0. Any other is a successor.
    source: u32,
    has_uid_on_record: bool,
    has_arrived: bool,
}

struct Process {
    ledger: Ledger,
    known: BTreeMap<u8, Acquaintance>,
}

struct Run {
    spec: Value,
    generation: i64,
    approval: Option<String>,
    stored: Status,
    targets: Vec<Target>,
    hidden: [bool; 3],
    unpaired: Range<u8>,
    shared: Range<u8>,
    process: Option<Process>,
    minute: Minute,
    now: Instant,
    /// For new sources and seeds.
    counter: u32,
    written: Vec<(Minute, Subject)>,
    /// Of the holds that have been stored.
    ids: BTreeSet<String>,
}

fn only_source(uid: &str) -> SourceGroup {
    let json = json!({"metadata": {"name": "source", "uid": uid}}).to_string();
    let object = Snapshot::parse(&json, "v1", "ConfigMap", &Projection::default()).unwrap().into();
    let kind = GroupKind::new("v1", "ConfigMap");
    SourceGroup::new(vec![FoundSource { object, kind, cluster: None, secret: None, server: "".into() }])
}

fn target_ref(number: u8) -> TargetRef {
    (TargetSetId { view: 0, number: (number / PER_SET).into() }, ObjectKey::new(None, &number.to_string()))
}

impl Run {
    /// It is in step, and its status is stored.
    fn new(limits: &Value) -> Self {
        let mut run = Self {
            spec: json!({"targets": [{"apiVersion": "v1", "kind": "Pod"}], "labels": {"set": {"a": "0"}}, "limits": limits}),
            generation: 1,
            approval: None,
            stored: Status::default(),
            targets: (0..TARGETS)
                .map(|_| Target { losses: BTreeMap::new(), source: 0, has_uid_on_record: true, has_arrived: false })
                .collect(),
            hidden: [false; 3],
            unpaired: 0..0,
            shared: 0..0,
            process: None,
            minute: Minute(1000),
            now: Instant::now(),
            counter: 1,
            written: Vec::new(),
            ids: BTreeSet::new(),
        };
        run.come_to_rest(0);
        run
    }

    fn rule(&self) -> (RuleObject, Rule) {
        let annotations = json!({"metasync.dev/approve": self.approval});
        let metadata = json!({"name": "r", "generation": self.generation, "annotations": annotations});
        let json = json!({"metadata": metadata, "spec": self.spec, "status": self.stored}).to_string();
        let object = RuleObject::from_json(&json).unwrap();
        let rule = Rule::parse(&object, &Installation::default()).unwrap();
        (object, rule)
    }

    fn is_visible(&self, target: u8) -> bool {
        !self.hidden[usize::from(target / PER_SET)]
    }

    fn subjects(&self) -> BTreeSet<Subject> {
        let of_target = |(number, target): (u8, &Target)| -> Vec<Subject> {
            target.losses.iter().map(|(key, (value, _))| (number, *key, *value)).collect()
        };
        (0..).zip(&self.targets).flat_map(of_target).collect()
    }

    fn lineage(&self, number: u8, key: &str) -> Lineage {
        let Target { source, has_uid_on_record, .. } = self.targets[usize::from(number)];
        let (uid, key) = (digest(&format!("{number} {source}")), digest(&format!("{number} {source} {key}")));
        match source {
            _ if !has_uid_on_record => Lineage::Presumed,
            0 => Lineage::Unbroken,
            _ => Lineage::Successor(Successor { uid, key, created: source, is_certain: true }),
        }
    }

    /// As the planner gives it, which knows nothing of edits or of earlier plans.
    fn loss(&self, (number, key, value): Subject) -> Loss {
        let losses = &self.targets[usize::from(number)].losses;
        Loss {
            kind: if value.is_some() { LossKind::Change } else { LossKind::Removal },
            path: "metadata.labels".into(),
            key: key.into(),
            value: value.map(Into::into),
            is_due: losses.get(key).is_some_and(|(_, is_due)| *is_due),
            cause: LossCause::SourceChanged,
            lineage: if value.is_some() { Lineage::Unbroken } else { self.lineage(number, key) },
        }
    }

    fn lose(&mut self, targets: Range<u8>, key: &'static str, value: Option<&'static str>, is_due: bool) {
        for number in targets {
            self.targets[usize::from(number)].losses.insert(key, (value, is_due));
        }
    }

    /// Changes the world. No operator has seen that yet.
    fn happen(&mut self, step: &Step) {
        self.counter += 1;
        match step.clone() {
            Step::Drop(targets, key) => self.lose(targets, key, None, true),
            Step::DropLater(targets) => self.lose(targets, "later", None, false),
            Step::Change(targets, value) => self.lose(targets, "value", Some(value), true),
            Step::DropAndChange(dropped, changed) => {
                self.lose(dropped, "a", None, true);
                self.lose(changed, "value", Some("b"), true);
            }
            Step::Edit(targets) => {
                self.spec["labels"]["set"]["a"] = json!(self.counter.to_string());
                self.generation += 1;
                self.lose(targets, "edited", None, true);
            }
            Step::Recreate(targets, has_key) => {
                for number in targets.clone() {
                    self.targets[usize::from(number)].source = self.counter;
                }
                self.lose(if has_key { 0..0 } else { targets }, "recreated", None, true);
            }
            Step::Upgrade(targets) => targets.for_each(|it| self.targets[usize::from(it)].has_uid_on_record = false),
            Step::Arrive(number) => {
                self.targets[usize::from(number)].has_arrived = true;
                if let Some(process) = &mut self.process {
                    process.known.remove(&number);
                }
                self.lose(number..number + 1, "arrived", None, true);
            }
            Step::Undo(targets) => targets.for_each(|number| self.targets[usize::from(number)].losses.clear()),
            Step::SetLimits(limits) => (self.spec["limits"], self.generation) = (limits, self.generation + 1),
            Step::Approve => self.approval = self.waiting_hold().map(|hold| hold.id.clone()).or(self.approval.take()),
            Step::Wait(minutes) => self.minute.0 += minutes,
            Step::Hide(hidden) => self.hidden = hidden,
            Step::Unpair(targets) => self.unpaired = targets,
            Step::Share(targets) => self.shared = targets,
            Step::Suspend => {
                let Some(process) = &mut self.process else { return };
                (0..3).for_each(|number| process.ledger.forget(TargetSetId { view: 0, number }));
                process.known.clear();
                self.store();
            }
            Step::Crash => self.process = None,
            Step::Write(_) => {}
        }
    }

    fn waiting_hold(&self) -> Option<&Hold> {
        self.stored.hold.as_ref().filter(|hold| !hold.approved)
    }

    /// Plans every target that can be read, and settles. Returns the losses that may then go ahead.
    fn plan(&self, process: &mut Process) -> Vec<Subject> {
        let (subjects, mut allowed) = (self.subjects(), Vec::new());
        let of_target = |number| subjects.range((number, "", None)..(number + 1, "", None)).copied();
        let visible = || (0..TARGETS).filter(|number| self.is_visible(*number));
        for number in visible() {
            let is_unpaired = self.unpaired.contains(&number);
            let target = &self.targets[usize::from(number)];
            let given = KEYS.into_iter().filter(|key| !is_unpaired && !target.losses.contains_key(key));
            let successor = |key| if let Lineage::Successor(it) = self.lineage(number, key) { Some(it) } else { None };
            let giving_successors: Vec<_> = given.filter_map(successor).collect();
            let sources = only_source(&format!("{number} {}", target.source));
            let losses = of_target(number).filter(|_| !is_unpaired).map(|subject| self.loss(subject));
            let (shared, losses): (Vec<_>, Vec<_>) = losses.partition(|_| self.shared.contains(&number));
            let sighting = Sighting {
                set: (number / PER_SET).into(),
                giving_successors: &giving_successors,
                has_stale_trail: false,
                left_to_others: &shared.iter().map(|loss| (loss.path.clone(), loss.key.clone())).collect::<Vec<_>>(),
                may_have_unseen_write: false,
                uid: Some(&format!("target-{number}")),
                is_left: false,
                losses: &losses,
                sources: (!is_unpaired).then_some(&sources),
                extent: if is_unpaired { Extent::WithoutSource { is_reported: true } } else { Extent::Whole },
                is_first_pass: !target.has_arrived,
            };
            process.ledger.enter(&target_ref(number), &sighting, process.known.entry(number).or_default(), self.now);
        }
        process.ledger.settle(&Sight {
            with_keys: process.known.len().try_into().unwrap(),
            reach: match (self.hidden.contains(&true), self.unpaired.is_empty()) {
                (true, _) => Reach::Partial,
                (false, false) => Reach::EveryTarget,
                (false, true) => Reach::Complete,
            },
            unread_sets: Some((0..).zip(self.hidden).filter_map(|(set, is_hidden)| is_hidden.then_some(set)).collect()),
            awaits_new_set: false,
            unplanned_since: None,
            stored: &self.stored.recent_losses,
            minute: self.minute,
            now: self.now,
        });
        for number in visible().filter(|number| !self.unpaired.contains(number)) {
            let clearance = process.ledger.clearance(&target_ref(number));
            let may_go = |subject: &Subject| self.loss(*subject).is_due && clearance.allows(&self.loss(*subject));
            allowed.extend(of_target(number).filter(may_go));
        }
        allowed
    }

    /// Starts an operator if none runs, and has it write to so many targets. Returns what it wrote.
    fn work(&mut self, writes: usize) -> Vec<Subject> {
        self.now += Duration::from_millis(1);
        let (object, rule) = self.rule();
        let mut process = self.process.take().unwrap_or_else(|| Process {
            ledger: Ledger::new(&object, &rule, self.counter.into(), self.now),
            known: BTreeMap::new(),
        });
        process.ledger.rule_revised(&object, &rule, self.now);
        let allowed = self.plan(&mut process);
        let written = allowed.chunk_by(|a, b| a.0 == b.0).take(writes).collect::<Vec<_>>().concat();
        for subject @ (number, key, _) in &written {
            self.targets[usize::from(*number)].losses.remove(key);
            self.written.push((self.minute, *subject));
        }
        if !written.is_empty() {
            self.plan(&mut process);
        }
        self.process = Some(process);
        written
    }

    fn store(&mut self) {
        if let Some(process) = &self.process {
            process.ledger.status().store(&mut self.stored);
            self.stored.observed_generation = Some(self.generation);
            self.ids.extend(self.stored.hold.iter().map(|hold| hold.id.clone()));
        }
    }

    fn come_to_rest(&mut self, writes: usize) {
        self.work(0);
        self.store();
        self.work(writes);
        self.store();
    }

    /// What `plan` would say now.
    fn forecast(&self) -> Option<ByLoss<i64>> {
        let (object, rule) = self.rule();
        let mut process = Process {
            ledger: Ledger::new(&object, &Rule { dry_run: true, ..rule }, 0, self.now),
            known: BTreeMap::new(),
        };
        self.plan(&mut process);
        process.ledger.status().forecast.map(|held| held.targets)
    }

    fn held(&self) -> Option<ByLoss<i64>> {
        self.waiting_hold().map(|hold| ByLoss { removals: hold.removals, changes: hold.changes })
    }
}
