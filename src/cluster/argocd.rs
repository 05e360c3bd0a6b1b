//! Reads Argo CD's cluster Secrets, by translating them to the cluster and the user of a kubeconfig.

use serde_json::{Map, Value, json};

use super::{
    kubeconfig::{self, Vetted},
    plugins::{Plugins, V1BETA1, is_unset},
};

pub(super) const LABEL: &str = "argocd.argoproj.io/secret-type";
const OWN_SERVER: &str = "https://kubernetes.default.svc";
const CONFIG_FIELDS: [&str; 8] = [
    "bearerToken",
    "username",
    "password",
    "tlsClientConfig",
    "awsAuthConfig",
    "execProviderConfig",
    "disableCompression",
    "proxyUrl",
];
const TLS_FIELDS: [&str; 5] = ["caData", "certData", "keyData", "serverName", "insecure"];
const EXEC_FIELDS: [&str; 7] = ["command", "args", "env", "apiVersion", "installHint", "provideClusterInfo", "config"];
/// In the order in which Argo CD passes them to its plugin.
const AWS_OPTIONS: [(&str, &str); 3] =
    [("clusterName", "--cluster-name"), ("roleARN", "--role-arn"), ("profile", "--profile")];

/// `None` for Argo CD's entry for its own cluster, if that has no credentials.
pub(super) fn vet(server: &[u8], config: &[u8], plugins: &Plugins) -> Result<Option<Vetted>, String> {
    let server = str::from_utf8(server).unwrap_or_default().trim().trim_end_matches('/');
    let config = if config.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(config) };
    let config = fields(&config.map_err(|_| "its config is not valid JSON")?, "config", &CONFIG_FIELDS)?;
    let tls = fields(&config["tlsClientConfig"], "tlsClientConfig", &TLS_FIELDS)?;
    let mut user = match exec(&config)? {
        Some(exec) => json!({"exec": exec}),
        None => json!({"token": config["bearerToken"], "username": config["username"], "password": config["password"]}),
    };
    user["client-certificate-data"] = unwrapped(&tls["certData"]);
    user["client-key-data"] = unwrapped(&tls["keyData"]);
    if server == OWN_SERVER && user.as_object().is_some_and(|user| user.values().all(is_unset)) {
        return Ok(None);
    }
    for (field, value) in [("proxyUrl", &config["proxyUrl"]), ("tlsClientConfig.insecure", &tls["insecure"])] {
        if !value.is_null() {
            return Err(format!("its config has {field}, which is not allowed"));
        }
    }
    let cluster = json!({
        "server": server,
        "certificate-authority-data": unwrapped(&tls["caData"]),
        "tls-server-name": tls["serverName"],
        "disable-compression": config["disableCompression"],
    });
    kubeconfig::vet_pair(&cluster, &user, plugins).map(Some)
}

/// As in Argo CD, `awsAuthConfig` goes before `execProviderConfig`, and either before a token or a password.
fn exec(config: &Value) -> Result<Option<Value>, String> {
    match (&config["awsAuthConfig"], &config["execProviderConfig"]) {
        (Value::Null, Value::Null) => Ok(None),
        (Value::Null, exec) => {
            let mut exec = fields(exec, "execProviderConfig", &EXEC_FIELDS)?;
            if let Some(env) = exec["env"].as_object() {
                exec["env"] = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            }
            // It is a kubeconfig's `extensions`, for a plugin that asks for cluster information. None gets any.
            exec["config"] = Value::Null;
            Ok(Some(exec))
        }
        (aws, _) => {
            let aws = fields(aws, "awsAuthConfig", &AWS_OPTIONS.map(|(field, _)| field))?;
            let options = AWS_OPTIONS.iter().filter_map(|(field, flag)| Some([json!(flag), aws.get(field)?.clone()]));
            let args: Vec<_> = std::iter::once(json!("aws")).chain(options.flatten()).collect();
            Ok(Some(json!({"apiVersion": V1BETA1, "command": "argocd-k8s-auth", "args": args})))
        }
    }
}

/// The fields that are set, spelled as in `known`. Go reads them in any case, so `roleArn` works in Argo CD.
fn fields(map: &Value, name: &str, known: &[&str]) -> Result<Value, String> {
    if !(map.is_object() || map.is_null()) {
        return Err(format!("its {name} is not a map"));
    }
    let spell = |(field, value): (&String, &Value)| {
        let field = known.iter().find(|known| known.eq_ignore_ascii_case(field));
        Ok(((*field.ok_or_else(|| format!("its {name} has an unknown field"))?).to_owned(), value.clone()))
    };
    let set = map.as_object().into_iter().flatten().filter(|(_, value)| !is_unset(value));
    set.map(spell).collect::<Result<Map<_, _>, String>>().map(Value::Object)
}

/// Go passes over the line breaks that the command `base64` writes.
fn unwrapped(base64: &Value) -> Value {
    base64.as_str().map_or_else(|| base64.clone(), |text| text.replace(['\r', '\n'], "").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "https://127.0.0.1:1";

    fn read(server: &str, config: &str) -> Result<Option<Vetted>, String> {
        let list = "- {command: argocd-k8s-auth, path: /a, args: [aws, --cluster-name, '*', --role-arn, '*']}\n\
                    - {command: argocd-k8s-auth, path: /a, args: [gcp]}";
        vet(server.as_bytes(), config.as_bytes(), &Plugins::parse(list.as_bytes()).unwrap())
    }

    #[test]
    fn each_field_means_what_it_does_in_a_kubeconfig() {
        let config = r#"{"bearerToken": "t", "tlsClientConfig":
            {"insecure": false, "caData": "YW\nJj", "certData": "c", "keyData": "k", "serverName": "n"}}"#;
        let cluster = json!({"server": SERVER, "certificate-authority-data": "YWJj", "tls-server-name": "n"});
        let user = json!({"token": "t", "client-certificate-data": "c", "client-key-data": "k"});
        let expected = kubeconfig::vet_pair(&cluster, &user, &Plugins::default()).unwrap();
        assert!(read(&format!("{SERVER}/"), config).unwrap() == Some(expected));
    }

    #[test]
    fn a_login_gets_the_arguments_that_argo_cd_gives_it() {
        let gcp = json!({"command": "argocd-k8s-auth", "args": ["gcp"], "apiVersion": V1BETA1, "env": {},
            "provideClusterInfo": true, "config": {"clusterName": "prod"}});
        let aws = json!({"roleArn": "r", "clusterName": "c"});
        for (config, args) in [
            (json!({"execProviderConfig": gcp, "bearerToken": "unused"}), "gcp"),
            (json!({"execProviderConfig": gcp, "awsAuthConfig": aws}), "aws --cluster-name c --role-arn r"),
        ] {
            assert_eq!(read(SERVER, &config.to_string()).unwrap().unwrap().plugin.unwrap().args.join(" "), args);
        }
    }

    #[test]
    fn only_its_own_server_without_credentials_means_the_operator() {
        for (server, config, is_own) in [
            (OWN_SERVER, "", true),
            ("https://kubernetes.default.svc/", r#"{"tlsClientConfig": {"insecure": false}}"#, true),
            (OWN_SERVER, r#"{"bearerToken": "t"}"#, false),
            (OWN_SERVER, r#"{"tlsClientConfig": {"certData": "c"}}"#, false),
            ("https://kubernetes.default.svc.example.com", "{}", false),
        ] {
            assert_eq!(read(server, config).unwrap().is_none(), is_own, "{server} {config}");
        }
    }

    #[test]
    fn a_refusal_names_the_field_and_never_its_value() {
        for (server, config, named) in [
            (SERVER, r#"{"tlsClientConfig": {"Insecure": true}}"#, "insecure"),
            (SERVER, r#"{"proxyUrl": "s3cret"}"#, "proxyUrl"),
            (SERVER, r#"{"s3cret": 1}"#, "unknown field"),
            (SERVER, r#"{"tlsClientConfig": "s3cret"}"#, "not a map"),
            (SERVER, r#"{"execProviderConfig": {"command": "s3cret"}}"#, "not listed"),
            (
                SERVER,
                r#"{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["gcp"],
                "apiVersion": "client.authentication.k8s.io/v1", "env": {"A": "s3cret"}}}"#,
                "has env",
            ),
            (SERVER, r#"{"awsAuthConfig": {"clusterName": "c", "roleARN": "r", "profile": "s3cret"}}"#, "arguments"),
            (SERVER, "bearerToken: s3cret", "JSON"),
            ("http://127.0.0.1:1", r#"{"bearerToken": "s3cret"}"#, "https"),
        ] {
            let refusal = read(server, config).err().unwrap();
            assert!(refusal.contains(named) && !refusal.contains("s3cret"), "{config}: {refusal}");
        }
    }
}
