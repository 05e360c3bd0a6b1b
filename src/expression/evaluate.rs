//! Walks the tree.

use std::{collections::BTreeMap, ptr, rc::Rc};

use super::{
    budget::Budget,
    error::{EvalError, HAS_NO_FIELDS, Stop, failed},
    fields::{Fields, UNREAD},
    function::Function,
    load::load,
    operators, optionals,
    tree::{Kind, Node, Variable},
    value::{Evaluated, Key, Value, mismatch},
};
use crate::object::{Snapshot, Step};

/// The values of the variables. One that is absent is `null`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    pub object: Option<&'a Snapshot>,
    pub target: Option<&'a Snapshot>,
    pub source: Option<&'a Snapshot>,
    pub sources: &'a [&'a Snapshot],
    pub key: Option<&'a str>,
    pub value: Option<&'a str>,
    /// The request that creates the target.
    pub request: Option<&'a Snapshot>,
}

pub type Roots = BTreeMap<Variable, Fields>;

pub(super) struct Evaluator<'a> {
    inputs: Inputs<'a>,
    roots: &'a Roots,
    pub budget: Budget,
    locals: Vec<Evaluated<'a>>,
    sources: Option<Value<'a>>,
    /// Lists and maps that were loaded, so that a loop pays for each once.
    loaded: BTreeMap<(*const Snapshot, *const Fields), Value<'a>>,
}

pub fn evaluate<'a>(root: &Node, roots: &'a Roots, inputs: &Inputs<'a>, budget: &mut Budget) -> Evaluated<'a> {
    let mut evaluator = Evaluator {
        inputs: *inputs,
        roots,
        budget: *budget,
        locals: Vec::new(),
        sources: None,
        loaded: BTreeMap::new(),
    };
    let result = evaluator.plain(root);
    *budget = evaluator.budget;
    result
}

/// `||`, `&&`, `exists` and `all`: an operand that is `decisive` outweighs the failures of others, but not a limit.
pub(super) fn decide<'a>(decisive: bool, operands: impl Iterator<Item = Result<bool, Stop>>) -> Evaluated<'a> {
    let mut result = Ok(Value::Bool(!decisive));
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Err(limit @ Stop::Error(EvalError::Limit(_))) => return Err(limit),
            Err(stop) if !matches!(result, Err(Stop::Error(_))) => result = Err(stop),
            _ => {}
        }
    }
    result
}

impl<'a> Evaluator<'a> {
    pub(super) fn value(&mut self, node: &Node) -> Evaluated<'a> {
        self.budget.steps(1)?;
        match (&node.kind, node.operands.as_slice()) {
            (Kind::Bool(value), _) => Ok(Value::Bool(*value)),
            (Kind::Int(number), _) => Ok(Value::Int(*number)),
            (Kind::Double(number), _) => Ok(Value::Double(*number)),
            (Kind::Text(text), _) => Ok(Value::Text(text.clone())),
            (Kind::Variable(variable), _) => self.variable(*variable),
            (Kind::Local(index), _) => self.locals.get(*index).cloned().unwrap_or(Err(Stop::Missing)),
            (Kind::List, items) => self.budget.items(items.len() + 1).and_then(|()| self.list(items)),
            (Kind::Map, entries) => self.map(entries),
            (Kind::Index | Kind::OptionalIndex | Kind::Has, [container, key]) => {
                self.select(&node.kind, container, key)
            }
            (Kind::Optional, []) => Ok(optionals::of(None)),
            (Kind::Optional | Kind::HasValue | Kind::OrValue | Kind::Or | Kind::OptMap(_), [operand, rest @ ..]) => {
                self.optional(&node.kind, operand, rest.first())
            }
            (Kind::Logic(decisive), operands) => decide(*decisive, operands.iter().map(|node| self.truth(node))),
            (Kind::Conditional, [condition, then, otherwise]) => {
                self.truth(condition).and_then(|holds| self.value(if holds { then } else { otherwise }))
            }
            // A failure counts only where the variable is used.
            (Kind::Bind, [value, body]) => match self.value(value) {
                limit @ Err(Stop::Error(EvalError::Limit(_))) => limit,
                value => self.with([value], |this| this.value(body)),
            },
            (&Kind::Macro(kind, variables), [range, filter @ .., body]) => {
                self.comprehension(kind, variables, range, filter.first(), body)
            }
            (Kind::Call(function), operands) => self.call(*function, operands),
            (Kind::Search(function, pattern), operands) => {
                self.values(operands).and_then(|operands| pattern.search(*function, &operands, &mut self.budget))
            }
            _ => Ok(Value::Null),
        }
    }

    pub(super) fn plain(&mut self, node: &Node) -> Evaluated<'a> {
        self.value(node).and_then(optionals::plain)
    }

    fn values(&mut self, nodes: &[Node]) -> Result<Vec<Value<'a>>, Stop> {
        let mut values = Vec::with_capacity(nodes.len());
        for node in nodes {
            values.push(self.plain(node)?);
        }
        Ok(values)
    }

    /// `None` if it is to be left out.
    fn element(&mut self, node: &Node) -> Result<Option<Value<'a>>, Stop> {
        match (&node.kind, node.operands.first()) {
            (Kind::IfPresent, Some(operand)) => optionals::inside(self.value(operand)),
            _ => self.value(node).map(Some),
        }
    }

    fn list(&mut self, items: &[Node]) -> Evaluated<'a> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.extend(self.element(item)?);
        }
        Ok(Value::List(values.into()))
    }

    pub(super) fn truth(&mut self, node: &Node) -> Result<bool, Stop> {
        match self.plain(node)? {
            Value::Bool(value) => Ok(value),
            other => Err(mismatch("a condition", &[other])),
        }
    }

    pub(super) fn with<T>(
        &mut self,
        locals: impl IntoIterator<Item = Evaluated<'a>>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.locals.len();
        self.locals.extend(locals);
        let result = body(self);
        self.locals.truncate(outer);
        result
    }

    fn optional(&mut self, kind: &Kind, operand: &Node, other: Option<&Node>) -> Evaluated<'a> {
        self.budget.items(1)?;
        let evaluated = self.value(operand);
        if let (Kind::Optional, Ok(value)) = (kind, &evaluated) {
            return Ok(optionals::of(Some(value.clone())));
        }
        match (kind, optionals::inside(evaluated)?, other) {
            (Kind::HasValue, value, _) => Ok(Value::Bool(value.is_some())),
            (Kind::OrValue, Some(value), _) => Ok(value),
            (Kind::OrValue, None, Some(other)) => self.value(other),
            (Kind::Or, None, Some(other)) => optionals::inside(self.value(other)).map(optionals::of),
            (Kind::OptMap(is_flat), Some(value), Some(body)) => {
                let result = self.with([Ok(value)], |this| this.value(body));
                if *is_flat { optionals::inside(result) } else { result.map(Some) }.map(optionals::of)
            }
            (_, value, _) => Ok(optionals::of(value)),
        }
    }

    fn variable(&mut self, variable: Variable) -> Evaluated<'a> {
        let fields = self.roots.get(&variable).unwrap_or(&UNREAD);
        let object = |snapshot: Option<&'a Snapshot>| snapshot.map_or(Value::Null, |it| Value::Object(it, fields));
        let mut text = |text: Option<&str>| text.map_or(Ok(Value::Null), |text| Value::text(text, &mut self.budget));
        match variable {
            Variable::Object => Ok(object(self.inputs.object)),
            Variable::Target => Ok(object(self.inputs.target)),
            Variable::Source => Ok(object(self.inputs.source)),
            Variable::Request => Ok(object(self.inputs.request)),
            Variable::Key => text(self.inputs.key),
            Variable::Value => text(self.inputs.value),
            Variable::Sources => {
                let all = self.inputs.sources.iter().map(|snapshot| Value::Object(snapshot, fields));
                Ok(self.sources.get_or_insert_with(|| Value::List(all.collect())).clone())
            }
        }
    }

    fn map(&mut self, entries: &[Node]) -> Evaluated<'a> {
        self.budget.items(entries.len() + 8)?;
        let mut map = BTreeMap::new();
        for [key, value] in entries.as_chunks().0 {
            let key = self.plain(key)?;
            if let Some(value) = self.element(value)? {
                insert(&mut map, key.key(&mut self.budget)?, value)?;
            }
        }
        Ok(Value::Map(Rc::new(map)))
    }

    /// An index, with or without `?`, or `has`. Whatever is selected from an optional is one too.
    fn select(&mut self, kind: &Kind, container: &Node, key: &Node) -> Evaluated<'a> {
        let container = self.value(container);
        let is_optional = matches!(container, Ok(Value::Optional(_))) || matches!(kind, Kind::OptionalIndex);
        let found = match optionals::inside(container)? {
            Some(container) => match self.plain(key).and_then(|key| self.index(&container, &key)) {
                Err(Stop::Missing) => None,
                found => Some(found?),
            },
            None => None,
        };
        match kind {
            Kind::Has => Ok(Value::Bool(found.is_some())),
            _ if is_optional => self.budget.items(1).map(|()| optionals::of(found)),
            _ => found.ok_or(Stop::Missing),
        }
    }

    fn index(&mut self, container: &Value<'a>, key: &Value<'a>) -> Evaluated<'a> {
        let position = |index: i64| usize::try_from(index).or(Err(Stop::Missing));
        match (container, key.lookup_key(&mut self.budget)?) {
            (Value::Object(object, fields), Some(Key::Text(key))) => self.field(object, fields, &Step::Key(key)),
            (Value::Object(object, fields), Some(Key::Int(at))) => {
                self.field(object, fields, &Step::Index(position(at)?))
            }
            (Value::List(items), Some(Key::Int(index))) => items.get(position(index)?).cloned().ok_or(Stop::Missing),
            (Value::Map(map), key) => key.and_then(|key| map.get(&key).cloned()).ok_or(Stop::Missing),
            (_, Some(Key::Text(_) | Key::Int(_))) => Err(HAS_NO_FIELDS),
            _ => Err(mismatch("an index", &[container.clone(), key.clone()])),
        }
    }

    fn field(&mut self, snapshot: &'a Snapshot, parent: &'a Fields, step: &Step) -> Evaluated<'a> {
        let fields = parent.child(step);
        let Some(path) = &fields.path else { return Ok(Value::Object(snapshot, fields)) };
        let id = (ptr::from_ref(snapshot), ptr::from_ref(fields));
        if let Some(value) = self.loaded.get(&id) {
            return Ok(value.clone());
        }
        let value = load(snapshot, path, &mut self.budget)?;
        if matches!(value, Value::List(_) | Value::Map(_)) {
            self.budget.items(2)?;
            self.loaded.insert(id, value.clone());
        }
        Ok(value)
    }

    fn call(&mut self, function: Function, operands: &[Node]) -> Evaluated<'a> {
        let operands = match (function, operands) {
            (Function::Value, [operand]) => return optionals::value(self.value(operand)),
            (Function::OptionalOfNonZero, [operand]) => return optionals::of_non_zero(self.value(operand)),
            (Function::Equal | Function::NotEqual, [a, b]) => vec![self.value(a)?, self.value(b)?],
            _ => self.values(operands)?,
        };
        if let (Function::In, [key, map @ Value::Object(..)]) = (function, operands.as_slice()) {
            return optionals::inside(self.index(map, key)).map(|value| Value::Bool(value.is_some()));
        }
        operators::apply(function, &operands, &mut self.budget)
    }
}

pub(super) fn insert<'a>(map: &mut BTreeMap<Key, Value<'a>>, key: Key, value: Value<'a>) -> Result<(), Stop> {
    map.insert(key, value).map_or(Ok(()), |_| Err(failed("making a map", "it has a key twice")))
}
