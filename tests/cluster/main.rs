//! Black-box tests: the real binary against a real API server. A folder for each feature, a file for each behaviour.

#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod admission {
    mod certificates;
    mod clients;
    mod create;
    mod fail;
    mod guard_status;
    mod guard_wipes;
    mod harm;
    mod kinds;
    mod outages;
    mod properties;
    mod registration;
    mod update;
    mod wipes;
    mod workloads;
}

mod chart {
    mod admission;
    mod confine;
    mod flow_schema;
    mod options;
    pub mod permissions;
    mod rules;
}

mod commands {
    mod approve;
    mod check_agreement;
    mod connecting;
    mod explain;
    mod pipes;
    mod plan;
    mod plan_review;
    mod report;
    mod selectors;
    mod status;
}

mod fields {
    mod maps;
    mod problems;
    mod rollouts;
    mod sharing;
    mod workloads;
}

mod fleets {
    mod argocd_secrets;
    mod membership;
    mod outages;
    mod secrets;
}

mod limits {
    mod approvals;
    mod counting;
    mod escapes;
    mod hold_at_scale;
    mod hold_outages;
    mod hold_previews;
    mod holds;
    mod ordinary_life;
    mod recreated_sources;
    mod safe_defaults;
    mod validation;
}

mod manual {
    mod demo;
    pub mod docs;
    mod example_fleets;
    mod example_lifetimes;
    mod example_objects;
    mod example_values;
    mod examples;
    mod tutorial;
}

mod operating {
    mod availability;
    mod control_plane;
    mod failover;
    mod odd_answers;
    mod planning_cost;
    mod restarts;
    mod restored_history;
    mod shards;
    mod slow_requests;
    mod upgrade;
}

mod ownership {
    mod adoption;
    mod coexistence;
    mod declared_keys;
    mod found_keys;
    mod records;
    mod repairs;
    mod rival_rules;
    mod table;
    mod target_wins;
}

mod remote {
    mod cleanup;
    mod frozen_sources;
    mod kubeconfigs;
    mod login_plugins;
    mod outages;
    mod sync;
}

mod removal {
    mod causes;
    mod fallbacks;
    mod lasting_delays;
    mod missing_sources;
    mod no_removal;
    mod unknown_namespaces;
}

mod reporting {
    mod change_log;
    mod incomplete;
    mod logged_values;
    mod metrics;
    mod pending_totals;
    mod progress;
    mod refusal_reasons;
    mod status;
    mod warnings;
}

mod rules {
    mod chains;
    mod expressions;
    mod identity_keys;
    mod invalid_entries;
    mod many_keys;
    mod mappings;
    mod merged_sources;
    mod odd_values;
    mod pairing;
    mod pausing;
    mod rancher_fleet;
    mod target_entries;
    mod validation;
}

mod tenants {
    mod budgets;
    mod cost;
    mod rights;
    mod rules;
}

mod writes {
    mod busy_targets;
    mod denied;
    mod failing_targets;
    mod limits;
    mod order;
    mod races;
    mod throttling;
}
