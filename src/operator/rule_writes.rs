//! Sends a write to a rule itself, and tells the log and the cluster's events of a new state.

use std::time::Duration;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use tokio::time::timeout;
use tracing::{debug, info, warn};

use crate::{
    api::{self, AnyObject, Metadata, Reason, RuleObject},
    cluster::{Api, Error, JSON, METADATA, ReadyCondition, Resource, clock},
    engine::{Action, RuleWrite},
};

const EVENT_TIMEOUT: Duration = Duration::from_secs(5);
/// The server refuses an event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// Returns whether the rule got a new revision.
pub async fn send(api: &Api, write: RuleWrite) -> Result<bool, Error> {
    let object = &write.object;
    let url = Resource::of_rules(object.kind()).object_url(object.namespace(), object.name());
    let answer = api.patch(&url, &write.patch(), METADATA).await;
    let answer = answer.and_then(|json| Ok(serde_json::from_slice::<AnyObject>(&json)?));
    match (&answer, write.action) {
        (Err(error), _) if !matches!(error.code(), Some(404 | 409)) => {
            warn!("cannot write to the rule: {error}; trying again");
        }
        (Ok(_), Action::RemoveFinalizer) => info!("released"),
        (Ok(_), Action::WriteStatus(report)) => announce(api, object, report.verdict).await,
        _ => {}
    }
    Ok(answer?.metadata.resource_version != object.metadata.resource_version)
}

async fn announce(api: &Api, object: &RuleObject, ReadyCondition { reason, mut message }: ReadyCondition) {
    if object.status.ready().is_some_and(|earlier| earlier.reason == reason.to_string()) {
        return;
    }
    let is_expected = reason.is_ready() || matches!(reason, Reason::Progressing | Reason::Suspended | Reason::DryRun);
    if is_expected {
        info!(%reason, detail = message, "status changed");
    } else {
        warn!(%reason, detail = message, "status changed");
    }
    message.truncate(message.floor_char_boundary(MAX_NOTE_BYTES));
    let Metadata { namespace, name, uid, .. } = &object.metadata;
    // kube's recorder merges events whose notes differ, and fails on a rule with a long name.
    let event = json!({
        "metadata": {"generateName": "metasync-"},
        "regarding": {
            "apiVersion": api::API_VERSION,
            "kind": object.kind().name(),
            "namespace": namespace,
            "name": name,
            "uid": uid,
        },
        "eventTime": MicroTime(clock::time_of_day()),
        "reportingController": "metasync",
        "reportingInstance": "metasync",
        "action": "Sync",
        "type": if is_expected { "Normal" } else { "Warning" },
        "reason": reason.to_string(),
        "note": message,
    });
    let events = Resource::known("events.k8s.io/v1", "Event", "events", true);
    let url = events.collection_url(object.namespace().or(Some("default")));
    if !matches!(timeout(EVENT_TIMEOUT, api.write(Method::POST, &url, JSON, &event)).await, Ok(Ok(_))) {
        debug!("could not publish an event");
    }
}
