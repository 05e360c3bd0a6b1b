//! Keys that someone has in a manifest which is applied without server-side apply: by plain `kubectl apply`, Argo CD or
//! Helm 3. Their field managers look like those of an edit by hand, but they will put the key back.

use super::PlanInput;
use crate::{
    api::ConflictPolicy,
    object::{Claim, HELM, LAST_APPLIED, Manager, Path, Str},
    rule::Rule,
};

static KUBECTL: Str = arcstr::literal!("kubectl-client-side-apply");

/// Who declares the key. `owners` are the key's managers.
pub(super) fn declarer<'a>(input: &PlanInput<'a>, key: &Claim, owners: &[&'a Manager]) -> Option<&'a Str> {
    let (rule, target) = (input.rule, input.target.object);
    let on_annotation = |key| Claim::on_key(Path::annotations(), key);
    // A manifest that has the rule's record is an export, and has the rule's keys only because the object did.
    let is_listed = |claim: &Claim| target.declared.binary_search(claim).is_ok();
    if is_listed(key) && !is_listed(&on_annotation(&rule.id.record_key)) {
        let applier = target.managers.iter().find(|manager| manager.owns(&on_annotation(LAST_APPLIED)));
        Some(applier.map_or(&KUBECTL, |manager| &manager.name))
    } else {
        let helm = owners.iter().find(|manager| manager.name == HELM)?;
        (!helm.owns(&on_annotation(&rule.id.record_key))).then_some(&helm.name)
    }
}

pub(super) fn takes_declared_keys(rule: &Rule, declarer: &str) -> bool {
    rule.conflict_policy == ConflictPolicy::Force || rule.adopts(declarer)
}
