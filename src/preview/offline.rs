//! A forecast without a cluster: the files have the rules, and all the objects that there are.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde_json::Value;

pub use super::files::Manifest;
use super::{
    files::{Files, as_manifest},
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
    let files = Arc::new(Files::new(manifests, given.iter().map(|live| &*live.rule), namespace, installation)?);
    let edits =
        Edits { rules, given: given.iter().map(|live| live.rule.id.text.clone()).collect(), ..Edits::default() };
    let (lists, mut warnings) = (&mut Lists::new(Origin::Files(files.clone())), Vec::new());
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
