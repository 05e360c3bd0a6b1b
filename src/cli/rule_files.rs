//! The rules in the files that a command is given, and the other objects there.

use std::{collections::HashMap, path::PathBuf};

use super::{
    check::{
        Findings, kinds, manifest,
        rule::{self, is_rule},
    },
    input::{self, Input},
};
use crate::{api::RuleObject, preview::offline::Manifest};

#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Ignored,
    Kept,
    /// Kept, and no cluster is going to tell of a kind that does not exist.
    Offline,
}

#[derive(Default)]
pub struct RuleFiles {
    pub rules: Vec<RuleObject>,
    pub objects: Vec<Manifest>,
    pub has_others: bool,
    pub errors: Vec<String>,
}

impl RuleFiles {
    /// A `SyncRule` that names no namespace gets `namespace`.
    pub fn read(paths: &[PathBuf], namespace: &str, others: Others) -> Result<Self, String> {
        let (mut files, mut places) = (Self::default(), HashMap::new());
        let inputs = paths.iter().flat_map(|path| input::expand(path)).collect::<Result<Vec<Input>, _>>();
        for input in inputs.map_err(|error| error.to_string())?.iter().filter(|input| !input.is_chart_template()) {
            let (name, mut findings) = (input.name(), Findings::default());
            for node in manifest::objects(input, &mut findings).map_err(|error| error.to_string())? {
                let place = format!("{name}:{}", node.at);
                if others == Others::Offline {
                    let check = if is_rule(&node) { kinds::check_rule } else { kinds::check_own };
                    check(&node, &mut findings);
                }
                if !is_rule(&node) {
                    files.has_others = true;
                    if others != Others::Ignored {
                        files.objects.push(Manifest { place, json: node.to_json() });
                    }
                } else if let Some((object, rule)) = rule::check(&node, namespace, &mut findings) {
                    if let Some(first) = places.insert(rule.id.text.clone(), place) {
                        findings.add(node.at, format!("rule {} is also at {first}; keep only one", rule.id));
                    }
                    files.rules.push(object);
                }
            }
            files.errors.extend(findings.0.iter().map(|finding| format!("{name}:{}: {}", finding.at, finding.message)));
        }
        Ok(files)
    }
}

pub fn no_rule_in(paths: &[PathBuf]) -> String {
    let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    format!("there is no ClusterSyncRule or SyncRule in {}", paths.join(", "))
}
