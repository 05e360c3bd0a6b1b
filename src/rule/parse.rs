//! Checks a spec, including what the CRD already refuses: a rule may come from a file, or predate a check.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use super::{
    Admission, Fleet, Footprint, Formula, Installation, Kind, Limit, Limits, Location, Mapping, Pairing, Pairs,
    Pattern, Rule, RuleId, Scope, SecretKey, Selector, Tenant,
    readable::{check_path, check_request_path, check_target_path, is_core, is_secret_data},
    retired::check_retired,
};
use crate::{
    api::{self, ConflictPolicy, Format, MatchBy, Multiple, Operation, RuleObject, Spec, Writes},
    expression::{Expression, Variable},
    object::{Path, Str, intern, record},
};

const MAX_REMOVAL_DELAY: Duration = Duration::from_hours(8760);
const MAX_COMPILED_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {why}")]
pub struct InvalidSpec {
    /// A path from the top of the rule, such as `spec.targets[0].namespace`.
    pub field: String,
    pub why: String,
}

fn invalid(field: impl Into<String>, why: impl std::fmt::Display) -> InvalidSpec {
    InvalidSpec { field: field.into(), why: why.to_string() }
}

fn ensure(holds: bool, field: impl Into<String>, why: &str) -> Result<(), InvalidSpec> {
    if holds { Ok(()) } else { Err(invalid(field, why)) }
}

fn parse_delay(text: &str) -> Option<Duration> {
    let delay = text.parse::<kube::core::Duration>().ok().filter(|delay| !delay.is_negative())?;
    Some(delay.into()).filter(|delay| *delay <= MAX_REMOVAL_DELAY)
}

impl Rule {
    pub fn parse(object: &RuleObject, installation: &Installation) -> Result<Self, InvalidSpec> {
        Self::parse_with(object, installation, true)
    }

    /// Enough to tell which keys the rule may write, and where. None of its expressions has a value.
    pub fn outline(object: &RuleObject, installation: &Installation) -> Result<Self, InvalidSpec> {
        Self::parse_with(object, installation, false)
    }

    fn parse_with(object: &RuleObject, installation: &Installation, compiles: bool) -> Result<Self, InvalidSpec> {
        let spec = object.spec.as_ref().map_err(|why| invalid("spec", why))?;
        let mut rule = Self::without_targets(object);
        let is_duration = parse_delay(&spec.removal_delay).is_some();
        ensure(is_duration, "spec.removalDelay", "must be a duration such as 10s or 5m, from 0s to 8760h")?;
        for (field, limit) in spec.limits.iter().flat_map(|it| [("removals", &it.removals), ("changes", &it.changes)]) {
            let is_valid = limit.as_ref().is_none_or(|limit| Limit::parse(limit).is_some());
            ensure(
                is_valid,
                format!("spec.limits.{field}"),
                "must be a number of targets, a percentage up to 100%, or unlimited",
            )?;
        }
        let may_name_account = rule.tenant.is_some() || spec.service_account_name.is_none();
        ensure(may_name_account, "spec.serviceAccountName", "only a SyncRule can have it")?;

        let parser = Parser {
            spec,
            installation,
            tenant: rule.tenant.as_ref(),
            compiles,
            formulas: Cell::new(0),
            compiled_bytes: Cell::new(0),
        };
        let source = spec.source.as_ref().map(|source| parser.source(source)).transpose()?;
        let targets = spec.targets.iter().enumerate();
        let targets = targets.map(|(index, target)| parser.scope(target, &format!("spec.targets[{index}]")));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        ensure(!targets.is_empty(), "spec.targets", "needs at least one entry")?;
        let admission = Admission::read(spec.admission.as_ref());
        ensure(
            rule.tenant.is_none() || spec.admission.is_none(),
            "spec.admission",
            "only a ClusterSyncRule can have it",
        )?;
        let is_local = targets.iter().any(|target| target.location.cluster.is_none());
        ensure(is_local || !admission.is_asked(), "spec.admission", "needs a target in the operator's own cluster")?;
        let (pairing, mappings) = (parser.pairing()?, parser.mappings()?);
        let has_input = pairing != Pairing::Nothing || mappings.iter().all(|mapping| mapping.reads().next().is_none());
        ensure(
            has_input,
            "spec.source",
            "is needed, unless match.by is Self or the rule only has set, compute and defaults",
        )?;
        let multiple = spec.pairing.as_ref().and_then(|pairing| pairing.multiple);
        let fits = pairing != Pairing::All || multiple != Some(Multiple::Refuse);
        ensure(fits, "spec.match.multiple", "cannot be Refuse when match.by is All")?;
        rule.logs_values = installation.logs_values;
        rule.compiled_bytes = parser.compiled_bytes.get();
        rule.merges = pairing == Pairing::All || multiple == Some(Multiple::Merge);
        (rule.source, rule.targets, rule.pairing, rule.mappings) = (source, targets, pairing, mappings);
        for mapping in &rule.mappings {
            let at =
                format!("spec.{}.remove", mapping.footprint.destination.path.keys().next_back().unwrap_or_default());
            check_retired(&rule.reads_of_targets(), mapping).map_err(|why| invalid(at, why))?;
        }
        if rule.tenant.is_none() && !spec.suspend && !spec.dry_run {
            rule.admission = admission;
        }
        Ok(rule)
    }

    /// The rule's identity and policies alone. That is enough to clean up after a rule whose spec is invalid.
    pub fn without_targets(object: &RuleObject) -> Self {
        // Nothing is known of an undecodable spec, so it must not write.
        let undecodable = Spec { suspend: true, ..Spec::default() };
        let spec = object.spec.as_ref().unwrap_or(&undecodable);
        let account = spec.service_account_name.as_deref().unwrap_or(api::DEFAULT_SERVICE_ACCOUNT);
        let removal_delay = parse_delay(&spec.removal_delay).or_else(|| parse_delay(api::DEFAULT_REMOVAL_DELAY));
        let selection = (&spec.source, &spec.targets, &spec.pairing, &spec.labels, &spec.annotations, &spec.fields);
        Self {
            id: RuleId::of(object),
            tenant: object.namespace().map(|namespace| Tenant { namespace: namespace.into(), account: account.into() }),
            priority: spec.priority,
            conflict_policy: spec.conflict_policy,
            adopt: spec.adopt.iter().flatten().map(Pattern::new).collect(),
            merges: false,
            removal_delay: removal_delay.unwrap_or_default(),
            limits: Limits::read(spec.limits.as_ref()),
            spec_digest: record::digest(&serde_json::to_string(&selection).unwrap_or_default()),
            missing_source_policy: spec.missing_source_policy.unwrap_or_default(),
            admission: Admission::Off,
            deletion_policy: spec.deletion_policy,
            suspend: spec.suspend,
            dry_run: spec.dry_run,
            source: None,
            pairing: Pairing::Nothing,
            targets: Vec::new(),
            mappings: Vec::new(),
            logs_values: false,
            compiled_bytes: 0,
        }
    }
}

struct Parser<'a> {
    spec: &'a Spec,
    installation: &'a Installation,
    tenant: Option<&'a Tenant>,
    compiles: bool,
    /// How many there are so far, and the memory that they take.
    formulas: Cell<u32>,
    compiled_bytes: Cell<usize>,
}

impl Parser<'_> {
    fn scope(&self, objects: &api::Objects, at: &str) -> Result<Scope, InvalidSpec> {
        if let Some(tenant) = self.tenant {
            let not_for_tenants = "a SyncRule cannot have it";
            ensure(objects.kube_config.is_none(), format!("{at}.kubeConfig"), not_for_tenants)?;
            ensure(objects.namespace_selector.is_none(), format!("{at}.namespaceSelector"), not_for_tenants)?;
            let at_home = objects.namespace.as_ref().is_none_or(|namespace| *namespace == tenant.namespace);
            ensure(at_home, format!("{at}.namespace"), "a SyncRule works only in its own namespace")?;
        }
        let selector = |selector: &Option<api::LabelSelector>, field| {
            selector.as_ref().map(Selector::parse).transpose().map_err(|why| invalid(format!("{at}.{field}"), why))
        };
        let (cluster, fleet) = match objects.kube_config.as_ref().map(|it| (&it.secret_ref, &it.secret_selector)) {
            None => (None, None),
            Some((Some(secret), None)) => (Some(SecretKey::new(secret, self.installation)), None),
            Some((None, Some(secrets))) => {
                let is_narrowed = secrets.name.is_some() || secrets.selector.is_some();
                ensure(is_narrowed, format!("{at}.kubeConfig.secretSelector"), "needs name, selector or both")?;
                let fleet = Fleet {
                    namespace: secrets.namespace.as_ref().unwrap_or(&self.installation.namespace).clone(),
                    key: secrets.key.clone(),
                    name: Pattern::new(secrets.name.as_deref().unwrap_or("*")),
                    selector: selector(&secrets.selector, "kubeConfig.secretSelector.selector")?.unwrap_or_default(),
                };
                (Some(fleet.cluster(fleet.name.as_str())), Some(fleet))
            }
            Some(_) => return Err(invalid(format!("{at}.kubeConfig"), "needs either secretRef or secretSelector")),
        };
        Ok(Scope {
            fleet,
            location: Location {
                cluster,
                kind: Kind::new(&objects.api_version, &objects.kind),
                namespace: self.tenant.map(|tenant| &tenant.namespace).or(objects.namespace.as_ref()).cloned(),
            },
            name: objects.name.clone(),
            selector: selector(&objects.selector, "selector")?.unwrap_or_default(),
            namespace_selector: selector(&objects.namespace_selector, "namespaceSelector")?,
            condition: (objects.condition.as_ref())
                .map(|text| self.formula(text, &format!("{at}.where"), &[Variable::Object], Some(objects)))
                .transpose()?,
        })
    }

    /// `objects` is what a `where` is about.
    fn formula(
        &self,
        text: &api::ExpressionText,
        at: &str,
        variables: &[Variable],
        objects: Option<&api::Objects>,
    ) -> Result<Formula, InvalidSpec> {
        let number = self.formulas.replace(self.formulas.get() + 1);
        ensure(number < Formula::MOST, at, &format!("passes the limit of {} expressions in a rule", Formula::MOST))?;
        let text = if self.compiles { &text.0 } else { "null" };
        let expression = Expression::compile(text, variables).map_err(|why| invalid(at, why))?;
        self.compiled_bytes.set(self.compiled_bytes.get() + expression.bytes());
        let fits = self.compiled_bytes.get() <= MAX_COMPILED_BYTES;
        ensure(fits, at, "passes the limit of 4 MiB for all the expressions of a rule, when compiled")?;
        let is_source = objects.zip(self.spec.source.as_ref()).is_some_and(|(a, b)| std::ptr::eq(a, b));
        for (variable, path) in expression.reads() {
            let checked = match variable {
                _ if path.on_secret().is_some() => Err("cannot be read by an expression"),
                Variable::Request => check_request_path(path),
                Variable::Target => check_target_path(path, &self.spec.targets),
                Variable::Object if !is_source => {
                    check_target_path(path, objects.map(std::slice::from_ref).unwrap_or_default())
                }
                _ => self.check_source_path(path),
            };
            checked.map_err(|why| invalid(at, format!("reads {path}: {why}")))?;
        }
        let reads_request = expression.uses(Variable::Request);
        let on_create = self.spec.admission.as_ref().is_some_and(|it| it.operations.contains(&Operation::Create));
        ensure(on_create || !reads_request, at, "reads request, which takes spec.admission with the operation Create")?;
        let may_be_overridden = reads_request && self.spec.conflict_policy == ConflictPolicy::TargetWins;
        ensure(!may_be_overridden, at, "reads request, so conflictPolicy cannot be TargetWins")?;
        Ok(Formula { expression, field: format!("{at:.400}").into(), number, reads_request })
    }

    fn source(&self, objects: &api::Objects) -> Result<Scope, InvalidSpec> {
        let mut scope = self.scope(objects, "spec.source")?;
        if let Some(tenant) = self.tenant.filter(|_| is_core(objects, "Namespace")) {
            let is_own = scope.name.as_ref().is_none_or(|name| *name == tenant.namespace);
            ensure(is_own, "spec.source.name", "a SyncRule can read only its own Namespace")?;
            (scope.name, scope.location.namespace) = (Some(tenant.namespace.clone()), None);
        }
        Ok(scope)
    }

    fn pairing(&self) -> Result<Pairing, InvalidSpec> {
        let source = self.spec.source.as_ref();
        let Some(api::Match { by, via, fields, .. }) = &self.spec.pairing else {
            let is_named = source.is_none_or(|source| source.name.is_some());
            ensure(is_named, "spec.source.name", "is needed when match is left out")?;
            return Ok(if source.is_some() { Pairing::Named } else { Pairing::Nothing });
        };
        let (via, fields) = (via.as_deref().unwrap_or_default(), fields.as_deref().unwrap_or_default());
        let fits = source.is_none() == (*by == MatchBy::Itself);
        ensure(fits, "spec.source", "must be left out when match.by is Self, and is needed otherwise")?;
        let fits = fields.is_empty() != (*by == MatchBy::Fields);
        ensure(fits, "spec.match.fields", "is needed when match.by is Fields, and not allowed otherwise")?;
        ensure(via.is_empty() || *by == MatchBy::Owner, "spec.match.via", "is only for match.by: Owner")?;
        Ok(match by {
            MatchBy::Name => Pairing::Name,
            MatchBy::All => Pairing::All,
            MatchBy::Itself => Pairing::Itself,
            MatchBy::Selector => Pairing::Selector,
            MatchBy::Owner => {
                Pairing::Owner { via: via.iter().map(|kind| Kind::new(&kind.api_version, &kind.kind)).collect() }
            }
            MatchBy::Namespace => {
                let is_namespace = source.is_some_and(|source| is_core(source, "Namespace"));
                ensure(is_namespace, "spec.source", "must be v1 Namespace when match.by is Namespace")?;
                Pairing::Namespace
            }
            MatchBy::Fields => {
                let pairs = fields.iter().enumerate().map(|(index, pair)| {
                    let at = |side| format!("spec.match.fields[{index}].{side}");
                    let source = parse_path(&pair.source.0, &at("source"), |path| self.check_source_path(path))?;
                    Ok((
                        source,
                        parse_path(&pair.target.0, &at("target"), |path| check_path(path, &self.spec.targets))?,
                    ))
                });
                Pairing::Fields(Pairs::new(pairs.collect::<Result<_, _>>()?))
            }
        })
    }

    /// The path of one value or map.
    fn source_path(&self, text: &str, at: &str) -> Result<Path, InvalidSpec> {
        let path = parse_path(text, at, |path| self.check_source_path(path))?;
        ensure(!path.has_wildcard(), at, "cannot have [*], which is only for match.fields")?;
        Ok(path)
    }

    fn check_source_path(&self, path: &Path) -> Result<(), &'static str> {
        let Some(source) = &self.spec.source else { return check_target_path(path, &self.spec.targets) };
        // The operator reads the Namespace on the tenant's behalf, so no RBAC stands in the way here.
        if self.tenant.is_some() && is_core(source, "Namespace") && !path.starts_with(&["metadata"]) {
            return Err("a SyncRule can read only its Namespace's metadata");
        }
        check_path(path, std::slice::from_ref(source))
    }

    fn mappings(&self) -> Result<Vec<Mapping>, InvalidSpec> {
        let mut mappings = Vec::new();
        let metadata = [
            (&self.spec.labels, Path::labels(), "spec.labels"),
            (&self.spec.annotations, Path::annotations(), "spec.annotations"),
        ];
        for (mapping, path, at) in metadata {
            if let Some(mapping) = mapping {
                mappings.push(self.mapping(
                    mapping,
                    Writes { path: path.to_string(), ..Writes::default() },
                    path,
                    at,
                )?);
            }
        }
        for (index, field) in self.spec.fields.iter().flatten().enumerate() {
            let (at, to) = (format!("spec.fields[{index}]"), format!("spec.fields[{index}].to"));
            let path = field.to.0.parse::<Path>().map_err(|why| invalid(&to, why))?;
            ensure(!path.starts_with(&["metadata"]), &to, "cannot be under metadata, status or spec.selector")?;
            let writes_secret =
                is_secret_data(&path) && self.spec.targets.iter().any(|target| is_core(target, "Secret"));
            ensure(!writes_secret, &to, "cannot write a Secret's data or stringData")?;
            let mut earlier = mappings.iter().map(|mapping| &mapping.footprint.destination.path);
            ensure(
                !earlier.any(|other| other.contains(&path) || path.contains(other)),
                &to,
                "overlaps an earlier entry",
            )?;
            ensure(field.mapping.remove.is_none(), format!("{at}.remove"), "is only for labels and annotations")?;
            let is_of_taints = path.text() == "spec.taints" && self.spec.targets.iter().any(|it| is_core(it, "Node"));
            let fits = !is_of_taints || field.format == Format::TaintList;
            ensure(fits, format!("{at}.format"), "a Node's taint needs an effect, so this must be TaintList")?;
            let writes = Writes {
                path: path.to_string(),
                format: Some(field.format),
                key_field: field.key_field.clone(),
                value_field: field.value_field.clone(),
                when_empty: Some(field.when_empty),
                rollout: field.rollout,
                ..Writes::default()
            };
            mappings.push(self.mapping(&field.mapping, writes, Path::labels(), &at)?);
        }
        let writes = mappings.iter().any(|mapping| {
            mapping.footprint.keys.copies_any()
                || !mapping.footprint.stored.keys.is_empty()
                || !mapping.retired.is_empty()
        });
        ensure(
            writes,
            "spec",
            "the rule writes nothing: labels, annotations or fields needs include, set, setFrom, compute, defaults or remove",
        )?;
        mappings.shrink_to_fit();
        Ok(mappings)
    }

    fn mapping(&self, mapping: &api::Mapping, to: Writes, from: &Path, at: &str) -> Result<Mapping, InvalidSpec> {
        let (set_from, compute) = (mapping.set_from.iter().flatten(), mapping.compute.iter().flatten());
        let (set, defaults) = (mapping.set.iter().flatten(), mapping.defaults.iter().flatten());
        let (transform, named) = (mapping.transform.clone().unwrap_or_default(), set.map(|(key, _)| key));
        let named = named.chain(set_from.clone().map(|(key, _)| key)).chain(compute.clone().map(|(key, _)| key));
        let writes = Writes {
            include: mapping.include.clone().unwrap_or_default(),
            exclude: mapping.exclude.clone().unwrap_or_default(),
            rename: mapping.rename.clone().unwrap_or_default(),
            replace_in_keys: mapping.replace_in_keys.clone().unwrap_or_default(),
            keys: named.chain(defaults.map(|(key, _)| key)).cloned().collect(),
            transforms_keys: transform.key.is_some(),
            ..to
        };
        for (index, api::Rename { from, to }) in writes.rename.iter().enumerate() {
            let (given, used) = (from.matches('*').count(), to.matches('*').count());
            let why = "from can have one *, and to can have one only if from has";
            ensure(given <= 1 && used <= given, format!("{at}.rename[{index}]"), why)?;
        }
        let is_short = |text: &str| text.chars().count() <= api::MAX_REPLACEMENT;
        let fits = writes.replace_in_keys.iter().all(|(old, new)| !old.is_empty() && is_short(old) && is_short(new));
        ensure(fits, format!("{at}.replaceInKeys"), "replaces 1 to 16 characters by at most 16")?;
        let from = match &mapping.from {
            Some(path) => self.source_path(&path.0, &format!("{at}.from"))?,
            None => from.clone(),
        };
        let set_from = set_from
            .map(|(key, path)| Ok((intern(key), self.source_path(&path.0, &format!("{at}.setFrom['{key}']"))?)));
        let variables = [Variable::Target, Variable::Source, Variable::Sources, Variable::Key, Variable::Value];
        let transform_formula = |text: Option<_>, part| {
            text.map(|text| self.formula(&text, &format!("{at}.transform.{part}"), &variables, None)).transpose()
        };
        let compute = compute.map(|(key, text)| {
            let variables = [Variable::Target, Variable::Source, Variable::Sources, Variable::Request];
            Ok((intern(key), self.formula(text, &format!("{at}.compute['{key}']"), &variables, None)?))
        });
        Ok(Mapping {
            transform_key: transform_formula(transform.key, "key")?,
            transform_value: transform_formula(transform.value, "value")?,
            compute: compute.collect::<Result<_, _>>()?,
            defaults: literals(mapping.defaults.as_ref()),
            footprint: Footprint::new(writes, &self.installation.system_keys)
                .map_err(|why| invalid(format!("{at}.to"), why))?,
            from,
            set: literals(mapping.set.as_ref()),
            set_from: set_from.collect::<Result<_, _>>()?,
            retired: mapping.remove.iter().flatten().map(|key| intern(key)).collect(),
            is_reflexive: self.spec.source.is_none(),
        })
    }
}

fn literals(entries: Option<&BTreeMap<String, String>>) -> BTreeMap<Str, Str> {
    entries.into_iter().flatten().map(|(key, value)| (intern(key), intern(value))).collect()
}

fn parse_path(text: &str, at: &str, check: impl Fn(&Path) -> Result<(), &'static str>) -> Result<Path, InvalidSpec> {
    let path = text.parse::<Path>().map_err(|why| invalid(at, why))?;
    check(&path).map_err(|why| invalid(at, why))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refused_field(namespace: Option<&str>, changes: &Value) -> Option<String> {
        let mut spec = json!({
            "source": {"apiVersion": "v1", "kind": "Secret", "name": "a"},
            "targets": [{"apiVersion": "v1", "kind": "Secret"}],
            "labels": {"include": ["*"]},
        });
        for (field, value) in changes.as_object().unwrap() {
            spec[field] = value.clone();
        }
        let object = json!({"metadata": {"name": "r", "namespace": namespace}, "spec": spec}).to_string();
        Rule::parse(&RuleObject::from_json(&object).unwrap(), &Installation::default()).err().map(|error| error.field)
    }

    #[test]
    fn an_invalid_spec_names_its_field() {
        let fields =
            |source, target| json!({"match": {"by": "Fields", "fields": [{"source": source, "target": target}]}});
        let last_applied = "metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']";
        assert_eq!(refused_field(None, &json!({})), None);
        for (changes, field) in [
            (json!({"labels": {"exclude": ["a"]}}), "spec"),
            (json!({"source": null}), "spec.source"),
            (
                json!({"labels": {"include": ["*"], "replaceInKeys": {"a": "b".repeat(17)}}}),
                "spec.labels.replaceInKeys",
            ),
            (json!({"removalDelay": "-1s"}), "spec.removalDelay"),
            (json!({"match": {"by": "Namespace"}}), "spec.source"),
            (json!({"labels": {"from": "['data']", "include": ["*"]}}), "spec.labels.from"),
            (
                json!({"source": null, "match": {"by": "Self"}, "labels": {"setFrom": {"k": "data.k"}}}),
                "spec.labels.setFrom['k']",
            ),
            (json!({"labels": {"setFrom": {"k": last_applied}}}), "spec.labels.setFrom['k']"),
            (json!({"labels": {"setFrom": {"k": "metadata.resourceVersion"}}}), "spec.labels.setFrom['k']"),
            (json!({"fields": [{"to": "['stringData']", "set": {"k": "v"}}]}), "spec.fields[0].to"),
            (json!({"fields": [{"to": "spec.a"}, {"to": "spec['a'].b"}]}), "spec.fields[1].to"),
            (fields("data.k", "metadata.name"), "spec.match.fields[0].source"),
            (fields("metadata.name", "data.k"), "spec.match.fields[0].target"),
        ] {
            assert_eq!(refused_field(None, &changes).as_deref(), Some(field), "{changes}");
        }
    }

    #[test]
    fn a_tenant_is_confined_to_its_namespace() {
        let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "name": name});
        for (changes, field) in [
            (json!({"source": namespace("shop")}), None),
            (json!({"source": namespace("bank")}), Some("spec.source.name")),
            (
                json!({"source": namespace("shop"), "labels": {"setFrom": {"k": "status.phase"}}}),
                Some("spec.labels.setFrom['k']"),
            ),
            (
                json!({"targets": [{"apiVersion": "v1", "kind": "Pod", "namespace": "bank"}]}),
                Some("spec.targets[0].namespace"),
            ),
        ] {
            assert_eq!(refused_field(Some("shop"), &changes).as_deref(), field, "{changes}");
        }
    }
}
