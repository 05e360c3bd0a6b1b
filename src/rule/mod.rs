//! A spec, parsed once into a [`Rule`] that cannot be invalid.
//!
//! A rule has [`Scope`]s, which say which objects are its source and targets, a [`Pairing`] between the two, and a
//! [`Mapping`] for each [`Destination`] that it writes on a target.

mod admission;
pub mod builtin;
mod destination;
mod fleet;
mod formula;
mod id;
mod installation;
mod inventory;
mod keys;
mod limits;
mod mapping;
mod pairs;
mod parse;
mod pattern;
mod probe;
mod readable;
mod retired;
mod scope;
mod secret_key;
mod selector;
pub mod syntax;
mod system;

use std::time::Duration;

pub use admission::Admission;
pub use destination::{Destination, Layout};
pub use fleet::Fleet;
pub use formula::{Evaluations, Formula, Yields};
pub use id::RuleId;
pub use installation::{Installation, TenantMemory};
pub use inventory::{Inventory, Written};
pub use keys::{Choice, Keys};
pub use limits::{ByLoss, Limit, Limits, LossKind};
pub use mapping::{Context, Entry, Footprint, MAX_KEYS, Mapping, Origin, TOO_MANY_KEYS};
pub use pairs::Pairs;
pub use parse::InvalidSpec;
pub use pattern::Pattern;
pub use probe::{Probe, Remarks};
pub use scope::{Kind, Location, Scope, Tenant};
pub use secret_key::SecretKey;
pub use selector::{Selector, Term};
pub use system::SystemKeys;

use crate::{
    api::{ConflictPolicy, DeletionPolicy, MissingSourcePolicy, Writes},
    expression::Variable,
    object::{Path, Str},
};

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent options, not states")]
pub struct Rule {
    pub id: RuleId,
    pub tenant: Option<Tenant>,
    pub priority: i32,
    pub conflict_policy: ConflictPolicy,
    /// Patterns of field managers.
    pub adopt: Vec<Pattern>,
    pub removal_delay: Duration,
    pub limits: Limits,
    /// Of what the rule selects and writes. An edit that leaves it the same changes only policies.
    pub spec_digest: u64,
    pub missing_source_policy: MissingSourcePolicy,
    pub admission: Admission,
    pub deletion_policy: DeletionPolicy,
    pub suspend: bool,
    pub dry_run: bool,
    pub source: Option<Scope>,
    pub pairing: Pairing,
    /// A target takes the keys of all its candidates.
    pub merges: bool,
    pub targets: Vec<Scope>,
    pub mappings: Vec<Mapping>,
    /// The change log has the old and new values of its writes.
    pub logs_values: bool,
    /// The memory that its expressions take.
    pub compiled_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The rule needs no source.
    Nothing,
    /// The object named by `source.name`.
    Named,
    Name,
    Namespace,
    Owner {
        via: Vec<Kind>,
    },
    Selector,
    Fields(Pairs),
    Itself,
    All,
}

impl Rule {
    /// None for a kind that the rule no longer targets: they were not written for it, nor checked against it.
    pub fn mappings_for(&self, kind: &Kind) -> &[Mapping] {
        if self.targets.iter().any(|scope| scope.location.kind.name == kind.name) { &self.mappings } else { &[] }
    }

    /// What it may write, as its inventory has it.
    pub fn writes(&self) -> impl Iterator<Item = &Writes> {
        self.mappings.iter().map(|mapping| &mapping.footprint.stored)
    }

    /// The paths that its mappings and the source's `where` read on a source.
    pub fn source_paths(&self) -> impl Iterator<Item = &Path> {
        self.mappings.iter().flat_map(Mapping::reads).chain(self.expression_source_paths())
    }

    pub fn expression_source_paths(&self) -> impl Iterator<Item = &Path> {
        let formulas =
            self.mappings.iter().flat_map(Mapping::formulas).chain(self.source.iter().flat_map(|it| &it.condition));
        formulas.flat_map(|formula| formula.paths(&[Variable::Source, Variable::Sources, Variable::Object]))
    }

    /// `scopes` are some of its `targets`.
    pub fn expression_target_paths<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = &'a Path> {
        let formulas =
            self.mappings.iter().flat_map(Mapping::formulas).chain(scopes.iter().flat_map(|it| &it.condition));
        formulas.flat_map(|formula| formula.paths(&[Variable::Target, Variable::Object]))
    }

    /// All that decides what it does to a target, and is read on that same object.
    fn reads_of_targets(&self) -> Vec<Path> {
        let terms = self.targets.iter().flat_map(|scope| scope.selector.terms());
        let mut paths: Vec<_> = terms.map(|term| Path::labels().child(&term.key)).collect();
        paths.extend(self.expression_target_paths(&self.targets).cloned());
        match &self.pairing {
            Pairing::Fields(pairs) => paths.extend(pairs.target().cloned()),
            Pairing::Itself => paths.extend(self.retired_reads_of_source()),
            _ => {}
        }
        paths
    }

    /// The keys of `remove` that it would read on an object that is its source too.
    pub fn retired_reads_of_source(&self) -> impl Iterator<Item = Path> {
        let retired =
            self.mappings.iter().flat_map(|it| it.retired.iter().map(|key| (&it.footprint.destination.path, key)));
        let is_read = |(map, key): &(&Path, &Str)| {
            let path = map.child(key);
            let takes = |it: &Mapping| {
                (it.from == **map && it.footprint.keys.passes_over(key).is_none())
                    || it.set_from.values().any(|it| *it == path)
            };
            self.mappings.iter().any(takes)
                || self.expression_source_paths().any(|read| read.contains(&path))
                || (*map == Path::labels() && self.source.iter().any(|source| source.selector.uses(key)))
        };
        retired.filter(is_read).map(|(map, key)| map.child(key))
    }

    pub fn retires_keys(&self) -> bool {
        self.mappings.iter().any(|mapping| !mapping.retired.is_empty())
    }

    /// The paths that it reads on the Secrets of its sources' clusters and of its targets', without `$cluster`.
    pub fn secret_paths(&self) -> [Vec<Path>; 2] {
        let pairs = if let Pairing::Fields(pairs) = &self.pairing { pairs.all.as_slice() } else { &[] };
        let mut of_sources: Vec<_> =
            self.source_paths().chain(pairs.iter().map(|(source, _)| source)).filter_map(Path::on_secret).collect();
        let mut of_targets: Vec<_> = pairs.iter().filter_map(|(_, target)| target.on_secret()).collect();
        if self.pairing == Pairing::Itself {
            of_targets.append(&mut of_sources);
        }
        [of_sources, of_targets]
    }

    /// If so, two Secrets that lead to one target may give it different keys.
    pub fn reads_secret_of_targets(&self) -> bool {
        let [_, of_targets] = self.secret_paths();
        !of_targets.is_empty()
    }

    pub fn adopts(&self, manager: &str) -> bool {
        self.adopt.iter().any(|pattern| pattern.matches(manager))
    }

    /// Whether it leaves another value in place without a report.
    pub fn yields(&self) -> bool {
        matches!(self.conflict_policy, ConflictPolicy::Yield | ConflictPolicy::TargetWins)
    }

    /// Whether a Pod gets its source when it is bound to a Node.
    pub fn pairs_by_node(&self) -> bool {
        matches!(&self.pairing, Pairing::Fields(pairs) if pairs.target().any(|path| path.text() == "spec.nodeName"))
    }

    /// The higher rank wins a disputed key.
    pub fn rank(&self) -> (bool, i32) {
        (self.tenant.is_none(), self.priority)
    }
}
