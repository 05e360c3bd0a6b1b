//! Has each rule plan an object that is about to be stored, and amends the object.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;

use super::{
    document,
    draft::{Changes, Draft},
    marks::MarkedObject,
    round::Round,
    wipe::{self, Restored, Stake},
};
use crate::{
    api::{Operation, Problem, Reason},
    cluster::clock,
    expression::Variable,
    object::{Path, Projection, Snapshot, Str},
    plan::{Amendment, AmendmentInput, Guarded, KeyStates, Reach, Slot},
    rule::{Kind, Pairing, Rule},
    view::{Evaluation, Gap, Mode, Paired, Phase, Planned, RuleRegistry, RuleView, TargetSet},
};

/// One rule's key may be what another selects or pairs by.
const MAX_ROUNDS: usize = 8;

/// A request, as far as the rules are concerned.
pub struct Subject {
    pub kind: Kind,
    pub namespace: Option<String>,
    /// The one that a rule must cover.
    pub operation: Operation,
    pub reach: Reach,
    pub object: Box<RawValue>,
    pub stored: Option<Box<RawValue>>,
    /// The object's name stands for one that the server has yet to generate.
    pub is_nameless: bool,
    pub is_by_kubelet: bool,
    /// The server would copy the values of these labels into the object's spec.
    pub reserved_labels: Vec<String>,
    pub field_manager: Option<String>,
    /// For a create: the JSON of what expressions see of the request.
    pub request: Option<String>,
    /// It is a new Job that is to have the labels of its pod template.
    pub shares_labels: bool,
}

#[derive(Default)]
pub struct Mutation {
    pub changes: Option<Changes>,
    pub restored: BTreeSet<Restored>,
    /// It does more than put keys back.
    pub adds_keys: bool,
}

/// A rule that may have the object among its targets.
struct Party<'a> {
    view: &'a RuleView,
    sets: Vec<&'a TargetSet>,
    guarded: Guarded,
}

/// One run over the rules.
struct Session<'a> {
    subject: &'a Subject,
    rules: &'a RuleRegistry,
    /// The rules are known to be as the API server has them.
    are_rules_current: bool,
    now: Instant,
    request: Option<Snapshot>,
}

impl Subject {
    /// The winner of a disputed key comes first.
    fn parties<'a>(&self, rules: &'a RuleRegistry) -> Vec<Party<'a>> {
        let mut parties = Vec::new();
        for view in rules.views.values().filter(|view| view.rule().admission.covers(self.operation)) {
            let sets: Vec<_> = view.sets.iter().filter(|set| self.may_be_in(view.rule(), set)).collect();
            if !sets.is_empty()
                && !self.is_written_by(view)
                && (!self.shares_labels || has_only_this_chance(view.rule()))
            {
                parties.push(Party { view, sets, guarded: Guarded::default() });
            }
        }
        parties.sort_by_key(|party| (Reverse(party.view.rule().rank()), &party.view.rule().id.text));
        parties
    }

    fn may_be_in(&self, rule: &Rule, set: &TargetSet) -> bool {
        let reads_name = || set.read_paths(rule).iter().any(|path| path.text() == "metadata.name");
        set.location.kind.name == self.kind.name
            && (set.location.namespace.is_none() || set.location.namespace == self.namespace)
            && !(self.is_nameless && reads_name())
    }

    /// A rule may also reach this cluster through a Secret, as any user. Only its field manager tells then.
    fn is_written_by(&self, view: &RuleView) -> bool {
        self.field_manager.as_deref() == Some(&view.rule().id.manager)
            && view.live.locations().any(|at| at.cluster.is_some())
    }

    pub fn gaps(&self, rules: &RuleRegistry) -> serde_json::Result<Vec<Gap>> {
        let parties = self.parties(rules);
        let (api_version, kind) = (self.kind.api_version(), &self.kind.name.kind);
        let object = Snapshot::parse(self.object.get(), &api_version, kind, &projection(&parties))?;
        let of_party = |party: &Party| -> Vec<Gap> {
            party.sets.iter().flat_map(|set| set.gaps(party.view.rule(), &object)).collect()
        };
        Ok(parties.iter().flat_map(of_party).collect())
    }

    /// Unless the rules are known to be current, it only puts keys back.
    pub fn mutate(&self, rules: &RuleRegistry, are_rules_current: bool) -> serde_json::Result<Mutation> {
        let request = self.request.as_ref().map(|json| {
            let mappings = rules.views.values().flat_map(|view| &view.rule().mappings);
            let mut projection = Projection::default();
            for formula in mappings.flat_map(|mapping| mapping.compute.values()).filter(|it| it.reads_request) {
                projection.read_all(formula.paths(&[Variable::Request]));
            }
            Snapshot::parse(json, "", "", &projection)
        });
        let request = request.transpose()?;
        Session { subject: self, rules, are_rules_current, now: clock::now(), request }.run(clock::time_of_day())
    }
}

/// Whether the rule writes something that no later write could give a Job.
fn has_only_this_chance(rule: &Rule) -> bool {
    rule.mappings.iter().any(|it| it.footprint.destination.in_pod_template || it.keys_of_request().next().is_some())
}

/// All that any of them needs of the object.
fn projection(parties: &[Party]) -> Projection {
    let mut projection = Projection::default();
    projection.read(Path::annotations());
    for set in parties.iter().flat_map(|party| &party.sets) {
        projection.merge(&set.targets.spec.projection);
    }
    projection
}

impl<'a> Session<'a> {
    fn run(&self, time: Timestamp) -> serde_json::Result<Mutation> {
        let Subject { kind, object: sent, stored, .. } = self.subject;
        let (mut parties, mut mutation) = (self.subject.parties(self.rules), Mutation::default());
        if parties.is_empty() {
            return Ok(mutation);
        }
        let projection = projection(&parties);
        let parse = |json: &str| MarkedObject::parse(json, kind, &projection);
        let mut object = parse(sent.get())?;
        let mut draft = Draft::new(sent, stored.as_deref(), object.whole.annotation_bytes)?;

        if self.request.is_some() && self.remove_forgeries(&parties, &object, &mut draft) {
            object = parse(&draft.text()?)?;
        }
        let stored = stored.as_ref().map(|stored| parse(stored.get())).transpose()?;
        if let Some(stored) = &stored {
            for restored in self.defend(&mut parties, stored, &object.whole) {
                let is_back = draft.put_back(&stored.whole, &restored.map, &restored.key);
                if is_back {
                    mutation.restored.insert(restored);
                }
            }
            if !mutation.restored.is_empty() {
                object = parse(&draft.text()?)?;
            }
        }

        let (mut waiting, stored): (Vec<_>, _) = (parties.iter().collect(), stored.as_ref().map(|it| &*it.whole));
        // Each rule's latest, and whether it has yet to be carried out.
        let mut plans = BTreeMap::new();
        for number in 0..MAX_ROUNDS {
            let mut round = Round::default();
            for party in waiting {
                // In later rounds, rules that all read what the others write would take a round each.
                if number == 0 && round.is_read_by(party.view.rule(), &party.sets) {
                    continue;
                }
                plans.remove(&party.view.rule().id.text);
                let Some((set, planned)) = self.plan(party, &object, &party.guarded.key_states) else { continue };
                let amendment = self.amendment(party, set, &planned, stored, &draft);
                let is_put_off = round.upsets(&planned.plan) || amendment.iter().any(|it| round.has_field_of(it));
                if let Some(amendment) = amendment.filter(|_| !is_put_off) {
                    let id = &party.view.rule().id;
                    for entry in amendment.entries.iter().filter(|it| it.replaces && it.is_granular && !round.has(it)) {
                        draft.disclaim(&entry.path, &entry.key);
                    }
                    let has_changed = draft.amend(&amendment, &id.manager, &set.location.kind.api_version(), time);
                    if has_changed {
                        round.add(&amendment, &planned.plan);
                        mutation.add(&amendment, &id.text);
                    }
                }
                plans.insert(&party.view.rule().id.text, (planned.plan, is_put_off));
            }
            let plans_again = |party: &&Party| {
                let plan = plans.get(&party.view.rule().id.text);
                plan.is_some_and(|(plan, is_put_off)| *is_put_off || round.upsets(plan))
                    || round.is_read_by(party.view.rule(), &party.sets)
            };
            waiting = parties.iter().filter(plans_again).collect();
            if waiting.is_empty() {
                break;
            }
            object = parse(&draft.text()?)?;
        }
        mutation.changes = draft.into_changes();
        Ok(mutation)
    }

    /// A key of the request never has the value that the creator supplies, even if the rule then cannot write its own.
    /// Returns whether there was any.
    fn remove_forgeries(&self, parties: &[Party<'a>], object: &MarkedObject, draft: &mut Draft) -> bool {
        let mut has_removed = false;
        for party in parties {
            let rule = party.view.rule();
            let keys = rule
                .mappings
                .iter()
                .flat_map(|it| it.keys_of_request().map(|key| (&it.footprint.destination.path, key)));
            let keys: Vec<_> = keys.collect();
            let is_selected = || {
                self.plan(party, object, &KeyStates::default()).is_some_and(|(_, it)| it.pairing != Paired::Unmatched)
            };
            if !keys.is_empty() && is_selected() {
                for (map, key) in keys.into_iter().chain([(Path::annotations(), &rule.id.record_key)]) {
                    has_removed |= draft.remove(&object.whole, map, key);
                }
            }
        }
        has_removed
    }

    /// Tells each party which keys it guards, and returns those that come back as they were stored.
    fn defend(&self, parties: &mut [Party<'a>], stored: &MarkedObject, sent: &Snapshot) -> Vec<Restored> {
        let (mut stakes, mut defenders) = (Vec::new(), Vec::new());
        for party in parties {
            if let Some((set, planned)) = self.plan(party, stored, &KeyStates::default()) {
                let may_add = self.reach(party.view, set) != Reach::GuardedKeys;
                stakes.push(Stake { rule: party.view.rule(), set, planned, may_add });
                defenders.push(party);
            }
        }
        let defence = wipe::defend(&stakes, &stored.whole, sent, self.subject.field_manager.as_deref());
        for (party, guarded) in defenders.into_iter().zip(defence.guarded) {
            party.guarded = guarded;
        }
        defence.as_stored
    }

    fn amendment(
        &self,
        party: &Party<'a>,
        set: &TargetSet,
        planned: &Planned,
        stored: Option<&Snapshot>,
        draft: &Draft,
    ) -> Option<Amendment> {
        let is_field_closed = |slot: &Slot| {
            let parent = slot.schema.constraints.required_parent.as_ref();
            let is_about_it =
                |problem: &Problem| problem.path.as_ref().is_none_or(|path| *path == **slot.path().text());
            parent.is_some_and(|it| !document::has(self.subject.object.get(), &it.keys().collect::<Vec<_>>()))
                || set.location.kind != self.subject.kind
                || !set.knows_schemas()
                || self.problems(party.view, Reason::WriteFailed).any(is_about_it)
        };
        planned.plan.amendment(&AmendmentInput {
            rule: party.view.rule(),
            slots: &set.slots,
            kind: &self.subject.kind.name,
            target: &planned.target,
            stored,
            guarded: &party.guarded,
            reach: self.reach(party.view, set),
            is_by_kubelet: self.subject.is_by_kubelet,
            may_add_labels: !self.subject.shares_labels,
            reserved_labels: &self.subject.reserved_labels,
            is_field_closed: &is_field_closed,
            annotation_room: draft.annotation_room,
        })
    }

    fn reach(&self, view: &RuleView, set: &TargetSet) -> Reach {
        let (Subject { kind, operation, reach, .. }, live) = (self.subject, &view.live);
        // Otherwise the operator might never find, change or remove what the rule added.
        let is_on_record = self.are_rules_current
            && live.object.has_finalizer()
            && !live.object.is_deleted()
            && live.inventory.covers(&live.rule, &set.location);
        let is_halted =
            matches!(&set.phase, Phase::Halted(why) if matches!(why.reason, Reason::Forbidden | Reason::InvalidSpec));
        let cannot_write = is_halted || self.problems(view, Reason::Forbidden).next().is_some();
        // The rule's paths may mean something else in this version.
        let is_foreign = set.location.kind != *kind && set.targets.spec.projection.needs_body();
        // What the server refuses the operator, it would refuse the author of this update too.
        let is_refused = *operation == Operation::Update && self.problems(view, Reason::WriteFailed).next().is_some();
        match reach {
            _ if !is_on_record || cannot_write || is_foreign || is_refused => Reach::GuardedKeys,
            Reach::Everything if !set.knows_schemas() => Reach::Metadata,
            Reach::Metadata if !live.rule.admission.is_asked() => Reach::RemovedKeys,
            reach => *reach,
        }
    }

    /// Those that the rule's status has for this kind.
    fn problems(&self, view: &'a RuleView, reason: Reason) -> impl Iterator<Item = &'a Problem> {
        view.live.object.status.problems.iter().filter(move |Problem { object, reason: its, .. }| {
            object.cluster.is_none() && object.kind == *self.subject.kind.name.kind && *its == reason.to_string()
        })
    }

    /// In the first set that selects the object, or else the first that could have it.
    fn plan(&self, party: &Party<'a>, object: &MarkedObject, guarded: &KeyStates) -> Option<(&'a TargetSet, Planned)> {
        let mut chosen = None;
        for &set in &party.sets {
            let Some(planned) = self.plan_in(party.view, set, object, guarded) else { continue };
            if planned.pairing != Paired::Unmatched {
                return Some((set, planned));
            }
            chosen.get_or_insert((set, planned));
        }
        chosen
    }

    fn plan_in(&self, view: &RuleView, set: &TargetSet, object: &MarkedObject, guarded: &KeyStates) -> Option<Planned> {
        let mode = Mode::Admission { now: self.now, guarded, request: self.request.as_ref() };
        let plan = |target| match view.evaluate(set, &target, &self.rules.rivals, mode) {
            Evaluation::Planned(planned) => Some(*planned),
            _ => None,
        };
        // Trails and fields depend on more than who has the same keys.
        if view.rule().pairing == Pairing::Itself || set.slots.iter().any(|slot| !slot.destination.is_metadata()) {
            return plan(object.whole.clone());
        }
        let id = &view.rule().id.text;
        let alone = plan(object.with_marks_of(&[id].into()))?;
        let mut involved = object.claimants(&alone.plan.decisions);
        involved.insert(id);
        if involved.len() == 1 { Some(alone) } else { plan(object.with_marks_of(&involved)) }
    }
}

impl Mutation {
    fn add(&mut self, amendment: &Amendment, rule: &Str) {
        self.adds_keys |= amendment.adds_keys;
        for entry in amendment.entries.iter().filter(|entry| entry.is_restored) {
            let (map, key) = (entry.path.clone(), entry.key.clone());
            self.restored.insert(Restored { map, key, rule: rule.clone(), is_selecting: false });
        }
    }
}
