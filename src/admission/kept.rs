//! An object that the keeper watches and writes: the webhook's Secret, or its configuration.

use std::{convert::Infallible, sync::Arc};

use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::info;

use crate::cluster::{APPLY_PATCH, Api, Change, Error, Fault, MERGE_PATCH, Query, Reflector, Resource, WatchHandler};

pub struct Kept {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
    /// `None` while it is unknown, a null if it is absent, and an error if it may not be read.
    pub latest: watch::Sender<Option<Result<Value, String>>>,
}

pub fn is_passing(error: &Error) -> bool {
    matches!(error, Error::Fenced | Error::Throttled(_) | Error::Timeout | Error::Transport(_))
        || matches!(error.code(), Some(404 | 409))
}

impl Kept {
    pub async fn watch(&self, api: &Api) -> Infallible {
        let query = Query::of(&self.resource, self.namespace.as_deref(), Some(&self.name));
        Reflector::new(query).run(api, &mut Publisher { kept: self, is_seen: false }).await
    }

    fn describe(&self) -> String {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        format!("{} {namespace}{}", self.resource.kind.name.kind, self.name)
    }

    /// Returns why it was refused, unless trying again may do.
    pub async fn write(&self, api: &Api, stored: &Value, fields: Value) -> Result<(), String> {
        let Err(error) = self.send(api, stored, fields, "").await else {
            info!("wrote {}", self.describe());
            return Ok(());
        };
        self.refusal(stored, &error).map_or(Ok(()), Err)
    }

    /// Why the server would refuse the write, if it would. `Err` if that cannot be told now.
    pub async fn try_out(&self, api: &Api, stored: &Value, fields: Value) -> Result<Option<String>, Error> {
        match self.send(api, stored, fields, "&dryRun=All").await {
            Ok(()) => Ok(None),
            Err(error) => self.refusal(stored, &error).map(Some).ok_or(error),
        }
    }

    /// An apply creates it, since a right to that can be confined to one name.
    async fn send(&self, api: &Api, stored: &Value, mut body: Value, options: &str) -> Result<(), Error> {
        let content_type = if stored.is_null() { APPLY_PATCH } else { MERGE_PATCH };
        if stored.is_null() {
            body["apiVersion"] = json!(self.resource.kind.api_version());
            body["kind"] = json!(self.resource.kind.name.kind);
            body["metadata"]["name"] = json!(self.name);
        } else {
            body["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        }
        let url = self.resource.object_url(self.namespace.as_deref(), &self.name);
        api.write(Method::PATCH, &format!("{url}?fieldManager=metasync{options}"), content_type, &body).await.map(drop)
    }

    fn refusal(&self, stored: &Value, error: &Error) -> Option<String> {
        if is_passing(error) && !(stored.is_null() && error.code() == Some(404)) {
            return None;
        }
        let verb = if stored.is_null() { "create" } else { "patch" };
        // Of the Secret, the server might quote the key.
        let reason = match error {
            Error::Refused(status) if self.namespace.is_none() => format!(": {:.400}", without_tokens(&status.message)),
            _ => String::new(),
        };
        let lacks_right = matches!(error, Error::Refused(it) if it.code == 404 || it.message.contains(&format!("cannot {verb} resource")));
        let remedy = match (lacks_right, &self.namespace) {
            (false, _) => "",
            (true, Some(_)) => "; check that its namespace exists, or repeat helm upgrade with admission.enabled",
            (true, None) => "; repeat helm upgrade with admission.enabled",
        };
        Some(format!("cannot {verb} {}: {error}{reason}{remedy}", self.describe()))
    }
}

struct Publisher<'a> {
    kept: &'a Kept,
    is_seen: bool,
}

impl WatchHandler for Publisher<'_> {
    fn listing(&mut self, _: &Arc<Resource>) -> bool {
        self.is_seen = false;
        true
    }

    fn change(&mut self, change: Change) -> serde_json::Result<()> {
        let latest = match change {
            Change::Present(json) => Some(Ok(serde_json::from_str(json)?)),
            Change::Listed if self.is_seen => return Ok(()),
            Change::Listed | Change::Deleted(_) => Some(Ok(Value::Null)),
            // An outage of the API server is for the rules' own watches to report.
            Change::Failed(Fault::Unreachable(_) | Fault::Unauthorized) => None,
            Change::Failed(_) => Some(Err(format!(
                "cannot list and watch {}; the chart value admission.enabled grants that right",
                self.kept.describe()
            ))),
            Change::Interrupted | Change::Resumed => return Ok(()),
        };
        self.is_seen = matches!(change, Change::Present(..));
        self.kept.latest.send_replace(latest);
        Ok(())
    }
}

/// A refusal may quote a path, or a condition with the proof in it.
fn without_tokens(message: &str) -> String {
    let parts = message.split_inclusive(|c: char| !c.is_ascii_hexdigit());
    parts
        .map(|part| {
            if part.len() < 32 {
                part.to_owned()
            } else {
                format!("...{}", part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
            }
        })
        .collect()
}
