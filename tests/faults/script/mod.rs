//! The edits and faults of a run, drawn from its seed alone.

mod admission;
mod defaults;
mod dice;
mod edits;
mod extras;
mod fleet;
mod limits;
mod options;
mod outages;
mod values;

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::model::{Id, Key, Kind, reason, unapproved_hold};
use crate::support::{Mishap, Traffic, WatchMishap};
use dice::Dice;
pub use edits::{barrier, barrier_spec};
pub use extras::{REMOTE, STAGE};
pub use fleet::cluster_secrets;
#[allow(unused_imports, reason = "the simulator and the fault test each use a part")]
pub use {dice::selection, edits::blank, fleet::units};

const ROUNDS: usize = 3;
const EDITS_PER_ROUND: usize = 40;

#[derive(Debug)]
pub enum Edit {
    /// Deletes the object if it is there, then creates it.
    Recreate(Id, Vec<(Key, String)>),
    Delete(Id),
    Set(Id, Key, String),
    /// Adds the key as someone else's, unless the target has had it in this round. It could then meet a record that
    /// still claims it, and be the rule's or not, by timing alone.
    Intrude(Id, Key, String),
    Unset(Id, Key),
    /// Gives the key another value, if it is there.
    Tamper(Id, Key),
    /// Takes off all that the operator wrote, as a controller that replaces the object does.
    Wipe(Id),
    Rule(Id, Value),
    /// Approves the hold that the rule shows, if any. The annotation is never taken off, so it goes stale.
    Approve(Id),
    /// Creates the Secret of a cluster, with these labels.
    Join(Id, Vec<(Key, String)>),
    /// Gives a cluster a new token, and puts that in its Secret.
    Rotate(Id),
}

impl Edit {
    pub fn subject(&self) -> &Id {
        use Edit::{Approve, Delete, Intrude, Join, Recreate, Rotate, Rule, Set, Tamper, Unset, Wipe};
        let (Recreate(id, _)
        | Delete(id)
        | Set(id, ..)
        | Intrude(id, ..)
        | Unset(id, _)
        | Tamper(id, _)
        | Wipe(id)
        | Rule(id, _)
        | Approve(id)
        | Join(id, _)
        | Rotate(id)) = self;
        id
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ClusterEvent {
    Joins,
    Leaves,
    Deselected,
    Reselected,
    Rotates,
}

#[derive(Debug)]
pub enum Fault {
    /// Befalls so many of the next requests.
    Requests(Traffic, Mishap, u32),
    Watches(Kind, WatchMishap),
    /// Kills both replicas and frees their Lease, so that nothing waits for it to run out.
    KillAll,
    StopLeader,
    KillLeader,
    FreezeLeader,
    RestartApiServer,
    CompactEtcd,
    /// Goes back to the last `Step::Snapshot`.
    RestoreEtcd,
    RotateCredentials,
    /// What befalls one of the fleet's clusters, and the edit of its Secret that brings it about.
    Cluster(ClusterEvent, Edit),
    /// A write fails twice, and no later event makes the operator look at its target again.
    FailLastWrite,
    /// A target changes faster than a write can reach it, while its source is edited.
    OutrunWrite,
    /// Someone else adds wanted keys while the write that adds them is on its way.
    OvertakeWrite,
}

impl Fault {
    /// Whether it leaves the cluster without a leader, or without an API server, for a while.
    pub fn is_outage(&self) -> bool {
        use Fault::{FreezeLeader, KillAll, KillLeader, RestartApiServer, RestoreEtcd, StopLeader};
        matches!(self, KillAll | StopLeader | KillLeader | FreezeLeader | RestartApiServer | RestoreEtcd)
    }
}

/// A fault that goes on over several steps.
#[derive(Clone, Debug)]
pub enum LastingFault {
    Revoked(Right),
    SlowServer(Duration),
    BusyTarget(Id),
    /// Both replicas are killed, and their successors start while the cluster of this Secret is out.
    RestartWithout(Id, Outage),
    /// A standby that hears nothing more from the API server answers every review.
    CutOffReplica,
}

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    /// It cuts every request off.
    Down,
    /// It answers each only once the outage is over.
    Silent,
}

/// What a step waits for a rule's status to show.
#[derive(Clone, Copy, Debug)]
pub enum Report {
    /// An unapproved one, on the removals of so many targets.
    Hold(usize),
    UnavailableCluster,
    Synced,
    /// The rule itself has gone.
    Nothing,
}

impl Report {
    pub fn is_made_by(self, rule: &Value) -> bool {
        match self {
            Self::Hold(targets) => unapproved_hold(rule).is_some() && rule["status"]["hold"]["removals"] == targets,
            Self::UnavailableCluster => rule["status"]["clusters"]["unavailable"] == 1,
            Self::Synced => matches!(reason(rule), Some("Synced" | "NoTargets")),
            Self::Nothing => rule.is_null(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    /// The operator's, to read Namespaces.
    Namespaces,
    Tenant,
    Remote,
}

impl Right {
    pub const ALL: [Self; 3] = [Self::Namespaces, Self::Tenant, Self::Remote];

    /// The rule that needs it.
    pub fn rule(self) -> Id {
        match self {
            Self::Namespaces => Id::new(Kind::Rule, "by-namespace"),
            Self::Tenant => Id::new(Kind::TenantRule, "tenant"),
            Self::Remote => Id::new(Kind::Rule, "remote"),
        }
    }
}

#[derive(Debug)]
pub enum Step {
    Edit(Edit),
    Fault(Fault),
    Begin(LastingFault),
    End(LastingFault),
    Snapshot,
    Await(Id, Report),
}

/// Each step comes with the pause before it.
pub type Round = Vec<(Duration, Step)>;

pub struct Script {
    pub removal_delay: Duration,
    pub setup: Vec<Edit>,
    pub rounds: Vec<Round>,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        // Without a delay, a wrong view of the cluster shows at once.
        let removal_delay = Duration::from_secs(u64::from(seed.is_multiple_of(2)));
        let mut dice = Dice { rng: Rng::with_seed(seed), removal_delay };
        let setup = dice.setup();
        let mut rounds: Vec<Vec<_>> =
            (0..ROUNDS).map(|_| (0..EDITS_PER_ROUND).map(|_| Step::Edit(dice.edit())).collect()).collect();
        for faults in dice.faults(seed) {
            let round = &mut rounds[dice.rng.usize(..ROUNDS)];
            // Not at the very end, where no request would be left for them to strike.
            let place = dice.rng.usize(..round.len() - 5);
            round.splice(place..place, faults.into_iter().map(Step::Fault));
        }
        let rounds = rounds.into_iter().map(|steps| steps.into_iter().map(|step| (dice.pause(), step)).collect());
        let mut rounds: Vec<_> = rounds.collect();
        rounds.push(dice.ambushes());
        let mut script = Self { removal_delay, setup, rounds };
        // With dice of their own, so that a change to them leaves a seed the steps that once made it fail.
        extras::add_to(&mut script, seed, &mut Dice { rng: Rng::with_seed(!seed), removal_delay });
        limits::add_to(&mut script, &mut Dice { rng: Rng::with_seed(seed.rotate_left(32)), removal_delay });
        values::add_to(&mut script, &mut Dice { rng: Rng::with_seed(seed.rotate_left(16)), removal_delay });
        fleet::add_to(&mut script, &mut Dice { rng: Rng::with_seed(seed.rotate_left(48)), removal_delay });
        defaults::add_to(&mut script, &mut Dice { rng: Rng::with_seed(seed.rotate_left(8)), removal_delay });
        outages::add_to(&mut script, seed, &mut Dice { rng: Rng::with_seed(seed.rotate_left(24)), removal_delay });
        admission::add_to(&mut script, seed, &mut Dice { rng: Rng::with_seed(seed.rotate_left(40)), removal_delay });
        options::add_to(&mut script, seed);
        script
    }

    fn edits_mut(&mut self) -> impl Iterator<Item = &mut Edit> {
        let in_rounds = self.rounds.iter_mut().flatten().filter_map(|(_, step)| match step {
            Step::Edit(edit) => Some(edit),
            _ => None,
        });
        self.setup.iter_mut().chain(in_rounds)
    }
}

fn at_once(step: Step) -> (Duration, Step) {
    (Duration::ZERO, step)
}

fn place_of_restore(round: &Round) -> Option<usize> {
    round.iter().position(|(_, step)| matches!(step, Step::Fault(Fault::RestoreEtcd)))
}
