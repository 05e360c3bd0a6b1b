//! Namespaces of tenants. Every operator reads the rules of all shards, so greedy ones need a control plane of their own.

use std::thread;

use serde_json::{Value, json};

use super::{Object, Operator, Test, greedy::Greed};

/// The chart's limit.
const MEMORY_LIMIT_MIB: u64 = 256;

impl Test {
    /// Makes a namespace with the objects, whose account `metasync` may sync them.
    pub fn prepare_tenant(&self, namespace: &str, greed: &Greed) {
        const THREADS: usize = 4;
        self.namespace(json!({"name": namespace}));
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "sync", "namespace": namespace}));
        let rules =
            json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch"]}]);
        self.create(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}));
        self.create(json!({
            "apiVersion": version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"kind": "Role", "name": "sync"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "metasync"}],
        }));
        let url = format!("/api/v1/namespaces/{namespace}/configmaps");
        thread::scope(|scope| {
            for first in 0..THREADS {
                let share = greed.objects.iter().skip(first).step_by(THREADS);
                scope.spawn(|| share.for_each(|object| drop(self.post(&url, object).expect("create an object"))));
            }
        });
    }

    /// They are called `rule-0`, `rule-1` and so on.
    pub fn tenant_rules(&self, namespace: &str, specs: &[Value]) -> Vec<Object> {
        let (version, kind) = ("metasync.dev/v1alpha1", "SyncRule");
        let create = |(number, spec)| {
            let name = format!("rule-{number}");
            let rule = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
            self.post(&format!("/apis/{version}/namespaces/{namespace}/syncrules"), &rule).expect("create a rule");
            self.object(version, kind, &format!("{namespace}/{name}"))
        };
        specs.iter().enumerate().map(create).collect()
    }

    pub fn tenant(&self, namespace: &str, greed: &Greed) -> Vec<Object> {
        self.prepare_tenant(namespace, greed);
        self.tenant_rules(namespace, &greed.specs)
    }
}

impl Operator {
    /// It still runs, and has never had more resident than the chart allows.
    #[track_caller]
    pub fn assert_within_memory_limit(&self) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("the operator runs");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("the operator runs");
        let mib = peak.trim().trim_end_matches(" kB").parse::<u64>().expect("a number") / 1024;
        assert!(mib < MEMORY_LIMIT_MIB, "the operator took {mib} MiB");
    }
}
