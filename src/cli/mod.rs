//! The command line: one file for each command.

mod approve;
mod check;
mod connection;
mod explain;
mod formats;
mod helm_hook;
mod input;
mod no_proxy;
mod plan;
mod plan_text;
mod preview;
mod rbac;
mod report;
mod rule_files;
mod rule_name;
mod run;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};
use clap_complete::Shell;

/// Keeps the labels and annotations of Kubernetes objects in step.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  metasync report deploy,sts           Which labels are there today?
  metasync check rule.yaml             Is the rule valid?
  metasync plan -f rule.yaml           What would it change?
  metasync status --problems           What is wrong, and where?
  metasync explain deploy/web -n shop  Where did these labels come from?
  metasync approve csync/fleet         Let the removals on hold go ahead

Exit status: 0 clean, 1 findings, 2 error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Plan(plan::Plan),
    Status(status::Status),
    Explain(explain::Explain),
    Check(check::Check),
    Approve(approve::Approve),
    Report(report::Report),
    Rbac(rbac::Rbac),
    /// Print the completion script for a shell
    #[command(after_help = "Examples:
  source <(metasync completion bash)
  metasync completion fish > ~/.config/fish/completions/metasync.fish")]
    Completion {
        shell: Shell,
    },
    #[command(hide = true)]
    HelmHook(helm_hook::HelmHook),
}

pub fn main() -> ExitCode {
    no_proxy::restart_if_unreadable();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            return terminal::conclude(false, [in_one_line(&error)]);
        }
        Err(help) => help.exit(),
    };
    let result = match cli.command {
        Command::Run(run) => block_on(run.execute()),
        Command::Plan(plan) => block_on(plan.execute()),
        Command::Status(status) => block_on(status.execute()),
        Command::Explain(explain) => block_on(explain.execute()),
        Command::Check(check) => check.execute(),
        Command::Approve(approve) => block_on(approve.execute()),
        Command::Report(report) => block_on(report.execute()),
        Command::Rbac(rbac) => block_on(rbac.execute()),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "metasync", &mut script);
            terminal::print(&script).map(|()| ExitCode::SUCCESS)
        }
        Command::HelmHook(hook) => block_on(hook.execute()),
    };
    result.unwrap_or_else(|error| terminal::conclude(false, [error]))
}

/// clap's message and its tip, without the usage after them.
fn in_one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said = paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"));
    let said = said.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    said.chain(["see --help".to_owned()]).collect::<Vec<_>>().join("; ")
}

/// One thread: the API server is the limit, and a second would only cost memory.
fn block_on(command: impl Future<Output = Result<ExitCode, String>>) -> Result<ExitCode, String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().map_err(|error| error.to_string())?;
    let result = runtime.block_on(command);
    // Does not wait for a name lookup that hangs.
    runtime.shutdown_background();
    result
}
