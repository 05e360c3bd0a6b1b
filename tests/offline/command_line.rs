//! What the commands have in common: errors, colour, help and completions.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Folder, Tethered, eventually, metasync, run, tool};

const RULE: &str = "\
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata: {name: a}
spec: {targets: [{apiVersion: v1, kind: Pod}], labels: {set: {a: b}}}
";

#[test]
fn a_mistake_in_the_files_is_one_line_and_needs_no_cluster() {
    let folder = Folder::new();
    folder.write("rule.yaml", RULE).write("slip.yaml", RULE.replace("labels", "lables"));
    folder.write("other.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}");
    let cases = [
        ("plan", "--filename"),
        ("plan --delete csync/a --prune", "--filename"),
        ("plan -f rule.yaml -l a=b", "--prune"),
        ("plan -f rule.yaml --fail-on removal", "changes, removals, problems"),
        ("plan --delete a", "is not csync/NAME or sync/NAME"),
        ("status deploy/a", "is not csync/NAME or sync/NAME"),
        ("run --concurency 1", "similar argument exists"),
        ("check missing.yaml", "cannot read missing.yaml"),
        ("plan -f missing.yaml", "cannot read missing.yaml"),
        ("plan -f other.yaml", "there is no ClusterSyncRule or SyncRule in other.yaml"),
        ("plan -f slip.yaml", "slip.yaml:4:48: spec.lables: unknown field; did you mean labels?"),
        ("plan -f rule.yaml -f rule.yaml", "rule a is also at rule.yaml:1:1"),
        ("plan -f rule.yaml --kubeconfig missing", "cannot read the kubeconfig missing"),
        ("explain ns/a --context missing", r#"the kubeconfig has no context "missing""#),
        ("explain ns/a --kubeconfig missing", "cannot read the kubeconfig missing"),
        ("approve deploy/a", "is not csync/NAME or sync/NAME"),
        ("approve csync/a --kubeconfig missing", "cannot read the kubeconfig missing"),
    ];
    for (args, cause) in cases {
        folder.metasync(args).assert_error(cause);
    }
}

fn on_terminal(folder: &Folder, args: &str) -> Command {
    let mut command = Command::new("python3");
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_metasync")]);
    command.args(args.split(' ')).current_dir(&folder.0).env("TERM", "xterm").env_remove("CLICOLOR");
    command
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let folder = Folder::new();
    folder.write("slip.yaml", RULE.replace("labels", "lables"));
    let check = |no_color| run(on_terminal(&folder, "check .").env("NO_COLOR", no_color), "").success();
    assert!(check("").starts_with("\u{1b}[1m./slip.yaml"));
    assert!(check("1").starts_with("./slip.yaml"));
}

#[test]
fn a_terminal_shows_progress_while_the_cluster_is_slow() {
    let (folder, silent) = (Folder::new(), TcpListener::bind("127.0.0.1:0").expect("listen"));
    let cluster = format!("{{name: a, cluster: {{server: 'http://{}'}}}}", silent.local_addr().expect("an address"));
    let kubeconfig = format!("{{clusters: [{cluster}], contexts: [{{name: a, context: {{cluster: a}}}}]}}");
    folder.write("rule.yaml", RULE).write("kubeconfig", kubeconfig);
    let screen = folder.0.path().join("screen");
    let mut command = on_terminal(&folder, "plan -f rule.yaml --kubeconfig kubeconfig --context a");
    let mut plan = Tethered::spawn(command.stdout(File::create(&screen).expect("make a file")));
    let shown = || fs::read_to_string(&screen).expect("read the screen");
    eventually("the progress line", || shown().contains("Reading the cluster: 0 objects"));

    drop(silent);
    plan.wait();
    assert!(shown().contains("\r\u{1b}[Kmetasync: cannot reach the cluster"), "{}", shown());
}

#[test]
fn every_command_has_examples_in_its_help() {
    let help = |args: &[&str]| run(metasync().args(args), "").success();
    assert_eq!(help(&["--version"]), concat!("metasync ", env!("CARGO_PKG_VERSION"), "\n"));
    assert!(help(&["--help"]).contains("Examples:\n"));
    for name in ["run", "plan", "status", "explain", "check", "approve", "report", "rbac", "completion"] {
        let text = help(&[name, "--help"]);
        assert!(text.split_once("Examples:\n").is_some_and(|(_, examples)| examples.contains(name)), "{text}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = run(metasync().args(["completion", "bash"]), "").success();
    let complete = |words: &str| {
        let ask = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _metasync metasync "${COMP_WORDS[COMP_CWORD]}" ''"#;
        run(&mut Command::new("bash"), &format!("{script}\nCOMP_WORDS=({words}); {ask}; echo ${{COMPREPLY[@]}}"))
            .success()
    };
    assert_eq!(complete("metasync ex"), "explain\n");
    assert_eq!(complete("metasync plan --kube"), "--kubeconfig\n");
}

#[test]
fn it_runs_as_a_kubectl_plugin() {
    let folder = Folder::new();
    symlink(env!("CARGO_BIN_EXE_metasync"), folder.0.path().join("kubectl-metasync")).expect("make a link");
    let output = run(tool("kubectl").env("PATH", folder.0.path()).args(["metasync", "check", "-"]), RULE);
    assert_eq!(output.success(), "Checked 1 object in 1 file: no findings.\n");
}
