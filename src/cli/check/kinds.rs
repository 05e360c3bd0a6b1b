//! Finds kinds that pass for built-in ones, and do not exist.

use super::{Findings, schema::advice};
use crate::{
    cli::{input::Node, terminal::excerpt},
    object::GroupKind,
    rule::builtin,
};

/// The object's own kind. Files have things that no server serves, such as a kubeconfig, so only a likely slip counts.
pub fn check_own(object: &Node, findings: &mut Findings) {
    check(object, "kind", false, findings);
}

/// The kinds that a rule reads and writes.
pub fn check_rule(rule: &Node, findings: &mut Findings) {
    let Some(spec) = rule.get("spec") else { return };
    if let Some(source) = spec.get("source") {
        check(source, "spec.source.kind", true, findings);
    }
    let via = spec.get("match").and_then(|pairing| pairing.get("via"));
    for (field, list) in [("targets", spec.get("targets")), ("match.via", via)] {
        for (index, objects) in list.map(Node::items).unwrap_or_default().iter().enumerate() {
            check(objects, &format!("spec.{field}[{index}].kind"), true, findings);
        }
    }
}

fn check(node: &Node, field: &str, must_be_served: bool, findings: &mut Findings) {
    let (Some(api_version), Some(kind)) = (node.text("apiVersion"), node.text("kind")) else { return };
    let name = GroupKind::new(api_version, kind);
    let known = || builtin::kinds_of(&name.group);
    if known().next().is_none() || builtin::is_namespaced(&name).is_some() {
        return;
    }
    let lower_case = format!("{kind:.80}").to_lowercase();
    let is_slip =
        known().any(|known| strsim::osa_distance(&lower_case, &known.to_lowercase()) <= known.len().min(8) / 3);
    // Later releases add kinds to the groups under k8s.io.
    let is_closed = must_be_served && !name.group.contains('.');
    let advice = match builtin::group_of(kind) {
        Some("") => "its apiVersion is v1".to_owned(),
        Some(group) => format!("it is in the group {group}"),
        None if is_slip || is_closed => advice(kind, known()),
        None => return,
    };
    let message = format!("{field}: there is no kind {} in {api_version:.80}; {advice}", excerpt(kind));
    findings.add(node.locate("kind"), message);
}
