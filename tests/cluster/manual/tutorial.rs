//! The commands of `docs/tutorial.md`, run in order as a reader would.
//!
//! There is no kubelet here. So the install is stood in for by starting the binary, with the rights that the chart
//! grants. `make e2e` runs the chart itself.

use std::process::Command;
use std::{env, fs, os::unix::fs::symlink};

use regex::Regex;

use super::docs::{Block, Page};
use crate::support::chart::render;
use crate::support::{
    Account, Folder, Operator, Output, PlaneOptions, Test, admission_flags, metasync, poll, repository, run, tool,
};

const NAMESPACE: &str = "metasync-system";

fn install(t: &Test) -> Operator {
    for object in render("{admission: {enabled: true}}") {
        let is_for_webhook = object["kind"] == "MutatingWebhookConfiguration" || object["kind"] == "Secret";
        if is_for_webhook || object["apiVersion"] == "rbac.authorization.k8s.io/v1" {
            t.apply(object);
        }
    }
    let mut flags = vec![format!("--namespace={NAMESPACE}"), "--leader-elect".to_owned()];
    flags.extend(admission_flags());
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    t.operator_as(&Account::new(&t.plane, t, NAMESPACE, "metasync-operator"), &flags)
}

/// A folder to work in, with `kubectl` and `metasync` on the `PATH`.
struct Terminal<'a> {
    t: &'a Test,
    folder: Folder,
}

impl<'a> Terminal<'a> {
    fn open(t: &'a Test) -> Self {
        let folder = Folder::new();
        let bin = folder.0.path().join("bin");
        fs::create_dir(&bin).expect("make a folder");
        for (name, program) in [("kubectl", tool("kubectl")), ("metasync", metasync())] {
            symlink(program.get_program(), bin.join(name)).expect("link the program");
        }
        Self { t, folder }
    }

    fn run(&self, commands: &str) -> Output {
        let home = self.folder.0.path();
        let path = format!("{}/bin:{}", home.display(), env::var("PATH").expect("a PATH"));
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", &format!("exec 2>&1\n{commands}")]).current_dir(home).env_clear();
        run(shell.env("PATH", path).env("HOME", home).env("KUBECONFIG", &self.t.plane.kubeconfig), "")
    }

    /// A reader is slower than this test, so a step that does not yet print what the page shows is repeated.
    fn follow(&self, commands: &str, shown: Option<&str>) {
        let Some(shown) = shown else { return drop(self.run(commands).success()) };
        let output = poll(|| {
            let output = self.run(commands);
            let is_as_shown = comparable(&output.stdout) == comparable(shown);
            if is_as_shown { Ok(output) } else { Err(format!("{commands}to print\n{shown}not\n{}", output.stdout)) }
        });
        let has_findings = commands.lines().last().is_some_and(|line| line.starts_with("metasync plan"));
        assert_eq!(output.code, Some(has_findings.into()), "{commands}");
    }
}

/// Without ages and the widths of columns.
fn comparable(output: &str) -> String {
    let age = Regex::new(r"\b(\d+[ms])+\b").expect("a valid pattern");
    age.replace_all(output, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_step_prints_what_the_tutorial_shows() {
    let t = Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() });
    t.namespace(format!("{{name: {NAMESPACE}}}"));
    let (operator, terminal) = (install(&t), Terminal::open(&t));
    let blocks = Page::read(&repository("docs/tutorial.md")).blocks;

    for (index, Block { text, .. }) in blocks.iter().enumerate().filter(|(_, block)| block.language == "sh") {
        let shown = blocks.get(index + 1).filter(|next| next.language == "text");
        terminal.follow(text, shown.map(|block| block.text.as_str()));
    }

    assert!(operator.reviews() > 0);
    assert_eq!(t.kubectl("get clustersyncrules --output=name").success(), "");
}
