//! Seeded random expressions. `EXPRESSION_CASES` sets how many.

use fastrand::Rng;

use super::*;

const INTS: &str = "0 ~ 1 ~ 2 ~ -1 ~ 70 ~ 9223372036854775807 ~ -9223372036854775808 ~ O.spec.replicas ~ I+I ~ I-I ~ I*I ~ \
    I/I ~ I%I ~ -I ~ size(S) ~ size(L) ~ size(M) ~ int(S) ~ int(D) ~ S.indexOf(S,I) ~ S.lastIndexOf(S,I) ~ \
    L.indexOf(S) ~ lists.range(I).sum() ~ size(Q) ~ [I,I].max() ~ Y.asInteger() ~ Y.compareTo(Y) ~ int(T) ~ T.getDate(S) ~ \
    T.getDayOfYear('-01:00') ~ U.getSeconds()";
const DOUBLES: &str = "0.0 ~ 1e308 ~ O.spec.ratio ~ D/D ~ D*D ~ double(I) ~ double(S) ~ [D,D,D].sort()[1]";
const STRINGS: &str = "'' ~ 'team' ~ 'é𝄞a' ~ '12' ~ key ~ O.metadata.name ~ O.spec.containers[I].image ~ S+S ~ M[S] ~ \
    M[?S].orValue(S) ~ L[I] ~ S.substring(I) ~ S.substring(I,I) ~ S.charAt(I) ~ S.replace(S,S,I) ~ S.replace(S,S) ~ \
    L.join(S) ~ toLabel(S) ~ S.reverse() ~ S.trim() ~ S.find(R) ~ string(D) ~ '%s%.3f%xé'.format([S,D,I]) ~ \
    S.format(L) ~ strings.quote(S) ~ L.min() ~ B?S:S ~ cel.bind(o,O,o.metadata.labels.app+S) ~ \
    string(T) ~ string(U) ~ M[?S].optMap(s,s+S).orValue(S) ~ O.?spec.optFlatMap(s,s.?nope).value() ~ O.spec.args.x";
const BOOLS: &str = "true ~ false ~ B||B ~ B&&B ~ !B ~ S<S ~ I>=D ~ L==L ~ M!=M ~ S in M ~ 'team' in M ~ 'a' in L ~ \
    S.matches(R) ~ has(O.spec.nope.x) ~ has(O.spec.template) ~ O==null ~ Q.all(o,o.spec.replicas>I) ~ L.isSorted() ~ \
    M.exists(k,k==S) ~ sets.equivalent(L,L) ~ M.all(k,v,k<v) ~ isQuantity(S) ~ Y==Y ~ T<T";
const LISTS: &str = "[] ~ O.spec.args ~ [S,S] ~ L+L ~ S.split(S) ~ S.split(S,I) ~ S.findAll(R) ~ S.findAll(R,I) ~ \
    L.slice(I,I) ~ L.sort() ~ L.distinct() ~ [L,L].flatten() ~ L.filter(s,B) ~ M.map(k,k) ~ \
    Q.map(o,o.metadata).map(m,m.name) ~ O.spec.containers.map(c,c.image) ~ [?M[?S],S] ~ \
    Q.transformList(i,o,i<I,o.metadata.name)";
const MAPS: &str = "O.metadata.labels ~ O.metadata.annotations ~ O.spec.template.metadata.annotations ~ {S:S} ~ B?M:M ~ \
    M.transformMap(k,v,v+S) ~ L.transformMapEntry(i,s,{s:S})";
const OBJECTS: &str = "object ~ object ~ sources[1] ~ Q[I] ~ B?O:O ~ Q.first().value() ~ source.orValue(O)";
const SOURCES: &str =
    "sources ~ [object] ~ Q+Q ~ Q.filter(o,B) ~ Q.reverse() ~ Q.slice(0,1) ~ Q.sortBy(o,o.spec.ratio)";
const PATTERNS: &str = r"'' ~ 'a*' ~ '(?i).' ~ r'\b' ~ r'\B|\W' ~ '(?i)é|' ~ r'\pL+$' ~ '[^a]{2}'";
const QUANTITIES: &str = "quantity('1.5Gi') ~ quantity('-9e30') ~ quantity(S) ~ Y.add(Y) ~ Y.sub(I)";
const TIMES: &str = "timestamp('9999-12-31T23:59:59.9Z') ~ timestamp(0) ~ timestamp(I) ~ timestamp(S) ~ T+U ~ T-U";
const DURATIONS: &str = "duration('1h1.5s') ~ duration('-2562047h') ~ duration(S) ~ T-T ~ U+U";
const GRAMMAR: [(char, &str); 12] = [
    ('S', STRINGS),
    ('B', BOOLS),
    ('I', INTS),
    ('D', DOUBLES),
    ('L', LISTS),
    ('M', MAPS),
    ('O', OBJECTS),
    ('Q', SOURCES),
    ('R', PATTERNS),
    ('Y', QUANTITIES),
    ('T', TIMES),
    ('U', DURATIONS),
];

/// A capital that does not touch a letter stands for one of its rules. The first rules end soonest.
fn generate(rng: &mut Rng, rules: &str, depth: usize) -> String {
    let rules: Vec<_> = rules.split(" ~ ").collect();
    let rule = rules[rng.usize(..if depth == 0 { 2 } else { rules.len() })];
    let mut text = String::new();
    for (at, c) in rule.char_indices() {
        let alone = !rule[..at].ends_with(|c: char| c.is_alphanumeric() || c == '\\');
        match GRAMMAR.iter().find(|(symbol, _)| alone && *symbol == c) {
            Some((_, rules)) => text.extend(["(", &generate(rng, rules, depth.saturating_sub(1)), ")"]),
            None => text.push(c),
        }
    }
    text
}

fn cases() -> impl Iterator<Item = (Rng, String)> {
    (0..std::env::var("EXPRESSION_CASES").map_or(1500, |count| count.parse().unwrap())).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let (rules, depth) = (GRAMMAR[rng.usize(..3)].1, rng.usize(1..5));
        let text = generate(&mut rng, rules, depth);
        (rng, text)
    })
}

#[test]
fn the_paths_that_are_read_give_the_same_result_as_the_whole_visible_object() {
    let (object, mut values, mut total) = (visible(), 0, 0);
    for (_, text) in cases() {
        let result = run(&text);
        assert!(!result.starts_with("refused"), "{text}: {result}");
        let whole = run(&format!("cel.bind(object, {object}, cel.bind(sources, [object, object], {text}))"));
        assert_eq!(result, whole, "{text}");
        values += usize::from(result != "nothing" && !result.starts_with("error"));
        total += 1;
    }
    assert!(values * 2 > total, "only {values} of {total} had a value");
}

#[test]
fn a_mutated_text_neither_panics_nor_shows_what_is_hidden() {
    let alphabet: Vec<_> = "()[]{}.,?:'\"\\%-+*|!<=0179eExuUrbi_ \né𝄞\0".chars().collect();
    for (mut rng, text) in cases() {
        let mut chars: Vec<_> = text.chars().collect();
        for _ in 0..rng.usize(1..3) {
            let start = rng.usize(..=chars.len());
            let end = (start + rng.usize(..3)).min(chars.len());
            let new = match rng.u8(..3) {
                0 => vec![alphabet[rng.usize(..alphabet.len())]],
                1 => Vec::new(),
                _ => {
                    let rules = GRAMMAR[rng.usize(..GRAMMAR.len())].1;
                    generate(&mut rng, rules, 1).chars().collect()
                }
            };
            chars.splice(start..end, new);
        }
        let text = String::from_iter(chars);
        let result = run(&text);
        assert!(!result.contains("hidden") && !result.contains("metasync.dev"), "{text}: {result}");
    }
}

#[test]
fn to_label_makes_a_valid_label_and_keeps_one() {
    let valid = regex::Regex::new("^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$").unwrap();
    let expression = Expression::compile("toLabel(value)", &ALL).unwrap();
    let to_label = |value: &str| expression.evaluate(&Inputs { value: Some(value), ..Inputs::default() }).unwrap();
    let mut rng = Rng::with_seed(1);
    for length in 0..500 {
        let text: String =
            (0..length % 90).map(|_| rng.choice(['a', 'Z', '0', '-', '.', '_', 'é', ' ']).unwrap()).collect();
        let Evaluated::Text(label) = to_label(&text) else { panic!("{text}") };
        assert!(valid.is_match(&label), "{text}");
        assert_eq!(to_label(&label), Evaluated::Text(label));
    }
}
