//! What the peers of a server have and it lacks, and how those things depend on each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::parse::{definition, engine};
use crate::model::catalog::{Catalog, Database, Object};
use crate::model::definitions::Name;
use crate::model::view::Server;

/// What one statement creates: an object, or a whole Replicated database, for which the table's name is empty.
pub type Item = Name;

pub struct Template<'a> {
    /// Each as the first peer that has it defines it.
    pub databases: BTreeMap<&'a str, (Server<'a>, &'a Database)>,
    pub objects: BTreeMap<&'a Name, (Server<'a>, &'a Object)>,
    /// The objects that the server lacks, by what creates them.
    pub absent: BTreeMap<Item, Vec<&'a Name>>,
    /// By materialized view: the table whose inserts it takes.
    pub sources: BTreeMap<&'a Name, &'a Name>,
}

pub fn is_inner(name: &Name) -> bool {
    name.1.starts_with(".inner")
}

impl<'a> Template<'a> {
    pub fn new(own: &Catalog, peers: &[(Server<'a>, &'a Catalog)]) -> Self {
        let (mut databases, mut objects, mut sources) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for &(peer, catalog) in peers {
            for (name, database) in &catalog.databases {
                databases.entry(name.as_str()).or_insert((peer, database));
            }
            for (name, object) in catalog.objects.iter().filter(|(name, _)| !name.1.starts_with('.')) {
                sources.extend(object.feeds.iter().map(|view| (view, name)));
                if objects.contains_key(name) {
                    continue;
                }
                objects.insert(name, (peer, object));
                // An inner table is named after its view's UUID, which may differ from server to server.
                let fits = own.objects.get(name).is_none_or(|ours| ours.uuid == object.uuid);
                let inner = object.writes_to.as_ref().filter(|target| is_inner(target) && fits);
                if let Some((inner, table)) = inner.and_then(|inner| catalog.objects.get_key_value(inner)) {
                    sources.extend(table.feeds.iter().map(|view| (view, inner)));
                    objects.insert(inner, (peer, table));
                }
            }
        }
        let mut template = Self { databases, objects, absent: BTreeMap::new(), sources };
        for (&name, (_, database)) in &template.databases {
            if database.engine == "Replicated" && !own.databases.contains_key(name) {
                template.absent.insert((name.to_owned(), String::new()), Vec::new());
            }
        }
        for &name in template.objects.keys().filter(|name| !own.objects.contains_key(**name)) {
            let item = template.item_of(name);
            template.absent.entry(item).or_default().push(name);
        }
        template
    }

    pub fn item_of(&self, name: &Name) -> Item {
        let database = self.databases.get(name.0.as_str());
        let is_replicated = database.is_some_and(|(_, database)| database.engine == "Replicated");
        (name.0.clone(), if is_replicated { String::new() } else { name.1.clone() })
    }

    pub fn object(&self, name: &Name) -> Option<&'a Object> {
        self.objects.get(name).map(|(_, object)| *object)
    }

    pub fn members(&self, item: &Item) -> impl Iterator<Item = (&'a Name, &'a Object)> {
        let names = self.absent.get(item).into_iter().flatten();
        names.filter_map(|&name| Some((name, self.object(name)?)))
    }

    fn absent_items<'n>(&self, but: &Item, names: impl Iterator<Item = &'n Name>) -> BTreeSet<Item> {
        let is_absent = |item: &Item| item != but && self.absent.contains_key(item);
        names.map(|name| self.item_of(name)).filter(is_absent).collect()
    }

    /// What the item does not work without.
    pub fn needs(&self, item: &Item) -> BTreeSet<Item> {
        let mut names: Vec<Name> = Vec::new();
        for (name, object) in self.members(item) {
            names.extend(object.refers_to.iter().chain(&object.writes_to).cloned());
            names.extend(self.sources.get(name).map(|&source| source.clone()));
            // A Replicated database is a cluster too.
            let clause = object.statement.as_deref().filter(|_| object.engine == "Distributed");
            let arguments = clause.and_then(definition::engine_clause).map(engine::names).unwrap_or_default();
            names.extend(arguments.into_iter().next().map(|cluster| (cluster, String::new())));
        }
        self.absent_items(item, names.iter())
    }

    /// The views that its inserts would skip.
    pub fn feeds(&self, item: &Item) -> BTreeSet<Item> {
        self.absent_items(item, self.members(item).flat_map(|(_, object)| &object.feeds))
    }

    pub fn writes_to(&self, item: &Item) -> BTreeSet<Item> {
        self.absent_items(item, self.members(item).flat_map(|(_, object)| &object.writes_to))
    }

    /// `set`, and whatever of `among` must wait for it: what needs it, and the tables whose inserts would skip it.
    pub fn held_up_by(&self, mut set: BTreeSet<Item>, among: &BTreeSet<Item>) -> BTreeSet<Item> {
        let mut waiting: BTreeMap<Item, Vec<&Item>> = BTreeMap::new();
        for item in among {
            for awaited in self.needs(item).into_iter().chain(self.feeds(item)) {
                waiting.entry(awaited).or_default().push(item);
            }
        }
        let mut next: Vec<Item> = set.iter().cloned().collect();
        while let Some(item) = next.pop() {
            let others = waiting.remove(&item).into_iter().flatten();
            next.extend(others.filter(|&other| set.insert(other.clone())).cloned());
        }
        set
    }

    /// Each item after what it needs, except that a view comes before the table that feeds it. In a circle, a table
    /// goes before its views.
    pub fn in_order<'s>(&self, items: &'s BTreeSet<Item>) -> Vec<&'s Item> {
        let waits = |item: &'s Item| {
            let mut needs = self.needs(item);
            needs.retain(|needed| item.1.is_empty() || !self.feeds(needed).contains(item));
            (item, needs, self.feeds(item))
        };
        let mut left: Vec<_> = items.iter().map(waits).collect();
        let (mut ordered, mut pending) = (Vec::new(), items.iter().collect::<BTreeSet<_>>());
        while !left.is_empty() {
            let are_made = |others: &BTreeSet<Item>| others.iter().all(|other| !pending.contains(other));
            let free = left.iter().filter(|(_, needs, views)| are_made(needs) && are_made(views));
            let mut ready: Vec<&Item> = free.map(|(item, ..)| *item).collect();
            if ready.is_empty() {
                let first = left.iter().find(|(_, needs, _)| are_made(needs)).or(left.first());
                ready.extend(first.map(|(item, ..)| *item));
            }
            ready.iter().for_each(|item| _ = pending.remove(item));
            left.retain(|(item, ..)| pending.contains(item));
            ordered.extend(ready);
        }
        ordered
    }
}
