//! Reading and approving a rule's hold.

use serde_json::json;

use super::{Object, Revisions};

impl Object {
    /// Waits until this generation reports a hold of so many targets, and returns its id.
    #[track_caller]
    pub fn wait_hold(&self, removals: usize, changes: usize) -> String {
        let rule = self.wait(&format!("a hold of {removals} removals and {changes} changes"), |rule| {
            let (hold, ready) = (&rule["status"]["hold"], &rule["status"]["conditions"][0]);
            ready["reason"] == "LimitExceeded"
                && ready["observedGeneration"] == rule["metadata"]["generation"]
                && hold["removals"] == removals
                && hold["changes"] == changes
        });
        rule["status"]["hold"]["id"].as_str().expect("a hold has an id").to_owned()
    }

    /// Waits until this generation is `Synced`, and nothing is on hold or pending.
    #[track_caller]
    pub fn wait_no_hold(&self) {
        self.wait("the hold to end", |rule| {
            let (status, ready) = (&rule["status"], &rule["status"]["conditions"][0]);
            ready["reason"] == "Synced"
                && ready["observedGeneration"] == rule["metadata"]["generation"]
                && status["hold"].is_null()
                && status["pendingTotals"].is_null()
        });
    }

    /// Approves the hold that this generation comes to, as an edit that removes keys does.
    #[track_caller]
    pub fn approve_hold(&self) {
        let rule = self.wait("a hold", |rule| {
            let hold = &rule["status"]["hold"];
            hold["generation"] == rule["metadata"]["generation"] && hold["approved"].is_null()
        });
        self.approve(rule["status"]["hold"]["id"].as_str().expect("a hold has an id"));
    }

    /// Deletes a rule with `deletionPolicy: Remove`.
    #[track_caller]
    pub fn delete_with_keys(&self) {
        self.merge("{spec: {deletionPolicy: Remove}}");
        self.delete();
    }

    #[track_caller]
    pub fn approve(&self, id: &str) {
        self.annotate(json!({"metasync.dev/approve": id}));
    }
}

impl Revisions {
    /// Of a rule.
    #[track_caller]
    pub fn assert_never_held(&self) {
        for rule in self.all() {
            assert!(rule["status"]["hold"].is_null(), "{:#}", rule["status"]);
        }
    }
}
