//! `metasync approve`: shows a rule's hold, and releases it.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    process::ExitCode,
};

use http::Method;
use serde_json::json;

use super::{
    connection::dns_name,
    plan_text::render_selectors,
    preview::ReadingFlags,
    rule_name,
    terminal::{self, BOLD, DIM, PLAIN, Page, RED, YELLOW, counted, excerpt},
};
use crate::{
    api::{APPROVE, Action, HeldKey, Hold, LossCause, RuleKind, RuleObject},
    cluster::{Api, Error, MERGE_PATCH, Resource},
    limits::{Coverage, describe_causes},
    preview::{changes::MAX_EXAMPLES, holds::WaitingValues},
};

const MAX_VALUES: usize = 20;
const MAX_ANSWER_BYTES: u64 = 1024;

/// Show the removals and changes that a rule's limits hold back, and let them go ahead
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync approve csync/rancher-to-fleet
  metasync approve sync/contacts -n shop --yes

Exit status: 0 approved, 1 declined, 2 error or nothing to approve.")]
pub struct Approve {
    /// The rule: csync/NAME or sync/NAME
    #[arg(value_name = "KIND/NAME")]
    rule: String,
    /// The namespace of a sync/NAME [default: that of the context]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// Approve without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    flags: ReadingFlags,
}

impl Approve {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let (kind, name) = rule_name::parse(&self.rule)?;
        let config = self.flags.connection.config().await?;
        let namespace =
            (kind == RuleKind::Tenant).then(|| self.namespace.unwrap_or_else(|| config.default_namespace.clone()));
        let rule = RuleClient {
            api: Api::new(config.clone()).map_err(|why| format!("cannot use the kubeconfig: {why}"))?,
            url: Resource::of_rules(kind).object_url(namespace.as_deref(), name),
            title: format!("{} {}{name}", kind.name(), namespace.map(|namespace| namespace + "/").unwrap_or_default()),
        };

        let shown = rule.read().await?;
        let hold = current_hold(&shown).map_err(|why| format!("{}: {why}", rule.title))?;
        let answer = self.flags.ask(config, async |preview| preview.waiting_values(&shown, hold).await).await;
        let values = answer.unwrap_or_else(|why| WaitingValues { gaps: [why].into(), ..WaitingValues::default() });
        render(&rule.title, &shown, hold, &values).print()?;
        if hold.approved || shown.approval() == Some(&*hold.id) {
            return say("Already approved.").map(|()| ExitCode::SUCCESS);
        }
        if !self.yes {
            let is_approved = ask("Approve? [y/N] ").await?;
            if !is_approved {
                return say("Not approved. The hold stays.").map(|()| ExitCode::FAILURE);
            }
            // An answer can take minutes. Approving a hold that has been replaced would silently do nothing, and one
            // that a target has joined would release more than was shown.
            let is_as_shown = |now: &Hold| now.id == hold.id && Coverage::of(now).is_within(&Coverage::of(hold));
            if !current_hold(&rule.read().await?).is_ok_and(is_as_shown) {
                return Err(format!("{}: the hold has changed or ended, so nothing was approved", rule.title));
            }
        }
        rule.approve(&shown, hold).await?;
        say("Approved.").map(|()| ExitCode::SUCCESS)
    }
}

/// An edit changes the hold's id, so the hold of an earlier generation cannot be approved.
fn current_hold(rule: &RuleObject) -> Result<&Hold, &'static str> {
    let hold = rule.status.hold.as_ref().ok_or("nothing is held")?;
    if rule.status.observed_generation.is_some_and(|observed| Some(observed) != rule.metadata.generation) {
        return Err("the operator has not yet reported on the rule's last edit; try again when it has");
    }
    Ok(hold)
}

struct RuleClient {
    api: Api,
    url: String,
    title: String,
}

impl RuleClient {
    async fn read(&self) -> Result<RuleObject, String> {
        let json = self.api.read(&self.url, "application/json").await;
        let rule = json.and_then(|json| Ok(RuleObject::from_json(&String::from_utf8_lossy(&json))?));
        rule.map_err(|error| self.describe("get", &error))
    }

    async fn approve(&self, rule: &RuleObject, hold: &Hold) -> Result<(), String> {
        // The uid keeps the patch off a namesake. A resourceVersion would also fail on every write of the status.
        let patch = json!({"metadata": {"uid": rule.metadata.uid, "annotations": {APPROVE: hold.id}}});
        let url = format!("{}?fieldManager=metasync-approve", self.url);
        let answer = self.api.write(Method::PATCH, &url, MERGE_PATCH, &patch).await;
        answer.map(drop).map_err(|error| self.describe("patch", &error))
    }

    fn describe(&self, verb: &str, error: &Error) -> String {
        let title = &self.title;
        match error {
            Error::Refused(status) if status.code == 404 => format!("{title} not found"),
            // Only the server can say whether RBAC or an admission policy refused. A rule has no synced value.
            Error::Refused(status) if status.code == 403 => {
                format!("you may not {verb} {title}: {:.400}", status.message)
            }
            Error::Refused(status) => format!("cannot {verb} {title}: {error}: {:.400}", status.message),
            Error::Transport(_) | Error::Timeout => format!("cannot reach the cluster at {}: {error}", self.api.server),
            _ => format!("cannot {verb} {title}: {error}"),
        }
    }
}

fn render(title: &str, rule: &RuleObject, hold: &Hold, values: &WaitingValues) -> Page {
    let mut page = Page::default();
    let state = if rule.is_deleted() { " is being deleted, and" } else { "" };
    page.parts(&[(BOLD, &format!("{title}{state} has a hold")), (DIM, &format!(" (id {})", hold.id))]);
    if !hold.causes.is_empty() {
        let is_new = rule.metadata.generation == Some(1) && hold.causes == [LossCause::RuleEdited];
        let causes = if is_new { "the rule is new".to_owned() } else { describe_causes(&hold.causes) };
        page.line(PLAIN, &format!("  because {causes}"));
    }
    for (action, count, outcome, style, sign) in [
        (Action::Remove, hold.removals, "lose keys", RED, '-'),
        (Action::Change, hold.changes, "get new values", YELLOW, '~'),
    ] {
        let Ok(count @ 1..) = usize::try_from(count) else { continue };
        page.line(PLAIN, &format!("  {} would {outcome}", counted(count, "target")));
        for key in hold.keys.iter().filter(|key| key.action == action) {
            let place = format!("  ({}{})", key.path, examples(rule, key));
            page.parts(&[(style, &format!("    {sign} {:.320}", key.key)), (DIM, &place)]);
            render_values(key, values, &mut page);
        }
    }
    if hold.keys.len() >= Hold::MAX_KEYS {
        page.line(YELLOW, "  There may be further keys; metasync plan lists them all.");
    }
    render_selectors(&values.selectors, &values.notes, &mut page);
    let has_values = hold.changes > 0 || hold.digests.as_ref().is_some_and(|digests| digests.values.is_some());
    let what = if has_values { "new value" } else { "selector that is affected" };
    for why in &values.gaps {
        page.line(YELLOW, &format!("  Not every {what} can be shown: {why}"));
    }
    page
}

fn render_values(key: &HeldKey, waiting: &WaitingValues, page: &mut Page) {
    let Some(values) = waiting.by_key.get(key) else {
        if key.action == Action::Change && waiting.gaps.is_empty() {
            page.line(DIM, "        to a value that the source no longer gives, so the hold is about to change");
        }
        return;
    };
    let what = if key.action == Action::Remove { "falls back to the default" } else { "to" };
    for (value, targets) in values.iter().take(MAX_VALUES) {
        let targets = format!("  (on {})", counted(*targets, "target"));
        page.parts(&[(PLAIN, &format!("        {what} {}", excerpt(value))), (DIM, &targets)]);
    }
    if values.len() > MAX_VALUES {
        let more = counted(values.len() - MAX_VALUES, "further value");
        page.line(YELLOW, &format!("        and {more}; metasync plan lists them all"));
    }
}

/// The status lists only some of the waiting changes, so a key may have no example.
fn examples(rule: &RuleObject, held: &HeldKey) -> String {
    let changes = rule.status.pending_changes.iter();
    let of_key = changes.filter(|it| (it.action, &it.path, &it.key) == (held.action, &held.path, &held.key));
    let objects: Vec<_> = of_key.take(MAX_EXAMPLES).map(|change| change.object.to_string()).collect();
    if objects.is_empty() { String::new() } else { format!(", such as on {}", objects.join(", ")) }
}

fn say(text: &str) -> Result<(), String> {
    let mut page = Page::default();
    page.line(PLAIN, text);
    page.print()
}

/// Anything but yes is no, and so is the end of the input.
async fn ask(question: &str) -> Result<bool, String> {
    terminal::prompt(question)?;
    // On a thread of its own, so that the connection to the cluster is served meanwhile.
    let line = tokio::task::spawn_blocking(|| {
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line).map(|_| line)
    });
    let line = line.await.unwrap_or_else(|error| Err(error.into()));
    let line = line.map_err(|error| format!("cannot read the answer: {error}"))?;
    // Only a terminal echoes the line break.
    if !(io::stdin().is_terminal() && line.ends_with(b"\n")) {
        say("")?;
    }
    Ok(matches!(&*line.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
