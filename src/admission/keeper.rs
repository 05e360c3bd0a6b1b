//! Keeps the webhook's Secret and its configuration as they should be.
//!
//! Any replica fills an empty Secret, so that it can become ready beside a leader that runs no webhook. Only the leader
//! renews the certificate and writes the configuration.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tracing::{info, warn};

use super::{
    Endpoint, Reviewer, Rotation,
    configuration::{self, Registrant, is_current, registered_trust},
    credentials::Credentials,
    fail_closed,
    kept::{Kept, is_passing},
    needs::{self, Need, RuleNeeds},
    probe::{self, Reachability, WebhookHealth},
};
use crate::{
    api::GuardReason,
    cluster::{Api, Error, Fence, JSON, Resource, jittered},
    engine::{Guard, GuardCoverage, Registration},
};

/// After a write, so that a fight with another writer stays slow.
const PAUSE: Duration = Duration::from_millis(100);
/// After any step, since the status of every rule brings one, and each goes through all the rules.
const REST_PER_RULE: Duration = Duration::from_micros(500);
const SHORTEST_REST: Duration = Duration::from_millis(25);
const LONGEST_REST: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
/// For what the API server has refused to register.
const REFUSAL_RETRY: Duration = Duration::from_secs(20);
const WHILE_ROTATING: Duration = Duration::from_millis(500);
const AT_REST: Duration = Duration::from_hours(1);

pub struct Keeper {
    /// The names of the two objects.
    pub configuration: String,
    pub secret: String,
    pub namespace: String,
    pub endpoint: Endpoint,
    pub reviewer: Arc<Reviewer>,
    pub rotation: Arc<Mutex<Rotation>>,
    pub is_leader: watch::Receiver<bool>,
    pub rules_changed: Notify,
    pub registration: watch::Sender<Registration>,
}

enum Step {
    Written,
    /// For so long, unless something changes.
    Wait(Duration),
}

/// The keeper at work, with what it has found out.
struct Upkeep<'a> {
    keeper: &'a Keeper,
    api: &'a Api,
    secret: &'a Kept,
    configuration: &'a Kept,
    reachability: Reachability,
    /// Each with the API server's reason.
    refused: BTreeMap<Need, String>,
    refused_at: Option<Instant>,
}

impl Keeper {
    pub async fn run(&self) -> Infallible {
        let api = &self.reviewer.clusters.api;
        let kept = |resource, namespace, name| Kept { resource, namespace, name, latest: watch::Sender::default() };
        let secret = &kept(Resource::of_secrets(), Some(self.namespace.clone()), self.secret.clone());
        let configuration = &kept(Resource::of_webhook_configurations(), None, self.configuration.clone());
        let (reachability, refused) = Default::default();
        let upkeep = Upkeep { keeper: self, api, secret, configuration, reachability, refused, refused_at: None };
        tokio::select! {
            never = secret.watch(api) => never,
            never = configuration.watch(api) => never,
            never = upkeep.run() => never,
        }
    }

    fn publish(&self, registration: Registration) {
        if *self.registration.borrow() != registration {
            self.registration.send_replace(registration);
        }
    }

    /// The name by which the webhook knows the operator's own writes.
    async fn user(&self, api: &Api) -> Result<Option<&str>, String> {
        if self.reviewer.user.get().is_none() {
            let (api, url) =
                (api.clone().behind(Fence::default()), "/apis/authentication.k8s.io/v1/selfsubjectreviews");
            let answer = match api.write_accepting(JSON, Method::POST, url, JSON, &json!({})).await {
                Ok(answer) => serde_json::from_slice::<Value>(&answer).unwrap_or_default(),
                Err(error) if is_passing(&error) => return Ok(None),
                Err(error) => return Err(format!("cannot create a SelfSubjectReview: {error}")),
            };
            let name = answer["status"]["userInfo"]["username"].as_str().ok_or("the API server names no user")?;
            self.reviewer.user.get_or_init(|| name.to_owned());
        }
        Ok(self.reviewer.user.get().map(String::as_str))
    }
}

impl Upkeep<'_> {
    async fn run(mut self) -> Infallible {
        let keeper = self.keeper;
        let (mut secrets, mut configurations) = (self.secret.latest.subscribe(), self.configuration.latest.subscribe());
        let (mut is_leader, mut last_failure) = (keeper.is_leader.clone(), None);
        loop {
            let now = Instant::now();
            let step = self.step(now).await;
            if let Err(why) = &step {
                if last_failure.as_ref() != Some(why) {
                    warn!("admission is unavailable: {why}");
                }
                keeper.publish(Registration::Refused(why.clone()));
            }
            let rules = u32::try_from(keeper.reviewer.rules.read().views.len()).unwrap_or(u32::MAX);
            let rest = REST_PER_RULE.saturating_mul(rules).clamp(SHORTEST_REST, LONGEST_REST);
            let (rest, mut wait) = match &step {
                Ok(Step::Written) => (PAUSE, RETRY),
                Ok(Step::Wait(time)) => (rest, time.saturating_sub(rest)),
                Err(_) => (PAUSE, jittered(RETRY)),
            };
            last_failure = step.err();
            if keeper.rotation.lock().is_under_way(now) {
                wait = wait.min(WHILE_ROTATING);
            }
            sleep(rest).await;
            tokio::select! {
                _ = secrets.changed() => {}
                _ = configurations.changed() => {}
                Ok(()) = is_leader.changed() => {}
                () = keeper.rules_changed.notified() => {}
                () = sleep(wait) => {}
            }
        }
    }

    /// Stores at most one change.
    async fn step(&mut self, now: Instant) -> Result<Step, String> {
        let keeper = self.keeper;
        let Some(stored_secret) = self.secret.latest.borrow().clone() else { return Ok(Step::Wait(RETRY)) };
        let stored_secret = stored_secret?;
        // An error in it is returned only further down, so that the Secret is filled all the same.
        let Some(stored) = self.configuration.latest.borrow().clone() else { return Ok(Step::Wait(RETRY)) };
        let credentials = Credentials::read(&stored_secret);
        let registered = stored.as_ref().ok().and_then(registered_trust);
        keeper.rotation.lock().observe(credentials.clone(), registered.as_ref(), now);
        let (host, is_leader) = (keeper.endpoint.host(), *keeper.is_leader.borrow());
        if credentials.as_ref().is_none_or(|it| is_leader && it.needs_renewal(&host, SystemTime::now())) {
            let data = Credentials::issue(&host, SystemTime::now());
            let data = data.map_err(|why| format!("cannot make a certificate for {host}: {why}"))?;
            let unfenced = self.api.clone().behind(Fence::default());
            self.secret.write(&unfenced, &stored_secret, json!({"data": data})).await?;
            return Ok(Step::Written);
        }
        let stored = stored?;
        let Some(user) = keeper.user(self.api).await? else { return Ok(Step::Wait(RETRY)) };
        if !is_leader {
            keeper.publish(Registration::unknown());
            return Ok(Step::Wait(AT_REST));
        }
        let trust = keeper.rotation.lock().to_register(registered.as_ref(), now);
        let rules = {
            let rules = keeper.reviewer.rules.read();
            needs::of_rules(rules.views.values()).filter(|_| rules.is_current())
        };
        let (Some(trust), Some(rules)) = (trust, rules) else { return Ok(Step::Wait(RETRY)) };
        let Keeper { configuration: name, endpoint, namespace, .. } = keeper;
        self.register(&Registrant { name, endpoint, namespace, user, trust: &trust }, &stored, &rules, now).await
    }

    async fn register(
        &mut self,
        registrant: &Registrant<'_>,
        stored: &Value,
        rules: &[RuleNeeds],
        now: Instant,
    ) -> Result<Step, String> {
        if self.refused_at.is_some_and(|time| now >= time + REFUSAL_RETRY) {
            self.refused_at = None;
            self.refused.clear();
        }
        // Any will do, and someone's policy may refuse a write to some.
        let probed_rule =
            fastrand::choice(rules.iter().filter(|it| !it.needs.is_empty()).map(|it| &it.id).collect::<Vec<_>>());
        let needs = self.to_register(stored, rules);
        let wanted = registrant.configuration(&needs, probed_rule.is_some());
        if !is_current(stored, &wanted.fields) {
            if let Err(why) = self.configuration.write(self.api, stored, wanted.fields).await {
                self.find_refused(registrant, stored, &needs, why).await?;
                return Ok(Step::Wait(Duration::ZERO));
            }
            return Ok(Step::Written);
        }

        let Some(probed_rule) = probed_rule else {
            self.reachability = Reachability::default();
            self.publish(rules, &wanted.left_out);
            return Ok(Step::Wait(AT_REST));
        };
        if self.reachability.due_at(&wanted.digest, now) <= now {
            let before = self.reachability.verdict.clone();
            let outcome = probe::send(self.api, registrant.name, probed_rule).await;
            self.reachability.record(outcome, now, Instant::now());
            if self.reachability.verdict != before {
                if let WebhookHealth::Unreachable(why) = &self.reachability.verdict {
                    warn!("the API server cannot reach the webhook: {why}");
                } else {
                    info!("the API server reaches the webhook");
                }
                return Ok(Step::Wait(Duration::ZERO));
            }
        }
        // While a new configuration awaits its probe, the last coverage stands. So one rule's change unsettles no other.
        if self.reachability.is_in_force() || matches!(self.reachability.verdict, WebhookHealth::Unreachable(_)) {
            self.publish(rules, &wanted.left_out);
        }
        Ok(Step::Wait(self.reachability.due_at(&wanted.digest, now).saturating_duration_since(Instant::now())))
    }

    /// No write is to wait for a webhook that is out of reach, unless a rule with `Fail` has already had it so.
    fn to_register<'a>(&self, stored: &Value, rules: &'a [RuleNeeds]) -> Vec<&'a Need> {
        let is_reachable = match self.reachability.verdict {
            WebhookHealth::Unknown => configuration::has_reviews(stored),
            WebhookHealth::Reachable => true,
            WebhookHealth::Unreachable(_) => false,
        };
        let keeps_failing = configuration::fails_closed(stored);
        let (mut needs, mut seen) = (Vec::new(), BTreeSet::new());
        for need in rules.iter().flat_map(|rule| &rule.needs).filter(|need| !self.refused.contains_key(need)) {
            let is_first = seen.insert(need);
            if is_first && (is_reachable || (keeps_failing && need.fails_closed())) {
                needs.push(need);
            }
        }
        needs
    }

    /// The API server has refused them together, for this reason. Dry runs of halves show which of them it takes.
    async fn find_refused(
        &mut self,
        registrant: &Registrant<'_>,
        stored: &Value,
        needs: &[&Need],
        why: String,
    ) -> Result<(), String> {
        let (api, configuration) = (self.api, self.configuration);
        let try_out = async |needs: &[&Need]| -> Result<Option<String>, Error> {
            configuration.try_out(api, stored, registrant.configuration(needs, true).fields).await
        };
        let (mut taken, mut groups, mut refused) = (Vec::new(), vec![needs], Vec::new());
        match try_out(&taken).await {
            Ok(None) => {}
            Ok(Some(_)) => return Err(why),
            Err(_) => return Ok(()),
        }
        while let Some(group) = groups.pop() {
            match (try_out(&[taken.as_slice(), group].concat()).await, group) {
                (Err(_), _) => return Ok(()),
                (Ok(None), _) => taken.extend(group),
                (Ok(Some(_)), []) => {}
                (Ok(Some(why)), [need]) => refused.push(((*need).clone(), why)),
                (Ok(Some(_)), _) => {
                    let (first, second) = group.split_at(group.len() / 2);
                    groups.extend([second, first]);
                }
            }
        }
        if refused.is_empty() {
            return Err(why);
        }
        self.refused.extend(refused);
        self.refused_at.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn publish(&self, rules: &[RuleNeeds], left_out: &BTreeSet<&Need>) {
        let coverage =
            |rule: &RuleNeeds| GuardCoverage { generation: rule.generation, obstacle: self.obstacle(rule, left_out) };
        let by_id = rules.iter().map(|rule| (rule.id.clone(), coverage(rule)));
        self.keeper.publish(Registration::Rules(by_id.collect()));
    }

    fn obstacle(&self, rule: &RuleNeeds, left_out: &BTreeSet<&Need>) -> Option<Guard> {
        if let Some(why) = rule.needs.iter().find_map(|need| self.refused.get(need)) {
            return Some(Guard::new(GuardReason::Refused, why));
        }
        if let (WebhookHealth::Unreachable(why), false) = (&self.reachability.verdict, rule.needs.is_empty()) {
            let remedy = "let it reach the pods on the port of the chart value admission.port";
            let message = format!("the API server cannot reach the webhook: {why}; {remedy}");
            return Some(Guard::new(GuardReason::Unreachable, message));
        }
        if rule.needs.iter().any(|need| left_out.contains(need)) {
            let message = format!(
                "older rules with failurePolicy Fail take all {} webhooks that there may be for it, so this one has \
                 Ignore; have such rules share their namespaceSelector",
                fail_closed::MAX_WEBHOOKS
            );
            return Some(Guard::new(GuardReason::Refused, message));
        }
        rule.gap.as_ref().map(|why| Guard::new(GuardReason::NotCovered, why))
    }
}
