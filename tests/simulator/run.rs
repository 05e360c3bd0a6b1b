//! One run: rounds of edits and faults, after each of which the clusters must come right and fall quiet.

use std::{
    cell::Cell,
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use super::{
    journal::Journal,
    model::{Id, Kind, Model, label},
    replicas::Replicas,
    script::{Edit, Fault, LastingFault, Report, Round, STAGE, Script, Step, barrier, barrier_spec},
    tally::Tally,
    weather::Weather,
    world::{SharedWorld, World},
};
use crate::{cluster::clock, memory::MemoryCluster};

const TICK: Duration = Duration::from_millis(100);
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
/// Longer than any backoff, and than the life of a watch.
const QUIET: Duration = Duration::from_secs(35);
const PATIENCE: Duration = Duration::from_mins(5);
/// Of the weather, while the script waits. Some is so bad that hardly any list gets through.
const LONGEST_STORM: Duration = Duration::from_mins(2);
const SECOND_SHARD: &str = "second";

thread_local! {
    /// A task that panics would otherwise end without a word.
    static PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// The verdict of a run that has failed.
pub type Verdict<T = ()> = Result<T, String>;

pub struct Outcome {
    pub tally: Tally,
    pub journal: Journal,
}

pub struct Run {
    pub world: SharedWorld,
    pub replicas: Replicas,
    /// The replica that gets every review, while it is cut off.
    pub cut_off: Option<u64>,
    pub heartbeat: Option<tokio_util::task::AbortOnDropHandle<()>>,
    pub snapshot: Option<(Model, BTreeMap<String, MemoryCluster>)>,
    /// Decides which rules are in the second shard, if there is one.
    shard_salt: Option<u64>,
    last_review: Instant,
}

/// Plays the script of this seed.
pub fn seed(seed: u64) -> Verdict<Outcome> {
    let script = Script::new(seed);
    simulate(&format!("seed {seed}"), seed, script.removal_delay, async |run| run.play(&script, seed).await)
}

/// An error has the verdict, and a short trace.
pub fn simulate(
    name: &str,
    seed: u64,
    removal_delay: Duration,
    play: impl AsyncFnOnce(&mut Run) -> Verdict,
) -> Verdict<Outcome> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANIC.set(Some(panic.to_string()));
            usual(panic);
        }));
    });
    PANIC.take();
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        clock::EPOCH.set(Some((clock::now(), "2030-01-01T00:00:00Z".parse().unwrap())));
        let world = Arc::new(Mutex::new(World::new(Model::new(removal_delay), Rng::with_seed(seed.rotate_left(4)))));
        let replicas = Replicas::new(world.clone(), vec![None]);
        let mut run = Run {
            world,
            replicas,
            cut_off: None,
            heartbeat: None,
            snapshot: None,
            shard_salt: None,
            last_review: clock::now(),
        };
        run.perform(&Edit::Recreate(Id::namespace(), vec![(label(STAGE), "live".to_owned())])).await;
        let verdict = play(&mut run).await;

        let mut world = run.world.lock();
        let Err(verdict) = verdict else {
            return Ok(Outcome {
                tally: world.tally.with_counts_of(&world.model),
                journal: std::mem::take(&mut world.journal),
            });
        };
        let file = format!("target/tmp/simulator-{}.log", name.replace(' ', "-"));
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&file);
        std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, world.journal.whole()))
            .unwrap();
        Err(format!("{name} failed: {verdict}\n{}\nAll of it is in {file}\n", world.journal.about(&verdict)))
    })
}

impl Run {
    async fn play(&mut self, script: &Script, seed: u64) -> Verdict {
        let mut random = Rng::with_seed(seed.rotate_left(12));
        self.replicas.wanted.extend(random.bool().then_some(None));
        if random.u8(..3) == 0 {
            self.shard_salt = Some(seed);
            self.replicas.wanted.push(Some(SECOND_SHARD.to_owned()));
        }
        self.replicas.limits.concurrency = random.choice([None, None, Some(2)]).unwrap();
        self.world.lock().rotate_remote_token();
        let [rule, source, target] = barrier();
        let spec = barrier_spec(&target, "x");
        let barrier = [Edit::Recreate(target, Vec::new()), Edit::Recreate(source, Vec::new()), Edit::Rule(rule, spec)];
        for edit in script.setup.iter().chain(&barrier) {
            self.perform(edit).await;
        }
        self.settle().await?;

        for round in &script.rounds {
            let weather = if needs_calm(round) { Weather::default() } else { Weather::new(&mut random) };
            // The slower the script, the more of the operator's timers fire between its steps.
            let stretch = if needs_calm(round) { 1 } else { random.choice([1, 1, 4, 15]).unwrap() };
            // Of a cause that comes while a cluster is out, as much goes ahead as the limit allows.
            let whole_hold = round.iter().position(|(_, step)| matches!(step, Step::Await(_, Report::Hold(_))));
            for (position, (pause, step)) in round.iter().enumerate() {
                if position == whole_hold.map_or(0, |awaited_at| awaited_at + 1) {
                    self.set_weather(weather);
                }
                self.pass(*pause * stretch).await?;
                self.world.lock().between_steps();
                self.take(step).await?;
            }
            // Much of the operator's work comes after the last edit, and is to meet faults too.
            let gusts = if needs_calm(round) { 0 } else { random.choice([0, 20, 60, 150]).unwrap() };
            for _ in 0..gusts {
                self.pass(2 * TICK).await?;
                self.world.lock().between_steps();
            }
            self.settle().await?;
        }
        Ok(())
    }

    pub fn set_weather(&self, weather: Weather) {
        let mut world = self.world.lock();
        world.note(format!("{weather:?}"));
        // Shards know of each other only by what the targets and the statuses show.
        world.model.handovers_may_fail = weather.may_blind_an_heir() || self.shard_salt.is_some();
        world.weather = weather;
    }

    /// The webhook of the second shard is not simulated.
    pub fn shard_of(&self, id: &Id, rule: &Value) -> Option<&'static str> {
        let is_chosen = BuildHasherDefault::<DefaultHasher>::default().hash_one((self.shard_salt?, &id.name)) % 2 == 0;
        (is_chosen && rule["spec"]["targets"][0]["kind"] != Kind::Doodad.name()).then_some(SECOND_SHARD)
    }

    pub async fn take(&mut self, step: &Step) -> Verdict {
        if !matches!(step, Step::Edit(_)) {
            self.world.lock().note(format!("{step:?}"));
        }
        match step {
            Step::Edit(edit) => {
                self.perform(edit).await;
                self.world.lock().tally.edits += 1;
            }
            Step::Fault(fault) => self.inject(fault).await?,
            Step::Begin(fault) => self.begin(fault).await?,
            Step::End(fault) => self.end(fault),
            Step::Snapshot => self.take_snapshot(),
            Step::Await(id, report) => {
                self.wait_for(&format!("{id:?} to report {report:?}"), |model| report.is_made_by(model.object(id)))
                    .await?;
            }
        }
        self.supervise()
    }

    /// Approves each hold that keeps the clusters from coming right.
    pub async fn settle(&mut self) -> Verdict {
        {
            let mut world = self.world.lock();
            world.weather = Weather::default();
            world.armed.clear();
            world.last_write = clock::now();
            world.note("the faults are over".to_owned());
        }
        let deadline = clock::now() + PATIENCE;
        loop {
            self.pass(REVIEW_INTERVAL).await?;
            let held = self.world.lock().model.awaiting_approval();
            for rule in held {
                self.perform(&Edit::Approve(rule)).await;
            }
            let mut world = self.world.lock();
            if world.writes_under_way > 0 || world.outages.iter().any(|outage| clock::now() < outage.until) {
                world.last_write = clock::now();
            }
            let is_quiet = clock::now() >= world.last_write + QUIET && self.replicas.are_all_shards_led();
            if !is_quiet && clock::now() < deadline {
                continue;
            }
            let outstanding = world.model.outstanding();
            if outstanding.is_empty() && is_quiet {
                world.model.settle();
                world.note("settled".to_owned());
                return Ok(());
            }
            if clock::now() >= deadline {
                let what = if outstanding.is_empty() { "the writes to stop" } else { "every target to be right:\n" };
                return Err(format!("gave up waiting for {what}{}", outstanding.join("\n")));
            }
        }
    }

    pub async fn wait_for(&mut self, what: &str, condition: impl Fn(&Model) -> bool) -> Verdict {
        self.wait_until(what, |run| condition(&run.world.lock().model)).await
    }

    pub async fn wait_until(&mut self, what: &str, condition: impl Fn(&mut Self) -> bool) -> Verdict {
        let (calm_at, deadline) = (clock::now() + LONGEST_STORM, clock::now() + PATIENCE);
        while !condition(self) {
            if clock::now() >= calm_at {
                self.world.lock().weather = Weather::default();
            }
            if clock::now() >= deadline {
                return Err(format!("gave up waiting for {what}"));
            }
            self.pass(TICK).await?;
        }
        Ok(())
    }

    pub async fn pass(&mut self, time: Duration) -> Verdict {
        let end = clock::now() + time;
        while clock::now() < end {
            sleep(TICK.min(end - clock::now())).await;
            self.supervise()?;
        }
        Ok(())
    }

    fn supervise(&mut self) -> Verdict {
        self.replicas.supervise();
        let mut world = self.world.lock();
        let is_hindered = clock::now() < world.stalled_until || world.outages.iter().any(|it| clock::now() < it.until);
        if is_hindered || !self.replicas.are_all_shards_led() {
            world.model.excuse_statuses();
        } else if clock::now() >= self.last_review + REVIEW_INTERVAL {
            self.last_review = clock::now();
            let now = world.now();
            world.model.review_statuses(now);
        }
        match PANIC.take() {
            Some(panic) => Err(panic),
            None if world.model.violations.is_empty() => Ok(()),
            None => Err(world.model.violations.join("\n")),
        }
    }
}

/// Its steps are timed against each other.
fn needs_calm(round: &Round) -> bool {
    let is_timed = |step: &Step| {
        matches!(step, Step::Snapshot | Step::Fault(Fault::OvertakeWrite) | Step::Begin(LastingFault::CutOffReplica))
    };
    round.iter().any(|(_, step)| is_timed(step))
}
