mod admission;
mod api;
mod cache;
mod cli;
mod cluster;
mod engine;
mod expression;
mod fleet;
mod limits;
mod memory;
mod object;
mod operator;
mod plan;
mod preview;
mod report;
mod rule;
mod scheduler;
#[cfg(test)]
#[path = "../tests/simulator/mod.rs"]
mod simulator;
mod telemetry;
mod view;

// The fault test's files know these by such paths.
#[cfg(test)]
use simulator::{model, support};

/// The C library's allocator keeps the pages of objects that are long gone.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
