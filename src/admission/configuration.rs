//! The `MutatingWebhookConfiguration` that the rules need: the webhooks that bring reviews, then the probe, then those
//! that refuse what was not reviewed.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Endpoint,
    call::{self, Call},
    credentials::is_token,
    fail_closed::{self, Barrier},
    namespaces::{self, Namespaces},
    needs::{Action, Level, Need, Requests},
    probe,
    rotation::Trust,
};
use crate::{
    api::{Operation, RuleKind},
    cluster::Resource,
    object::{MANAGER_PREFIX, record},
    rule::Kind,
};

/// Tells a configuration that has more than is needed from one to which the server or a cloud has added its defaults.
const DIGEST: &str = "metasync.dev/digest";
const TIMEOUT_SECONDS: u8 = 2;
/// Past these, selectors of namespaces give way to all namespaces: for one kind and level, and for all together.
const MAX_SELECTORS: usize = 8;
const MAX_REVIEWING_WEBHOOKS: usize = 128;

/// Who registers the webhook.
pub struct Registrant<'a> {
    /// The configuration's.
    pub name: &'a str,
    pub endpoint: &'a Endpoint,
    pub namespace: &'a str,
    pub user: &'a str,
    pub trust: &'a Trust,
}

pub struct Configuration<'a> {
    /// The fields to store.
    pub fields: Value,
    pub digest: String,
    /// What there was no room for.
    pub left_out: BTreeSet<&'a Need>,
}

/// For each webhook, its kinds with their plurals.
type Reviews<'a> = BTreeMap<(Requests, Level, Namespaces), Vec<(&'a Kind, &'a str)>>;

fn reviews<'a>(needs: &[&'a Need], most_selectors: usize) -> Reviews<'a> {
    let mut asked = BTreeMap::<_, BTreeMap<Level, BTreeSet<&Namespaces>>>::new();
    for Need { kind, plural, namespaces, action } in needs {
        if let Action::Review(requests, level) = *action {
            asked.entry((kind, plural, requests)).or_default().entry(level).or_default().insert(namespaces);
        }
    }
    let mut reviews = Reviews::new();
    for ((kind, plural, requests), levels) in asked {
        let levels: Vec<_> = levels.iter().map(|(level, namespaces)| (*level, namespaces)).collect();
        for (level, namespaces) in namespaces::cover(&levels, most_selectors) {
            reviews.entry((requests, level, namespaces)).or_default().push((kind, plural));
        }
    }
    reviews
}

impl Registrant<'_> {
    /// `has_probe` also without `needs`, to find out when they can be met.
    pub fn configuration<'a>(&self, needs: &[&'a Need], has_probe: bool) -> Configuration<'a> {
        let mut all = reviews(needs, MAX_SELECTORS);
        if all.len() > MAX_REVIEWING_WEBHOOKS {
            all = reviews(needs, 0);
        }
        let reviewing = all.iter().enumerate();
        let mut webhooks: Vec<_> = reviewing
            .map(|(number, ((requests, level, namespaces), kinds))| {
                self.reviewing(number, *requests, *level, namespaces, kinds)
            })
            .collect();
        let mut barriers = fail_closed::barriers(needs);
        let left_out = barriers.split_off(barriers.len().min(fail_closed::MAX_WEBHOOKS));
        let refusing: Vec<_> =
            barriers.iter().enumerate().map(|(number, barrier)| self.refusing(number, barrier)).collect();

        let digest = format!("{:016x}", record::digest(&json!([&webhooks, &refusing, has_probe]).to_string()));
        webhooks.extend(has_probe.then(|| self.probing(&digest)));
        webhooks.extend(refusing);
        Configuration {
            fields: json!({"metadata": {"annotations": {DIGEST: digest}}, "webhooks": webhooks}),
            digest,
            left_out: left_out.into_iter().flat_map(|barrier| barrier.needs).collect(),
        }
    }

    fn reviewing(
        &self,
        number: usize,
        requests: Requests,
        level: Level,
        namespaces: &Namespaces,
        kinds: &[(&Kind, &str)],
    ) -> Value {
        let (name, operation, suffixes): (_, _, &[&str]) = match requests {
            Requests::Updates => ("update", Operation::Update, &["", "/*"]),
            Requests::Creates => ("create", Operation::Create, &[""]),
            Requests::Bindings => ("bind", Operation::Create, &["/binding"]),
        };
        let call =
            if level == Level::Proven { Call::ProvenReview(call::proof(&self.trust.token)) } else { Call::Review };
        let mut webhook = self.webhook(&format!("{name}-{number}"), &call, "Ignore");
        let resources = kinds
            .iter()
            .flat_map(|(kind, plural)| suffixes.iter().map(move |suffix| (kind, [plural, *suffix].concat())));
        webhook["rules"] = resources.map(|(kind, resource)| rule(kind, &resource, operation)).collect();
        webhook["namespaceSelector"] = namespaces.to_json();
        // A later webhook may take a key away, or add the label that a rule selects by.
        webhook["reinvocationPolicy"] = json!("IfNeeded");
        // Creates need no condition, for which the server would convert each object first.
        if requests == Requests::Updates {
            let keys = if level == Level::Default { takes_keys() } else { changes_keys() + &changes_template() };
            // As one condition, since the server evaluates all that there are, even after one is false.
            webhook["matchConditions"] = json!([condition("keys", &format!("({}) && ({keys})", self.is_not_ours()))]);
        }
        webhook
    }

    fn refusing(&self, number: usize, barrier: &Barrier) -> Value {
        let Barrier { kind, plural, operations, .. } = *barrier;
        let mut webhook = self.webhook(&format!("fail-{number}"), &Call::Unreviewed, "Fail");
        let mut rules: Vec<_> = operations.iter().map(|operation| rule(kind, plural, *operation)).collect();
        if operations.contains(&Operation::Update) {
            rules.push(rule(kind, &format!("{plural}/*"), Operation::Update));
        }
        let is_due = format!(
            "(oldObject == null || {}) && {}",
            changes_keys(),
            barrier.condition(&call::proof(&self.trust.token))
        );
        webhook["rules"] = rules.into();
        webhook["namespaceSelector"] = barrier.namespace_selector(self.namespace);
        webhook["matchConditions"] =
            json!([condition("not-reviewed", &is_due), condition("not-by-metasync", &self.is_not_ours())]);
        webhook
    }

    /// With `Fail`, the API server says why a call fails. It matches nothing but the operator's own dry run.
    fn probing(&self, digest: &str) -> Value {
        let rules = Resource::of_rules(RuleKind::Cluster);
        let is_ours =
            format!("request.userInfo.username == {} && has(request.dryRun) && request.dryRun", json!(self.user));
        let mut webhook = self.webhook(probe::WEBHOOK, &Call::Probe(digest.to_owned()), "Fail");
        webhook["rules"] = json!([rule(&rules.kind, &rules.plural, Operation::Update)]);
        webhook["objectSelector"] = json!({"matchLabels": probe::label(self.name)});
        webhook["matchConditions"] = json!([condition("by-metasync", &is_ours)]);
        webhook
    }

    fn is_not_ours(&self) -> String {
        format!(
            "request.userInfo.username != {} || !has(request.options) || !has(request.options.fieldManager) || \
             !request.options.fieldManager.startsWith('{MANAGER_PREFIX}')",
            json!(self.user),
        )
    }

    fn webhook(&self, name: &str, call: &Call, failure_policy: &str) -> Value {
        let mut client = self.endpoint.client_config(&call.path(&self.trust.token));
        client["caBundle"] = json!(ByteString(self.trust.bundle.clone().into_bytes()));
        json!({
            "name": format!("{name}.metasync.dev"),
            "clientConfig": client,
            "failurePolicy": failure_policy,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "timeoutSeconds": TIMEOUT_SECONDS,
        })
    }
}

fn rule(kind: &Kind, resource: &str, operation: Operation) -> Value {
    json!({
        "apiGroups": [kind.name.group],
        "apiVersions": [kind.version],
        "resources": [resource],
        "operations": [format!("{operation:?}").to_uppercase()],
    })
}

fn condition(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

fn changes_keys() -> String {
    ["labels", "annotations"].map(|map| format!("object.metadata.?{map} != oldObject.metadata.?{map}")).join(" || ")
}

/// To be appended to another condition. Only workloads are sure to have a map there.
fn changes_template() -> String {
    let differs = |path| format!("object.?spec.?{path}.?metadata != oldObject.?spec.?{path}.?metadata");
    let paths = ["template", "jobTemplate.?spec.?template"].map(differs).join(" || ");
    format!(" || (request.resource.group in ['apps', 'batch'] && ({paths}))")
}

fn takes_keys() -> String {
    let of_map = |map| {
        let (old, new) = (format!("oldObject.metadata.{map}"), format!("object.metadata.{map}"));
        format!("(has({old}) && {old}.exists(k, !has({new}) || !(k in {new}) || {new}[k] != {old}[k]))")
    };
    ["labels", "annotations"].map(of_map).join(" || ")
}

/// Others may add fields, and terms to a selector: AKS does, and would add them again after every write.
pub fn is_current(stored: &Value, wanted: &Value) -> bool {
    has_all(stored, wanted, false)
}

fn has_all(stored: &Value, wanted: &Value, may_be_longer: bool) -> bool {
    match wanted {
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| has_all(&stored[name], value, name == "matchExpressions"))
        }
        Value::Array(items) => {
            (may_be_longer || stored[items.len()].is_null())
                && items.iter().enumerate().all(|(index, item)| has_all(&stored[index], item, false))
        }
        scalar => scalar == stored,
    }
}

/// Whether it has a webhook whose name begins so.
fn has_webhook(stored: &Value, prefixes: &[&str]) -> bool {
    let mut names = stored["webhooks"].as_array().into_iter().flatten().filter_map(|webhook| webhook["name"].as_str());
    names.any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
}

pub fn has_reviews(stored: &Value) -> bool {
    has_webhook(stored, &["update", "create", "bind"])
}

pub fn fails_closed(stored: &Value) -> bool {
    has_webhook(stored, &["fail"])
}

/// The first webhook always has the token.
pub fn registered_trust(stored: &Value) -> Option<Trust> {
    let client = &stored["webhooks"][0]["clientConfig"];
    let path = client["url"].as_str().or(client["service"]["path"].as_str())?;
    let token = path.split('/').find(|segment| is_token(segment))?.to_owned();
    Some(Trust { bundle: String::from_utf8(ByteString::deserialize(&client["caBundle"]).ok()?.0).ok()?, token })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_added_selector_terms_are_left_alone_and_edits_are_not() {
        let wanted = json!({"webhooks": [{"rules": [1], "selector": {"matchExpressions": [{"values": []}]}}]});
        for (stored, expected) in [
            (json!([{"rules": [1], "scope": "*", "selector": {"matchExpressions": [{}, {"key": "cloud"}]}}]), true),
            (json!([{"rules": [1, 2], "selector": {"matchExpressions": [{}]}}]), false),
            (json!([{"rules": [2], "selector": {"matchExpressions": [{}]}}]), false),
            (Value::Null, false),
        ] {
            assert_eq!(is_current(&json!({"webhooks": stored}), &wanted), expected, "{stored}");
        }
    }
}
