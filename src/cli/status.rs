//! `metasync status`: prints an [`Overview`] of the rules.

use std::process::ExitCode;

use super::{
    connection::dns_name,
    preview::PreviewFlags,
    rule_name,
    terminal::{self, BOLD, DIM, PLAIN, Page, RED, YELLOW, counted, excerpt},
};
use crate::{
    api::{Counts, GuardReason},
    preview::{
        lease::{LeaseReport, LeaseState},
        overview::{Overview, Question, RuleState},
        survey::{Finding, Unsourced},
    },
};

/// Show how the rules are doing, and list the targets that need attention
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync status
  metasync status csync/cost-labels --problems
  metasync status -n shop --without-source -o json

Exit status: 0 every rule is ready, 1 a rule is not or nobody holds the Lease, 2 error.")]
pub struct Status {
    /// Only this rule: csync/NAME, sync/NAME, or just its name
    rule: Option<String>,
    /// List every problem of every target
    #[arg(long)]
    problems: bool,
    /// List every target that has no source, with what was looked for
    #[arg(long)]
    without_source: bool,
    /// Leave out the tenants' rules and the targets of other namespaces
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    #[command(flatten)]
    flags: PreviewFlags,
}

impl Status {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let rule = match self.rule.as_deref() {
            Some(text) if text.contains('/') => Some(rule_name::parse(text).map(|(kind, name)| (Some(kind), name))?),
            name => name.map(|name| (None, name)),
        };
        let config = self.flags.reading.connection.config().await?;
        let question = Question {
            rule,
            only_namespace: self.namespace.as_deref(),
            own_namespace: &config.default_namespace.clone(),
            problems: self.problems,
            without_source: self.without_source,
        };
        let overview = self.flags.reading.ask(config, async |preview| preview.overview(&question).await).await?;
        self.flags.print(&overview, || render(&overview))?;
        let is_leaderless = |lease: &LeaseReport| matches!(lease.state, LeaseState::Expired | LeaseState::Released);
        let has_findings = overview.rules.iter().any(|rule| !rule.ready) || overview.leases.iter().any(is_leaderless);
        Ok(terminal::conclude(has_findings, overview.errors))
    }
}

fn render(Overview { rules, leases, problems, without_source, errors }: &Overview) -> Page {
    let mut page = Page::default();
    let at_least = if errors.is_empty() { "" } else { "At least " };
    if let Some(problems) = problems {
        for finding in problems {
            render_problem(finding, &mut page);
        }
        page.line(BOLD, &format!("{at_least}{}.", counted(problems.len(), "problem")));
        page.line(PLAIN, "");
    }
    if let Some(targets) = without_source {
        for Unsourced { rule, object, looked_for } in targets {
            page.parts(&[(PLAIN, &format!("{object}: looked for {looked_for}")), (DIM, &format!("  (rule {rule})"))]);
        }
        page.line(BOLD, &format!("{at_least}{} without a source.", counted(targets.len(), "target")));
        page.line(PLAIN, "");
    }
    if rules.is_empty() {
        page.line(PLAIN, "There are no rules.");
    } else {
        let heading = ["RULE", "READY", "REASON", "SYNCED", "PENDING", "FAILED", "NO SOURCE", "GUARDED"];
        let rows = rules.iter().map(|rule| (if rule.ready { PLAIN } else { RED }, row(rule)));
        page.table(&heading, rows);
    }
    page.line(PLAIN, "");
    let faults = [GuardReason::Unreachable, GuardReason::Refused].map(|reason| reason.to_string());
    for rule in rules {
        if !rule.ready || rule.pending_totals.remove > 0 {
            page.line(PLAIN, &format!("{}: {}", title(rule), rule.message));
        }
        if let Some(guarded) = rule.guarded.as_ref().filter(|guarded| faults.contains(&guarded.reason)) {
            page.line(YELLOW, &format!("{}: not guarded: {}", title(rule), guarded.message));
        }
        if let Some(count @ 1..) = rule.targets.map(|counts| counts.incomplete) {
            let lack = if count == 1 { "target lacks" } else { "targets lack" };
            page.line(
                YELLOW,
                &format!("{}: {count} {lack} a key that the rule names; list them with: metasync report KINDS --require KEYS", title(rule)),
            );
        }
        for warning in &rule.warnings {
            page.line(YELLOW, &format!("{}: warning: {warning}", title(rule)));
        }
    }
    for lease in leases {
        render_lease(lease, &mut page);
    }
    page
}

fn title(RuleState { namespace, name, .. }: &RuleState) -> String {
    namespace.as_ref().map_or_else(|| format!("csync/{name}"), |namespace| format!("sync/{name} -n {namespace}"))
}

fn row(rule: &RuleState) -> Vec<String> {
    let count = |of: fn(Counts) -> i64| rule.targets.map_or("-".to_owned(), |counts| of(counts).to_string());
    vec![
        title(rule),
        (if rule.ready { "True" } else { "False" }).to_owned(),
        rule.reason.as_deref().unwrap_or("-").to_owned(),
        rule.targets.map_or("-".to_owned(), |counts| format!("{}/{}", counts.synced, counts.matched)),
        count(|counts| counts.pending),
        count(|counts| counts.failed),
        count(|counts| counts.without_source),
        match &rule.guarded {
            None => "-".to_owned(),
            Some(guarded) if guarded.status == "False" => format!("False ({})", guarded.reason),
            Some(guarded) => guarded.status.clone(),
        },
    ]
}

fn render_problem(Finding { problem, looked_for, current_value, wanted_value }: &Finding, page: &mut Page) {
    let sought = looked_for.as_ref().map(|sought| format!("; looked for {sought}")).unwrap_or_default();
    let values = match (current_value, wanted_value) {
        (Some(current), Some(wanted)) => {
            format!("; it is {}, and the rule wants {}", excerpt(current), excerpt(wanted))
        }
        _ => String::new(),
    };
    page.parts(&[(PLAIN, &format!("{problem}{sought}{values}")), (DIM, &format!("  (rule {})", problem.rule))]);
}

fn render_lease(LeaseReport { namespace, name, state, holder }: &LeaseReport, page: &mut Page) {
    let (lease, holder) = (format!("the Lease {namespace}/{name}"), holder.as_deref().unwrap_or_default());
    let why = match state {
        LeaseState::Held => return page.line(DIM, &format!("Operator {holder} holds {lease}.")),
        LeaseState::Unknown => {
            return page.line(DIM, &format!("You may not get {lease}, which shows who runs the rules."));
        }
        LeaseState::Expired => format!("{holder} has stopped renewing it"),
        LeaseState::Released => "the last one has stopped".to_owned(),
        LeaseState::Missing => "none has run with --leader-elect there; check --operator-namespace".to_owned(),
    };
    page.line(YELLOW, &format!("No operator holds {lease}: {why}. The status may be out of date."));
}
