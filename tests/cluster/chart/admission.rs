//! What `admission.enabled` installs, and what becomes of it in an upgrade and an uninstall.

use serde_json::{Value, json};

use super::permissions::can;
use crate::support::chart::{HELMS, documents, of_kind, render};
use crate::support::{
    PlaneOptions, Test, Tethered, admission_flags, assert_mentions, eventually, metasync, repository, run, tool, yaml,
};

const CONFIGURATION: &str = "MutatingWebhookConfiguration";

#[test]
fn it_is_on_by_default_wherever_the_chart_can_confine_its_rights() {
    for helm in HELMS {
        for (version, values, webhooks, policies) in [
            ("1.30.0-eks-7f9249a", "", 1, 2),
            ("1.34.3", "admission.enabled=false", 0, 1),
            ("1.34.3", "rbac.confine=false", 1, 0),
            ("1.34.3", "rbac.create=false", 0, 1),
            ("1.29.4", "", 0, 0),
            ("1.29.4", "admission.enabled=true", 1, 0),
        ] {
            let mut command = tool(helm);
            command.args(["template", "--kube-version", version, "--set", &format!("crds.enabled=false,{values}")]);
            let rendered = run(command.arg(repository("charts/metasync")), "").success();
            let count = |kind| of_kind(&documents(&rendered), kind).len();
            assert_eq!(
                [count(CONFIGURATION), count("ValidatingAdmissionPolicy")],
                [webhooks, policies],
                "{version} {values}"
            );
            assert_eq!(rendered.contains("--admission-listen"), webhooks > 0);
        }
    }
}

#[test]
fn the_configurations_name_is_a_value() {
    let objects = render("{admission: {configurationName: zz-last}, shards: [{name: big}]}");
    let names: Vec<_> = of_kind(&objects, CONFIGURATION).iter().map(|it| it["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["zz-last", "zz-last-big"]);
    assert_mentions(Value::from(objects), &["--admission-configuration=zz-last-big", r#""resourceNames":["zz-last","#]);
}

#[test]
fn each_shard_has_a_service_that_leads_to_its_own_webhook() {
    let longest = format!("fullnameOverride: {}, shards: [{{name: {}}}]", "m".repeat(36), "s".repeat(20));
    let objects = render(format!("{{{longest}, admission: {{enabled: true}}, networkPolicy: {{enabled: true}}}}"));
    let (deployments, services) = (of_kind(&objects, "Deployment"), of_kind(&objects, "Service"));
    assert_eq!((deployments.len(), of_kind(&objects, CONFIGURATION).len()), (2, 2));
    for deployment in deployments {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let mut flags = container["args"].as_array().expect("arguments").iter().filter_map(Value::as_str);
        assert!(flags.any(|flag| flag == "--admission-listen=0.0.0.0:9443"));
        let name = flags.find_map(|flag| flag.strip_prefix("--admission-service=")).expect("a Service");
        assert!(name.len() <= 63, "{name}");
        let service = &services.iter().find(|it| it["metadata"]["name"] == name).expect("that Service")["spec"];
        assert_eq!(service["selector"], deployment["spec"]["selector"]["matchLabels"]);
        assert_eq!(service["ports"], json!([{"name": "https", "port": 443, "targetPort": "admission"}]));
        assert_eq!(container["ports"][1], json!({"name": "admission", "containerPort": 9443}));
        assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    }
    assert_eq!(of_kind(&objects, "NetworkPolicy")[0]["spec"]["ingress"][1], json!({"ports": [{"port": "admission"}]}));
}

/// One Helm after the other, since only one release can own the configuration `metasync`.
#[test]
fn the_charts_rights_suffice_an_upgrade_keeps_the_webhook_and_an_uninstall_removes_it() {
    for program in HELMS {
        let t = Test::shared();
        let helm = |arguments: &str| run(t.command(program).args(t.expand(arguments).split(' ')), "").success();
        let install = "upgrade --install $ID charts/metasync --set=crds.enabled=false,admission.enabled=true,rbac.confine=false,shards[0].name=$ID";
        helm(install);
        let account = t.account("$ID-metasync-operator");
        let flags = admission_flags();
        let mut operator = t.operator_as(&account, &[&flags[0], &flags[1]]);
        t.set_rule("$ID", "{team: red}", "{admission: {}}").wait_reason("NoTargets");
        let trial = json!({"metadata": {"name": "target"}});
        eventually("a new target to be born with its label", || {
            let born = t.post("/api/v1/namespaces/$ID/configmaps?dryRun=All", &trial).expect("create");
            born["metadata"]["labels"]["team"] == "red"
        });

        for (request, is_allowed) in [
            ("patch mutatingwebhookconfigurations/metasync", true),
            ("patch mutatingwebhookconfigurations/other", false),
            ("list mutatingwebhookconfigurations", false),
            ("create mutatingwebhookconfigurations/metasync-$ID", false),
            ("patch secrets/other", false),
            ("create secrets", false),
        ] {
            assert_eq!(can(&t, &account, request), is_allowed, "{request}");
        }

        // A running operator would hide what Helm does.
        operator.kill();
        let configuration = t.object("admissionregistration.k8s.io/v1", CONFIGURATION, "metasync-$ID");
        let secret = t.object("v1", "Secret", "metasync-$ID-admission");
        let before = (configuration.at("/webhooks"), secret.at("/data"));
        helm(&format!("{install},commonLabels.revision=second"));
        assert_eq!(configuration.labels()["revision"], "second");
        assert_eq!((configuration.at("/webhooks"), secret.at("/data")), before, "{program}");

        // The manual's way out of an outage, and back.
        configuration.delete();
        helm(install);
        operator.restart();
        configuration.wait("its webhooks", |stored| stored["webhooks"] == before.0);

        // No Job can run here.
        helm("uninstall $ID --no-hooks");
        assert!(!configuration.exists() && !secret.exists(), "{program}");
    }
}

/// No Job can run here, so its command runs beside the cluster, under its account.
#[test]
fn the_uninstall_hook_unregisters_the_webhook_before_the_operator_stops() {
    let t = Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() });
    t.create("{apiVersion: v1, kind: Node, metadata: {name: node}, status: {nodeInfo: {kubeletVersion: v1}}}");
    t.helm("install metasync charts/metasync --set=crds.enabled=false,admission.enabled=true,rbac.confine=false")
        .success();
    let hooks = documents(&t.helm("get hooks metasync").success());
    for object in hooks.iter().filter(|object| object["kind"] != "Job") {
        t.apply(object);
    }
    let job = &of_kind(&hooks, "Job")[0]["spec"]["template"]["spec"];
    let account = t.account(job["serviceAccountName"].as_str().expect("an account"));

    let flags = admission_flags();
    let mut operator = t.operator_as(&t.account("metasync-operator"), &["--leader-elect", &flags[0], &flags[1]]);
    t.namespace("{name: shop}");
    let rule = t.rule(
        "{targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop}], labels: {set: {team: red}},
          admission: {failurePolicy: Fail}}",
    );
    let trial = || t.post("/api/v1/namespaces/shop/configmaps?dryRun=All", &json!({"metadata": {"name": "a"}}));
    let is_labelled = || trial().expect("no write is refused")["metadata"]["labels"]["team"] == "red";
    eventually("admission to take effect", is_labelled);
    assert!(!can(&t, &account, "delete mutatingwebhookconfigurations/other"));

    let arguments = job["containers"][0]["args"].as_array().expect("arguments").iter().filter_map(Value::as_str);
    let mut config = yaml(std::fs::read_to_string(&account.kubeconfig).expect("read the kubeconfig"));
    config["contexts"][0]["context"]["namespace"] = json!(t.id);
    std::fs::write(&account.kubeconfig, config.to_string()).expect("write the kubeconfig");
    let mut hook = Tethered::spawn(metasync().args(arguments).env("KUBECONFIG", &account.kubeconfig));

    // With no garbage collector, the hook waits here for as long as the test likes.
    let deployment = t.object("apps/v1", "Deployment", "metasync");
    deployment.wait("its deletion", |it| it["metadata"]["deletionTimestamp"].is_string());
    let configuration = t.object("admissionregistration.k8s.io/v1", CONFIGURATION, "metasync");
    assert!(!configuration.exists());
    rule.wait_reason("AdmissionUnavailable");
    eventually("the API server to call no more", || !is_labelled());
    operator.kill();
    assert!(!is_labelled() && !configuration.exists());

    deployment.merge("{metadata: {finalizers: null}}");
    assert!(hook.wait().success());
    assert_eq!(rule.at("/metadata/finalizers"), Value::Null);
}
