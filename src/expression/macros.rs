//! The macros that go through a list or a map.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    error::Stop,
    evaluate::{Evaluator, decide, insert},
    lists,
    tree::{Macro, Node},
    value::{Evaluated, Key, Value, mismatch},
};

/// The elements of a list, or the keys of a map with their values.
struct Range<'a> {
    items: Rc<[Value<'a>]>,
    values: Option<Vec<Value<'a>>>,
    variables: usize,
}

impl<'a> Range<'a> {
    /// The index and the element, or the key and the value.
    fn pair(&self, index: usize) -> [Value<'a>; 2] {
        match &self.values {
            Some(values) => [self.items[index].clone(), values[index].clone()],
            None => [Value::count(index), self.items[index].clone()],
        }
    }

    fn locals(&self, index: usize) -> impl Iterator<Item = Evaluated<'a>> + use<'a> {
        let skipped = usize::from(self.variables == 1 && self.values.is_none());
        self.pair(index).into_iter().skip(skipped).take(self.variables).map(Ok)
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn comprehension(
        &mut self,
        kind: Macro,
        variables: usize,
        range: &Node,
        filter: Option<&Node>,
        body: &Node,
    ) -> Evaluated<'a> {
        let range = match self.plain(range)? {
            Value::List(items) => Range { items, values: None, variables },
            Value::Map(map) => {
                self.budget.items(map.len())?;
                let values = Some(map.values().cloned().collect());
                Range { items: map.keys().map(Key::value).collect(), values, variables }
            }
            other => return Err(mismatch("a macro", &[other])),
        };
        let indexes = 0..range.items.len();
        if let Macro::All | Macro::Exists = kind {
            let truths = indexes.map(|index| self.with(range.locals(index), |this| this.truth(body)));
            return decide(kind == Macro::Exists, truths);
        }
        let (filter, body) =
            if let Macro::Filter | Macro::ExistsOne = kind { (Some(body), None) } else { (filter, Some(body)) };
        let (mut results, mut map) = (Vec::new(), BTreeMap::new());
        for index in indexes {
            let result = self.with(range.locals(index), |this| {
                if !filter.map_or(Ok(true), |filter| this.truth(filter))? {
                    return Ok(None);
                }
                this.budget.items(1)?;
                body.map_or_else(|| Ok(range.items[index].clone()), |body| this.value(body)).map(Some)
            })?;
            match (kind, result) {
                (Macro::TransformMap | Macro::TransformMapEntry, Some(result)) => {
                    let [key, _] = range.pair(index);
                    self.add_entries(kind, &key, result, &mut map)?;
                }
                (_, result) => results.extend(result),
            }
        }
        match kind {
            Macro::ExistsOne => Ok(Value::Bool(results.len() == 1)),
            Macro::SortBy => lists::sort_by(&range.items, &results, &mut self.budget),
            Macro::TransformMap | Macro::TransformMapEntry => self.budget.items(8).map(|()| Value::Map(Rc::new(map))),
            _ => Ok(Value::List(results.into())),
        }
    }

    fn add_entries(
        &mut self,
        kind: Macro,
        key: &Value<'a>,
        result: Value<'a>,
        map: &mut BTreeMap<Key, Value<'a>>,
    ) -> Result<(), Stop> {
        match (kind, result) {
            (Macro::TransformMap, value) => insert(map, key.key(&mut self.budget)?, value),
            (_, Value::Map(entries)) => {
                self.budget.items(entries.len())?;
                entries
                    .iter()
                    .try_for_each(|(key, value)| insert(map, key.value().key(&mut self.budget)?, value.clone()))
            }
            (_, other) => Err(mismatch("transformMapEntry", &[other])),
        }
    }
}
