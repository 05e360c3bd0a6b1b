//! Regular expressions, read as Kubernetes reads them, with a known cost.

use regex_automata::{
    Input,
    nfa::thompson::{NFA, State, WhichCaptures, pikevm::PikeVM},
    util::syntax,
};

use super::{
    budget::Budget,
    error::Stop,
    function::Function,
    value::{Evaluated, Value, mismatch},
};

const MAX_BYTES: usize = 512 << 10;
const MAX_UNICODE_CLASSES: usize = 8;
/// Folding the case of a wide class takes milliseconds. It counts as so much memory, which bounds their number.
const FOLDED_CLASS_BYTES: usize = 128 << 10;
const TOO_LARGE: &str = "the regular expression passes the size limit of 512 KiB when compiled";

#[derive(Debug)]
pub struct Pattern {
    regex: PikeVM,
    /// At worst, a search visits so many states for each byte.
    states: usize,
    folded_classes: usize,
}

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, &'static str> {
        let (text, folded_classes) = translate(text)?;
        let config = syntax::Config::new().nest_limit(24);
        let tree = syntax::parse_with(&text, &config).or(Err("the regular expression is not valid"))?;
        let config = NFA::config().nfa_size_limit(Some(MAX_BYTES)).which_captures(WhichCaptures::Implicit);
        let automaton = NFA::compiler().configure(config).build_from_hir(&tree).or(Err(TOO_LARGE))?;
        let states = automaton.states().iter().filter(|state| !is_within_character(state)).count();
        Ok(Self { regex: PikeVM::new_from_nfa(automaton).or(Err(TOO_LARGE))?, states, folded_classes })
    }

    pub fn bytes(&self) -> usize {
        size_of::<NFA>() + 1024 + self.regex.get_nfa().memory_usage() + self.folded_classes * FOLDED_CLASS_BYTES
    }

    pub fn search<'a>(&self, function: Function, operands: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
        let (text, limit) = match operands {
            [Value::Text(text)] => (text.as_bytes(), usize::MAX),
            [Value::Text(text), Value::Int(limit)] => (text.as_bytes(), usize::try_from(*limit).unwrap_or(usize::MAX)),
            _ => return Err(mismatch(function.name(), operands)),
        };
        budget.scan(self.regex.get_nfa().states().len())?;
        let mut cache = self.regex.create_cache();
        let mut find = |start: usize, budget: &mut Budget| {
            budget.steps(4 + self.states.saturating_mul(text.len() - start + 1) / 4)?;
            Ok::<_, Stop>(self.regex.find(&mut cache, Input::new(text).range(start..)).map(|found| found.range()))
        };
        let copy = |range, budget: &mut Budget| Value::text(&String::from_utf8_lossy(&text[range]), budget);
        match function {
            Function::Matches => Ok(Value::Bool(find(0, budget)?.is_some())),
            Function::Find => copy(find(0, budget)?.unwrap_or(0..0), budget),
            _ => {
                let (mut all, mut start, mut last_end) = (Vec::new(), 0, None);
                while all.len() < limit
                    && start <= text.len()
                    && let Some(found) = find(start, budget)?
                {
                    start = found.end + usize::from(found.is_empty());
                    if last_end.replace(found.end) != Some(found.end) {
                        budget.items(1)?;
                        all.push(copy(found, budget)?);
                    }
                }
                Ok(Value::List(all.into()))
            }
        }
    }
}

/// A class has many states for the later bytes of its characters, but is in only one of them at a time.
fn is_within_character(state: &State) -> bool {
    let transitions = match state {
        State::ByteRange { trans } => std::slice::from_ref(trans),
        State::Sparse(sparse) => &sparse.transitions,
        _ => return false,
    };
    transitions.iter().all(|transition| transition.start >= 0x80 && transition.end < 0xc0)
}

/// Spells out what RE2 reads differently: `\d`, `\w`, `\s` and `\b` are ASCII, and classes have no set operations.
/// Also counts the members of classes that may be wide, if any part ignores case.
fn translate(text: &str) -> Result<(String, usize), &'static str> {
    let (mut chars, mut out, mut ignores_case) = (text.chars(), String::new(), false);
    let (mut unicode_classes, mut wide) = (0, 0);
    let mut class: Option<Class> = None;
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match (c, &mut class) {
            ('[', None) => {
                class = Some(Class::Empty);
                out.push(c);
                out.extend(rest.starts_with('^').then(|| chars.next()).flatten());
            }
            ('(', None) if let Some(flags) = rest.strip_prefix('?') => {
                for flag in flags.chars().take_while(|c| c.is_ascii_alphabetic() || *c == '-') {
                    ignores_case |= flag == 'i';
                    if matches!(flag, 'u' | 'x' | 'R') {
                        return Err("a regular expression can have only the flags i, m, s and U");
                    }
                }
                out.push(c);
            }
            ('\\', class) => {
                let is_set = rest.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']);
                unicode_classes += usize::from(rest.starts_with(['p', 'P']));
                wide += usize::from(class.is_some() && rest.starts_with(['D', 'W', 'S', 'x', 'u', 'U']));
                chars = translate_escape(rest, &mut out).chars();
                if let Some(state) = class {
                    *state = if is_set { Class::AfterSet } else { state.after_character() };
                }
            }
            (_, None) => out.push(c),
            (']', Some(state)) if *state != Class::Empty => {
                class = None;
                out.push(c);
            }
            ('[', Some(state)) if let Some((name, after)) = rest.split_once(":]").filter(|_| rest.starts_with(':')) => {
                wide += usize::from(name.starts_with(":^"));
                out.extend(["[", name, ":]"]);
                (*state, chars) = (Class::AfterSet, after.chars());
            }
            ('-', Some(state @ Class::AfterCharacter)) if !rest.starts_with(']') => {
                *state = Class::InRange;
                out.push(c);
            }
            (_, Some(state)) => {
                wide += usize::from(*state == Class::InRange && c > '\u{fff}');
                *state = state.after_character();
                out.extend(matches!(c, '[' | ']' | '&' | '~' | '-').then_some('\\'));
                out.push(c);
            }
        }
    }
    let folded = if ignores_case { wide + unicode_classes } else { 0 };
    let fits = unicode_classes <= MAX_UNICODE_CLASSES && folded * FOLDED_CLASS_BYTES <= MAX_BYTES;
    if fits { Ok((out, folded)) } else { Err(TOO_LARGE) }
}

/// How far an open class has got.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Empty,
    /// A `-` now makes a range.
    AfterCharacter,
    InRange,
    AfterSet,
}

impl Class {
    fn after_character(self) -> Self {
        if self == Self::InRange { Self::AfterSet } else { Self::AfterCharacter }
    }
}

/// `text` follows a backslash. Returns what follows the escape.
fn translate_escape<'a>(text: &'a str, out: &mut String) -> &'a str {
    let mut chars = text.chars();
    match chars.next() {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('B') => out.push_str(r"(?-u:\B)"),
        Some(plain @ ('<' | '>')) => out.push(plain),
        Some('Q') => {
            let (quoted, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
            out.push_str(&regex::escape(quoted));
            return rest;
        }
        other => {
            let rest = chars.as_str();
            let length = match other {
                Some('p' | 'P' | 'x') if rest.starts_with('{') => rest.find('}').map_or(0, |end| end + 1),
                Some('p' | 'P') => 1,
                Some('x') => 2,
                _ => 0,
            };
            let (argument, rest) = rest.split_at_checked(length).unwrap_or(("", rest));
            out.push('\\');
            out.extend(other);
            out.push_str(argument);
            return rest;
        }
    }
    chars.as_str()
}
