//! The live rules, and what each of them sees of the clusters. No I/O. The engine and admission share it.
//!
//! A [`RuleView`] has a [`TargetSet`] for each kind, cluster and namespace that the rule's spec targets or its
//! inventory lists. A set subscribes to its targets and their sources, and [`RuleView::evaluate`] plans one object
//! from those. Its roster has the Secrets that say which clusters a fleet has. The [`RuleRegistry`]
//! has the views of all the rules that run in this process.

mod affected;
mod budgets;
mod evaluate;
mod gaps;
mod groups;
mod live;
mod overlap;
mod registry;
mod relevance;
mod rule_view;
mod selecting_keys;
mod selection;
mod sought;
mod source_cluster;
mod sources;
mod stubs;
mod subscriber;
mod target_set;
mod witnesses;

pub use affected::Affected;
pub use evaluate::{Evaluation, Mode, Paired, Planned};
pub use gaps::Gap;
pub use live::LiveRule;
pub use registry::{News, RuleEvent, RuleRegistry, Share, ViewChange};
pub use relevance::Relevance;
pub use rule_view::RuleView;
pub use selecting_keys::SelectingKeys;
pub use subscriber::Duty;
pub use target_set::{Phase, TargetSet};
pub use witnesses::Witnesses;
