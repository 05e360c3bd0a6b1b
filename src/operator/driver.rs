//! Feeds the engine from real clusters, and carries out its effects.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, watch},
    task::{JoinSet, yield_now},
    time::{sleep, sleep_until},
};
use tracing::{Instrument, info_span};

use super::{report::report, rule_writes, watches::Watches};
use crate::{
    api::RuleKind,
    cache::Cache,
    cluster::{Clusters, RetryClass, WriteError, clock},
    engine::{Effect, Effects, Engine, Input, Now, PendingWrite, Registration, Settings},
    telemetry::Readiness,
};

/// A thousand new rules must not all report at once.
const RULE_WRITES: usize = 8;

/// The engine, for the tasks that bring its inputs.
struct Shared {
    engine: Mutex<Engine>,
    /// Those that have yet to be carried out.
    effects: Mutex<Effects>,
    has_effects: Notify,
}

fn now() -> Now {
    Now { instant: clock::now(), time_of_day: clock::time_of_day() }
}

impl Shared {
    fn step(&self, input: Input) -> serde_json::Result<()> {
        let new = self.engine.lock().step(input, now())?;
        let mut effects = self.effects.lock();
        if !new.list.is_empty() || new.wake_at != effects.wake_at {
            effects.list.extend(new.list);
            effects.wake_at = new.wake_at;
            self.has_effects.notify_one();
        }
        Ok(())
    }

    /// For any input but news, which alone can fail.
    fn tell(&self, input: Input) {
        let _ = self.step(input);
    }
}

struct Driver {
    shared: Arc<Shared>,
    clusters: Arc<Clusters>,
    watches: Watches,
    requests: JoinSet<()>,
    rule_writes: Arc<Semaphore>,
    readiness: Readiness,
}

pub async fn drive(
    clusters: Arc<Clusters>,
    cache: Arc<Cache>,
    settings: Settings,
    readiness: Readiness,
    mut registration: watch::Receiver<Registration>,
) -> Infallible {
    let shared = Arc::new(Shared {
        engine: Mutex::new(Engine::new(cache.clone(), settings, now())),
        effects: Mutex::new(Effects { list: Vec::new(), wake_at: None }),
        has_effects: Notify::new(),
    });
    let listener = shared.clone();
    let watches = Watches::new(clusters.clone(), cache, Arc::new(move |news| listener.step(Input::News(news))));
    let rule_writes = Arc::new(Semaphore::new(RULE_WRITES));
    let mut driver =
        Driver { shared: shared.clone(), clusters, watches, requests: JoinSet::new(), rule_writes, readiness };
    shared.tell(Input::Registration(registration.borrow_and_update().clone()));
    loop {
        let wake_at = driver.carry_out_effects();
        if wake_at.is_some_and(|time| time <= clock::now()) {
            // The watches and the answers get their turn first.
            yield_now().await;
            shared.tell(Input::Timer);
        } else {
            tokio::select! {
                biased;
                () = shared.has_effects.notified() => {}
                Ok(()) = registration.changed() => registration.mark_changed(),
                () = sleep_until(wake_at.unwrap_or_else(clock::now).into()), if wake_at.is_some() => {}
            }
        }
        if registration.has_changed().unwrap_or_default() {
            shared.tell(Input::Registration(registration.borrow_and_update().clone()));
        }
    }
}

impl Driver {
    /// Returns when the engine is to be woken.
    fn carry_out_effects(&mut self) -> Option<Instant> {
        while self.requests.try_join_next().is_some() {}
        let list = std::mem::take(&mut self.shared.effects.lock().list);
        for effect in list {
            self.carry_out(effect);
        }
        self.shared.effects.lock().wake_at
    }

    fn carry_out(&mut self, effect: Effect) {
        let shared = self.shared.clone();
        let clusters = self.clusters.clone();
        match effect {
            Effect::Watch(effect) => self.watches.carry_out(effect),
            Effect::RelistTenantRules => self.watches.watch_rules_anew(RuleKind::Tenant),
            Effect::Report(what) => report(what, &self.readiness),
            Effect::WriteTarget(write) => {
                self.requests.spawn(async move {
                    let answer = send(&clusters, &write).await;
                    shared.tell(Input::TargetAnswer(write, answer.as_deref().map_err(WriteError::clone)));
                });
            }
            Effect::WriteRule(rule, write) => {
                let turns = self.rule_writes.clone();
                let span = info_span!("rule", id = %rule.id);
                let send = async move {
                    let _turn = turns.acquire().await;
                    let answer = rule_writes::send(&clusters.api, *write).await;
                    shared.tell(Input::RuleAnswer(rule, answer));
                };
                self.requests.spawn(send.instrument(span));
            }
            Effect::CheckDeletion { rule, check, after } => {
                self.requests.spawn(async move {
                    let _open = check.open(&clusters);
                    sleep(after).await;
                    shared.tell(Input::DeletionAnswer(rule, check.skips_cleanup(&clusters).await.ok()));
                    // Until the next check has opened them too.
                    sleep(Duration::from_secs(1)).await;
                });
            }
        }
    }
}

async fn send(clusters: &Clusters, write: &PendingWrite) -> Result<Bytes, WriteError> {
    match (write.request(), clusters.get(&write.store.key.access).link.usable_api()) {
        (Some(request), Some(api)) => request.send(&api).await,
        _ => Err(WriteError::new(RetryClass::Transient, "the cluster is out of reach")),
    }
}
