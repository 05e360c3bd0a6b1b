//! The log line of each write to a target.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Groups, Operator, assert_mentions, eventually, poll};

const TEAM: &str = "metadata.labels.team";
const TIER: &str = "metadata.labels.tier";
const BOTH: &str = "metadata.labels.team,metadata.labels.tier";

/// Reads the lines of the change log one by one.
struct Reader<'a> {
    operator: &'a Operator,
    read: usize,
}

impl Reader<'_> {
    fn all(&self) -> Vec<Value> {
        let logs = self.operator.logs();
        let lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["target"] == "metasync::change").collect()
    }

    /// Waits for the next line, and asserts its cause and the keys added, changed and removed.
    #[track_caller]
    fn expect(&mut self, cause: &str, keys: [&str; 3]) -> Value {
        let line = poll(|| self.all().get(self.read).cloned().ok_or_else(|| format!("a line for {cause}")));
        self.read += 1;
        let found = ["cause", "added", "changed", "removed"].map(|field| line[field].as_str().unwrap_or("absent"));
        assert_eq!(found, [cause, keys[0], keys[1], keys[2]], "{line}");
        line
    }
}

#[test]
fn each_write_is_one_line_that_says_who_what_where_when_and_why() {
    let t = Groups::of(&[1]);
    let (source, target) = (&t.sources[0], t.named("n0"));
    let operator = t.operator_with(&["--log-format=json"]);
    let (mut log, revisions) = (Reader { operator: &operator, read: 0 }, target.watch());

    let rule = t.synced_rule("{}");
    log.expect("RuleApplied", [BOTH, "", ""]);

    let start = Timestamp::now();
    source.label("{team: null, tier: silver}");
    let line = log.expect("SourceChanged", ["", TIER, TEAM]);
    assert_eq!((&line["level"], &line["rule"]), (&json!("INFO"), &json!(t.id)));
    assert_mentions(&line["object"], &["Widget", &t.expand("$ID/n0")]);
    assert_mentions(&line["source"], &["ConfigMap", &t.expand("$ID/s0")]);
    assert!(line["timestamp"].as_str().unwrap().parse::<Timestamp>().unwrap() >= start, "{line}");

    target.label("{tier: null}");
    log.expect("Repair", [TIER, "", ""]);
    target.merge("{spec: {source: spare}}");
    log.expect("TargetChanged", [TEAM, TIER, ""]);
    rule.merge("{spec: {labels: {include: [tier]}}}");
    rule.approve_hold();
    log.expect("RuleChanged", ["", "", TEAM]);
    rule.delete_with_keys();
    log.expect("RuleDeleted", ["", "", TIER]);

    rule.wait_gone();
    let own_edits = 2;
    assert_eq!((log.all().len(), revisions.all().len()), (log.read, log.read + own_edits));
    for value in ["crimson", "golden", "silver"] {
        assert!(!operator.logs().contains(value), "{value} is in {}", operator.logs());
    }
}

#[test]
fn a_delayed_removal_still_names_its_cause() {
    let t = Groups::of(&[1, 1, 1]);
    let operator = t.operator_with(&["--log-format=json"]);
    let mut log = Reader { operator: &operator, read: 3 };
    t.synced_rule("{removalDelay: 1s, missingSourcePolicy: Ignore}");

    t.sources[0].delete();
    assert_mentions(&log.expect("SourceGone", ["", "", BOTH])["object"], &["n0"]);
    t.named("n1").label("{app: other}");
    assert_mentions(&log.expect("TargetUnselected", ["", "", BOTH])["object"], &["n1"]);
    t.sources[2].label("{team: null}");
    assert_mentions(&log.expect("SourceChanged", ["", "", TEAM])["object"], &["n2"]);
}

#[test]
fn a_held_removal_is_logged_when_it_is_made_and_with_its_first_cause() {
    let t = Groups::of(&[2]);
    let operator = t.operator_with(&["--log-format=json"]);
    let mut log = Reader { operator: &operator, read: 2 };
    let rule = t.synced_rule("{limits: {removals: 0}}");
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(2, 0);
    assert_eq!(log.all().len(), 2);

    rule.approve(&id);

    log.expect("SourceChanged", ["", "", TEAM]);
    log.expect("SourceChanged", ["", "", TEAM]);
}

#[test]
fn orphaning_is_logged_without_keys() {
    let t = Groups::of(&[1]);
    let operator = t.operator_with(&["--log-format=json"]);
    let mut log = Reader { operator: &operator, read: 1 };

    t.synced_rule("{deletionPolicy: Orphan}").delete();

    log.expect("RecordOnly", ["", "", ""]);
}

#[test]
fn the_text_log_has_the_keys_of_every_path_and_no_value() {
    let t = Groups::of(&[1]);
    let operator = t.operator();

    let rule = t.synced_rule("{annotations: {set: {note: hush}}, fields: [{to: spec.tags, include: [team]}]}");

    eventually("a line for each key", || {
        let logs = operator.logs();
        let changes: String = logs.lines().filter(|line| line.contains("metasync::change")).collect();
        [TEAM, TIER, "metadata.annotations.note", "spec.tags.team"].iter().all(|key| changes.contains(key))
    });
    rule.assert_keeps_secret(&operator, &["crimson", "golden", "hush"]);
}

#[test]
fn a_removal_after_a_typo_in_the_rule_is_not_put_down_to_the_source() {
    let t = Groups::of(&[1]);
    let operator = t.operator_with(&["--log-format=json"]);
    let mut log = Reader { operator: &operator, read: 1 };
    let rule = t.synced_rule("{removalDelay: 1s}");

    rule.merge("{spec: {labels: {from: metadata.lables}}}");
    rule.approve_hold();

    log.expect("RuleApplied", ["", "", BOTH]);
}
