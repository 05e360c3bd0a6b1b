//! Finds the paths that an expression reads, by following where each object can flow.

use std::collections::BTreeSet;

use super::{
    error::{Refusal, refuse},
    function::Function,
    tree::{Kind, Macro, Node, Variable},
};
use crate::object::{Path, Step};

const MAX_PATHS: usize = 128;
const MAX_STEPS: usize = 32;
/// Over all nodes. Nested choices double the places at each level.
const MAX_PLACES: usize = 8192;

/// A part of an object that a value may be, inside `lists` levels of lists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    variable: Variable,
    steps: Vec<Step>,
    lists: usize,
}

type Places = Vec<Place>;

impl Place {
    /// The keys after `metadata`, if the place is there.
    fn in_metadata(&self) -> Option<&[Step]> {
        self.steps.split_first().filter(|(first, _)| is_key(first, "metadata")).map(|(_, rest)| rest)
    }

    fn is_whole(&self) -> bool {
        self.steps.is_empty() || self.in_metadata().is_some_and(<[_]>::is_empty)
    }

    /// An object and its metadata are known to be there without a read.
    fn is_surely_there(&self) -> bool {
        self.lists > 0 || self.is_whole()
    }

    fn is_metadata_map(&self) -> bool {
        matches!(self.in_metadata(), Some([map]) if is_key(map, "labels") || is_key(map, "annotations"))
    }

    fn path(&self) -> Option<Path> {
        let mut text = String::new();
        for step in &self.steps {
            match step {
                Step::Key(key) => Path::push_key(&mut text, key),
                Step::Index(index) => text.extend(["[", &index.to_string(), "]"]),
                Step::Any => return None,
            }
        }
        text.parse().ok().filter(|path: &Path| path.steps() == self.steps)
    }
}

fn is_key(step: &Step, name: &str) -> bool {
    step.key().is_some_and(|key| &**key == name)
}

/// `null`, or `optional.none()`.
fn is_nothing(node: &Node) -> bool {
    matches!(node.kind, Kind::Null | Kind::Optional) && node.operands.is_empty()
}

#[derive(Default)]
struct Reader {
    reads: BTreeSet<(Variable, Path)>,
    locals: Vec<Places>,
    visited: usize,
    /// The fields that were put in a list.
    listed: BTreeSet<Place>,
}

pub fn reads(root: &Node) -> Result<Vec<(Variable, Path)>, Refusal> {
    let mut reader = Reader::default();
    reader.consume(root)?;
    // A list has no value if an element is missing, even one that nothing looks at.
    for place in std::mem::take(&mut reader.listed) {
        let mut reads = reader.reads.iter();
        if !reads.any(|(variable, path)| *variable == place.variable && path.steps().starts_with(&place.steps)) {
            reader.read(root.at, &place)?;
        }
    }
    Ok(reader.reads.into_iter().collect())
}

fn too_many<T>(at: usize) -> Result<T, Refusal> {
    refuse(at, format!("the expression passes the limit of {MAX_PATHS} paths of {MAX_STEPS} steps"))
}

impl Reader {
    fn read(&mut self, at: usize, place: &Place) -> Result<(), Refusal> {
        if place.is_whole() {
            let name = if place.variable == Variable::Sources { "sources[0]" } else { place.variable.name() };
            let what = if place.steps.is_empty() { "an object" } else { "metadata" };
            return refuse(at, format!("{what} cannot be read as a whole: name a field, such as {name}.metadata.name"));
        }
        let Some(path) = place.path() else { return refuse(at, "this cannot be written as a path: name a field") };
        self.reads.insert((place.variable, path));
        if self.reads.len() > MAX_PATHS { too_many(at) } else { Ok(()) }
    }

    /// Reads the places that `passes` does not hold for, and returns the others.
    fn keep(&mut self, node: &Node, passes: impl Fn(&Place) -> bool) -> Result<Places, Refusal> {
        let places = self.visit(node)?;
        self.keep_among(node.at, places, passes)
    }

    fn keep_among(&mut self, at: usize, places: Places, passes: impl Fn(&Place) -> bool) -> Result<Places, Refusal> {
        let (kept, read): (Places, Places) = places.into_iter().partition(passes);
        read.iter().try_for_each(|place| self.read(at, place))?;
        Ok(kept)
    }

    fn consume(&mut self, node: &Node) -> Result<(), Refusal> {
        self.keep(node, |_| false).map(drop)
    }

    fn consume_all(&mut self, nodes: &[Node]) -> Result<Places, Refusal> {
        nodes.iter().try_for_each(|node| self.consume(node)).map(|()| Places::new())
    }

    /// For a test of whether there is a value.
    fn probe(&mut self, node: &Node) -> Result<Places, Refusal> {
        self.keep(node, Place::is_surely_there)
    }

    fn in_list(&mut self, places: Places) -> Places {
        self.listed.extend(places.iter().filter(|place| !place.is_whole()).cloned());
        places.into_iter().map(|place| Place { lists: place.lists + 1, ..place }).collect()
    }

    fn list(&mut self, node: &Node) -> Result<Places, Refusal> {
        self.keep(node, |place| place.lists > 0)
    }

    fn elements(&mut self, node: &Node) -> Result<Places, Refusal> {
        Ok(self.list(node)?.into_iter().map(|place| Place { lists: place.lists - 1, ..place }).collect())
    }

    fn visit(&mut self, node: &Node) -> Result<Places, Refusal> {
        let mut places = self.places(node)?;
        places.sort();
        places.dedup();
        self.visited += places.len();
        if self.visited > MAX_PLACES || places.iter().any(|place| place.steps.len() > MAX_STEPS) {
            return too_many(node.at);
        }
        Ok(places)
    }

    fn places(&mut self, node: &Node) -> Result<Places, Refusal> {
        Ok(match (&node.kind, node.operands.as_slice()) {
            (Kind::Variable(Variable::Key | Variable::Value), _) => Places::new(),
            (&Kind::Variable(variable), _) => {
                vec![Place { variable, steps: Vec::new(), lists: usize::from(variable == Variable::Sources) }]
            }
            (Kind::Local(index), _) => self.locals.get(*index).cloned().unwrap_or_default(),
            (Kind::List, items) => {
                let places = items.iter().map(|item| self.visit(item)).collect::<Result<Vec<_>, _>>()?;
                self.in_list(places.concat())
            }
            (Kind::Index | Kind::OptionalIndex, [container, key]) => self.index(container, key)?,
            (Kind::Has, [container, key]) => {
                let places = self.index(container, key)?;
                self.keep_among(node.at, places, Place::is_surely_there).map(|_| Places::new())?
            }
            (Kind::Optional, [operand]) => self.visit(operand)?,
            (Kind::IfPresent, [operand]) => self.probe(operand)?,
            (Kind::HasValue, [operand]) => self.probe(operand).map(|_| Places::new())?,
            (Kind::OrValue | Kind::Or, [operand, other]) => [self.probe(operand)?, self.visit(other)?].concat(),
            (Kind::Conditional, [condition, then, otherwise]) => {
                self.consume(condition)?;
                [self.visit(then)?, self.visit(otherwise)?].concat()
            }
            (Kind::Bind | Kind::OptMap(_), [value, body]) => {
                let places = if matches!(node.kind, Kind::Bind) { self.visit(value)? } else { self.probe(value)? };
                self.locals.push(places);
                let places = self.visit(body)?;
                self.locals.pop();
                places
            }
            (&Kind::Macro(kind, variables), [range, filter @ .., body]) => {
                self.comprehension(kind, variables, range, filter, body)?
            }
            (Kind::Call(function), operands) => self.call(*function, operands)?,
            (_, operands) => self.consume_all(operands)?,
        })
    }

    fn index(&mut self, container: &Node, key: &Node) -> Result<Places, Refusal> {
        self.consume(key)?;
        let Some(step) = key.step() else { return self.elements(container) };
        let mut places = self.visit(container)?;
        for place in &mut places {
            match place.lists {
                0 => place.steps.push(step.clone()),
                _ => place.lists -= 1,
            }
        }
        Ok(places)
    }

    fn comprehension(
        &mut self,
        kind: Macro,
        variables: usize,
        range: &Node,
        filter: &[Node],
        body: &Node,
    ) -> Result<Places, Refusal> {
        let elements = self.elements(range)?;
        let outer = self.locals.len();
        self.locals.resize(outer + variables - 1, Places::new());
        self.locals.push(elements.clone());
        self.consume_all(filter)?;
        let places = match kind {
            Macro::Map => self.visit(body)?,
            Macro::Filter | Macro::SortBy => self.consume(body).map(|()| elements)?,
            _ => self.consume(body).map(|()| Places::new())?,
        };
        self.locals.truncate(outer);
        Ok(self.in_list(places))
    }

    fn call(&mut self, function: Function, operands: &[Node]) -> Result<Places, Refusal> {
        use Function as F;
        match (function, operands) {
            (F::Size, [list]) => self.list(list).map(|_| Places::new()),
            (F::Value, [operand]) => self.probe(operand),
            (F::First | F::Last, [list]) => self.elements(list),
            (F::Slice | F::Reverse, [list, rest @ ..]) => self.consume_all(rest).and_then(|_| self.list(list)),
            (F::Add, [left, right]) => Ok([self.list(left)?, self.list(right)?].concat()),
            (F::Equal | F::NotEqual, [nothing, other] | [other, nothing]) if is_nothing(nothing) => {
                self.probe(other).map(|_| Places::new())
            }
            // Any other field could be a list, whose elements `in` has to see.
            (F::In, [key, map]) if let Some(step) = key.step() => {
                for mut place in self.keep(map, |place| place.lists == 0 && place.is_metadata_map())? {
                    place.steps.push(step.clone());
                    self.read(key.at, &place)?;
                }
                Ok(Places::new())
            }
            _ => self.consume_all(operands),
        }
    }
}
