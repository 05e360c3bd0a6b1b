use super::*;

#[test]
fn costly_expressions_end_with_the_name_of_a_limit() {
    let spin = "cel.bind(l, lists.range(999), l.all(a, l.all(b, l.all(c, true))))";
    let double = |start, step: &str, end| format!("[{start}]{}.all(x, {end})", format!(".map(x, {step})").repeat(40));
    let long = "lists.range(5000).map(i, 'aaaaaaaaaa').join()";
    for (text, limit) in [
        (format!("{spin} || true"), "step"),
        (format!("[1, 2].exists(i, i == 2 || {spin})"), "step"),
        (format!("cel.bind(x, {spin}, 1).orValue(1)"), "step"),
        ("lists.range(9223372036854775807).size() > 0 || true".into(), "memory"),
        ("lists.range(9000).distinct().size()".into(), "step"),
        ("sets.contains(lists.range(9000), lists.range(9000))".into(), "step"),
        (double("'aa'", "x.replace('a', x)", "true"), "memory"),
        (double("'aa'", "x + x", "true"), "step"),
        (double("[1]", "x + x", "true"), "memory"),
        (double("'aa'", "[x, x, x].join(x)", "true"), "memory"),
        (double("'aa'", "'%s%s'.format([x, x])", "true"), "memory"),
        (double("1", "[x, x]", "x == x"), "step"),
        (double("1", "[[[[[[[[[[[[[[[[[[[[[[[[[x]]]]]]]]]]]]]]]]]]]]]]]]]", "x == x"), "depth"),
        (double("{1: 1}", "x.transformMapEntry(k, v, {2 * k: v, 2 * k + 1: v})", "true"), "memory"),
        (format!("lists.range(9999).all(i, v, isQuantity({long}) || true)"), "memory"),
        (format!("{long}.matches('(a|b){{200}}c')"), "step"),
        (format!("{long}.findAll('.*b|a').size()"), "step"),
    ] {
        assert_eq!(run(&text), format!("error: the expression passed the {limit} limit"), "{text}");
    }
}

#[test]
fn honest_jobs_fit_with_many_sources() {
    let table = r"
        sources.exists(n, 'gpu' in n.metadata.labels) => false
        sources.map(n, int(n.status.nodeInfo.kubeletVersion.split('.')[1])).min() => 33
        sources.map(n, n.status.nodeInfo.kubeletVersion.find(r'\d+\.\d+')).sort().distinct().join(',') => 1.33
        sources.filter(n, n.metadata.labels.exists(k, k.startsWith('te'))).size() => 5000
    ";
    check(table, |text| run_with(text, 5000));
}

#[test]
fn patterns_for_the_longest_names_fit() {
    let table = r"
        lists.range(253).map(i, 'é').join().matches('^.{1,253}$') => true
        lists.range(254).map(i, 'a').join().matches('^.{1,253}$') => false
        lists.range(63).map(i, 'a').join().matches('^[^/]{1,253}(/.{1,63})?$') => true
    ";
    check(table, run);
}

#[test]
fn large_texts_are_refused_and_none_overflows_a_small_stack() {
    let nested = [
        ("(", ")"),
        ("[", "][0]"),
        ("{1:", "}[1]"),
        ("-", ""),
        ("", "+1"),
        ("", ".orValue(1)"),
        ("false?1:", ""),
        ("[1].map(x,", ")[0]"),
        ("([1].all(x,true&&1==1+1*", ")?1:1)"),
        ("cel.bind(x,1,", ")"),
        ("int(", ")"),
    ];
    let test = move || {
        for (open, close) in nested {
            let results = (0..110).chain([1000, 4000]).map(|n| run(&format!("{}1{}", open.repeat(n), close.repeat(n))));
            let results: Vec<_> = results.collect();
            assert!(results[10].parse::<i64>().is_ok(), "{open}: {}", results[10]);
            assert!(results[109..].iter().all(|result| result.contains("passes the limit")), "{open}");
        }
        let choices = format!("[object]{}[0]", ".map(x, true ? x.a : x.b)".repeat(30));
        assert!(run(&choices).contains("limit of 128 paths"));
        assert!(run("key.matches('((a{999}){999}){999}')").contains("size limit"));
        assert!(run(&format!("key.matches('{}a{}')", "(".repeat(900), ")*".repeat(900))).contains("not valid"));
        assert_eq!(
            run(&format!("{}key.matches('{}a{}'){}", "(".repeat(29), "(".repeat(11), ")*".repeat(11), ")".repeat(29))),
            "true"
        );
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}
