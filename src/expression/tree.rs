//! The syntax tree.

use super::{
    error::{Refusal, refuse},
    function::Function,
    pattern::Pattern,
};
use crate::object::{Step, Str};

/// Bounds the recursion of everything that walks the tree.
const MAX_HEIGHT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    Object,
    Target,
    Source,
    Sources,
    Key,
    Value,
    Request,
}

impl Variable {
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Target => "target",
            Self::Source => "source",
            Self::Sources => "sources",
            Self::Key => "key",
            Self::Value => "value",
            Self::Request => "request",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    SortBy,
    TransformMap,
    TransformMapEntry,
}

/// What a node does. The comments list its operands.
#[derive(Debug)]
pub enum Kind {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(Str),
    Variable(Variable),
    /// The variable of an enclosing macro, counted from the outermost.
    Local(usize),
    List,
    /// Keys and values in turn.
    Map,
    /// An element or a map's value that is written with `?`, and is left out if it is an empty optional.
    IfPresent,
    /// The container and the key. A field is a constant key.
    Index,
    /// The same with `?`.
    OptionalIndex,
    /// The same operands, for `has`.
    Has,
    /// The value, if it has one.
    Optional,
    HasValue,
    /// An operand, and what stands in if it has no value.
    OrValue,
    /// The same, as an optional.
    Or,
    /// An optional, and the body. It is `optFlatMap` if true.
    OptMap(bool),
    /// `||` if true, `&&` if false: the value that decides.
    Logic(bool),
    Conditional,
    /// The variable's value, and the body.
    Bind,
    /// The range and the body, and for some a filter between them. It has so many variables.
    Macro(Macro, usize),
    Call(Function),
    /// The text, and for `findAll` perhaps a limit.
    Search(Function, Box<Pattern>),
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub operands: Vec<Node>,
    /// The byte offset in the text.
    pub at: usize,
    height: usize,
}

impl Node {
    pub fn new(at: usize, kind: Kind, operands: Vec<Self>) -> Result<Self, Refusal> {
        let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
        if height > MAX_HEIGHT {
            return refuse(at, format!("the expression passes the limit of {MAX_HEIGHT} chained operations"));
        }
        Ok(Self { kind, operands, at, height })
    }

    /// The step of a path that this node is as a constant key.
    pub fn step(&self) -> Option<Step> {
        match &self.kind {
            // No path can spell these keys.
            Kind::Text(key) if key.is_empty() || (key.contains('"') && key.contains('\'')) => None,
            Kind::Text(key) => Some(Step::Key(key.clone())),
            Kind::Int(index) => usize::try_from(*index).ok().map(Step::Index),
            _ => None,
        }
    }

    /// Whether it is sure to be an optional.
    pub fn is_optional(&self) -> bool {
        match (&self.kind, self.operands.first()) {
            (Kind::Index, Some(container)) => container.is_optional(),
            (Kind::Call(function), _) => {
                matches!(function, Function::First | Function::Last | Function::OptionalOfNonZero)
            }
            (kind, _) => matches!(kind, Kind::OptionalIndex | Kind::Optional | Kind::Or | Kind::OptMap(_)),
        }
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.kind, Kind::Null | Kind::Bool(_) | Kind::Int(_) | Kind::Double(_) | Kind::Text(_))
    }

    /// The memory that it takes, besides its own place among its parent's operands.
    pub fn bytes(&self) -> usize {
        let own = match &self.kind {
            Kind::Text(text) => text.len() + 16,
            Kind::Search(_, pattern) => pattern.bytes(),
            _ => 0,
        };
        own + self.operands.capacity() * size_of::<Self>() + self.operands.iter().map(Self::bytes).sum::<usize>()
    }

    pub fn uses(&self, variable: Variable) -> bool {
        matches!(self.kind, Kind::Variable(own) if own == variable) || self.operands.iter().any(|n| n.uses(variable))
    }
}
