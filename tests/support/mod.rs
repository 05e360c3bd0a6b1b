//! What tests and benchmarks need to drive the real binary against a real API server.
//!
//! Everything blocks, and panics when it fails. Documents go in as YAML or JSON (anything that is `Display`),
//! with `$ID` standing for the test's own name, and come out as `serde_json::Value`.

#![allow(dead_code, unused_imports, reason = "each binary that includes this module uses a part of it")]

mod account;
mod admitting;
mod api;
mod audit;
mod balancer;
pub mod chart;
mod cloud;
pub mod example;
mod files;
mod fixtures;
pub mod fleet;
mod greedy;
mod groups;
mod holds;
mod object;
mod operator;
mod plane;
mod process;
mod proxy;
mod remote;
mod revisions;
mod rule_checks;
mod status;
mod tenants;
mod test;
pub mod throttler;
mod wait;
mod webhook;
mod widgets;

pub use account::Account;
pub use admitting::Admitting;
pub use api::{Api, Refusal, runtime, yaml};
pub use audit::{Audit, Request};
pub use balancer::Balancer;
pub use files::Folder;
pub use fixtures::{assert_mentions, column};
pub use greedy::Greed;
pub use groups::Groups;
pub use object::Object;
pub use operator::Operator;
pub use plane::{Plane, PlaneOptions};
pub use process::{Output, Tethered, metasync, repository, run, tool};
pub use proxy::{Arrival, Mishap, Proxy, Traffic, WatchMishap};
pub use remote::{Remote, copy_labels, here, through};
pub use revisions::Revisions;
pub use rule_checks::{RefusedBy, why_invalid};
pub use test::Test;
pub use wait::{eventually, eventually_eq, poll};
pub use webhook::{Verdict, admission_flags, start_webhook};
pub use widgets::Widgets;
