use super::syntax;
use crate::{
    api::{Format, Rollout, WhenEmpty, Writes, is_off_limits},
    object::Path,
};

/// A map or list on the target that holds entries: its labels, its annotations, or a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub path: Path,
    pub layout: Layout,
    pub when_empty: WhenEmpty,
    pub needs_approval: bool,
    pub in_pod_template: bool,
    /// For a pod template's labels, the path of the selector that they must keep matching.
    pub workload_selector: Option<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    Map,
    KeyValueList { key_field: String, value_field: String },
    StringList,
    TaintList,
}

impl Layout {
    /// The fields that are written in each element of a list.
    pub fn item_fields(&self) -> Vec<&str> {
        match self {
            Self::Map | Self::StringList => Vec::new(),
            Self::KeyValueList { key_field, value_field } => vec![key_field, value_field],
            Self::TaintList => vec!["key", "value", "effect"],
        }
    }
}

impl Destination {
    pub fn metadata(path: &Path) -> Self {
        Self {
            path: path.clone(),
            layout: Layout::Map,
            when_empty: WhenEmpty::Keep,
            needs_approval: false,
            in_pod_template: false,
            workload_selector: None,
        }
    }

    pub fn field(writes: &Writes) -> Result<Self, String> {
        let path = writes.path.parse::<Path>().map_err(|why| why.to_string())?;
        if path.steps().iter().any(|step| step.key().is_none()) {
            return Err("cannot have a list index".to_owned());
        }
        let closed: [&[&str]; 5] = [&["metadata"], &["status"], &["spec", "selector"], &["apiVersion"], &["kind"]];
        if closed.iter().any(|prefix| path.starts_with(prefix)) {
            return Err("cannot be under metadata, status or spec.selector".to_owned());
        }
        let layout = match writes.format.unwrap_or_default() {
            Format::Map => Layout::Map,
            Format::StringList => Layout::StringList,
            Format::TaintList => Layout::TaintList,
            Format::KeyValueList => {
                let key_field = writes.key_field.clone().unwrap_or_else(|| "key".to_owned());
                let value_field = writes.value_field.clone().unwrap_or_else(|| "value".to_owned());
                if key_field == value_field {
                    return Err("needs a keyField and a valueField that differ".to_owned());
                }
                Layout::KeyValueList { key_field, value_field }
            }
        };
        let template = innermost_template(&path);
        Ok(Self {
            layout,
            when_empty: writes.when_empty.unwrap_or_default(),
            needs_approval: writes.rollout.map_or(template.is_some(), |rollout| rollout == Rollout::OnApproval),
            in_pod_template: template.is_some(),
            workload_selector: template
                .filter(|_| path.ends_with(&["metadata", "labels"]))
                .map(|depth| path.prefix(depth).child("selector")),
            path,
        })
    }

    pub fn is_metadata(&self) -> bool {
        self.path.starts_with(&["metadata"])
    }

    pub fn is_of_annotations(&self) -> bool {
        self.path.ends_with(&["metadata", "annotations"])
    }

    /// Why the entry cannot be written here, if that can be told without the target.
    pub fn check(&self, key: &str, value: &str) -> Result<(), &'static str> {
        if is_off_limits(key) {
            Err("this key is never written by a rule")
        } else if self.path.ends_with(&["metadata", "labels"]) || self.path.ends_with(&["nodeSelector"]) {
            syntax::label_key(key).and(syntax::label_value(value))
        } else if self.is_of_annotations() {
            syntax::annotation_key(key)
        } else if key.is_empty() {
            Err("a key cannot be empty")
        } else if self.layout == Layout::StringList && key.contains('=') {
            Err("a key in a StringList cannot contain =")
        } else if self.layout == Layout::TaintList && syntax::split_taint(value).1.is_empty() {
            Err("a taint is written value:effect, such as true:NoSchedule, or :NoSchedule without a value")
        } else {
            Ok(())
        }
    }
}

/// The depth of the last step named like `template`, `jobTemplate` or `podTemplateSpec`.
fn innermost_template(path: &Path) -> Option<usize> {
    let is_template = |key: &str| {
        let key = key.strip_suffix("Spec").unwrap_or(key);
        key == "template" || key.ends_with("Template")
    };
    let around = path.keys().take(path.steps().len().saturating_sub(1));
    around.enumerate().filter(|(_, key)| is_template(key)).map(|(depth, _)| depth).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(path: &str) -> Result<Destination, String> {
        Destination::field(&Writes { path: path.to_owned(), ..Writes::default() })
    }

    #[test]
    fn a_pod_template_needs_approval_and_its_labels_know_their_selector() {
        for (path, needs_approval, selector) in [
            ("spec.tags", false, None),
            ("spec.template.metadata.labels", true, Some("spec.selector")),
            ("spec.template.metadata.annotations", true, None),
            ("spec.template.spec.nodeSelector", true, None),
            ("spec.jobTemplate.spec.template.metadata.labels", true, Some("spec.jobTemplate.spec.selector")),
            ("spec.podTemplateSpec.metadata.labels", true, Some("spec.selector")),
        ] {
            let destination = field(path).unwrap();
            assert_eq!(destination.needs_approval, needs_approval, "{path}");
            assert_eq!(destination.workload_selector.map(|path| path.to_string()).as_deref(), selector, "{path}");
        }
    }

    #[test]
    fn closed_paths_are_refused_in_any_spelling() {
        for path in ["metadata.labels", "['status'].x", "spec['selector'].matchLabels", "spec.a[0].b"] {
            assert!(field(path).is_err(), "{path}");
        }
    }
}
