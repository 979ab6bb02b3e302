//! One server's copy of a Replicated database, and what ClickHouse does to its tables when it takes another's.

use std::collections::BTreeMap;

use crate::model::catalog::{Catalog, DatabaseReplicaName, Object};
use crate::model::view::Server;
use crate::plans::builder::list;

pub struct Member<'a> {
    pub server: Server<'a>,
    pub catalog: &'a Catalog,
    pub database: &'a str,
    pub replica: &'a DatabaseReplicaName,
    /// Its tables, views and dictionaries.
    pub objects: BTreeMap<&'a str, &'a Object>,
}

/// A replicated table is known by its UUID, whatever its name and columns. Anything else must be equal to the letter.
fn is_same((name, object): (&str, &Object), (other_name, other): (&str, &Object)) -> bool {
    object.uuid == other.uuid
        && (object.is_replicated() || (name, object.digest) == (other_name, other.digest))
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &'a str {
        self.server.name()
    }

    /// Those of its objects that `other` lacks or defines differently. Following `other` moves or drops them.
    pub fn unknown_to(&self, other: &Member<'_>) -> Vec<(&'a str, &'a Object)> {
        let by_uuid: BTreeMap<_, _> =
            other.objects.iter().map(|(&name, &object)| (&object.uuid, (name, object))).collect();
        let own = self.objects.iter().map(|(&name, &object)| (name, object));
        own.filter(|&own| !by_uuid.get(&own.1.uuid).is_some_and(|&theirs| is_same(own, theirs))).collect()
    }

    /// Some of its objects, for a sentence. An inner table goes by its view's name.
    pub fn list<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        let with_inner = self.objects.iter().filter_map(|(name, view)| Some((inner_table(view)?, name)));
        let views: BTreeMap<_, _> = with_inner.collect();
        let title =
            |name: &str| views.get(name).map_or(name.to_owned(), |view| format!("{view} (inner table)"));
        list(names.into_iter().map(title))
    }

    /// When it last changed an object that some other member does not have just so.
    fn changed_unix(&self, all: &[&Member<'_>]) -> Option<u32> {
        let is_shared = |name: &str, object: &Object| {
            all.iter()
                .all(|other| other.objects.get(name).is_some_and(|theirs| theirs.digest == object.digest))
        };
        self.objects
            .iter()
            .filter(|(name, object)| !is_shared(name, object))
            .map(|(_, object)| object.changed_unix)
            .max()
    }
}

/// The member that costs the others the fewest tables, and of several such the one with the newest definitions.
pub fn best_source<'m, 'a>(members: &[&'m Member<'a>]) -> Option<&'m Member<'a>> {
    members.iter().copied().min_by_key(|source| {
        let displaced: Vec<_> = members.iter().flat_map(|member| member.unknown_to(source)).collect();
        let with_rows = displaced.iter().filter(|(_, object)| may_hold_rows(object)).count();
        (with_rows, displaced.len(), std::cmp::Reverse(source.changed_unix(members)))
    })
}

pub fn may_hold_rows(object: &Object) -> bool {
    !matches!(object.engine.as_str(), "View" | "Dictionary" | "Null" | "Merge")
        && (!object.is_materialized_view() || inner_table(object).is_some())
}

pub fn inner_table(view: &Object) -> Option<&str> {
    let (_, target) = view.writes_to.as_ref().filter(|_| view.is_materialized_view())?;
    target.starts_with(".inner").then_some(target.as_str())
}
