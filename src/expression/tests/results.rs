use kube_cel::{KubeCelExt, cel};

use super::*;

#[test]
fn objects_and_missing_values() {
    let table = r"
        object.spec.replicas * 2 => 6
        object.spec.ratio => 0.5
        object.kind + key + value.lowerAscii() => Podkvé
        object.spec.containers[0].image + string(size(object.spec.containers)) => app:1.22
        object.spec.containers[1].image => é
        object.spec.containers[2].image => nothing
        object.spec.args[-1] => nothing
        object.metadata.labels.map(k, k).join(',') => app,team
        object.metadata.labels[object.spec.template.metadata.annotations.map(k, k)[0]] => Blue
        object.metadata.annotations.map(k, k).join() => a.io/b
        object.spec.template.metadata.annotations.size() => 1
        [object.spec].exists(s, size(s) > 0 && size(s.template.metadata.annotations) == 1) => true
        object.spec.template.metadata.annotations['kapp.k14s.io/original'] => nothing
        'applied.metasync.dev/r' in object.metadata.annotations => false
        'team' in object.metadata.labels && 'a' in object.spec.args => true
        source.metadata.name => nothing
        source.metadata.name == 'x' => nothing
        source == null && target != null => true
        source.?metadata.name.orValue('none') => none
        source.orValue(target).metadata.name => web
        object.spec.?nope.orValue({'x': 1}).x => 1
        object.metadata.labels[?'nope'] => nothing
        object.metadata.labels[?'nope'].lowerAscii() => nothing
        object.?nope.x == optional.none() => true
        has(object.spec.a.b.c) || has(source.spec) => false
        has(object.spec.replicas) => true
        size([object.nope]) => nothing
        1 == 1.0 => true
        object.nope || true => true
        object.nope || false => nothing
        cel.bind(x, object.nope, x.orValue(1)) => 1
        sources.filter(s, s.spec.replicas > 0).map(s, s.metadata.name).join('+') => web+web
        sources.sortBy(s, s.metadata.name).last().spec.replicas => 3
        [1].filter(x, false).min() => error: min failed: the list is empty
        'abc'.substring(0, 8) => error: a string function failed: the position is out of range
        [1].slice(0, 2) => error: slice failed...
        object.spec.args => error: the result is a list...
        1.0 / 0.0 => error: the result is a double...
        object.nope || 1 / 0 == 1 => error: / failed: overflow or division by zero
        int(object.metadata.name) => error: int failed: the value cannot be converted
        object.metadata.name + 1 => error: + cannot be applied to these types; the first is a string
        -9223372036854775808 % -1 => error: % failed...
    ";
    check(table, run);
}

#[test]
fn text_functions() {
    let table = r"
        toLabel('_José Doe@example.com!') => Jos__Doe_example.com
        toLabel('é') =>
        toLabel(lists.range(63).map(i, 'a').join() + '!').size() => 63
        toLabel(lists.range(64).map(i, 'a').join()).substring(52) => aa-ffe054fe
        'héé'.substring(1, 2) + 'héé'.charAt(2) + string('héé'.lastIndexOf('é')) => éé2
        'héé'.split('').join('-') + 'a,b,c'.split(',', 2)[1] => h-é-éb,c
        'é'.matches(r'^\w$') || !'é'.matches('^.$') || !'AB'.matches('(?i)^ab$') => false
        'baaé'.findAll('a*').join('|') => |aa|
        'a1 b_2'.find(r'\b[\w]{3}\b') => b_2
        '<a>'.matches(r'^\<a\>$') && '&'.matches('[a&&b]') && '['.matches('[[]') && ']'.matches('[]a]') => true
        'a.b1'.find(r'\Qa.b\E[[:digit:]]') + 'axb'.find(r'\Qa.b') + '%s'.format([['a', 1]]) => a.b1[a, 1]
        'É'.matches('(?i)é') && '.'.matches('[--/]') && '-'.matches(r'[\w-.]') && !'b'.matches('[a-a-c]') => true
        'é'.find('(?i).') + 'É1'.find(r'(?i)[^\d]') + '+'.find(r'[\x2a-\x2c]') + '-'.find('[+--]') => éÉ+-
        '%f %d %s '.format([1.0/0.0, 0.0/0.0, [-1.0/0.0]]) + string(1.0/0.0) => Infinity NaN [-Infinity] +Inf
        '%s %.2f %x %%'.format([true, 1, -255]) => true 1.00 -ff %
    ";
    check(table, run);
}

#[test]
fn a_mistake_is_an_error_and_never_no_value() {
    let table = r"
        object.spec.containers.image => error: reading a field failed: a list or a single value has none...
        object.spec.?containers.image.orValue('') => error: reading a field failed...
        has(object.spec.replicas.x) => error: reading a field failed...
        object.metadata.labels.team.x => error: reading a field failed...
        object.metadata.labels.nope.x => nothing
        object.spec.containers.map(c, c.image.name)[0] => error: reading a field failed...
        object.metadata.labels[?'nope'].value() => error: value failed...
        object.metadata.labels[?'team'] == value => error: a comparison failed: an optional is never equal...
        {'a': 1, 'a': 2}.a => error: making a map failed: it has a key twice
    ";
    check(table, run);
}

#[test]
fn optionals_and_macros_with_two_variables() {
    let table = r"
        object.metadata.labels[?'team'] == optional.of('Blue') => true
        object.metadata.labels[?'team'].optMap(t, t + '!').orValue('none') => Blue!
        object.metadata.labels[?'nope'].optMap(t, t + '!').orValue('none') => none
        object.?spec.optFlatMap(s, s.?replicas).value() => 3
        optional.ofNonZeroValue('').or(optional.of('b')).value() => b
        [?object.?nope, ?object.?kind].join() + string(size({?'a': object.?nope})) => Pod0
        optional.of(null).hasValue() && has({'a': null}.a) => true
        object.metadata.labels.exists(k, v, k == 'team' && v == 'Blue') => true
        object.metadata.labels.transformList(k, v, k + '=' + v).join(',') => app=wé,team=Blue
        sources.transformList(i, s, i > 0, s.metadata.name + string(i)).join() => web1
        object.spec.args.transformMap(i, v, v + v)[1] => aa
        object.spec.args.transformMapEntry(i, v, {v: i}).a => 1
        [1, 2].transformMapEntry(i, v, {'a': v}).a => error: making a map failed...
    ";
    check(table, run);
}

#[test]
fn quantities_and_times() {
    let table = r"
        quantity('1.5Gi').asInteger() => 1610612736
        quantity('500m').add(quantity('0.5')).sub(3) == quantity('-2e0') => true
        quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('-1e90').isLessThan(quantity('1n')) => true
        quantity('0.1n') == quantity('1n') && quantity('9Ei').asInteger() == 9223372036854775807 => true
        quantity('250m').asApproximateFloat() => 0.25
        quantity('250m').asInteger() => error: asInteger failed...
        quantity('1e40').add(1).sign() => error: add failed: the result passes the limit of 38 digits
        ['', '1K', '1.2.3', '1 Gi', 'x'].exists(t, isQuantity(t)) => false
        quantity('1Gi') => error: the result is a quantity...
        string(timestamp('2026-01-31T23:30:00.50-01:00') + duration('1h30m')) => 2026-02-01T02:00:00.5Z
        timestamp('2026-01-31T23:30:00Z').getMonth('+01:00') => 1
        timestamp('2026-01-31T23:30:00Z').getHours('Europe/Paris') => error: getHours failed: a time zone must be...
        int(timestamp('1969-12-31T23:59:59.5Z')) => -1
        string(timestamp(90) - timestamp(0) - duration('1.5h')) + string(duration('-1ms')) => -5310s-0.001s
        timestamp('2026-01-31') => error: timestamp failed...
        duration('1d') => error: duration failed...
        timestamp('9999-12-31T23:59:59Z') + duration('1s') => error: a function of time failed...
    ";
    check(table, run);
}

#[test]
fn results_agree_with_kube_cel() {
    let texts = r#"
        1 + 2 * 3 - 7 / 2 % 2 - -3 + 0x10
        1 < 2 == true && !(2.5e1 <= .5) || false ? 'a' : true ? 'b' : 'c'
        '\x41\u00e9\101\n' + r'\d' + """ab""" // a comment
        {'a': [1, 2], 'b': []} == {'b': [], 'a': [1, 2]} && 'a' in {'a': 1}
        [1, 2, 3].map(x, x > 1, x * 2).sum() + [3, 1].min() + [3, 1].max()
        [1, 2].exists_one(x, x > 1) && [1].all(x, x == 1) && ![1].exists(x, x == 2)
        ' A,b '.trim().upperAscii().split(',').reverse().join('-')
        'aaa'.replace('a', 'b', 2) + 'ab'.replace('', '-') + 'hello'.substring(1, 3) + 'hello'.charAt(4)
        'abab'.indexOf('b', 2) * 10 + 'abab'.lastIndexOf('a') + [1, 2, 1].lastIndexOf(1) + [1].indexOf(5)
        'a1b22'.findAll('[0-9]+').join() + 'a1b22'.findAll('[0-9]', 2).join() + 'ab'.find('x') + 'ab'.find('b')
        'abc'.matches('^a') && 'abc'.contains('b') && 'abc'.startsWith('a') && !'abc'.endsWith('a')
        [['b'], ['a', 'b']].flatten().distinct().sort().slice(0, 2).join()
        lists.range(4).isSorted() && sets.contains([1, 2], [2]) && !sets.intersects([1], [2])
        sets.equivalent([1, 2, 1], [2, 1]) && !sets.equivalent([1, 2], [1])
        '%s-%d-%.1f'.format(['a', 1, 2.25]) + strings.quote('a"\n')
        string(int('12') + int(2.9)) + string(double(1) / 4.0)
    "#;
    let context = cel::Context::default().with_all();
    for text in texts.trim().lines() {
        let expected = match cel::Program::compile(text).unwrap().execute(&context) {
            Ok(cel::Value::String(text)) => text.to_string(),
            Ok(cel::Value::Int(number)) => number.to_string(),
            Ok(cel::Value::Bool(value)) => value.to_string(),
            other => panic!("{text}: {other:?}"),
        };
        assert_eq!(run(text), expected, "{text}");
    }
}

#[test]
fn paths_that_are_read() {
    let table = r"
        size(sources) > 0 && source != null && has(target.metadata) =>
        source.spec.a[0]['b.c'] + target.spec.m[key].x => target:spec.m source:spec.a[0]['b.c']
        sources.filter(s, s.a).map(s, s.b).map(b, b.c)[size(value)] => sources:a sources:b.c
        sources.exists(n, 'gpu' in n.metadata.labels) => sources:metadata.labels.gpu
        'x' in source.data => source:data
        (key == '' ? source : target).?spec.x => target:spec.x source:spec.x
        ([[target]] + [sources]).all(l, l.all(o, has(o.x))) => target:x sources:x
        cel.bind(m, source.metadata, m.name) => source:metadata.name
        [target].map(source, source.x)[0] => target:x
        source[key] => line 1, column 1: an object cannot be read as a whole: name a field...
        string(source) => line 1, column 8: an object...
        source.metadata.all(k, true) => line 1, column 1: metadata cannot...
        source == target => line 1, column 1: an object...
        {'a': source}.a.data => line 1, column 7: an object...
        '%s'.format(sources) => line 1, column 13: an object...
        'data' in source => line 1, column 11: an object...
        sources[0] => line 1, column 1: an object...
    ";
    check(table, |text| match Expression::compile(text, &ALL) {
        Ok(it) => {
            it.reads().iter().map(|(v, path)| format!("{}:{}", v.name(), path.text())).collect::<Vec<_>>().join(" ")
        }
        Err(error) => error,
    });
    let expression = Expression::compile("[key].map(source, source + string(size(sources)))[0]", &ALL).unwrap();
    assert_eq!(ALL.map(|variable| expression.uses(variable)), [false, false, false, true, true, false]);
}

#[test]
fn refusals_have_a_position() {
    let table = r"
        'é' +~  * 2 => line 2, column 3: expected a value
        (1 => line 1, column 3: expected ')'
        1 2 => line 1, column 3: expected an operator or the end
        source.x => line 1, column 1: unknown variable source: this expression sees key
        key.nope() => line 1, column 5: unknown function nope
        type(key) => line 1, column 1: unknown function type
        key.exists(k, k, true) => line 1, column 5: the two variables of exists need different names
        key.transformList(v, v) => line 1, column 5: transformList has the wrong number of arguments
        key[?'team'] == 'blue' => line 1, column 14: an optional is never equal to a plain value...
        key.toLabel() => line 1, column 5: write toLabel before its value: toLabel(x)
        key.split() => line 1, column 5: split has the wrong number of arguments
        key.matches('(') => line 1, column 13: the regular expression is not valid
        key.matches(key) => line 1, column 5: the regular expression of matches must be a string literal
        key.matches('\d') => line 1, column 13: the string has an unknown escape...
    ";
    check(table, |text| Expression::compile(&text.replace('~', "\n"), &[Variable::Key]).unwrap_err());
}
