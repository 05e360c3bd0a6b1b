//! The only code that changes a target.
//!
//! Every request carries the `uid` that it was planned from, so it cannot create the object. It also carries the
//! `resourceVersion`, so it cannot overwrite what the plan has not seen. The one exception is an apply without force,
//! which the server itself refuses if it would overwrite anything.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use kube::core::Status;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Access, Api, Error, Fault, Patch, PatchKind, Purpose, Resource, WithMetadata, clock,
    http::{JSON, METADATA},
    redact::{redact, synced_values},
};
use crate::{
    api::Reason,
    object::{Claim, MANAGER_PREFIX, Snapshot, Str, is_entry_of, without_claims},
    plan::{Note, Request},
    rule::RuleId,
};

const FENCE_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryClass {
    /// The target has changed or gone since the plan was made.
    Stale,
    /// Nothing is wrong with the write, but none may be sent before this time.
    NotBefore(Instant),
    /// Trying again may work.
    Transient,
    /// The server will not take this change until something else has changed.
    Refused,
}

#[derive(Clone, Debug)]
pub struct WriteError {
    pub class: RetryClass,
    /// For the rule's status.
    pub note: Note,
}

impl WriteError {
    pub fn new(class: RetryClass, message: impl Into<String>) -> Self {
        Self { class, note: Note::of_target(Reason::WriteFailed, message.into()) }
    }

    fn stale() -> Self {
        let message = "it changes again before each write arrives (409 Conflict), and this change cannot be made \
                       safely without a current view; slow down whatever keeps updating it";
        Self::new(RetryClass::Stale, message)
    }
}

pub struct TargetWrite<'a> {
    pub request: &'a Request,
    pub access: &'a Access,
    pub resource: Arc<Resource>,
    pub rule: &'a RuleId,
    pub target: &'a Snapshot,
    /// To keep out of any message.
    pub values: Vec<Str>,
    /// Sends an apply without force and without `resourceVersion`.
    pub is_unconditional: bool,
    /// Whether the answer is to have the whole object, rather than its metadata.
    pub needs_body: bool,
}

impl TargetWrite<'_> {
    /// Returns the JSON of the target as it then is.
    pub async fn send(&self, api: &Api) -> Result<Bytes, WriteError> {
        let url = self.resource.object_url(self.target.key.namespace(), self.target.key.name());
        let managed_fields = match self.request {
            Request::Apply(_) | Request::Patch(_) => Vec::new(),
            Request::Disown(_) | Request::Trim { .. } => self.managed_fields(api, &url).await?,
        };
        let accept = if self.needs_body { JSON } else { METADATA };
        api.patch(&url, &self.patch(managed_fields), accept).await.map_err(|error| self.classify(&error, "patch"))
    }

    /// `managed_fields` are the target's. Only a request that takes claims away needs them.
    pub fn patch(&self, managed_fields: Vec<Value>) -> Patch {
        let is_ours = |entry: &Value| is_entry_of(entry, &self.rule.manager);
        let (kind, mut body) = match self.request {
            Request::Apply(body) => {
                let mut body = body.clone();
                body["apiVersion"] = json!(self.resource.kind.api_version());
                body["kind"] = json!(self.resource.kind.name.kind);
                body["metadata"]["name"] = json!(self.target.key.name());
                (if self.is_unconditional { PatchKind::Apply } else { PatchKind::ForcedApply }, body)
            }
            Request::Patch(body) => (PatchKind::StrictMerge, body.clone()),
            Request::Disown(claims) => {
                let is_rules =
                    |entry: &Value| entry["manager"].as_str().is_some_and(|it| it.starts_with(MANAGER_PREFIX));
                (PatchKind::Merge, taking_claims(managed_fields, |entry| is_ours(entry) || !is_rules(entry), claims))
            }
            Request::Trim { claims, removes_record } => {
                let mut body = taking_claims(managed_fields, is_ours, claims);
                if *removes_record {
                    body["metadata"]["annotations"][&*self.rule.record_key] = Value::Null;
                }
                (PatchKind::Merge, body)
            }
        };
        body["metadata"]["uid"] = json!(self.target.uid);
        if kind != PatchKind::Apply {
            body["metadata"]["resourceVersion"] = json!(self.target.resource_version);
        }
        Patch { manager: self.rule.manager.clone(), kind, body }
    }

    /// The cache has only a digest of them.
    async fn managed_fields(&self, api: &Api, url: &str) -> Result<Vec<Value>, WriteError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: String,
            #[serde(default)]
            managed_fields: Vec<Value>,
        }
        let read = async {
            api.may_write()?;
            Ok(serde_json::from_slice::<WithMetadata<Metadata>>(&api.read(url, METADATA).await?)?)
        };
        let Metadata { resource_version, managed_fields } =
            read.await.map_err(|error| self.classify(&error, "get"))?.metadata;
        if *resource_version == *self.target.resource_version { Ok(managed_fields) } else { Err(WriteError::stale()) }
    }

    pub fn classify(&self, error: &Error, verb: &'static str) -> WriteError {
        let plain = |class| WriteError::new(class, error.to_string());
        let status = match error {
            Error::Refused(status) => status,
            Error::Throttled(until) => return plain(RetryClass::NotBefore(*until)),
            Error::Fenced => return plain(RetryClass::NotBefore(clock::now() + FENCE_RETRY)),
            _ => return plain(RetryClass::Transient),
        };
        let explained = |class| {
            let Some(synced) = synced_values(self.target, self.rule) else {
                let message = format!("{error}; its message is left out, since it might quote a value of another rule");
                return WriteError::new(class, message);
            };
            let values = self.values.iter().chain(synced).map(|value| &**value);
            WriteError::new(class, format!("{error}: {}", redact(&status.message, values)))
        };
        let lacks_right = |verb| status.message.contains(&format!("cannot {verb} resource"));
        match status.code {
            404 => plain(RetryClass::Stale),
            409 => WriteError::stale(),
            422 if is_about_uid(status) => WriteError::stale(),
            403 if lacks_right(verb) || lacks_right("impersonate") => {
                let fault = Fault::of(error, Some((verb, &self.resource, self.target.key.namespace())));
                let condition = fault.describe(self.access, &self.resource.kind, Purpose::Target);
                WriteError { class: RetryClass::Refused, note: Note::of_target(condition.reason, condition.message) }
            }
            // The chart's own policy. Its words could be taken for values, and hidden.
            403 if status.message.ends_with("rbac.extraTargets") => {
                let message = format!(
                    "the chart's policy lets metasync change only labels and annotations; to let it change more, add to \
                     the chart value rbac.extraTargets: [{{apiGroups: [{:?}], resources: [{:?}]}}]",
                    &*self.resource.kind.name.group, self.resource.plural
                );
                WriteError::new(RetryClass::Refused, message)
            }
            401 | 408 | 429 | 502..=504 => plain(RetryClass::Transient),
            500.. => explained(RetryClass::Transient),
            _ => explained(RetryClass::Refused),
        }
    }
}

/// A merge patch that takes the claims from the chosen entries.
fn taking_claims(managed_fields: Vec<Value>, is_chosen: impl Fn(&Value) -> bool, claims: &[Claim]) -> Value {
    let mut managers = without_claims(managed_fields, is_chosen, claims);
    if managers.is_empty() {
        managers.push(json!({})); // An empty list would mean "no change".
    }
    json!({"metadata": {"managedFields": managers}})
}

fn is_about_uid(status: &Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.field == "metadata.uid")
}
