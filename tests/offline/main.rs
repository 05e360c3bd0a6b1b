//! Black-box tests that need no cluster.

#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod chart_values;
mod check;
mod check_files;
mod check_places;
mod command_line;
mod plan;
mod rbac;
mod selectors;
