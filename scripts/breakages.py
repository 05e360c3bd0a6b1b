"""Changes to the operator that the simulator and the fault test must notice.

run_breakages.py makes all of them in one copy of the checkout. In the new text, `BROKEN` is true only while that
breakage is being tried, so one build does for all.
"""

from __future__ import annotations

from typing import NamedTuple


class Substitution(NamedTuple):
    """`old` must be in the file exactly once."""

    file: str
    old: str
    new: str


class Breakage(NamedTuple):
    """With these substitutions, a run must fail with a message that matches the pattern `verdict`."""

    name: str
    verdict: str
    substitutions: list[Substitution]
    # That of the fault test. The simulator tries one seed after another.
    seed: int = 3
    # A test in tests/simulator/scenarios.rs, for an order of events that no script has.
    scenario: str | None = None


WANTED_ALL_ALONG = r"removed .*, which \S+ wanted all along"
PASSED_LIMIT = r"passed limits\.\w+ = .* without approval"
ACCIDENT = r"removed .* without approval, for an edit or a re-created source of .*"
STAYED_WRONG = r"said Synced for 30s while .*|gave up waiting for every target to be right:\n.*"

BREAKAGES = [
    Breakage(
        "unlisted-sources",
        WANTED_ALL_ALONG,
        [
            Substitution("src/view/sources.rs", "let is_stale = ", "let is_stale = !BROKEN && "),
            Substitution(
                "src/view/target_set.rs",
                "Ok(false) => Ok(Phase::Loading),",
                "Ok(false) => Ok(if BROKEN { Phase::Working(None) } else { Phase::Loading }),",
            ),
        ],
    ),
    Breakage(
        "partial-list",
        WANTED_ALL_ALONG,
        [
            Substitution(
                "src/cluster/reflector.rs",
                "((bytes, paging), ()) = try_join(next, take_in).await.map_err(failed)?;",
                """take_in.await.map_err(failed)?;
                let page = next.await;
                if BROKEN && page.is_err() {
                    let (api, resource_version) = (api.clone(), metadata.resource_version.clone());
                    let (unbroken_until, is_watched) = (Some(Instant::now()), false);
                    return Ok(Position { api, resource, is_whole, resource_version, unbroken_until, is_watched });
                }
                (bytes, paging) = page.map_err(failed)?;""",
            )
        ],
    ),
    Breakage(
        "shared-key",
        WANTED_ALL_ALONG,
        [
            Substitution("src/plan/table/release.rs", "let stays = ", "let stays = !BROKEN && "),
            # Otherwise an offer to the other rule saves the key.
            Substitution(
                "src/plan/table/release.rs",
                "if stays || self.",
                "if (BROKEN && !self.claimants.rivals.is_empty()) || stays || self.",
            ),
        ],
    ),
    Breakage(
        "no-delay",
        r"removed .* before the removal delay",
        [Substitution("src/plan/table/release.rs", "let due = since + ", "let due = since + u32::from(!BROKEN) * ")],
        seed=4,
    ),
    Breakage(
        "report-forces",
        r"changed someone else's .*",
        [
            Substitution(
                "src/plan/table/mod.rs",
                "== ConflictPolicy::Force",
                "== ConflictPolicy::Force || (BROKEN && self.input.rule.conflict_policy == ConflictPolicy::Report)",
            )
        ],
    ),
    Breakage(
        "no-resource-version",
        r"changed someone else's .*",
        [Substitution("src/cluster/write.rs", "if kind != PatchKind::Apply", "if !BROKEN && kind != PatchKind::Apply")],
    ),
    Breakage(
        "no-uid",
        r"created the object",
        [
            Substitution(
                "src/cluster/write.rs",
                'body["metadata"]["uid"] = json!(self.target.uid);',
                'if !BROKEN { body["metadata"]["uid"] = json!(self.target.uid); }',
            )
        ],
    ),
    Breakage(
        "no-retry",
        rf"{STAYED_WRONG}|gave up waiting for a failed write to be tried again",
        [
            Substitution(
                "src/scheduler/retries.rs", "self.waiting.insert(", "if BROKEN { return; } self.waiting.insert("
            )
        ],
    ),
    Breakage(
        "endless-writes",
        r"still reports (Contended|WriteFailed)|gave up waiting for the writes to stop",
        [Substitution("src/plan/write.rs", "&& !takes_claim", "&& !(BROKEN && record.is_some()) && !takes_claim")],
    ),
    Breakage(
        "old-approval",
        # Any rule that has had a hold approved may be the first to show it.
        rf"{PASSED_LIMIT}|{ACCIDENT}",
        [
            Substitution(
                "src/limits/ledger/mod.rs",
                "object.approval() == Some(&hold.status.id)",
                "object.approval().is_some_and(|id| BROKEN || *id == hold.status.id)",
            )
        ],
    ),
    Breakage(
        "small-causes",
        PASSED_LIMIT,
        [Substitution("src/limits/decide.rs", "targets - demand.spent", "targets - i64::from(!BROKEN) * demand.spent")],
    ),
    Breakage(
        "partial-view",
        r"lost .* without approval, though the hold .* was about it",
        [
            Substitution(
                "src/limits/ledger/settle.rs",
                "self.unseen(sight);",
                "if BROKEN { ByLoss::default() } else { self.unseen(sight) };",
            )
        ],
    ),
    Breakage(
        "hold-out-of-sight",
        rf"{PASSED_LIMIT}|more targets lost their key than the limit allows",
        [
            Substitution("src/limits/ledger/holding.rs", "sight::Sight}", "Reach, sight::Sight}"),
            Substitution(
                "src/limits/ledger/holding.rs",
                "State::Approved => false,",
                "State::Approved => false, State::Undecided(_) if BROKEN && self.reach < Reach::Complete => false,",
            ),
            Substitution(
                "src/limits/ledger/settle.rs",
                "&& left[kind].is_none()",
                "&& (left[kind].is_none() || (BROKEN && !sight.is_complete()))",
            ),
        ],
        scenario="a_hold_in_a_cluster_that_is_down_lets_no_other_target_pass_the_limit",
    ),
    Breakage(
        "forgotten-approval",
        r"approved losses (went on a new hold|were counted)",
        [
            Substitution(
                "src/limits/ledger/mod.rs", ".take(MAX_APPROVALS)", ".take(usize::from(!BROKEN) * MAX_APPROVALS)"
            )
        ],
        scenario="approved_losses_are_finished_after_any_number_of_crashes",
    ),
    Breakage(
        "endless-approval",
        r"\S+ still has an approved hold",
        [Substitution("src/engine/set.rs", "if drops_absent_key &&", "if !BROKEN && drops_absent_key &&")],
        scenario="an_approval_ends_though_someone_else_has_taken_a_key_away_first",
    ),
    Breakage(
        "hidden-rules",
        r"passed admission without .*|a key was not put back",
        [
            Substitution(
                "src/view/registry/mod.rs", "if self.duty == Duty::Sync {", "if BROKEN || self.duty == Duty::Sync {"
            )
        ],
        scenario="keys_stay_guarded_while_the_rules_may_not_be_read",
    ),
    Breakage(
        "wait-for-calm",
        r"a change waited for the sources to calm down",
        [
            Substitution("src/engine/reconciler/ledgers.rs", "|since| now < since", "|since| BROKEN || now < since"),
            Substitution("src/engine/reconciler/ledgers.rs", "if ledger.len() == 0", "if BROKEN || ledger.len() == 0"),
        ],
        scenario="a_limit_that_is_not_reached_delays_nothing_for_long_however_busy_the_sources_are",
    ),
    Breakage(
        "ordinary-edit",
        ACCIDENT,
        [
            Substitution(
                "src/limits/cause.rs",
                "LossCause::RuleEdited | LossCause::SourceRecreated)",
                "LossCause::SourceRecreated) || (!BROKEN && cause == LossCause::RuleEdited)",
            )
        ],
    ),
    Breakage(
        "unseen-key",
        rf"{ACCIDENT}|a key went without approval",
        [Substitution("src/limits/cause.rs", "=> !self.successors", "=> !BROKEN && !self.successors")],
        scenario="a_key_from_admission_is_held_though_no_operator_saw_it_before_its_source_was_created_again",
    ),
    Breakage(
        "unguarded-keys",
        r"passed admission, but has .*",
        [
            Substitution(
                "src/admission/mutation.rs", "party.guarded = guarded;", "if !BROKEN { party.guarded = guarded; }"
            )
        ],
    ),
    Breakage(
        "stale-replica",
        r".*short-lived.*",
        [Substitution("src/admission/review.rs", "if mutation.adds_keys ||", "if (!BROKEN && mutation.adds_keys) ||")],
    ),
    Breakage(
        "lost-history",
        # Whether it writes from the lost history, or only fails to write, depends on the timing.
        rf"{WANTED_ALL_ALONG}|set .*, which no rule wanted|{STAYED_WRONG}",
        [
            Substitution(
                "src/cache/objects.rs",
                "if *old.object == object {",
                """let is_older = crate::cluster::is_older(&object.resource_version, &old.object.resource_version);
                if *old.object == object || (BROKEN && is_older) {""",
            )
        ],
        seed=7,
    ),
]
