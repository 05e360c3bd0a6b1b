//! Vets a kubeconfig from a Secret. A client runs `exec` and reads files as soon as it is built, so it is built from
//! a new kubeconfig that has only what the allow lists name. No message quotes a value.

use kube::{Config, config::Kubeconfig};
use serde_json::{Map, Value, json};

use super::plugins::{Invocation, Plugins, is_unset};

const MAX_BYTES: usize = 1 << 20;
const CLUSTER_FIELDS: [&str; 4] = ["server", "certificate-authority-data", "tls-server-name", "disable-compression"];
const USER_FIELDS: [&str; 6] = ["token", "client-certificate-data", "client-key-data", "username", "password", "exec"];
/// Named in the message when refused. Any other name might be a piece of a credential.
const KNOWN_FIELDS: [&str; 11] = [
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
    "proxy-url",
    "insecure-skip-tls-verify",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
];

/// One cluster and one user, with only the allowed fields.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Vetted {
    cluster: Value,
    /// Without its `exec`, which kube must never see.
    user: Value,
    pub plugin: Option<Invocation>,
}

impl Vetted {
    pub fn config(&self) -> Result<Config, String> {
        let rebuilt = json!({
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "c", "user": self.user}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "current-context": "c",
        });
        let rebuilt: Kubeconfig =
            serde_json::from_value(rebuilt).map_err(|_| "one of its fields has the wrong type")?;
        Config::try_from(rebuilt)
            .map_err(|_| "its certificate-authority-data is not a base64-encoded PEM certificate".to_owned())
    }
}

/// Whether the text is meant as a kubeconfig, usable or not. One that is cut short still begins as tools write it.
pub(super) fn is_meant_as_one(text: &str) -> bool {
    const BEGINNINGS: [&str; 3] =
        ["apiVersion: v1\nclusters", "apiVersion: v1\nkind: Config\n", r#"{"apiVersion":"v1","clusters"#];
    let documents = || serde_saphyr::from_slice_multiple::<Value>(text.as_bytes()).unwrap_or_default();
    BEGINNINGS.iter().any(|usual| text.starts_with(usual) || usual.starts_with(text))
        || (text.len() <= MAX_BYTES && documents().iter().any(|file| file.get("clusters").is_some()))
}

pub(super) fn vet(bytes: &[u8], plugins: &Plugins) -> Result<Vetted, String> {
    if bytes.len() > MAX_BYTES {
        return Err("it is larger than 1 MiB".to_owned());
    }
    let documents = serde_saphyr::from_slice_multiple(bytes).map_err(|_| "it is not valid YAML or JSON")?;
    let [file]: [Value; 1] = documents.try_into().map_err(|_| "it must have exactly one YAML document")?;
    let entries = |list: &str| file[list].as_array().map_or(&[][..], Vec::as_slice);
    // Unused entries too: an edit of current-context should not bring a surprise.
    for entry in entries("clusters") {
        keep_allowed(&entry["cluster"], "cluster", &CLUSTER_FIELDS)?;
    }
    for entry in entries("users") {
        vet_user(&entry["user"], plugins)?;
    }
    let current = &file["current-context"];
    let context = match entries("contexts") {
        [only] if is_unset(current) => Some(only),
        contexts => contexts.iter().find(|context| context["name"] == *current),
    };
    let context = &context.ok_or("its current-context names no context")?["context"];
    let named = |list, what: &str| {
        let found = entries(list).iter().find(|entry| entry["name"] == context[what]);
        found.map(|entry| &entry[what]).ok_or(format!("its context names no {what}"))
    };
    vet_pair(named("clusters", "cluster")?, named("users", "user")?, plugins)
}

pub(super) fn vet_pair(cluster: &Value, user: &Value, plugins: &Plugins) -> Result<Vetted, String> {
    let cluster = Value::Object(keep_allowed(cluster, "cluster", &CLUSTER_FIELDS)?);
    let (user, plugin) = vet_user(user, plugins)?;
    let server = cluster["server"].as_str().and_then(|server| server.parse::<http::Uri>().ok());
    let has_no_userinfo = |server: &http::Uri| server.authority().is_some_and(|host| !host.as_str().contains('@'));
    if !server.is_some_and(|server| server.scheme_str() == Some("https") && has_no_userinfo(&server)) {
        return Err("its server must be an https URL with no user or password in it".to_owned());
    }
    Ok(Vetted { cluster, user, plugin })
}

fn vet_user(user: &Value, plugins: &Plugins) -> Result<(Value, Option<Invocation>), String> {
    let mut user = keep_allowed(user, "user", &USER_FIELDS)?;
    let exec = user.remove("exec");
    if exec.is_some() && ["token", "username", "password"].iter().any(|field| user.contains_key(*field)) {
        return Err("a user has exec as well as a token or a password; keep one of them".to_owned());
    }
    Ok((Value::Object(user), exec.map(|exec| plugins.allow(&exec)).transpose()?))
}

fn keep_allowed(entry: &Value, what: &str, allowed: &[&str]) -> Result<Map<String, Value>, String> {
    if !(entry.is_object() || entry.is_null()) {
        return Err(format!("a {what} is not a map"));
    }
    let mut kept = Map::new();
    for (field, value) in entry.as_object().into_iter().flatten() {
        if is_unset(value) || field == "extensions" {
            continue;
        }
        if !allowed.contains(&field.as_str()) {
            let field = if KNOWN_FIELDS.contains(&field.as_str()) { field } else { "an unknown field" };
            return Err(format!("a {what} has {field}; only {} are allowed there", allowed.join(", ")));
        }
        kept.insert(field.clone(), value.clone());
    }
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(cluster: &str, user: &str) -> String {
        format!(
            "clusters:\n- name: a\n  cluster: {{{cluster}}}\nusers:\n- name: b\n  user: {{{user}}}\n\
             contexts:\n- name: c\n  context: {{cluster: a, user: b}}\ncurrent-context: c\n"
        )
    }

    const SERVER: &str = "server: 'https://127.0.0.1:1'";

    #[test]
    fn inline_credentials_are_accepted_however_the_file_was_saved() {
        let clean = file(&format!("{SERVER}, insecure-skip-tls-verify: false"), "token: s3cret");
        let json = serde_saphyr::from_str::<Value>(&clean).unwrap().to_string();
        let variants = [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), format!("---\n{clean}---\n"), json];
        for text in variants.into_iter().chain([clean.replace("current-context: c\n", ""), clean]) {
            assert_eq!(
                vet(text.as_bytes(), &Plugins::default()).unwrap().config().unwrap().cluster_url,
                "https://127.0.0.1:1/",
                "{text}"
            );
        }
    }

    #[test]
    fn a_refusal_names_the_field_and_never_its_value() {
        for (text, named) in [
            (file(SERVER, "exec: {command: s3cret}"), "has exec"),
            (file(SERVER, "exec: {command: a}, token: s3cret"), "has exec as well"),
            (file(SERVER, "tokenFile: /s3cret"), "has tokenFile"),
            (file(SERVER, "s3cret: 1"), "has an unknown field"),
            (file(&format!("{SERVER}, proxy-url: s3cret"), ""), "has proxy-url"),
            (file("server: 'http://127.0.0.1:1'", "token: s3cret"), "https"),
            (file("server: 'https://a:s3cret@127.0.0.1:1'", ""), "password"),
            ("token: [s3cret".to_owned(), "YAML"),
            (String::new(), "one YAML document"),
            ("users: [{user: s3cret}]".to_owned(), "not a map"),
        ] {
            let refusal = vet(text.as_bytes(), &Plugins::default()).err().unwrap();
            assert!(refusal.contains(named) && !refusal.contains("s3cret"), "{refusal}");
        }
    }
}
