//! A forecast without a cluster: the files have the rules, and all the objects that there are.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

pub use super::files::Manifest;
use super::{
    files::{Files, as_manifest, kinds_of},
    forecast::Forecast,
    lists::{Lists, Origin},
    rehearsal::{Edits, Stage},
};
use crate::{api::RuleObject, rule::Installation, view::LiveRule};

pub struct Offline {
    pub forecast: Forecast,
    /// The manifests as they would be, in their order.
    pub objects: Vec<Value>,
    pub warnings: Vec<String>,
}

/// `namespace` is for a manifest that names none.
pub async fn forecast(
    installation: &Installation,
    mut rules: Vec<RuleObject>,
    manifests: &[Manifest],
    namespace: &str,
) -> Result<Offline, String> {
    for rule in &mut rules {
        rule.metadata.generation = Some(1);
    }
    let mut given: Vec<_> = rules.iter().map(|rule| LiveRule::new(rule.clone(), installation)).collect();
    given.sort_by_key(|live| Reverse(live.rule.rank()));
    let parsed: Vec<_> = given.iter().map(|live| &*live.rule).collect();
    let files = Arc::new(Files::new(manifests, &parsed, namespace, installation)?);
    let mut warnings = Vec::new();
    for kind in kinds_of(&parsed).collect::<BTreeSet<_>>() {
        if files.definitions.lacks_version(kind) {
            return Err(format!("a rule names {kind}, but the CRD in the files does not serve that version"));
        }
        // A built-in kind is known to exist, and so is one with a CRD.
        if files.definitions.resource(kind).is_none() && !files.objects.keys().any(|(_, it, _)| *it == kind.name) {
            warnings.push(format!("the files have no {kind}, and no CRD for it"));
        }
    }
    let edits =
        Edits { rules, given: given.iter().map(|live| live.rule.id.text.clone()).collect(), ..Edits::default() };
    let lists = &mut Lists::new(Origin::Files(files.clone()));
    let stage = &mut Stage { lists, installation, rules: &BTreeMap::new(), warnings: &mut warnings };
    let (forecast, sandbox) = stage.play(&edits, &given).await;

    let mut objects: Vec<_> = manifests.iter().map(|manifest| manifest.json.clone()).collect();
    for object in files.objects.values() {
        let Some(manifest) = object.position.and_then(|position| objects.get_mut(position)) else { continue };
        let stored = sandbox.rewritten(&object.key, &object.uid).unwrap_or_else(|| object.stored.clone());
        *manifest = as_manifest(manifest, stored);
    }
    let assumed = files.assumed.lock().iter().cloned().collect::<Vec<_>>().join(", ");
    if !assumed.is_empty() {
        warnings.push(format!("the files lack these Namespaces, so they are taken to have no labels: {assumed:.400}"));
    }
    Ok(Offline { forecast, objects, warnings })
}
