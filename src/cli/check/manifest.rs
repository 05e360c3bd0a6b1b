//! From the text of a file to the Kubernetes objects in it.

use super::Findings;
use crate::cli::input::{Input, InputError, Node, Position, Reader};

pub(super) const EMPTY: &str = "there is no manifest in this file";

/// The objects of a file, with `List`s unpacked. One that was found in a folder is passed over unless it looks like a
/// manifest.
pub fn objects(input: &Input, findings: &mut Findings) -> Result<Vec<Node>, InputError> {
    let is_found = matches!(input, Input::Found(_));
    let text = input.read()?;
    let documents = match Reader::default().documents(&text) {
        Ok(documents) => documents,
        Err(error) if error.is_limit() => return Err(InputError::Limit(input.name(), error)),
        Err(_) if is_found && !mentions_type(&text) => return Ok(Vec::new()),
        Err(error) => {
            findings.add(error.at, error.cause.to_string());
            return Ok(Vec::new());
        }
    };
    if is_found && !documents.iter().any(looks_like_manifest) {
        return Ok(Vec::new());
    }
    if documents.is_empty() {
        findings.add(Position::START, EMPTY.to_owned());
    }
    let mut objects = Vec::new();
    for document in documents {
        unpack(document, true, &mut objects, findings);
    }
    Ok(objects)
}

/// Whether a text that is no valid YAML seems meant as a manifest.
pub(super) fn mentions_type(text: &str) -> bool {
    text.contains("apiVersion") && text.contains("kind")
}

/// Two of three, so that a manifest that lacks one is reported while a `Chart.yaml` is not.
pub(super) fn looks_like_manifest(document: &Node) -> bool {
    ["apiVersion", "kind", "metadata"].iter().filter(|field| document.get(field).is_some()).count() >= 2
}

pub(super) fn unpack(node: Node, needs_type: bool, objects: &mut Vec<Node>, findings: &mut Findings) {
    let missing: Vec<_> = ["apiVersion", "kind"].into_iter().filter(|field| node.text(field).is_none()).collect();
    if needs_type && !missing.is_empty() {
        findings.add(node.at, format!("not a Kubernetes manifest: it has no {}", missing.join(" and no ")));
    }
    match (node.text("kind"), node.get("items")) {
        (Some(kind), Some(items)) if kind.ends_with("List") => {
            // The items of a typed list, such as a PodList, may leave their type out.
            let of_items = kind.strip_suffix("List").filter(|it| !it.is_empty());
            let r#type = [("apiVersion", node.text("apiVersion")), ("kind", of_items)];
            for item in items.items() {
                let item = if of_items.is_some() { item.with_defaults(&r#type) } else { item.clone() };
                unpack(item, of_items.is_none(), objects, findings);
            }
        }
        _ if node.as_map().is_some() => objects.push(node),
        _ => {}
    }
}
