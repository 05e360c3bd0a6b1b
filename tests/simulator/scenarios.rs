//! Orders of events that chance seldom arranges. The model judges these too.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    model::{CLUSTER, Id, Kind, entries, label, reason, unapproved_hold},
    network::{Extent, Trouble},
    run::{Run, Verdict, simulate},
    script::{Edit, Report, Step, cluster_secrets, selection, units},
    support::{Mishap, Traffic, WatchMishap},
    world::{HUB, home},
};
use crate::cluster::clock;

const SECOND: Duration = Duration::from_secs(1);

/// Each seed gives the requests other delays.
pub fn scenario(name: &str, play: impl AsyncFn(&mut Run) -> Verdict + Copy) {
    for seed in 0..2 {
        simulate(name, seed, Duration::ZERO, play).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

pub fn rule() -> Id {
    Id::new(Kind::Rule, "rule")
}

pub fn object(kind: Kind, number: usize) -> Id {
    Id::new(kind, &format!("object{number}"))
}

/// A spec that copies the labels `k*` from the source of this name.
fn copying(source: &str, targets: &Value) -> Value {
    let mut spec = json!({
        "source": selection(Kind::Source),
        "targets": [targets],
        "labels": {"include": ["k*"]},
        "removalDelay": "0s",
    });
    spec["source"]["name"] = json!(source);
    spec
}

pub fn ensure(holds: bool, failure: &str) -> Verdict {
    if holds { Ok(()) } else { Err(failure.to_owned()) }
}

impl Run {
    pub async fn create(&mut self, id: Id, labels: &[(&str, &str)]) {
        self.perform(&Edit::Recreate(
            id,
            labels.iter().map(|(key, value)| (label(key), (*value).to_owned())).collect(),
        ))
        .await;
    }

    pub async fn create_widgets(&mut self, count: usize) {
        for number in 0..count {
            self.create(object(Kind::Widget, number), &[("source", "all"), ("tier", "gold")]).await;
        }
    }

    pub async fn create_units(&mut self, count: usize, source_of: impl Fn(&Id) -> &'static str) {
        for secret in cluster_secrets() {
            self.perform(&Edit::Join(secret, vec![(label("member"), "yes".to_owned())])).await;
        }
        for id in (0..count).map(|number| object(Kind::Unit, number)) {
            self.create(id.clone(), &[(CLUSTER, &home(&id)), ("source", source_of(&id)), ("tier", "gold")]).await;
        }
    }

    /// It copies the labels `k*` from the source that a target's label names.
    pub async fn install(&mut self, mut targets: Value, limits: Value) -> Verdict {
        targets["selector"] = json!({"matchLabels": {"tier": "gold"}});
        let spec = json!({
            "source": selection(Kind::Source),
            "targets": [targets],
            "match": {"by": "Fields", "fields": [{"source": "metadata.name", "target": "metadata.labels['source']"}]},
            "labels": {"include": ["k*"]},
            "limits": limits,
            "removalDelay": "0s",
        });
        self.perform(&Edit::Rule(rule(), spec)).await;
        self.settle().await
    }

    /// Returns the id of the hold that follows, on so many targets.
    async fn drop_key(&mut self, source: &str, targets: usize) -> Verdict<Option<String>> {
        self.perform(&Edit::Unset(Id::new(Kind::Source, source), label("k"))).await;
        self.take(&Step::Await(rule(), Report::Hold(targets))).await?;
        Ok(self.hold())
    }

    fn hold(&self) -> Option<String> {
        unapproved_hold(self.world.lock().model.object(&rule())).map(str::to_owned)
    }

    fn with_key(&self, kind: Kind, count: usize) -> usize {
        let world = self.world.lock();
        (0..count)
            .filter(|number| entries(world.model.object(&object(kind, *number))).contains_key(&label("k")))
            .count()
    }

    fn restart_without(&mut self, extent: Extent, trouble: Trouble) {
        self.replicas.kill_all();
        self.world.lock().begin_outage("Outage", extent, trouble, 60 * SECOND);
    }
}

#[test]
fn a_restart_that_sees_only_part_of_a_hold_releases_none_of_it() {
    for trouble in [Trouble::Down, Trouble::Silent, Trouble::Forbidden] {
        scenario("partial view", async |run| {
            run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
            run.create_units(9, |_| "all").await;
            run.install(units(), json!({"removals": 7})).await?;
            let hold = run.drop_key("all", 9).await?;

            run.restart_without(Extent { plural: Some(Kind::Unit.plural()), ..Extent::cluster("object0") }, trouble);
            run.pass(90 * SECOND).await?;
            ensure(run.with_key(Kind::Unit, 9) == 9 && run.hold() == hold, "the hold did not outlast the restart")?;
            run.settle().await
        });
    }
}

#[test]
fn a_hold_in_a_cluster_that_is_down_lets_no_other_target_pass_the_limit() {
    scenario("hold out of sight", async |run| {
        for source in ["far", "near"] {
            run.create(Id::new(Kind::Source, source), &[("k", "x")]).await;
        }
        let is_far = |id: &Id| home(id) == "object0";
        run.create_units(12, |id| if is_far(id) { "far" } else { "near" }).await;
        run.install(units(), json!({"removals": 2})).await?;
        run.drop_key("far", 4).await?;

        run.restart_without(Extent::cluster("object0"), Trouble::Down);
        run.pass(10 * SECOND).await?;
        for id in (0..12).map(|number| object(Kind::Unit, number)).filter(|id| !is_far(id)) {
            run.perform(&Edit::Set(id, label("tier"), "silver".to_owned())).await;
            run.pass(3 * SECOND).await?;
        }
        ensure(run.with_key(Kind::Unit, 12) >= 10, "more targets lost their key than the limit allows")?;
        run.settle().await
    });
}

#[test]
fn approved_losses_are_finished_after_any_number_of_crashes() {
    scenario("crashes during an approval", async |run| {
        run.replicas.limits.writes_per_second = 2;
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create_widgets(12).await;
        run.install(selection(Kind::Widget), json!({"removals": 3})).await?;
        run.drop_key("all", 12).await?;

        run.perform(&Edit::Approve(rule())).await;
        for left in [10, 7, 5, 0] {
            run.wait_until("the approved removals", |run| {
                run.with_key(Kind::Widget, 12) <= left || run.hold().is_some()
            })
            .await?;
            ensure(run.hold().is_none(), "approved losses went on a new hold")?;
            run.replicas.kill_all();
        }
        run.wait_for("the rule to be in step", |model| reason(model.object(&rule())) == Some("Synced")).await?;
        let counted = run.world.lock().model.object(&rule())["status"]["recentLosses"].clone();
        ensure(counted.is_null(), "approved losses were counted")
    });
}

#[test]
fn a_limit_that_is_not_reached_delays_nothing_for_long_however_busy_the_sources_are() {
    const BUSY: usize = 4;
    scenario("busy sources", async |run| {
        for number in 0..=BUSY {
            run.create(object(Kind::Source, number), &[("k", "x")]).await;
            run.create(object(Kind::Widget, number), &[("source", &format!("object{number}")), ("tier", "gold")]).await;
        }
        run.install(selection(Kind::Widget), json!({"changes": "100%"})).await?;

        // Some write is always under way whose source has changed since it set out.
        let slow = Extent { plural: Some(Kind::Widget.plural()), ..Extent::cluster(HUB) };
        run.world.lock().begin_outage("Slow", slow, Trouble::Slow(2 * SECOND), 60 * SECOND);
        let (quiet, mut changed_at) = (object(Kind::Widget, BUSY), None);
        for step in 0.. {
            run.perform(&Edit::Set(object(Kind::Source, step % BUSY), label(&format!("k{step}")), "x".to_owned()))
                .await;
            run.pass(SECOND / 3).await?;
            if step == 2 * BUSY {
                run.perform(&Edit::Set(object(Kind::Source, BUSY), label("k"), "y".to_owned())).await;
                changed_at = Some(clock::now());
            }
            if run.world.lock().model.object(&quiet)["metadata"]["labels"]["k"] == "y" {
                break;
            }
            ensure(
                changed_at.is_none_or(|time| clock::now() < time + 7 * SECOND),
                "a change waited for the sources to calm down",
            )?;
        }
        run.settle().await
    });
}

#[test]
fn an_approval_ends_though_someone_else_has_taken_a_key_away_first() {
    scenario("wipe before an approval", async |run| {
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create_widgets(4).await;
        run.install(selection(Kind::Widget), json!({"removals": 3})).await?;
        run.drop_key("all", 4).await?;

        // The repair must not get through before the approval.
        run.world.lock().armed.push((Traffic::Writes(Kind::Widget.plural()), Mishap::Throttle));
        run.perform(&Edit::Wipe(object(Kind::Widget, 0))).await;
        run.pass(SECOND / 5).await?;
        run.perform(&Edit::Approve(rule())).await;
        run.pass(5 * SECOND).await?;
        run.settle().await
    });
}

#[test]
fn a_new_source_stays_the_cause_of_a_removal_while_another_rule_still_has_the_key() {
    scenario("new source of a shared key", async |run| {
        let mut delaying = copying("ours", &selection(Kind::Widget));
        delaying["removalDelay"] = json!("20s");
        for source in ["ours", "theirs"] {
            run.create(Id::new(Kind::Source, source), &[("k", "x")]).await;
        }
        run.create_widgets(1).await;
        run.perform(&Edit::Rule(rule(), delaying)).await;
        run.perform(&Edit::Rule(Id::new(Kind::Rule, "other"), copying("theirs", &selection(Kind::Widget)))).await;
        run.settle().await?;

        run.create(Id::new(Kind::Source, "ours"), &[]).await;
        run.pass(5 * SECOND).await?;
        run.perform(&Edit::Unset(Id::new(Kind::Source, "theirs"), label("k"))).await;
        run.pass(60 * SECOND).await?;
        ensure(run.with_key(Kind::Widget, 1) == 1, "a new source removed a key without approval")?;
        run.settle().await
    });
}

#[test]
fn keys_stay_guarded_while_the_rules_may_not_be_read() {
    scenario("forbidden rules", async |run| {
        let target = object(Kind::Doodad, 0);
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create(target.clone(), &[("source", "all"), ("tier", "gold")]).await;
        run.install(selection(Kind::Doodad), json!({})).await?;

        let rules = Extent { plural: Some(Kind::Rule.plural()), ..Extent::cluster(HUB) };
        run.world.lock().begin_outage("StoreForbidden", rules, Trouble::Forbidden, 60 * SECOND);
        run.pass(40 * SECOND).await?;
        run.perform(&Edit::Unset(target, label("k"))).await;
        ensure(run.with_key(Kind::Doodad, 1) == 1, "a key was not put back")?;
        run.settle().await
    });
}

#[test]
fn a_key_stays_on_offer_while_the_operators_own_cluster_fails_the_heirs_list() {
    scenario("blind heir", async |run| {
        let owner = Id::new(Kind::Rule, "owner");
        let spec = json!({
            "targets": [selection(Kind::Widget)],
            "labels": {"set": {"k": "y"}},
            "priority": 1,
            "deletionPolicy": "Remove",
            "removalDelay": "0s",
        });
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create_widgets(1).await;
        run.perform(&Edit::Rule(owner.clone(), spec)).await;
        run.settle().await?;
        run.install(selection(Kind::Widget), json!({})).await?;

        let sources = Extent { plural: Some(Kind::Source.plural()), ..Extent::cluster(HUB) };
        run.restart_without(sources, Trouble::Down);
        run.wait_for("the outage", |model| reason(model.object(&rule())) == Some("ClusterUnreachable")).await?;
        run.perform(&Edit::Delete(owner)).await;
        run.pass(15 * SECOND).await?;
        ensure(run.with_key(Kind::Widget, 1) == 1, "the key went before its heir could take it")?;
        run.settle().await
    });
}

#[test]
fn a_hold_ends_with_its_last_target_though_another_lacks_its_source() {
    scenario("deleted target of a hold", async |run| {
        for number in 0..2 {
            run.create(object(Kind::Source, number), &[("k", "x")]).await;
            run.create(object(Kind::Widget, number), &[("source", &format!("object{number}")), ("tier", "gold")]).await;
        }
        run.install(selection(Kind::Widget), json!({"removals": 0})).await?;
        run.perform(&Edit::Delete(object(Kind::Source, 1))).await;
        run.drop_key("object0", 1).await?;

        run.replicas.kill_all();
        run.perform(&Edit::Delete(object(Kind::Widget, 0))).await;
        run.wait_until("the hold to end", |run| run.hold().is_none()).await?;
        run.settle().await
    });
}

#[test]
fn an_edit_is_held_in_a_cluster_that_was_out_of_the_fleet_at_the_time() {
    for restarts in [false, true] {
        scenario("edit while a cluster is away", async |run| {
            let away = Id::new(Kind::Secret, "object0");
            let membership = |value: &str| Edit::Set(away.clone(), label("member"), value.to_owned());
            let naming = |source| Edit::Rule(rule(), copying(source, &units()));
            run.create(Id::new(Kind::Source, "all"), &[("k", "x"), ("k1", "x")]).await;
            run.create(Id::new(Kind::Source, "some"), &[("k1", "x")]).await;
            run.create_units(3, |_| "all").await;
            run.perform(&naming("all")).await;
            run.settle().await?;

            run.world.lock().begin_outage("Outage", Extent::cluster("object0"), Trouble::Down, 60 * SECOND);
            run.perform(&Edit::Delete(away.clone())).await;
            run.pass(10 * SECOND).await?;
            run.perform(&naming("some")).await;
            run.settle().await?;
            let kept = run.with_key(Kind::Unit, 3);
            ensure(kept > 0, "the cluster that left has lost its keys")?;

            if restarts {
                run.replicas.kill_all();
            }
            run.perform(&Edit::Join(away.clone(), Vec::new())).await;
            run.perform(&membership("yes")).await;
            run.pass(60 * SECOND).await?;
            ensure(run.with_key(Kind::Unit, 3) == kept && run.hold().is_some(), "an edit took a key without approval")?;
            run.settle().await
        });
    }
}

#[test]
fn a_source_that_an_edit_has_named_is_created_again_before_any_record_names_it() {
    for restarts in [false, true] {
        scenario("new source before its record", async |run| {
            let naming = |source| Edit::Rule(rule(), copying(source, &selection(Kind::Widget)));
            for name in ["first", "second"] {
                run.create(Id::new(Kind::Source, name), &[("k", "x")]).await;
            }
            run.create_widgets(1).await;
            run.perform(&naming("first")).await;
            run.settle().await?;

            run.world.lock().armed.extend([(Traffic::Writes(Kind::Widget.plural()), Mishap::Throttle); 30]);
            run.perform(&naming("second")).await;
            run.pass(5 * SECOND).await?;
            if restarts {
                run.replicas.kill_all();
            }
            run.create(Id::new(Kind::Source, "second"), &[]).await;
            run.pass(120 * SECOND).await?;
            ensure(run.with_key(Kind::Widget, 1) == 1 && run.hold().is_some(), "a key went without approval")?;
            run.settle().await
        });
    }
}

#[test]
fn a_source_is_created_again_right_after_the_first_write() {
    scenario("new source at once", async |run| {
        run.create_widgets(1).await;
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.perform(&Edit::Rule(rule(), copying("all", &selection(Kind::Widget)))).await;
        for _ in 0..100 {
            if run.with_key(Kind::Widget, 1) == 0 {
                run.pass(SECOND / 100).await?;
            }
        }
        run.replicas.kill_all();
        run.create(Id::new(Kind::Source, "all"), &[]).await;
        run.pass(60 * SECOND).await?;
        ensure(run.with_key(Kind::Widget, 1) == 1 && run.hold().is_some(), "a key went without approval")?;
        run.settle().await
    });
}

#[test]
fn a_key_from_admission_is_held_though_no_operator_saw_it_before_its_source_was_created_again() {
    scenario("unseen admission", async |run| {
        let (source, late) = (Id::new(Kind::Source, "all"), object(Kind::Doodad, 0));
        let mut spec = copying("all", &selection(Kind::Doodad));
        spec["targets"] = json!([selection(Kind::Doodad), selection(Kind::Widget)]);
        spec["admission"] = json!({});
        run.create(source.clone(), &[("k", "x")]).await;
        run.create(object(Kind::Doodad, 1), &[]).await;
        run.perform(&Edit::Rule(rule(), spec)).await;
        run.settle().await?;
        run.perform(&Edit::Delete(object(Kind::Doodad, 1))).await;
        run.settle().await?;

        let doodads = Extent { plural: Some(Kind::Doodad.plural()), ..Extent::cluster(HUB) };
        run.world.lock().disturb_watches(&doodads, WatchMishap::Stall(60 * SECOND));
        run.pass(SECOND).await?;
        run.create(late, &[]).await;
        ensure(run.with_key(Kind::Doodad, 1) == 1, "admission added no key")?;
        run.create(source, &[("k1", "x")]).await;
        run.pass(SECOND).await?;
        run.create_widgets(1).await;
        run.pass(10 * SECOND).await?;
        run.replicas.kill_all();
        run.pass(60 * SECOND).await?;
        ensure(run.with_key(Kind::Doodad, 1) == 1 && run.hold().is_some(), "a key went without approval")?;
        run.settle().await
    });
}

#[test]
fn a_new_rule_that_cannot_read_at_first_takes_no_key_of_its_namesake() {
    scenario("blind namesake", async |run| {
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create_widgets(1).await;
        run.install(selection(Kind::Widget), json!({})).await?;
        let mut spec = run.world.lock().model.object(&rule())["spec"].clone();
        spec["targets"][0]["selector"]["matchLabels"]["tier"] = json!("silver");

        let widgets = Extent { plural: Some(Kind::Widget.plural()), ..Extent::cluster(HUB) };
        run.restart_without(widgets, Trouble::Down);
        run.perform(&Edit::Delete(rule())).await;
        run.wait_for("the rule to go", |model| model.object(&rule()).is_null()).await?;
        run.perform(&Edit::Rule(rule(), spec)).await;
        run.pass(10 * SECOND).await?;
        run.replicas.kill_all();
        run.pass(120 * SECOND).await?;
        ensure(run.with_key(Kind::Widget, 1) == 1 && run.hold().is_some(), "the namesake's key was not held")?;
        run.settle().await
    });
}

#[test]
fn a_rule_that_cannot_read_holds_up_no_deletion_that_orphans() {
    scenario("orphan beside a blind rule", async |run| {
        let owner = Id::new(Kind::Rule, "owner");
        let spec = json!({"targets": [selection(Kind::Widget)], "labels": {"set": {"k": "y"}}, "priority": 1});
        run.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        run.create_widgets(1).await;
        run.perform(&Edit::Rule(owner.clone(), spec)).await;
        run.settle().await?;
        run.install(selection(Kind::Widget), json!({})).await?;

        let sources = Extent { plural: Some(Kind::Source.plural()), ..Extent::cluster(HUB) };
        run.restart_without(sources, Trouble::Down);
        run.wait_for("the outage", |model| reason(model.object(&rule())) == Some("ClusterUnreachable")).await?;
        run.perform(&Edit::Delete(owner.clone())).await;
        run.pass(5 * SECOND).await?;
        ensure(run.world.lock().model.object(&owner).is_null(), "the deletion waited")?;
        run.settle().await
    });
}
