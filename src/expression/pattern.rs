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
const TOO_LARGE: &str = "the regular expression passes the size limit of 512 KiB when compiled";

#[derive(Debug)]
pub struct Pattern {
    regex: PikeVM,
    /// At worst, a search visits so many states for each byte.
    states: usize,
}

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, &'static str> {
        let (text, ignores_case) = translate(text)?;
        // Folding the case of a wide Unicode class takes milliseconds.
        let config = syntax::Config::new().unicode(!ignores_case).utf8(!ignores_case).nest_limit(24);
        let tree = syntax::parse_with(&text, &config).or(Err("the regular expression is not valid"))?;
        let config = NFA::config().nfa_size_limit(Some(MAX_BYTES)).utf8(!ignores_case);
        let config = config.which_captures(WhichCaptures::Implicit);
        let automaton = NFA::compiler().configure(config).build_from_hir(&tree).or(Err(TOO_LARGE))?;
        let states = automaton.states().iter().filter(|state| !is_within_character(state)).count();
        Ok(Self { regex: PikeVM::new_from_nfa(automaton).or(Err(TOO_LARGE))?, states })
    }

    pub fn bytes(&self) -> usize {
        size_of::<NFA>() + 1024 + self.regex.get_nfa().memory_usage()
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
/// Also tells whether any part ignores case.
fn translate(text: &str) -> Result<(String, bool), &'static str> {
    let (mut chars, mut out, mut ignores_case, mut classes) = (text.chars(), String::new(), false, 0);
    // Where the members of the open class begin in `out`.
    let mut class = None;
    while let Some(c) = chars.next() {
        match (c, class) {
            ('[', None) => class = Some(out.len() + 1 + usize::from(chars.as_str().starts_with('^'))),
            ('[', Some(_)) if chars.as_str().starts_with(':') && chars.as_str().contains(":]") => {
                let (name, rest) = chars.as_str().split_once(":]").unwrap_or_default();
                out.extend(["[", name, ":]"]);
                chars = rest.chars();
                continue;
            }
            (']', Some(start)) if start < out.len() => class = None,
            ('[' | '&' | '~', Some(_)) => out.push('\\'),
            ('-', Some(_)) if out.ends_with('-') => out.push('\\'),
            _ => {}
        }
        if c == '('
            && let Some(rest) = chars.as_str().strip_prefix('?')
        {
            for flag in rest.chars().take_while(|c| c.is_ascii_alphabetic() || *c == '-') {
                ignores_case |= flag == 'i';
                if matches!(flag, 'u' | 'x' | 'R') {
                    return Err("a regular expression can have only the flags i, m, s and U");
                }
            }
        }
        if c != '\\' {
            out.push(c);
            continue;
        }
        match chars.next() {
            Some('d') => out.push_str("[0-9]"),
            Some('D') => out.push_str("[^0-9]"),
            Some('w') => out.push_str("[[:word:]]"),
            Some('W') => out.push_str("[[:^word:]]"),
            Some('s') => out.push_str(r"[\t\n\f\r ]"),
            Some('S') => out.push_str(r"[^\t\n\f\r ]"),
            Some('b') => out.push_str(r"(?-u:\b)"),
            Some('B') => out.push_str(r"(?-u:\B)"),
            Some(plain @ ('<' | '>')) => out.push(plain),
            Some('Q') => {
                let (quoted, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
                out.push_str(&regex::escape(quoted));
                chars = rest.chars();
            }
            other => {
                classes += usize::from(matches!(other, Some('p' | 'P')));
                out.push(c);
                out.extend(other);
            }
        }
    }
    if classes > MAX_UNICODE_CLASSES { Err(TOO_LARGE) } else { Ok((out, ignores_case)) }
}
