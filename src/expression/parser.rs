//! Builds the tree, and resolves each variable and function.

use std::ops::RangeInclusive;

use super::{
    error::{NOT_COMPARABLE, Refusal, refuse},
    function::{FUNCTIONS, Function, Style},
    lexer::{Token, tokens},
    pattern::Pattern,
    tree::{Kind, Macro, Node, Variable},
};

const MAX_NESTING: usize = 32;
const MAX_PATTERNS: usize = 16;
/// Binary operators, from the loosest to the tightest.
const PRECEDENCE: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];
const NAMESPACES: [&str; 5] = ["cel", "lists", "optional", "sets", "strings"];
/// Each with how many variables it takes, and how many arguments after those.
const MACROS: [(&str, Macro, RangeInclusive<usize>, RangeInclusive<usize>); 10] = [
    ("all", Macro::All, 1..=2, 1..=1),
    ("exists", Macro::Exists, 1..=2, 1..=1),
    ("exists_one", Macro::ExistsOne, 1..=2, 1..=1),
    ("existsOne", Macro::ExistsOne, 1..=2, 1..=1),
    ("filter", Macro::Filter, 1..=1, 1..=1),
    ("map", Macro::Map, 1..=1, 1..=2),
    ("sortBy", Macro::SortBy, 1..=1, 1..=1),
    ("transformList", Macro::Map, 2..=2, 1..=2),
    ("transformMap", Macro::TransformMap, 2..=2, 1..=2),
    ("transformMapEntry", Macro::TransformMapEntry, 2..=2, 1..=2),
];

type Parsed = Result<Node, Refusal>;

struct Parser<'a> {
    /// Reversed, so that the next is the last.
    tokens: Vec<(usize, Token<'a>)>,
    end: usize,
    variables: &'a [Variable],
    locals: Vec<&'a str>,
    nesting: usize,
    patterns: usize,
}

pub fn parse(text: &str, variables: &[Variable]) -> Parsed {
    let tokens = tokens(text)?.into_iter().rev().collect();
    let mut parser = Parser { tokens, end: text.len(), variables, locals: Vec::new(), nesting: 0, patterns: 0 };
    let root = parser.expression()?;
    if parser.tokens.is_empty() { Ok(root) } else { refuse(parser.at(), "expected an operator or the end") }
}

fn leaf(at: usize, kind: Kind) -> Parsed {
    Node::new(at, kind, Vec::new())
}

impl<'a> Parser<'a> {
    fn at(&self) -> usize {
        self.tokens.last().map_or(self.end, |(at, _)| *at)
    }

    fn next(&mut self) -> (usize, Token<'a>) {
        self.tokens.pop().unwrap_or((self.end, Token::End))
    }

    fn eat(&mut self, mark: &'static str) -> bool {
        self.tokens.pop_if(|(_, token)| *token == Token::Mark(mark)).is_some()
    }

    fn expect(&mut self, mark: &'static str) -> Result<(), Refusal> {
        if self.eat(mark) { Ok(()) } else { refuse(self.at(), format!("expected '{mark}'")) }
    }

    fn name(&mut self) -> Result<&'a str, Refusal> {
        match self.next() {
            (_, Token::Name(name)) => Ok(name),
            (at, _) => refuse(at, "expected a name"),
        }
    }

    fn expression(&mut self) -> Parsed {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return refuse(self.at(), format!("the expression passes the limit of {MAX_NESTING} levels of nesting"));
        }
        let mut node = self.binary(0)?;
        if self.eat("?") {
            let then = self.binary(0)?;
            self.expect(":")?;
            node = Node::new(node.at, Kind::Conditional, vec![node, then, self.expression()?])?;
        }
        self.nesting -= 1;
        Ok(node)
    }

    fn binary(&mut self, loosest: usize) -> Parsed {
        let mut left = self.unary()?;
        while let Some(&(at, Token::Mark(mark))) = self.tokens.last()
            && let Some(level) = PRECEDENCE.iter().position(|marks| marks.contains(&mark))
            && level >= loosest
        {
            self.next();
            let operands = vec![left, self.binary(level + 1)?];
            left = match mark {
                "||" | "&&" => Node::new(at, Kind::Logic(mark == "||"), operands),
                _ => self.function(at, mark, Style::Operator, operands),
            }?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let mut signs = Vec::new();
        while let Some(&(at, Token::Mark(mark @ ("!" | "-")))) = self.tokens.last() {
            self.next();
            signs.push((at, mark));
        }
        // The lowest integer has no positive twin.
        let primary = if let Some(&(at, Token::Int(number))) = self.tokens.last()
            && let Some(number) = 0_i64.checked_sub_unsigned(number)
            && signs.pop_if(|(_, mark)| *mark == "-").is_some()
        {
            self.next();
            leaf(at, Kind::Int(number))
        } else {
            self.primary()
        };
        let node = self.members(primary?)?;
        signs.into_iter().rev().try_fold(node, |node, (at, mark)| self.function(at, mark, Style::Operator, vec![node]))
    }

    fn members(&mut self, mut node: Node) -> Parsed {
        loop {
            let is_bracket = self.eat("[");
            if !is_bracket && !self.eat(".") {
                return Ok(node);
            }
            let kind = if self.eat("?") { Kind::OptionalIndex } else { Kind::Index };
            let key = if is_bracket {
                let key = self.expression()?;
                self.expect("]")?;
                key
            } else {
                let (at, name) = (self.at(), self.name()?);
                if matches!(kind, Kind::Index) && self.eat("(") {
                    node = self.method(at, name, node)?;
                    continue;
                }
                leaf(at, Kind::Text(name.into()))?
            };
            node = Node::new(node.at, kind, vec![node, key])?;
        }
    }

    fn primary(&mut self) -> Parsed {
        let (at, token) = self.next();
        let kind = match token {
            Token::Int(number) => Kind::Int(number.try_into().or_else(|_| refuse(at, "the number is out of range"))?),
            Token::Double(number) => Kind::Double(number),
            Token::Text(text) => Kind::Text(text.into()),
            Token::Name("null") => Kind::Null,
            Token::Name(name @ ("true" | "false")) => Kind::Bool(name == "true"),
            Token::Name(name) => return self.named(at, name),
            Token::Mark("(") => return self.expression().and_then(|node| self.expect(")").map(|()| node)),
            Token::Mark("[") => return Node::new(at, Kind::List, self.sequence("]")?),
            Token::Mark("{") => return Node::new(at, Kind::Map, self.sequence("}")?),
            Token::Mark(_) | Token::End => return refuse(at, "expected a value"),
        };
        leaf(at, kind)
    }

    fn sequence(&mut self, close: &'static str) -> Result<Vec<Node>, Refusal> {
        let mut nodes = Vec::new();
        while !self.eat(close) {
            let is_optional = close != ")" && self.eat("?");
            if close == "}" {
                nodes.push(self.expression()?);
                self.expect(":")?;
            }
            let node = self.expression()?;
            nodes.push(if is_optional { Node::new(node.at, Kind::IfPresent, vec![node])? } else { node });
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(nodes)
    }

    fn named(&mut self, at: usize, name: &str) -> Parsed {
        if self.eat("(") {
            self.global(at, name)
        } else if let Some(index) = self.locals.iter().rposition(|local| *local == name) {
            leaf(at, Kind::Local(index))
        } else if let Some(variable) = self.variables.iter().find(|variable| variable.name() == name) {
            leaf(at, Kind::Variable(*variable))
        } else if NAMESPACES.contains(&name) && self.eat(".") {
            let name = format!("{name}.{}", self.name()?);
            self.expect("(")?;
            self.global(at, &name)
        } else {
            let known: Vec<_> = self.variables.iter().map(|variable| variable.name()).collect();
            refuse(at, format!("unknown variable {name}: this expression sees {}", known.join(", ")))
        }
    }

    /// The remaining arguments, which see `locals`.
    fn scoped(&mut self, locals: &[&'a str]) -> Result<Vec<Node>, Refusal> {
        self.expect(",")?;
        let outer = self.locals.len();
        self.locals.extend(locals);
        let nodes = self.sequence(")");
        self.locals.truncate(outer);
        nodes
    }

    fn global(&mut self, at: usize, name: &str) -> Parsed {
        if name == "cel.bind" {
            let local = self.name()?;
            self.expect(",")?;
            let mut operands = vec![self.expression()?];
            operands.extend(self.scoped(&[local])?);
            return if operands.len() == 2 { Node::new(at, Kind::Bind, operands) } else { miscounted(at, name) };
        }
        let mut operands = self.sequence(")")?;
        match (name, operands.as_slice()) {
            ("has", [Node { kind: Kind::Index | Kind::OptionalIndex, .. }]) => {
                Node::new(at, Kind::Has, operands.remove(0).operands)
            }
            ("has", _) => refuse(at, "has() takes one field, such as has(object.spec.replicas)"),
            ("optional.none", []) | ("optional.of", [_]) => Node::new(at, Kind::Optional, operands),
            ("dyn", [_]) => Ok(operands.remove(0)),
            _ => self.function(at, name, Style::Global, operands),
        }
    }

    fn method(&mut self, at: usize, name: &str, receiver: Node) -> Parsed {
        let mut operands = vec![receiver];
        if matches!(name, "optMap" | "optFlatMap") {
            let local = self.name()?;
            operands.extend(self.scoped(&[local])?);
            let kind = Kind::OptMap(name == "optFlatMap");
            return if operands.len() == 2 { Node::new(at, kind, operands) } else { miscounted(at, name) };
        }
        if let Some((_, kind, variables, bodies)) = MACROS.iter().find(|(known, ..)| *known == name) {
            let mut locals = vec![self.name()?];
            let has_second = matches!(&self.tokens[..], [.., (_, Token::Mark(",")), (_, Token::Name(_)), _]);
            if has_second && variables.contains(&2) {
                self.expect(",")?;
                locals.push(self.name()?);
            }
            if matches!(locals[..], [first, second] if first == second) {
                return refuse(at, format!("the two variables of {name} need different names"));
            }
            operands.extend(self.scoped(&locals)?);
            let fits = variables.contains(&locals.len()) && bodies.contains(&(operands.len() - 1));
            return if fits { Node::new(at, Kind::Macro(*kind, locals.len()), operands) } else { miscounted(at, name) };
        }
        // Before its arguments, which for a macro would seem to have unknown variables.
        if !matches!(name, "hasValue" | "orValue" | "or") && FUNCTIONS.iter().all(|(it, ..)| it.name() != name) {
            return refuse(at, format!("unknown function {name}"));
        }
        operands.extend(self.sequence(")")?);
        match (name, operands.len()) {
            ("hasValue", 1) => Node::new(at, Kind::HasValue, operands),
            ("orValue", 2) => Node::new(at, Kind::OrValue, operands),
            ("or", 2) => Node::new(at, Kind::Or, operands),
            ("hasValue" | "orValue" | "or", _) => miscounted(at, name),
            _ => self.function(at, name, Style::Method, operands),
        }
    }

    fn function(&mut self, at: usize, name: &str, style: Style, mut operands: Vec<Node>) -> Parsed {
        let mut named = FUNCTIONS.iter().filter(|(function, ..)| function.name() == name).peekable();
        match named.peek() {
            None => return refuse(at, format!("unknown function {name}")),
            Some((_, own, _)) if *own == style || *own == Style::Either => {}
            Some((_, Style::Method, _)) => return refuse(at, format!("write {name} after its value: x.{name}()")),
            Some(_) => return refuse(at, format!("write {name} before its value: {name}(x)")),
        }
        let Some(&(function, ..)) = named.find(|(.., count)| count.contains(&operands.len())) else {
            return miscounted(at, name);
        };
        if let (Function::Equal | Function::NotEqual, [a, b]) = (function, operands.as_slice())
            && ((a.is_optional() && b.is_literal()) || (a.is_literal() && b.is_optional()))
        {
            return refuse(at, NOT_COMPARABLE);
        }
        if !matches!(function, Function::Matches | Function::Find | Function::FindAll) {
            return Node::new(at, Kind::Call(function), operands);
        }
        let Node { kind: Kind::Text(pattern), at: pattern_at, .. } = operands.remove(1) else {
            return refuse(at, format!("the regular expression of {name} must be a string literal"));
        };
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return refuse(at, format!("the expression passes the limit of {MAX_PATTERNS} regular expressions"));
        }
        let pattern = Pattern::compile(&pattern).or_else(|message| refuse(pattern_at, message))?;
        Node::new(at, Kind::Search(function, Box::new(pattern)), operands)
    }
}

fn miscounted(at: usize, name: &str) -> Parsed {
    refuse(at, format!("{name} has the wrong number of arguments"))
}
