//! Under the default limit, a removal that only an edit of the rule or a re-created source explains needs approval.

use serde_json::Value;

use crate::model::mapping::Step;
use crate::model::object::text;
use crate::model::rule;
use crate::model::wishes::{Origin, Stake, Wish};

/// The parts of a spec in which a change is an edit.
const EDITED: [&str; 6] = ["source", "targets", "match", "labels", "annotations", "fields"];

/// Whether the rule can have gone from holding a key to this `value` without an edit, and with no new object in the
/// place of the source.
pub fn may_be_ordinary(Stake { wishes, origins, .. }: &Stake, value: Option<&String>) -> bool {
    let holds = |wish: &&Wish| wish.keeps || wish.step.is_some_and(|step| step != Step::Default);
    let mut holding: Vec<_> = wishes.iter().filter(holds).map(|wish| wish.rule).collect();
    holding.dedup_by(|a, b| std::ptr::eq(*a, *b));
    let is_unedited = |wish: &Wish| holding.iter().any(|rule| is_same_selection(rule, wish.rule));
    let has_old_source = |wish: &Wish| origins.iter().any(|origin| is_unreplaced(origin, wish.source));
    let mut letting_go = wishes.iter().filter(|wish| wish.leads_to(value));
    letting_go.any(|wish| rule::is_deleted(wish.rule) || (has_old_source(wish) && is_unedited(wish)))
}

fn is_same_selection(a: &Value, b: &Value) -> bool {
    EDITED.iter().all(|part| a["spec"][part] == b["spec"][part])
}

/// `source` is null for a target that has none.
fn is_unreplaced(origin: &Origin, source: &Value) -> bool {
    let metadata = &source["metadata"];
    match origin {
        Origin::Set => true,
        Origin::Default => false,
        Origin::Source { name, uid } => name != text(&metadata["name"]) || uid == text(&metadata["uid"]),
    }
}
