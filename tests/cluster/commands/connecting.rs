//! Kubeconfigs and proxy settings that kubectl takes.

use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Folder, Output, Test, metasync, run, runtime, yaml};

/// Without extensions, and so of version 1. Libraries no longer make these.
const OLD_CERTIFICATE: &str = "\
-----BEGIN CERTIFICATE-----
MIIBHDCBwwIUd7z4ctMdzH125lhN0qfG5eVbD78wCgYIKoZIzj0EAwIwEDEOMAwG
A1UEAwwFYWRtaW4wIBcNMjYxMjI3MTE1MDQ4WhgPMjEyNjEyMDMxMTUwNDhaMBAx
DjAMBgNVBAMMBWFkbWluMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEWuTvzLO3
tkzKBP1mTGcWfFE/O+HB6A0K8zbVQAL3I2VqsQhEmlvnzT/Po9UPLVR3yubUxgIG
/yaCJAUW8dKHxDAKBggqhkjOPQQDAgNIADBFAiBw3c5E929GIVY8tOd/IA1xkNkj
cS38Ii+1T9nB3ZDrRAIhANKwLMV3EB6u7PrFqwOuULX3uSKwhzcX+UoY6U2hjAuK
-----END CERTIFICATE-----
";

/// Starts a SOCKS5 proxy to ports on loopback. Returns its URL, and a count of its connections.
fn socks_proxy() -> (String, Arc<AtomicUsize>) {
    async fn relay(mut client: TcpStream) -> io::Result<()> {
        let (mut greeting, mut request) = ([0; 3], [0; 8]);
        client.read_exact(&mut greeting).await?;
        client.write_all(&[5, 0]).await?;
        client.read_exact(&mut request).await?;
        assert_eq!(request, [5, 1, 0, 1, 127, 0, 0, 1]);
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, client.read_u16().await?)).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
    let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, count) = (format!("socks5://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&count);
    runtime().spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::SeqCst);
            tokio::spawn(relay(client));
        }
    });
    (url, count)
}

fn explain(t: &Test, change: impl FnOnce(&mut Value), variables: &[(&str, &str)]) -> Output {
    let (folder, mut kubeconfig) = (Folder::new(), yaml(fs::read_to_string(&t.plane.kubeconfig).unwrap()));
    change(&mut kubeconfig);
    let mut command = folder.write("config", kubeconfig.to_string()).command("explain ns/default --kubeconfig config");
    run(command.envs(variables.iter().copied()), "")
}

#[test]
fn a_proxy_is_used_when_kubectl_would_use_it() {
    let t = Test::shared();
    for (is_in_kubeconfig, no_proxy, is_used) in
        [(true, "", true), (true, "127.0.0.1,", true), (false, "example.com,", true), (false, "a,,127.0.0.0/8,", false)]
    {
        let (url, connections) = socks_proxy();
        let (own, of_environment) = if is_in_kubeconfig { (json!(url), "") } else { (Value::Null, &*url) };
        let variables =
            [("HTTPS_PROXY", of_environment), ("https_proxy", ""), ("NO_PROXY", no_proxy), ("no_proxy", "")];
        let output = explain(&t, |config| config["clusters"][0]["cluster"]["proxy-url"] = own, &variables);
        assert!(output.success().contains("Namespace default"));
        assert_eq!(connections.load(Ordering::SeqCst) > 0, is_used, "{is_in_kubeconfig} {no_proxy}");
    }
}

#[test]
fn a_client_certificate_of_version_1_is_named_as_the_cause() {
    let user = json!({
        "client-certificate-data": ByteString(OLD_CERTIFICATE.into()),
        "client-key-data": ByteString(rcgen::KeyPair::generate().unwrap().serialize_pem().into()),
    });
    let output = explain(&Test::shared(), |config| config["users"][0]["user"] = user, &[]);
    output.assert_error("the client certificate is X.509 version 1");
}

#[test]
fn a_missing_file_among_those_of_kubeconfig_is_passed_over() {
    let t = Test::shared();
    let files = std::env::join_paths([&t.plane.directory.join("missing"), &t.plane.kubeconfig]).unwrap();
    assert!(run(metasync().args(["explain", "ns/default"]).env("KUBECONFIG", files), "").success().contains("default"));
}
