//! `status.targets.incomplete`.

use crate::support::{Test, eventually};

#[test]
fn a_target_that_lacks_a_key_which_the_rule_names_is_counted_and_the_rule_stays_ready() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let operator = t.operator();
    let labels = "{include: [team, centre, 'example.com/*'], rename: [{from: centre, to: cost-centre}]}";
    let rule = t.copy_rule(format!("{{labels: {labels}}}"));
    let expect = |count: u8| {
        rule.wait_counts(&format!("{{matched: 1, synced: 1, incomplete: {count}}}"));
        rule.wait_synced();
        let metric = || operator.metric("metasync_rule_incomplete_targets", &[&t.expand(r#"rule="$ID""#)]);
        eventually("the metric", || (metric() - f64::from(count)).abs() < 0.5);
    };
    expect(1);
    target.label("{cost-centre: theirs}");
    expect(0);
    target.label("{cost-centre: null}");
    expect(1);
    source.label("{centre: '42'}");
    expect(0);
}
