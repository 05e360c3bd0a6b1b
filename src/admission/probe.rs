//! Whether the API server reaches the webhook. A firewall may lie between the two, and only a call tells.
//!
//! So the leader puts a label on one of the rules, in a dry run. That needs no further right, and stores nothing. A
//! webhook of its own matches just that, and answers with the digest of the configuration that the API server goes by.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::document::{Node, PatchOperation};
use crate::{
    api::{AnyObject, RuleKind},
    cluster::{Api, Error, MERGE_PATCH, Resource},
    object::record,
};

pub const WEBHOOK: &str = "probe";
const LABEL: &str = "metasync.dev/probe";
/// How long calls must have failed. A replica that crashes leaves its Service sooner.
const LONGEST_FAILURE: Duration = Duration::from_secs(12);
const INTERVAL: Duration = Duration::from_secs(5);
/// After a change, the next try comes in half the time that has passed since, within these bounds.
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Each shard's probe has a value of its own.
fn label_value(configuration: &str) -> String {
    format!("for-{:016x}", record::digest(configuration))
}

pub fn label(configuration: &str) -> Value {
    json!({LABEL: label_value(configuration)})
}

pub fn echo(digest: &str) -> PatchOperation {
    PatchOperation::new(&format!("/metadata/labels/{}", LABEL.replace('/', "~1")), Node::Leaf(json!(digest)))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    /// With the digest of the configuration.
    Reached(String),
    Failed(String),
    /// Something else has refused the dry run.
    Refused(String),
    /// The API server itself is out of reach, or the rule has just gone.
    Inconclusive,
}

pub async fn send(api: &Api, configuration: &str, rule: &str) -> ProbeResult {
    let url =
        format!("{}?dryRun=All&fieldManager=metasync", Resource::of_rules(RuleKind::Cluster).object_url(None, rule));
    let patch = json!({"metadata": {"labels": label(configuration)}});
    match timeout(TIMEOUT, api.write(Method::PATCH, &url, MERGE_PATCH, &patch)).await {
        Ok(Ok(answer)) => {
            let labels = serde_json::from_slice::<AnyObject>(&answer).ok().and_then(|rule| rule.metadata.labels);
            match labels.and_then(|mut labels| labels.remove(LABEL)).filter(|it| *it != label_value(configuration)) {
                Some(digest) => ProbeResult::Reached(digest),
                None => ProbeResult::Failed("it does not call the webhook".to_owned()),
            }
        }
        Ok(Err(Error::Refused(status))) if status.message.contains(&format!("\"{WEBHOOK}.metasync.dev\"")) => {
            // What comes before has the URL, and so the token.
            ProbeResult::Failed(format!("{:.300}", status.message.rsplit("\": ").next().unwrap_or_default()))
        }
        Ok(Err(Error::Refused(status))) if matches!(status.code, 400 | 403 | 422) => {
            ProbeResult::Refused(format!("{:.300}", status.message))
        }
        Ok(Err(_)) | Err(_) => ProbeResult::Inconclusive,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WebhookHealth {
    #[default]
    Unknown,
    Reachable,
    Unreachable(String),
}

#[derive(Default)]
pub struct Reachability {
    pub verdict: WebhookHealth,
    /// The digest of the configuration in the last answer.
    answered_for: Option<String>,
    /// The digest that is stored, and since when that has been waiting for an answer.
    stored: Option<String>,
    unanswered_since: Option<Instant>,
    failing_since: Option<Instant>,
    next_at: Option<Instant>,
}

impl Reachability {
    /// When to send the next probe, given the configuration that is stored.
    pub fn due_at(&mut self, digest: &str, now: Instant) -> Instant {
        if self.stored.as_deref() != Some(digest) {
            (self.stored, self.unanswered_since, self.next_at) = (Some(digest.to_owned()), Some(now), None);
        }
        self.next_at.unwrap_or(now)
    }

    /// Whether the API server is known to go by the configuration that is stored.
    pub fn is_in_force(&self) -> bool {
        self.verdict == WebhookHealth::Reachable && self.answered_for == self.stored
    }

    pub fn record(&mut self, outcome: ProbeResult, sent: Instant, now: Instant) {
        match outcome {
            ProbeResult::Reached(digest) => {
                (self.verdict, self.answered_for, self.failing_since) = (WebhookHealth::Reachable, Some(digest), None);
            }
            ProbeResult::Failed(why) => self.fail(why, sent, now),
            // A policy or a webhook of someone else's is no reason to unregister one that has worked.
            ProbeResult::Refused(why) if self.verdict != WebhookHealth::Reachable => {
                self.fail(format!("the dry run that would show it is refused: {why}"), sent, now);
            }
            ProbeResult::Refused(_) | ProbeResult::Inconclusive => self.failing_since = None,
        }
        let is_settled = self.is_in_force() && self.failing_since.is_none();
        self.unanswered_since = if is_settled { None } else { self.unanswered_since.or(Some(sent)) };
        let wait = match self.unanswered_since {
            Some(since) if !matches!(self.verdict, WebhookHealth::Unreachable(_)) => {
                (now.duration_since(since) / 2).clamp(SHORTEST_RETRY, LONGEST_RETRY)
            }
            _ => INTERVAL,
        };
        self.next_at = Some(now + wait);
    }

    /// The first cause stands, so that the rules' status does not change with each try.
    fn fail(&mut self, why: String, sent: Instant, now: Instant) {
        let since = *self.failing_since.get_or_insert(sent);
        if now >= since + LONGEST_FAILURE && !matches!(self.verdict, WebhookHealth::Unreachable(_)) {
            self.verdict = WebhookHealth::Unreachable(why);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Probes as they are due, for so many seconds. Each takes as long as a call that times out.
    fn run(reachability: &mut Reachability, now: &mut Instant, seconds: u64, outcome: &ProbeResult) {
        let end = *now + Duration::from_secs(seconds);
        while reachability.due_at("a", *now).max(*now) + Duration::from_secs(2) <= end {
            let sent = reachability.due_at("a", *now).max(*now);
            *now = sent + Duration::from_secs(2);
            reachability.record(outcome.clone(), sent, *now);
        }
        *now = end;
    }

    #[test]
    fn only_calls_that_keep_failing_unregister_the_webhook_and_one_answer_brings_it_back() {
        let (reached, failed) = (ProbeResult::Reached("a".into()), ProbeResult::Failed("timeout".into()));
        let (mut reachability, mut now) = (Reachability::default(), Instant::now());
        for (seconds, outcome, is_in_force) in [
            (5, &ProbeResult::Reached("earlier".into()), false),
            (5, &reached, true),
            (10, &failed, true),
            (10, &reached, true),
            (60, &ProbeResult::Inconclusive, true),
            (60, &ProbeResult::Refused("policy".into()), true),
            (22, &failed, false),
            (8, &reached, true),
        ] {
            run(&mut reachability, &mut now, seconds, outcome);
            assert_eq!(reachability.is_in_force(), is_in_force, "{seconds} s of {outcome:?}");
        }
    }
}
