//! What the chart renders with every option, as the API server and the operator take it.

use super::confine::has_policies;
use crate::support::chart::{EVERY_OPTION, arguments, of_kind, render, template};
use crate::support::{Folder, PlaneOptions, Test, yaml};

#[test]
fn the_api_server_takes_every_option_and_finds_the_pods_restricted() {
    // Another test's release would be in the way.
    let t = Test::private(PlaneOptions::default());
    t.object("v1", "Namespace", "$ID").label("{pod-security.kubernetes.io/warn: restricted}");
    let manifests = template("helm", format!("{EVERY_OPTION}crds: {{enabled: false}}")).success();
    // `helm template` takes the server for a recent one.
    let has_policies = has_policies(&t);
    let served =
        manifests.split("\n---\n").filter(|it| has_policies || !it.contains("\nkind: ValidatingAdmissionPolicy"));
    let manifests = served.collect::<Vec<_>>().join("\n---\n");
    let apply = "apply --dry-run=server --validate=strict --warnings-as-errors -f -";
    let applied = t.kubectl_with_input(apply, &manifests.replace("metasync-system", "$ID")).success();
    for name in ["deployment.apps/metasync-shard-big", "networkpolicy", "clustersyncrule.metasync.dev/50"] {
        assert!(applied.contains(name), "no {name} in {applied}");
    }
}

#[test]
fn the_operator_takes_every_flag_that_the_chart_passes() {
    let t = Test::shared();
    let objects = render(EVERY_OPTION);
    let mut flags = arguments(of_kind(&objects, "Deployment")[1]);
    assert!(flags.contains(&"--max-writes-per-second=1000000") && flags.contains(&"--listen=0.0.0.0:9090"));
    let file = flags.iter().find_map(|flag| flag.strip_prefix("--credential-plugins=/etc/metasync/")).expect("a list");
    let list = of_kind(&objects, "ConfigMap").into_iter().find_map(|map| map["data"][file].as_str()).expect("its file");
    assert_eq!(yaml(list), yaml(EVERY_OPTION)["credentialPlugins"]);
    let mounted = Folder::new();
    let plugins = format!("--credential-plugins={}", mounted.write(file, list).0.path().join(file).display());
    assert!(flags.contains(&"--admission-listen=0.0.0.0:10250"));
    flags.retain(|flag| {
        !["run", "--listen", "--admission-listen", "--namespace", "--credential"]
            .iter()
            .any(|own| flag.starts_with(own))
    });
    flags.extend([&plugins, "--admission-listen=127.0.0.1:0"]);
    let _operator = t.operator_with(&flags);
    t.object("coordination.k8s.io/v1", "Lease", "metasync-big")
        .wait("a holder", |lease| lease["spec"]["holderIdentity"].is_string());
}
