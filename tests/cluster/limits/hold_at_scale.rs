//! Each way to lose keys by mistake is held whole, with more targets than one turn of the operator covers.

use serde_json::{Value, json};

use crate::support::{Groups, Object, PlaneOptions, Test, eventually, yaml};

const TARGETS: usize = 2000;

#[derive(Clone, Copy, Debug)]
enum Mistake {
    Selector,
    Include,
    DeletedSource,
    RelabelledNamespace,
    WrongValue,
}

fn targets(t: &Groups, app: &str) -> Value {
    t.parse(t.text(&format!(
        "[{{$W, namespaceSelector: {{matchLabels: {{synced: 'yes'}}}}, selector: {{matchLabels: {{app: {app}}}}}}}]"
    )))
}

fn namespace(t: &Groups) -> Object {
    t.object("v1", "Namespace", "$ID")
}

impl Mistake {
    const ALL: [Self; 5] =
        [Self::Selector, Self::Include, Self::DeletedSource, Self::RelabelledNamespace, Self::WrongValue];

    fn make(self, t: &Groups, rule: &Object) {
        match self {
            Self::Selector => drop(rule.merge(json!({"spec": {"targets": targets(t, "blk")}}))),
            Self::Include => drop(rule.merge("{spec: {labels: {include: [taem, tier]}}}")),
            Self::DeletedSource => t.sources[0].delete(),
            Self::RelabelledNamespace => drop(namespace(t).label("{synced: 'no'}")),
            Self::WrongValue => drop(t.sources[0].label("{team: crimsno}")),
        }
    }

    fn undo(self, t: &Groups, rule: &Object) {
        match self {
            Self::Selector => drop(rule.merge(json!({"spec": {"targets": targets(t, "bulk")}}))),
            Self::Include => drop(rule.merge("{spec: {labels: {include: [team, tier]}}}")),
            Self::DeletedSource => drop(t.create_source("s0")),
            Self::RelabelledNamespace => drop(namespace(t).label("{synced: 'yes'}")),
            Self::WrongValue => drop(t.sources[0].label("{team: crimson}")),
        }
    }

    fn removals_and_changes(self) -> (usize, usize) {
        if matches!(self, Self::WrongValue) { (0, TARGETS) } else { (TARGETS, 0) }
    }
}

#[test]
fn every_mistake_is_held_whole_until_it_is_undone_and_an_approved_one_is_finished_across_a_kill() {
    let t = Groups::on(Test::private(PlaneOptions::default()), &[TARGETS]);
    namespace(&t).label("{synced: 'yes'}");
    let mut operator = t.operator();
    let changes = json!({"targets": targets(&t, "bulk"), "limits": yaml("{removals: 10%, changes: 50}"), "missingSourcePolicy": "Ignore", "deletionPolicy": "Remove"});
    let rule = t.rule(t.spec(&changes.to_string()));
    // In stages, so that a slow machine has the time of several waits.
    for part in 1..=4 {
        rule.wait("progress", |rule| rule["status"]["targets"]["synced"].as_u64() >= Some((part * TARGETS / 4) as u64));
    }
    rule.wait_no_hold();
    let (versions, audit) = (t.versions(), t.audit());

    for is_down in [false, true] {
        for mistake in Mistake::ALL {
            println!("{mistake:?}, operator down: {is_down}");
            if is_down {
                operator.kill();
            }
            mistake.make(&t, &rule);
            if is_down {
                operator.restart();
            }
            let (removals, changes) = mistake.removals_and_changes();
            rule.wait_hold(removals, changes);
            mistake.undo(&t, &rule);
            rule.wait_no_hold();
            assert_eq!(audit.writes_to("widgets").len(), 0);
        }
    }
    rule.delete();
    let id = rule.wait_hold(TARGETS, 0);
    operator.kill();
    // Slow enough for the kill to come long before the end.
    let mut slow = t.operator_with(&["--max-writes-per-second=100"]);
    assert!(t.versions() == versions, "a target has a new revision");

    rule.approve(&id);
    eventually("some removals", || slow.metric("metasync_writes_total", &[r#"result="success""#]) >= 300.0);
    slow.kill();
    let left = t.count("team");
    assert!(0 < left && left < TARGETS, "{left} targets have the key");
    operator.restart();

    for part in (1..4).rev() {
        eventually("more removals", || t.count("team") <= part * TARGETS / 4);
    }
    rule.wait_gone();
    assert_eq!((t.count("team"), t.count("tier")), (0, 0));
}
