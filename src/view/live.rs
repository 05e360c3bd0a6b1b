use std::sync::Arc;

use super::budgets::shrink;
use crate::{
    api::RuleObject,
    object::Str,
    rule::{Admission, Installation, InvalidSpec, Inventory, Location, Rule},
};

/// A rule as the server has it, and as parsed.
#[derive(Clone, Debug)]
pub struct LiveRule {
    pub object: RuleObject,
    /// Has no targets if the spec is invalid. The same `Arc` for as long as the generation is.
    pub rule: Arc<Rule>,
    pub invalid: Option<InvalidSpec>,
    pub inventory: Inventory,
    /// Why a tenant's rule is stopped, if it is. It has no targets then, and only a part of its spec.
    pub stopped: Option<Str>,
    /// What a tenant's rule counts for in its budget, without its objects.
    pub(super) bytes: usize,
}

impl LiveRule {
    pub fn new(object: RuleObject, installation: &Installation) -> Self {
        let parsed = Rule::parse(&object, installation);
        Self::parsed(object, parsed, installation)
    }

    /// For one that only counts as a rival.
    pub(super) fn outline(object: RuleObject, installation: &Installation) -> Self {
        let parsed = Rule::outline(&object, installation);
        Self::parsed(object, parsed, installation)
    }

    pub(super) fn stopped(mut object: RuleObject, why: Str, installation: &Installation) -> Self {
        let rule = Rule::without_targets(&object);
        shrink(&mut object);
        Self { stopped: Some(why), ..Self::parsed(object, Ok(rule), installation) }
    }

    fn parsed(object: RuleObject, parsed: Result<Rule, InvalidSpec>, installation: &Installation) -> Self {
        let (rule, invalid) = match parsed {
            Ok(rule) => (rule, None),
            Err(invalid) => (Rule::without_targets(&object), Some(invalid)),
        };
        let inventory = Inventory::read(&object.status, rule.tenant.as_ref(), installation);
        Self { object, rule: Arc::new(rule), invalid, inventory, stopped: None, bytes: 0 }
    }

    pub(super) fn has_spec_of(&self, object: &RuleObject) -> bool {
        self.stopped.is_none()
            && object.metadata.generation == self.object.metadata.generation
            && object.spec == self.object.spec
    }

    /// A later revision of the same rule.
    pub fn revised(&self, object: RuleObject, installation: &Installation) -> Self {
        if self.has_spec_of(&object) {
            let inventory = Inventory::read(&object.status, self.rule.tenant.as_ref(), installation);
            Self { object, rule: self.rule.clone(), invalid: self.invalid.clone(), inventory, stopped: None, bytes: 0 }
        } else {
            Self::new(object, installation)
        }
    }

    /// Whether the rule now wants something else of its targets.
    pub fn is_edit_of(&self, earlier: &Self) -> bool {
        !Arc::ptr_eq(&self.rule, &earlier.rule) || self.object.is_deleted() != earlier.object.is_deleted()
    }

    /// Each place that its spec or its inventory names. One for a whole fleet stands for its clusters.
    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.rule.targets.iter().map(|scope| &scope.location).chain(self.inventory.iter().map(|(at, _)| at))
    }

    /// Whether it has labels or annotations to guard, or had some before an edit.
    pub fn writes_metadata(&self) -> bool {
        let earlier = self.inventory.iter().flat_map(|(_, writes)| writes.iter());
        self.rule.writes().chain(earlier).any(|writes| writes.path.starts_with("metadata."))
    }

    pub fn concerns_webhook(&self) -> bool {
        let has_work = match self.rule.admission {
            Admission::Off => false,
            Admission::Default => self.writes_metadata(),
            Admission::Asked(_) => true,
        };
        has_work && self.locations().any(|at| at.cluster.is_none())
    }

    /// Whether it has any reason to look at targets.
    pub fn is_running(&self) -> bool {
        self.has_work() && self.stopped.is_none()
    }

    /// The same, were it not stopped.
    pub fn has_work(&self) -> bool {
        let has_work = if self.object.is_deleted() {
            self.object.has_finalizer() && !self.rule.dry_run
        } else {
            self.invalid.is_none()
        };
        has_work && !self.rule.suspend
    }
}
