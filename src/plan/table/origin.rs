//! Which object of its name a key came from. A key may return to a later one, but never to that one.

use super::Row;
use crate::{
    api::MissingSourcePolicy,
    object::{
        Str,
        record::{Trail, value_digest},
    },
    plan::{FoundSource, Plan, PlanInput, Rival, TargetMatch},
    rule::{Origin, Pairing},
};

impl Row<'_> {
    /// A source that comes back with its keys must cost no write. So the record follows it only if that matters.
    pub(super) fn origin_uid(&self, value: &Str, origin: &Origin, trail: &Trail, plan: &mut Plan) -> Option<Str> {
        let PlanInput { rule, target_match, .. } = self.input;
        let outlives_source = rule.missing_source_policy != MissingSourcePolicy::Ignore
            && matches!(rule.pairing, Pairing::Named | Pairing::Name | Pairing::Fields(_));
        let TargetMatch::Matched(source, _) = target_match else { return None };
        let ([source], [_], Origin::Key(..), true) = (&source.group()?[..], &trail[..], origin, outlives_source) else {
            return None;
        };
        let mut groups = self.record.iter().flat_map(|record| &record.held).filter(|keys| keys.via == *trail);
        let recorded = match self.claimants.recorded.filter(|keys| keys.via == *trail) {
            Some(keys) if keys.origin_uid.is_none() && self.has_value(value) => return None,
            Some(keys) => keys.origin_uid.as_ref(),
            None => groups.find_map(|keys| keys.origin_uid.as_ref()),
        };
        let current = value_digest(&source.object.uid);
        match recorded.filter(|recorded| **recorded != current) {
            Some(earlier) if !self.input.rivals.values().any(|rival| self.may_bring_back(rival, source)) => {
                plan.has_rivals = true;
                Some(earlier.clone())
            }
            _ => Some(current),
        }
    }

    fn may_bring_back(&self, rival: &Rival, source: &FoundSource) -> bool {
        rival.rule.id != self.input.rule.id
            && rival.rule.source.iter().any(|scope| scope.location.kind.name == *self.input.target.kind)
            && rival.may_select(source.located())
    }
}
