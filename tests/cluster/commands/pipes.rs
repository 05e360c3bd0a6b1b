//! Output that nobody reads to its end.

use crate::support::{Test, Widgets, run};

#[test]
fn a_closed_pipe_is_quiet_and_leaves_the_exit_status_alone() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: b}");
    t.folder.write("rule.yaml", t.manifest("r", "targets: [{$W}], labels: {set: {team: red}}"));
    let cases = [
        ("plan -f rule.yaml", 1),
        ("plan -f rule.yaml -o json", 1),
        ("explain ns/default", 0),
        ("check rule.yaml", 0),
        ("completion bash", 0),
        ("--help", 0),
    ];
    for (args, status) in cases {
        let (_, closed) = std::io::pipe().expect("make a pipe");
        let output = run(t.folder.command(args).env("KUBECONFIG", &t.plane.kubeconfig).stdout(closed), "");
        assert_eq!((output.code, &*output.stderr), (Some(status), ""), "{args}");
    }
}
