//! The login plugins that the administrator allows, and the vetting of a Secret's wish to run one.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::rule::Pattern;

pub(super) const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
const API_VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", V1BETA1];
/// The last two are accepted and have no effect.
const EXEC_FIELDS: [&str; 7] =
    ["command", "args", "env", "apiVersion", "interactiveMode", "installHint", "provideClusterInfo"];
const MAX_ARGUMENT_BYTES: usize = 4096;
const LIST: &str = "--credential-plugins (chart value credentialPlugins)";

#[derive(Clone, Default)]
pub struct Plugins(Vec<Plugin>);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    command: String,
    path: PathBuf,
    #[serde(default)]
    args: Vec<String>,
    /// The variables that a Secret may set, each with a pattern for its value.
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    value: String,
}

/// A run that the list allows. A variable may be a password, so it cannot be printed.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Invocation {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub api_version: &'static str,
}

impl Plugins {
    pub fn parse(yaml: &[u8]) -> Result<Self, String> {
        let plugins: Option<Vec<Plugin>> = serde_saphyr::from_slice(yaml).map_err(|error| {
            let error = error.to_string();
            format!("it must be a list of {{command, path, args, env}}: {}", error.lines().next().unwrap_or_default())
        })?;
        let plugins = plugins.unwrap_or_default();
        for Plugin { command, path, env, .. } in &plugins {
            if !path.is_absolute() {
                return Err(format!("the path of {command:?} must be absolute"));
            }
            if let Some(name) = env.keys().find(|name| name.is_empty() || name.contains(['=', '*', '\0'])) {
                return Err(format!("{name:?} in the env of {command:?} must be the whole name of one variable"));
            }
        }
        Ok(Self(plugins))
    }

    /// `exec` is that of a kubeconfig's user. No message quotes it.
    pub(super) fn allow(&self, exec: &Value) -> Result<Invocation, String> {
        let listed: Vec<_> = self.0.iter().filter(|plugin| exec["command"] == *plugin.command).collect();
        let Some(Plugin { command, .. }) = listed.first() else {
            return Err(format!("it has exec or another login plugin, whose command is not listed in {LIST}"));
        };
        let refuse = |why: &str| format!("its login plugin {command} {why}");
        for (field, _) in exec.as_object().into_iter().flatten().filter(|(_, value)| !is_unset(value)) {
            if !EXEC_FIELDS.contains(&field.as_str()) {
                return Err(refuse("has an unknown field; only args and env can be passed to it"));
            }
        }
        if exec["interactiveMode"] == "Always" {
            return Err(refuse("has interactiveMode: Always, and gets no terminal"));
        }
        let api_version = API_VERSIONS.into_iter().find(|version| exec["apiVersion"] == *version);
        let api_version =
            api_version.ok_or_else(|| refuse(&format!("needs the apiVersion {}", API_VERSIONS.join(" or "))))?;
        let args = Option::<Vec<String>>::deserialize(&exec["args"]);
        let args = args.map_err(|_| refuse("has args that are not a list of strings"))?.unwrap_or_default();
        let env = Option::<Vec<Variable>>::deserialize(&exec["env"]);
        let env = env.map_err(|_| refuse("has env that is not a list of names and values"))?.unwrap_or_default();
        let env: BTreeMap<_, _> = env.into_iter().map(|Variable { name, value }| (name, value)).collect();
        if args.iter().chain(env.values()).any(|it| it.len() > MAX_ARGUMENT_BYTES || it.contains(char::is_control)) {
            return Err(refuse("has an argument or a variable that is longer than 4 KiB, or has a control character"));
        }
        let fitting: Vec<_> = listed.into_iter().filter(|plugin| plugin.takes(&args)).collect();
        let Some(first) = fitting.first() else {
            return Err(refuse(&format!("has arguments that no entry of {LIST} allows")));
        };
        match fitting.iter().find(|plugin| plugin.refused_variable(&env).is_none()) {
            Some(plugin) => Ok(Invocation { path: plugin.path.clone(), args, env, api_version }),
            None => Err(refuse(&match first.refused_variable(&env).filter(|name| first.env.contains_key(*name)) {
                Some(name) => format!("has env with a value for {name} that no entry of {LIST} allows"),
                None => format!("has env with a name that no entry of {LIST} allows"),
            })),
        }
    }
}

impl Plugin {
    fn refused_variable<'a>(&self, env: &'a BTreeMap<String, String>) -> Option<&'a String> {
        let is_allowed = |name, value| self.env.get(name).is_some_and(|pattern| Pattern::new(pattern).matches(value));
        env.iter().find(|(name, value)| !is_allowed(*name, value.as_str())).map(|(name, _)| name)
    }

    /// A `*` in the place of a value must not let another option in.
    fn takes(&self, args: &[String]) -> bool {
        let fits = |(pattern, arg): (&String, &String)| {
            Pattern::new(pattern).matches(arg) && pattern.starts_with('-') == arg.starts_with('-')
        };
        self.args.len() == args.len() && self.args.iter().zip(args).all(fits)
    }
}

/// Tools write out fields that they do not use.
pub(super) fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allow(changes: &Value) -> Result<Invocation, String> {
        let list = "- {command: aws, path: /one, args: [token, --name, '*']}\n\
                    - {command: aws, path: /two, args: [token, '--role=arn:*']}\n\
                    - {command: aws, path: /four, args: [token], env: {AWS_PROFILE: 'prod-*', AWS_REGION: eu}}\n\
                    - {command: gke, path: /three}";
        let mut exec = json!({"apiVersion": V1BETA1, "command": "aws", "args": ["token", "--name", "prod"]});
        exec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Plugins::parse(list.as_bytes()).unwrap().allow(&exec)
    }

    #[test]
    fn the_entry_that_fits_names_the_program() {
        for (changes, path) in [
            (json!({"env": null, "interactiveMode": "IfAvailable", "provideClusterInfo": false}), "/one"),
            (json!({"args": ["token", "--role=arn:a"], "env": []}), "/two"),
            (json!({"args": ["token"], "env": [{"name": "AWS_PROFILE", "value": "prod-a"}]}), "/four"),
            (json!({"command": "gke", "args": null, "installHint": "Get it", "provideClusterInfo": true}), "/three"),
        ] {
            assert_eq!(allow(&changes).unwrap().path.to_str(), Some(path), "{changes}");
        }
    }

    #[test]
    fn anything_else_is_refused_without_being_quoted() {
        for (changes, named) in [
            (json!({"command": "/s3cret/aws"}), "not listed"),
            (json!({"command": "/one"}), "not listed"),
            (json!({"args": ["token", "--name", "a", "s3cret"]}), "arguments"),
            (json!({"args": ["token", "--name"]}), "arguments"),
            (json!({"args": ["token", "--name", "--s3cret"]}), "arguments"),
            (json!({"args": ["token", "--role=s3cret"]}), "arguments"),
            (json!({"args": ["token", "--name", "s3cret\0"]}), "control character"),
            (json!({"args": ["token", "--name", "s3cret".repeat(700)]}), "4 KiB"),
            (json!({"args": "s3cret"}), "list of strings"),
            (json!({"env": [{"name": "s3cret", "value": "s3cret"}]}), "has env"),
            (json!({"env": [{"name": "AWS_PROFILE", "value": "prod-s3cret"}]}), "has env with a name"),
            (json!({"args": ["token"], "env": [{"name": "AWS_PROFILE", "value": "s3cret"}]}), "value for AWS_PROFILE"),
            (json!({"args": ["token"], "env": [{"name": "AWS_PROFILE", "value": "prod-s3cret\n"}]}), "control"),
            (json!({"args": ["token"], "env": {"AWS_PROFILE": "s3cret"}}), "names and values"),
            (json!({"s3cret": 1}), "unknown field"),
            (json!({"apiVersion": "s3cret"}), "apiVersion"),
            (json!({"interactiveMode": "Always"}), "terminal"),
        ] {
            let refusal = allow(&changes).err().unwrap();
            assert!(refusal.contains(named) && !refusal.contains("s3cret"), "{changes}: {refusal}");
        }
    }

    #[test]
    fn a_mistake_in_the_list_is_named() {
        assert!(Plugins::parse(b"# None yet.\n").unwrap().0.is_empty());
        for (list, named) in [
            ("[{command: a, path: a}]", "absolute"),
            ("[{command: a, path: /a, environment: {}}]", "environment"),
            ("[{command: a, path: /a, env: {'AWS_*': '*'}}]", "whole name"),
        ] {
            let mistake = Plugins::parse(list.as_bytes()).err().unwrap();
            assert!(mistake.contains(named), "{mistake}");
        }
    }
}
