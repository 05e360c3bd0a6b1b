//! Which objects have all the keys that are required. The types are the JSON output of `report --require`.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{keys::shortened, listing::Item};
use crate::{api::ObjectRef, object::ObjectKey, rule::Location};

/// A namespace, or a value of the key to group by. `None` is for the objects that have none.
pub type GroupName = Option<Rc<str>>;

pub struct CoverageCounter<'a> {
    required: &'a [String],
    by: Option<&'a str>,
    groups: BTreeMap<GroupName, Group>,
    /// Shared, since most objects lack the same.
    key_lists: BTreeSet<Rc<[String]>>,
    missing: Vec<Missing>,
}

#[derive(Serialize)]
pub struct Coverage {
    pub objects: usize,
    pub complete: usize,
    pub groups: Vec<Group>,
    /// In the order of the groups.
    pub missing: Vec<Missing>,
}

#[derive(Serialize)]
pub struct Group {
    pub name: GroupName,
    pub objects: usize,
    pub complete: usize,
}

pub struct Missing {
    pub group: GroupName,
    location: Rc<Location>,
    key: ObjectKey,
    pub keys: Rc<[String]>,
}

impl Missing {
    pub fn object(&self) -> ObjectRef {
        self.location.object(&self.key)
    }
}

impl Serialize for Missing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("object", &self.object())?;
        map.serialize_entry("keys", &self.keys)?;
        map.end()
    }
}

impl<'a> CoverageCounter<'a> {
    pub fn new(required: &'a [String], by: Option<&'a str>) -> Self {
        Self { required, by, groups: BTreeMap::new(), key_lists: BTreeSet::new(), missing: Vec::new() }
    }

    pub fn add(&mut self, item: &Item) {
        let name: GroupName = match self.by {
            Some(key) => item.entries.get(key).map(|value| shortened(value).into()),
            None if item.location.kind.name.is("", "Namespace") => Some(item.key.name().into()),
            None => item.key.namespace().map(Into::into),
        };
        let group = self.groups.entry(name.clone()).or_insert(Group { name, objects: 0, complete: 0 });
        group.objects += 1;
        let keys: Rc<[String]> = self.required.iter().filter(|key| !item.entries.contains_key(*key)).cloned().collect();
        if keys.is_empty() {
            group.complete += 1;
            return;
        }
        let keys = self.key_lists.get(&keys).cloned().unwrap_or(keys);
        self.key_lists.insert(keys.clone());
        self.missing.push(Missing {
            group: group.name.clone(),
            location: item.location.clone(),
            key: item.key.clone(),
            keys,
        });
    }

    pub fn finish(mut self) -> Coverage {
        self.missing.sort_by(|a, b| a.group.cmp(&b.group));
        let groups: Vec<_> = self.groups.into_values().collect();
        Coverage {
            objects: groups.iter().map(|group| group.objects).sum(),
            complete: groups.iter().map(|group| group.complete).sum(),
            groups,
            missing: self.missing,
        }
    }
}
