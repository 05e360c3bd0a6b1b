//! The real operator on each example's objects, with no more rights than `metasync rbac` prints.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::chart::documents;
use crate::support::example::{definitions, file, names};
use crate::support::{Api, Folder, Object, PlaneOptions, Test, eventually, poll, repository, yaml};

const CLUSTER: &str = "metasync.dev/cluster";

/// All the rights of one run.
#[derive(Clone)]
struct Rights {
    values: Value,
    remote: Vec<Value>,
    tenant: Vec<Value>,
}

impl Rights {
    /// Each lacks one entry of a list, or one resource of an entry.
    fn with_less(&self) -> Vec<Self> {
        let all = json!([self.values, self.remote, self.tenant]);
        let mut pointers = Vec::new();
        grants(&all, "", &mut pointers);
        let less = pointers.iter().map(|pointer| {
            let mut all = all.clone();
            *all.pointer_mut(pointer).unwrap() =
                json!(if pointer.contains("resources") { "nothing" } else { "default" });
            let list = |at: usize| all[at].as_array().unwrap().clone();
            Self { values: all[0].clone(), remote: list(1), tenant: list(2) }
        });
        less.collect()
    }
}

fn grants(node: &Value, at: &str, pointers: &mut Vec<String>) {
    match node {
        Value::Array(items) if at.ends_with("/resources") || at.ends_with("/kubeConfigNamespaces") => {
            pointers.extend((0..items.len()).map(|index| format!("{at}/{index}")));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, it)| grants(it, &format!("{at}/{index}"), pointers));
        }
        Value::Object(members) => members.iter().for_each(|(key, it)| grants(it, &format!("{at}/{key}"), pointers)),
        _ => {}
    }
}

struct Run<'a> {
    t: Test,
    remote: &'a Test,
    objects: Vec<Object>,
    rules: Vec<Value>,
}

impl<'a> Run<'a> {
    fn new(hub: &Test, remote: &'a Test, name: &str) -> Self {
        let t = Test::on(Arc::clone(&hub.plane), name);
        let (manifests, mut objects) = (documents(&file("objects/", name)), Vec::<Object>::new());
        for crd in definitions(&manifests) {
            t.apply(crd);
        }
        for mut manifest in manifests {
            let cluster = manifest["metadata"]["annotations"].get(CLUSTER).map_or(&t, |_| remote);
            for owner in
                manifest.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut).into_iter().flatten()
            {
                let found = objects.iter().find(|it| owner["kind"] == it.kind && owner["name"] == it.name);
                owner["uid"] = found.unwrap().at("/metadata/uid");
            }
            let managers = manifest["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap_or_default();
            let api = cluster.by(managers[0]["manager"].as_str().unwrap_or("kubectl-client-side-apply"));
            // Without controllers, a Namespace never goes.
            objects.push(if manifest["kind"] == "Namespace" { cluster.apply(manifest) } else { api.create(manifest) });
        }
        let mut rules = documents(&file("", name));
        rules.retain(|it| it["apiVersion"] == "metasync.dev/v1alpha1");
        Self { t, remote, objects, rules }
    }

    fn rbac(&self, whom: &str) -> Vec<Value> {
        let rules = repository(&self.t.expand("examples/$ID.yaml"));
        let args = format!("rbac -f {} --for {whom} --operator-namespace {}", rules.display(), self.t.id);
        documents(&Folder::new().ask(&self.t.plane.kubeconfig, &args).stdout)
    }

    /// Returns what is to be deleted afterwards.
    fn grant(&self, rights: &Rights) -> Vec<Object> {
        let (t, folder) = (&self.t, Folder::new());
        let values = folder.write("values.yaml", rights.values.to_string()).0.path().join("values.yaml");
        let flags = "--set fullnameOverride=$ID,admission.enabled=false --show-only templates/rbac.yaml";
        let chart = t.helm(&format!("template metasync charts/metasync {flags} --values {}", values.display()));
        let local = documents(&chart.success()).into_iter().chain(rights.tenant.clone()).map(|it| t.apply(it));
        let granted: Vec<_> = local.chain(rights.remote.iter().map(|it| self.remote.apply(it))).collect();
        let account = crate::support::Account::new(&self.remote.plane, self.remote, "kube-system", "metasync-remote");
        let (server, config) = account.for_argocd(json!({"bearerToken": account.token()}));
        for secret in self.objects.iter().filter(|it| it.kind == "Secret" && !rights.remote.is_empty()) {
            let is_argocds = secret.labels().get("argocd.argoproj.io/secret-type").is_some();
            let of_argocd = json!({"server": server, "config": config.to_string()});
            secret.merge(json!({"stringData": if is_argocds { of_argocd } else { json!({"value": account.config().to_string()}) }}));
        }
        granted
    }

    /// With the operator and the rules in place, until `check` returns.
    fn with(&self, rights: &Rights, check: impl Fn(&[Object])) {
        let granted = self.grant(rights);
        let operator = self.t.operator_as(&self.t.account("$ID-operator"), &[]);
        let rules: Vec<_> = self.rules.iter().map(|rule| self.t.apply(rule)).collect();
        check(&rules);
        drop(operator);
        granted.iter().chain(&rules).for_each(discard);
    }
}

fn discard(object: &Object) {
    if object.kind == "Namespace" {
        object.update(|it| it["metadata"] = json!({"name": object.name, "managedFields": [{}]}));
    } else {
        let api: &Api = &object.api;
        let _ =
            api.request("DELETE", &format!("{}?gracePeriodSeconds=0", object.url()), "application/json", &Value::Null);
        let _ = object.try_merge("{metadata: {finalizers: null}}");
        object.wait_gone();
    }
}

/// The server adds defaults, so a map need only have what is expected. Labels and annotations must be the same.
fn agrees(stored: &Value, expected: &Value) -> bool {
    match (stored, expected) {
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, it)| agrees(&stored[key], it)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agrees(a, b)),
        _ => stored == expected,
    }
}

fn own_keys(object: &Value) -> Vec<&String> {
    let maps = ["labels", "annotations"].into_iter().filter_map(|map| object["metadata"][map].as_object());
    let is_bookkeeping = |key: &str| key.starts_with("applied.metasync.dev/") || key == "kubernetes.io/metadata.name";
    let mut keys: Vec<_> = maps.flat_map(|map| map.keys()).filter(|key| !is_bookkeeping(key)).collect();
    keys.sort();
    keys
}

#[test]
fn the_operator_gives_the_expected_objects_with_what_rbac_prints_and_with_no_less() {
    let options = PlaneOptions { without_audit: true, ..PlaneOptions::default() };
    let (hub, remote) = (Test::private(options), Test::private(PlaneOptions { without_crds: true, ..options }));
    let mut names = names();
    // It leaves its annotation on the Namespaces of all the others.
    names.sort_by_key(|name| name == "created-by");
    for name in names {
        println!("{name}");
        let run = Run::new(&hub, &remote, &name);
        let rights = Rights {
            values: run.rbac("operator").pop().unwrap_or(yaml("{}")),
            remote: run.rbac("remote"),
            tenant: run.rbac("tenant"),
        };
        for less in rights.with_less() {
            run.with(&less, |rules| {
                eventually("a right to be missed", || {
                    rules.iter().any(|it| it.condition("Ready")["reason"] == "Forbidden")
                });
            });
        }
        run.with(&rights, |rules| {
            if !run.rules[0]["spec"]["labels"]["remove"].is_null() {
                rules[0].approve_hold();
            }
            for (object, expected) in run.objects.iter().zip(documents(&file("expected/", &name))) {
                poll(|| {
                    let stored = object.get();
                    let is_same = agrees(&stored, &expected) && own_keys(&stored) == own_keys(&expected);
                    is_same.then_some(()).ok_or_else(|| format!("{expected}, and not {stored}"))
                });
            }
            for rule in rules {
                rule.wait_reason(if rule.at("/spec/admission").is_null() { "Synced" } else { "AdmissionUnavailable" });
            }
        });
        run.objects.iter().for_each(discard);
    }
}
