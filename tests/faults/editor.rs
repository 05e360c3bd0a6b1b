//! Carries out the script's edits, straight at the API server.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::history::History;
use crate::model::{GROUP, Id, Kind, Model, NAMESPACE, STAMP, label};
use crate::script::{Edit, barrier, barrier_spec, blank};
use crate::support::{Api, Balancer, Refusal, eventually, poll};
use crate::webhook_calls::WebhookCalls;

const SCHEMA: &str = "
    type: object
    properties:
      payload: {type: string}
      map: {type: object, additionalProperties: {type: string}}
      list: {type: array, items: {type: object, properties: {key: {type: string}, value: {type: string}}}}";

pub fn install_kinds(api: &Api) {
    for kind in [Kind::Source].into_iter().chain(Kind::TARGETS) {
        api.crd(GROUP, kind.name(), "Namespaced", SCHEMA);
    }
}

/// The labels of the barrier's source go to this target at admission. It is only ever created in a dry run.
fn admission_barrier() -> [Id; 2] {
    [Kind::Rule, Kind::Doodad].map(|kind| Id::new(kind, "admission-barrier"))
}

/// Each method returns once the model has seen its edit.
pub struct Editor<'a> {
    pub api: &'a Api,
    pub history: &'a History,
    pub fleet: &'a Fleet,
    pub webhook_calls: &'a WebhookCalls,
    pub balancer: &'a Balancer,
}

impl Editor<'_> {
    pub fn perform(&self, edit: &Edit) {
        if matches!(edit, Edit::Delete(_) | Edit::Recreate(..)) {
            self.delete(edit.subject());
        }
        match edit {
            Edit::Delete(_) => {}
            Edit::Join(secret, _) | Edit::Rotate(secret) => {
                self.change(edit, Some(&self.fleet.issue_credentials(secret)));
            }
            _ => self.change(edit, None),
        }
    }

    /// Changes a source and a rule of its own. Once both show on their target, the operator has seen all before.
    /// Returns the value that they give.
    pub fn raise_barrier(&self) -> String {
        let [rule, source, target] = barrier();
        let mark = self.history.now().as_micros().to_string();
        self.change(&Edit::Recreate(target.clone(), Vec::new()), None);
        self.change(&Edit::Recreate(source, vec![(label("from-source"), mark.clone())]), None);
        self.perform(&Edit::Rule(rule, barrier_spec(&target, &mark)));

        let [rule, target] = admission_barrier();
        let mut spec = barrier_spec(&target, &mark);
        spec["admission"] = json!({});
        self.perform(&Edit::Rule(rule, spec));
        mark
    }

    /// Whether the API server calls a replica that has seen this barrier.
    pub fn is_admitted_with(&self, mark: &str) -> bool {
        let [_, target] = admission_barrier();
        let trial = self.api.post(&format!("{}?dryRun=All", collection(target.kind)), &blank(&target));
        trial.is_ok_and(|it| ["from-rule", "from-source"].iter().all(|key| it["metadata"]["labels"][key] == mark))
    }

    pub fn wait_until_served(&self) {
        for kind in Kind::ALL {
            eventually(kind.name(), || self.api.get(&collection(kind)).is_ok());
        }
    }

    fn delete(&self, id: &Id) {
        if self.history.model.lock().object(id).is_null() {
            return;
        }
        if !id.kind.is_rule() {
            self.history.model.lock().announce_deletion(id);
        }
        match self.api.request("DELETE", &url(id), "application/json", &Value::Null) {
            Ok(_) | Err(Refusal { code: 404, .. }) => {}
            Err(refusal) => panic!("cannot delete {id:?}: {refusal:?}"),
        }
        self.wait_for_model(|model| {
            let object = model.object(id);
            object.is_null() || !object["metadata"]["deletionTimestamp"].is_null()
        });
    }

    /// Starts from the model's revision, so a change lands only on the very object that it was decided for.
    fn change(&self, edit: &Edit, credentials: Option<&Value>) {
        let id = edit.subject();
        let is_reviewed = id.kind == Kind::Doodad;
        let was_unregistered = is_reviewed && self.is_webhook_unregistered();
        let stamp = poll(|| {
            let model = self.history.model.lock();
            let (method, url) =
                if model.object(id).is_null() { ("POST", collection(id.kind)) } else { ("PUT", url(id)) };
            let mut object = edit.applied(&model);
            if object.is_null() {
                return Ok(None);
            }
            if let Some(credentials) = credentials {
                object["data"] = credentials.clone();
            }
            drop(model);
            let stamp = Duration::from_micros(self.history.now().as_micros().try_into().expect("a short run"));
            object["metadata"]["annotations"][STAMP] = json!(stamp.as_micros().to_string());
            if is_reviewed {
                self.history.model.lock().announce_request(id, &object);
            }
            let send = || self.api.request(method, &(url + &WebhookCalls::query(stamp)), "application/json", &object);
            // These wipes are to get past the guard, so that the operator has something to repair.
            let is_unguarded = matches!(id.kind, Kind::Widget | Kind::Gadget);
            match if is_unguarded { self.balancer.while_closed(send) } else { send() } {
                Ok(_) => Ok(Some(stamp)),
                Err(Refusal { code: 500, message }) if is_reviewed && message.contains(r#"webhook "fail-"#) => {
                    self.history.note("an edit was refused");
                    self.history.model.lock().refused += 1;
                    Ok(None)
                }
                Err(Refusal { code: 404 | 409, message }) => Err(message),
                Err(refusal) => panic!("cannot write {id:?}: {refusal:?}"),
            }
        });
        let Some(stamp) = stamp else { return };
        self.wait_for_model(|model| model.clock >= stamp);
        if is_reviewed {
            let has_failed_open =
                self.webhook_calls.has_failed_open(stamp) || was_unregistered || self.is_webhook_unregistered();
            self.history.note(if has_failed_open { "no replica answered" } else { "a replica answered" });
            self.history.model.lock().conclude_request(has_failed_open);
        }
    }

    /// The leader unregisters a webhook that is out of reach. The rules say so a moment later, and until the API server
    /// calls it again.
    fn is_webhook_unregistered(&self) -> bool {
        let is_unreachable = |rule: &Value| {
            rule["status"]["conditions"].as_array().into_iter().flatten().any(|it| it["reason"] == "Unreachable")
        };
        if self.history.model.lock().rule_objects().any(|(_, rule)| is_unreachable(rule)) {
            return true;
        }
        let stored = self.api.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/metasync");
        // Only the probe is left.
        stored.is_ok_and(|configuration| configuration["webhooks"].as_array().is_some_and(|all| all.len() == 1))
    }

    fn wait_for_model(&self, condition: impl Fn(&Model) -> bool) {
        // Quicker than the first pause of `eventually`, which would space the edits out.
        sleep(Duration::from_millis(1));
        eventually("the model to see an edit", || {
            self.history.assert_sound();
            condition(&self.history.model.lock())
        });
    }
}

fn collection(kind: Kind) -> String {
    let root = if kind.api_version() == "v1" { "api" } else { "apis" };
    let scope = if kind.is_namespaced() { format!("/namespaces/{NAMESPACE}") } else { String::new() };
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural())
}

pub fn url(id: &Id) -> String {
    format!("{}/{}", collection(id.kind), id.name)
}
