//! Which files `metasync check` reads, and what it says of the others.

use std::fs;
use std::process::Command;

use crate::support::{Folder, repository, run, yaml};

const WRONG: &str = "{apiVersion: v1, kind: Pod, metadata: {labels: {a: 1}}}\n";
const FILES: [(&str, &str); 7] = [
    ("apps/old/pod.yaml", WRONG),
    ("apps/pod.yaml", WRONG),
    ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n"),
    ("chart/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {{ .Values.metadata }}\n"),
    ("chart/values.yaml", "metadata:\n  labels: {replicas: 3}\n"),
    ("empty.yaml", ""),
    ("fleet.yaml", "helm: {chart: ./chart}\n"),
];

fn tree() -> Folder {
    let folder = Folder::new();
    for (name, text) in FILES {
        folder.write(name, text);
    }
    folder
}

#[test]
fn the_pre_commit_hooks_name_each_file_and_get_the_report_of_the_folder() {
    let folder = tree();
    let whole = folder.metasync("check .").findings().replace("./", "");
    assert!(whole.ends_with("in 2 files: 2 findings. Passed over 5 files with no plain manifest.\n"), "{whole}");

    let hooks = yaml(fs::read_to_string(repository(".pre-commit-hooks.yaml")).unwrap());
    for hook in [&hooks[0], &hooks[1]] {
        let command = hook["entry"].as_str().unwrap().strip_prefix("metasync ").unwrap();
        let wanted = regex::Regex::new(hook["files"].as_str().unwrap()).unwrap();
        let names: Vec<_> = FILES.iter().map(|(name, _)| *name).filter(|name| wanted.is_match(name)).collect();
        assert_eq!(folder.metasync(&format!("{command} {}", names.join(" "))).findings(), whole);
    }
}

#[test]
fn the_last_line_says_what_was_not_checked() {
    let folder = tree();
    folder
        .write("docs/a.md", "apiVersion: and kind: are needed")
        .write("docs/a.png", b"\x89PNG")
        .write("tmp.x1", WRONG);
    folder.write("quiet.yaml", WRONG.replace('\n', " # metasync:ignore\n"));
    let passed_over = "Nothing was checked. Passed over 2 files with no plain manifest.";
    for (args, status, expected) in [
        ("docs", 0, "Nothing was checked: there is no .yaml, .yml or .json file."),
        ("docs/a.md docs/a.png", 0, passed_over),
        ("fleet.yaml chart/values.yaml", 0, passed_over),
        ("tmp.x1", 1, "Checked 1 object in 1 file: 1 finding."),
        ("quiet.yaml", 0, "Checked 1 object in 1 file: no findings. Ignored 1 finding."),
        ("apps --exclude old", 1, "Checked 1 object in 1 file: 1 finding. Excluded 1 file."),
        (
            "--exclude old --exclude apps/*.yaml apps/old/pod.yaml apps/pod.yaml",
            0,
            "Nothing was checked. Excluded 2 files.",
        ),
        ("-", 1, "Checked 0 objects in 1 file: 1 finding."),
    ] {
        let output = folder.metasync(&format!("check {args}"));
        assert_eq!((output.code, output.stdout.lines().last()), (Some(status), Some(expected)), "{args}");
    }
    let from_inside = run(folder.command("check pod.yaml").current_dir(folder.0.path().join("chart/templates")), "");
    assert!(from_inside.success().starts_with("Nothing was checked."));
    folder.metasync("check . --exclude [a").assert_error("invalid range pattern");
}

#[test]
fn memory_follows_the_largest_document_and_not_the_file() {
    const PEAK: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); \
                        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let document = format!("---\napiVersion: v1\nkind: Pod\nspec: [{}]\n", "{a: b}, ".repeat(100));
    let folder = Folder::new();
    let peak = |documents| {
        folder.write("a.yaml", document.repeat(documents));
        let mut command = Command::new("python3");
        command.args(["-c", PEAK, env!("CARGO_BIN_EXE_metasync"), "check", "a.yaml"]).current_dir(&folder.0);
        run(&mut command, "").success().trim().parse::<u64>().unwrap()
    };
    let (few, many) = (peak(10), peak(1000));
    assert!(many < few * 3 / 2, "{few} for 10 documents, {many} for 1,000");
}

#[test]
fn a_patch_in_a_folder_beside_its_kustomization_may_delete_a_key() {
    let folder = Folder::new();
    folder.write("overlays/prod/kustomization.yaml", "patches: [{path: ../../patches/web.yaml}]");
    folder
        .write("patches/web.yaml", "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {old: null}}}");
    for path in [".", "patches/web.yaml"] {
        folder.metasync(&format!("check {path}")).success();
    }
}
