//! A hold in words. Whoever reads them may never have heard of limits, so they give the cause and every way out.

use super::{cause::may_be_accident, decide::FEW_TARGETS, hold::Held};
use crate::{
    api::{APPROVE, Action, Hold, LossCause, RuleObject},
    rule::{Limit, Rule, Scope},
};

const MAX_NAMED_KEYS: usize = 3;

/// For the `Ready` condition.
pub fn describe_hold(object: &RuleObject, rule: &Rule, hold: &Hold) -> String {
    let (held, name) = (Held::of(hold), object.name());
    let title = object.namespace().map_or(format!("csync/{name}"), |namespace| format!("sync/{name} -n {namespace}"));
    let undo = if object.is_deleted() { "" } else { "undo the cause, or " };
    let approve = format!("{undo}run metasync approve {title}, or annotate the rule with {APPROVE}={}", hold.id);
    match why_by_default(rule, &held) {
        Some(why) => format!("{} are held{}, because {why}; {approve}; {TURN_OFF}", held.targets, named_keys(hold)),
        None => format!("{} would pass spec.limits, and are held{}; {approve}", held.targets, after(&held.causes)),
    }
}

/// For `plan` and a dry run.
pub fn describe_forecast(rule: &Rule, held: &Held) -> String {
    match why_by_default(rule, held) {
        Some(why) => format!("{} would be held for approval, because {why}; {TURN_OFF}", held.targets),
        None => format!("{} pass spec.limits, and would be held for approval", held.targets),
    }
}

const TURN_OFF: &str = "spec.limits.removals: unlimited turns this check off";

/// `None` if a limit that the rule sets holds them.
fn why_by_default(rule: &Rule, held: &Held) -> Option<String> {
    if rule.limits.removals != Limit::Default || !held.passed.removals {
        return None;
    }
    let is_remote = |scope: &Scope| scope.location.cluster.is_some() || scope.fleet.is_some();
    Some(match held.causes.iter().find(|cause| may_be_accident(**cause)) {
        Some(LossCause::RuleEdited) if rule.retires_keys() => "the rule is new or was edited".to_owned(),
        Some(cause @ LossCause::RuleEdited) if rule.targets.iter().any(is_remote) => {
            format!("{}, or a cluster has come back to it", words(*cause))
        }
        Some(cause @ LossCause::SourceRecreated) if rule.source.iter().any(is_remote) => {
            format!("{}, or its Secret leads to another server", words(*cause))
        }
        Some(cause) => words(*cause).to_owned(),
        None => format!(
            "more than {FEW_TARGETS} targets, and more than a quarter of the rule's, would lose keys within ten minutes{}",
            after(&held.causes)
        ),
    })
}

fn words(cause: LossCause) -> &'static str {
    match cause {
        LossCause::RuleDeleted => "the rule was deleted",
        LossCause::RuleEdited => "the rule was edited",
        LossCause::SourceRecreated => "a source was deleted and created again without the keys",
        LossCause::SourceGone => "a source is gone",
        LossCause::TargetUnselected => "targets no longer match",
        LossCause::SourceChanged => "a source has changed",
        LossCause::KeyRetired => "targets have keys that the rule lists under remove",
    }
}

pub fn describe_causes(causes: &[LossCause]) -> String {
    causes.iter().copied().map(words).collect::<Vec<_>>().join(", and ")
}

fn after(causes: &[LossCause]) -> String {
    if causes.is_empty() { String::new() } else { format!(" ({})", describe_causes(causes)) }
}

fn named_keys(hold: &Hold) -> String {
    let keys: Vec<_> = hold.keys.iter().filter(|key| key.action == Action::Remove).collect();
    let mut names: Vec<_> =
        keys.iter().take(MAX_NAMED_KEYS).map(|held| format!("{:?}", format!("{:.100}", held.key))).collect();
    if keys.len() > names.len() {
        names.push("...".to_owned());
    }
    if names.is_empty() {
        String::new()
    } else {
        format!(" ({} {})", if keys.len() == 1 { "key" } else { "keys" }, names.join(", "))
    }
}
