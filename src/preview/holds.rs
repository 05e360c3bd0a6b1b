//! The values that wait in a hold that stands, and what its approval would do to selectors.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Preview,
    selectors::{Relabellings, SelectorChange, selector_changes},
};
use crate::{
    api::{HeldKey, Hold, RuleObject},
    limits::Coverage,
    object::Str,
    view::{LiveRule, Mode},
};

/// The values that wait in a hold. Its status has none, so they are worked out with the caller's own credentials.
#[derive(Default)]
pub struct WaitingValues {
    /// For each key and new value, on how many targets it waits.
    pub by_key: BTreeMap<HeldKey, BTreeMap<Str, usize>>,
    /// Why some may be missing.
    pub gaps: BTreeSet<String>,
    pub selectors: Vec<SelectorChange>,
    /// Which selectors could not be checked, and why.
    pub notes: BTreeSet<String>,
}

impl Preview {
    pub async fn waiting_values(&mut self, object: &RuleObject, hold: &Hold) -> Result<WaitingValues, String> {
        self.read_rules(object.namespace()).await?;
        let sandbox = self.inspect([LiveRule::new(object.clone(), &self.installation)]).await;
        let (rules, coverage) = (sandbox.engine.rules(), Coverage::of(hold));
        let (mut waiting, mut labels) = (WaitingValues::default(), Relabellings::default());
        for view in rules.views.values() {
            waiting.gaps.extend(view.obstacles());
            for (set, planned) in view.plans(&rules.rivals, Mode::Preview) {
                for loss in planned.plan.losses.iter().filter(|loss| coverage.may_have(&planned.target.uid, loss)) {
                    labels.know(&set.location, &planned.target, &loss.path);
                    labels.set(&set.location.object(&planned.target.key), &loss.path, &loss.key, loss.value.as_ref());
                    let Some(value) = &loss.value else { continue };
                    let key = HeldKey {
                        action: loss.kind.action(),
                        path: loss.path.to_string(),
                        key: format!("{:.512}", loss.key),
                    };
                    *waiting.by_key.entry(key).or_default().entry(value.clone()).or_default() += 1;
                }
            }
        }
        waiting.selectors = selector_changes(&self.lists, labels, &[], &mut waiting.notes).await;
        Ok(waiting)
    }
}
