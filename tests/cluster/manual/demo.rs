//! The tour of `make demo`.

use std::fs;
use std::process::Command;

use crate::support::{assert_mentions, metasync, repository, run};

#[test]
fn the_demo_shows_a_sync_a_restart_a_hold_a_wipe_and_a_removal_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let mut demo = Command::new(repository("scripts/demo.py"));

    let tour = run(demo.arg(metasync().get_program()).env("TMPDIR", scratch.path()), "").success();

    assert_mentions(&tour, &["app=web,team=checkout\n", "\nada\n", "\nAfter: ", " app=web\n", "True    Synced"]);
    assert_mentions(&tour, &["False   LimitExceeded", "1 target would lose keys", "Not approved", "is still at"]);
    assert_mentions(&tour, &["because the rule was edited", "run metasync approve csync/cost-labels"]);
    assert_mentions(&tour, &[r#"Warning: metasync put back the label "team""#, "No revision was stored without"]);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    // Each server has a file of that folder among its arguments.
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let arguments = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        assert!(!arguments.contains(scratch.path().to_str().unwrap()), "{arguments}");
    }
}
