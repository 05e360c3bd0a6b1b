//! One run of a login plugin. kube would run it on the only thread, without a limit, and quote its output.

use std::{process::Stdio, time::Duration};

use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    time::timeout,
};

use super::{error::Error, plugins::Invocation};

/// Shorter than a read may take, so that the plugin gets the blame.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: usize = 256 << 10;

pub(super) struct Token {
    /// For the header `Authorization`.
    pub bearer: HeaderValue,
    /// Zero if it has expired already.
    pub lifetime: Option<Duration>,
}

/// A script's own children would outlive it, so the whole process group is killed.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // There is no id once the child has been waited for, when the number may be someone else's.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

pub(super) async fn run(plugin: &Invocation) -> Result<Token, Error> {
    let late = |_| Error::Transport(format!("the login plugin did not finish within {} s", TIMEOUT.as_secs()));
    token_in(&timeout(TIMEOUT, output_of(plugin)).await.map_err(late)??)
}

async fn output_of(plugin: &Invocation) -> Result<Vec<u8>, Error> {
    use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let failed = |error: std::io::Error| match error.kind() {
        NotFound | NotADirectory | PermissionDenied => {
            Error::Plugin(format!("{} cannot be run: {error}", plugin.path.display()))
        }
        _ => Error::Transport(format!("the login plugin cannot be run: {error}")),
    };
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    let mut command = Command::new(&plugin.path);
    command.args(&plugin.args).envs(&plugin.env).env("KUBERNETES_EXEC_INFO", info.to_string()).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut running = Running(command.spawn().map_err(failed)?);
    let mut output = Vec::new();
    if let Some(stdout) = running.0.stdout.take() {
        stdout.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output).await.map_err(failed)?;
    }
    if output.len() > MAX_OUTPUT_BYTES {
        return Err(Error::Plugin("printed more than 256 KiB".to_owned()));
    }
    match running.0.wait().await.map_err(failed)? {
        status if status.success() => Ok(output),
        // Often the identity provider is out of reach, which passes.
        status => Err(Error::Transport(format!("the login plugin failed ({status})"))),
    }
}

fn token_in(output: &[u8]) -> Result<Token, Error> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Status,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        token: Option<String>,
        expiration_timestamp: Option<Timestamp>,
    }
    let unusable = |why: &str| Error::Plugin(why.to_owned());
    let ExecCredential { status } =
        serde_json::from_slice(output).map_err(|_| unusable("printed no ExecCredential"))?;
    let token = status.token.filter(|token| !token.is_empty());
    let token = token.ok_or_else(|| unusable("printed no token; a client certificate cannot be used"))?;
    let bearer = HeaderValue::try_from(format!("Bearer {token}"));
    let mut bearer = bearer.map_err(|_| unusable("printed a token with a control character"))?;
    bearer.set_sensitive(true);
    let left = |expiry: Timestamp| expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    Ok(Token { bearer, lifetime: status.expiration_timestamp.map(left) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::plugins::V1BETA1;

    #[tokio::test]
    async fn a_failure_says_whether_waiting_can_mend_it_and_quotes_nothing() {
        for (path, script, named, is_lasting) in [
            ("/nowhere/plugin", "", "/nowhere/plugin cannot be run", true),
            ("/bin/sh", "echo s3cret; echo s3cret >&2; exit 3", "status: 3", false),
            ("/bin/sh", "cat; echo s3cret", "no ExecCredential", true),
            ("/bin/sh", "yes s3cret", "256 KiB", true),
            ("/bin/sh", r#"echo '{"status": {"clientKeyData": "s3cret"}}'"#, "no token", true),
            ("/bin/sh", r#"printf %s '{"status": {"token": "s3cret\n"}}'"#, "control character", true),
            ("/bin/sh", r#"echo '{"status": {"token": "a", "expirationTimestamp": "s3cret"}}'"#, "no Exec", true),
        ] {
            let plugin = Invocation {
                path: path.into(),
                args: vec!["-c".into(), script.into()],
                env: [].into(),
                api_version: V1BETA1,
            };
            let error = run(&plugin).await.err().unwrap();
            assert!(error.to_string().contains(named) && !format!("{error:?}").contains("s3cret"), "{error}");
            assert_eq!(matches!(error, Error::Plugin(_)), is_lasting, "{script}");
        }
    }
}
