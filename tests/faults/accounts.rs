//! The accounts of the operator, the tenant and the remote cluster, and their rights.
//!
//! The remote cluster is the same API server, reached over TLS with the kubeconfig in a Secret, not through the proxy.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{GROUP, Kind, NAMESPACE};
use crate::script::{REMOTE, Right};
use crate::support::{Account, Object, Test, eventually};

pub struct Accounts<'a> {
    test: &'a Test,
    pub operator: Account,
    tenant: Account,
    remote: Account,
    bindings: BTreeMap<Right, Object>,
}

impl<'a> Accounts<'a> {
    pub fn create(test: &'a Test) -> Self {
        let (operator, remote) = (test.account("operator"), test.account(REMOTE));
        let groups = [GROUP, "metasync.dev", "coordination.k8s.io", "events.k8s.io", "admissionregistration.k8s.io"];
        operator.grant(json!([
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch", "create", "patch"]},
            {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]},
        ]));
        test.kubeconfig_secret(REMOTE, remote.config());
        let tenant = Account::new(&test.plane, test, NAMESPACE, "metasync");
        let mut accounts = Self { test, operator, tenant, remote, bindings: BTreeMap::new() };
        for right in Right::ALL {
            accounts.grant(right);
        }
        accounts
    }

    pub fn grant(&mut self, right: Right) {
        let (account, group, kinds) = self.extent(right);
        let resources: Value = kinds.iter().map(|kind| kind.plural()).collect();
        let rules = json!([{"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch", "patch"]}]);
        let binding = if right == Right::Tenant { account.grant_in(NAMESPACE, rules) } else { account.grant(rules) };
        self.bindings.insert(right, binding);
    }

    /// Open watches go on.
    pub fn revoke(&mut self, right: Right) {
        self.bindings.remove(&right).expect("a right that was granted").delete();
        let (account, group, kinds) = self.extent(right);
        eventually("the right to go", || !account.can("get", group, kinds[0].plural(), NAMESPACE));
    }

    /// Puts a new token in the Secret. The old one ends with its account, once the API server's cache forgets it.
    pub fn rotate_remote_token(&mut self) {
        self.test.object("v1", "ServiceAccount", REMOTE).delete();
        self.remote = self.test.account(REMOTE);
        self.test.kubeconfig_secret(REMOTE, self.remote.config());
    }

    fn extent(&self, right: Right) -> (&Account, &'static str, &'static [Kind]) {
        match right {
            Right::Namespaces => (&self.operator, "", &[Kind::Namespace]),
            Right::Tenant => (&self.tenant, GROUP, &[Kind::Widget]),
            Right::Remote => (&self.remote, GROUP, &[Kind::Gizmo, Kind::Source]),
        }
    }
}
