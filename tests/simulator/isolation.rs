//! Whatever some tenants or one cluster do, the targets of the others come into step within a bound.

use std::time::Duration;

use kube::core::cel::apply_defaults;
use serde_json::{Value, json};

use super::{
    greedy::Greed,
    model::{Id, Kind, label},
    network::{Extent, Trouble},
    run::{Run, Verdict, simulate},
    scenarios::{ensure, object},
    script::{Edit, selection, units},
    world::{HUB, home},
};
use crate::{api, cluster::clock, memory::Request, object::ObjectKey, rule};

const BOUND: Duration = Duration::from_secs(3);
const UNITS: usize = 9;
const WIDGETS: usize = 10;
const BAD_CLUSTER: &str = "object0";

impl Run {
    /// An administrator's rule on a fleet, and a tenant's rule, both from one source.
    async fn add_bystanders(&mut self) -> Verdict {
        self.create(Id::new(Kind::Source, "all"), &[("k", "x")]).await;
        self.create_units(UNITS, |_| "all").await;
        self.create_widgets(WIDGETS).await;
        let mut source = selection(Kind::Source);
        source["name"] = json!("all");
        let spec = json!({"source": source, "targets": [selection(Kind::Widget)], "labels": {"include": ["k*"]}});
        self.perform(&Edit::Rule(Id::new(Kind::TenantRule, "modest"), spec)).await;
        self.install(units(), json!({})).await
    }

    /// The model knows nothing of other namespaces.
    fn add_tenant(&mut self, namespace: &str, greed: &Greed) {
        let [_, (_, crd)] = api::crds();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let rules = greed.specs.iter().enumerate().map(|(number, spec)| {
            let metadata = json!({"name": format!("rule-{number}")});
            apply_defaults(
                schema,
                &json!({"apiVersion": api::API_VERSION, "kind": "SyncRule", "metadata": metadata, "spec": spec}),
            )
        });
        let mut world = self.world.lock();
        for mut object in greed.objects.iter().cloned().chain(rules) {
            object["metadata"]["namespace"] = json!(namespace);
            let kind = rule::Kind::new(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
            let key = ObjectKey::new(Some(namespace), object["metadata"]["name"].as_str().unwrap());
            let request = Request::Put { manager: "tenant".into(), object };
            world.server(HUB).memory.write(&kind, &key, &request, clock::time_of_day()).unwrap();
        }
        world.publish(HUB, "tenant");
    }

    /// Gives the source a new key so many times. Each must reach every target outside the bad cluster in time.
    async fn time_edits(&mut self, edits: usize) -> Verdict {
        let units = (0..UNITS).map(|number| object(Kind::Unit, number)).filter(|id| home(id) != BAD_CLUSTER);
        let targets: Vec<_> = units.chain((0..WIDGETS).map(|number| object(Kind::Widget, number))).collect();
        for _ in 0..edits {
            let (key, edited_at) = (format!("k{}", self.world.lock().now().as_millis()), clock::now());
            self.perform(&Edit::Set(Id::new(Kind::Source, "all"), label(&key), "x".to_owned())).await;
            self.wait_for("the bystanders", |model| {
                targets.iter().all(|id| model.object(id)["metadata"]["labels"][&key] == "x")
            })
            .await?;
            let took = clock::now() - edited_at;
            ensure(took < BOUND, &format!("the bystanders waited for {took:?}"))?;
            self.pass(Duration::from_secs(2)).await?;
        }
        Ok(())
    }

    fn ready_of(&self, namespace: &str, rule: usize) -> Value {
        let (kind, key) =
            (rule::Kind::new(api::API_VERSION, "SyncRule"), ObjectKey::new(Some(namespace), &format!("rule-{rule}")));
        self.world.lock().servers[HUB].memory.get(&kind, &key)["status"]["conditions"][0].clone()
    }
}

fn play(name: &str, seed: u64, play: impl AsyncFnOnce(&mut Run) -> Verdict) {
    simulate(name, seed, Duration::ZERO, play).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn no_cluster_delays_the_targets_of_the_others() {
    let slow = Trouble::Slow(Duration::from_secs(15));
    for (seed, trouble) in (0..).zip([Trouble::Down, Trouble::Silent, slow, Trouble::Forbidden, Trouble::Endless]) {
        play("bad cluster", seed, async |run| {
            run.add_bystanders().await?;
            run.world.lock().begin_outage("Outage", Extent::cluster(BAD_CLUSTER), trouble, Duration::from_secs(50));
            run.time_edits(10).await?;
            run.replicas.kill_all();
            run.time_edits(10).await?;
            run.settle().await
        });
    }
}

#[test]
fn no_tenants_delay_the_targets_of_the_others() {
    play("costly tenants", 0, async |run| {
        // On so slow a machine, small rules take the 50 ms of the largest ones on a real one.
        run.replicas.step_time = Duration::from_micros(2);
        run.add_bystanders().await?;
        for number in 0..20 {
            run.add_tenant(&format!("greedy-{number}"), &Greed::dry_runs(1 + number % 4, 50));
        }
        run.time_edits(5).await?;
        run.replicas.kill_all();
        run.time_edits(5).await?;
        let is_still_at_it = |number| run.ready_of(&format!("greedy-{number}"), 0)["reason"] == "Progressing";
        ensure((0..20).all(is_still_at_it), "the tenants had too little to do")
    });
}

#[test]
fn tenants_that_are_stopped_and_tried_again_delay_no_others() {
    play("large tenants", 0, async |run| {
        run.replicas.tenant_memory = rule::TenantMemory { each: 2, total: 4 };
        run.add_bystanders().await?;
        run.add_tenant("objects", &Greed::large_objects(3));
        run.add_tenant("rules", &Greed::large_rules(1));
        run.time_edits(15).await?;
        let is_stopped = |namespace| run.ready_of(namespace, 0)["reason"] == "OverBudget";
        ensure(is_stopped("objects") && is_stopped("rules"), "a tenant was not stopped")
    });
}
