//! The servers that lack something, and what each is to get.

use std::collections::{BTreeMap, BTreeSet};

use super::template::{Item, Template};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::Kind;
use crate::diagnosis::schema::{lacks, peers_of};
use crate::diagnosis::subject::Subject;
use crate::model::catalog::{Catalog, Catalogs, Object};
use crate::model::cause::FaultCause;
use crate::model::definitions::Name;
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Server, Table};

pub type Wanted<'w> = &'w dyn Fn(&str, &str) -> bool;

pub struct Vacancy<'a> {
    pub server: Server<'a>,
    pub own: &'a Catalog,
    pub peers: Vec<Server<'a>>,
    pub template: Template<'a>,
    pub chosen: BTreeSet<Item>,
    /// The shard that each chosen replicated table is to join.
    pub shards: BTreeMap<&'a Name, &'a Table<'a>>,
    /// It has no replicated table at all.
    pub is_empty: bool,
    /// Otherwise a migration that is under way may explain it all.
    pub is_certain: bool,
}

/// What the conditions say that one server lacks.
#[derive(Default)]
struct Missed<'a> {
    /// Whether each is a fault.
    names: BTreeMap<(&'a str, &'a str), bool>,
    /// The servers that share a table with its stale replicas.
    siblings: BTreeSet<&'a str>,
}

pub fn find<'a>(
    report: &'a ClusterReport<'a>,
    catalogs: &'a Catalogs,
    wanted: Wanted<'_>,
) -> Vec<Vacancy<'a>> {
    if catalogs.servers.is_empty() {
        return Vec::new();
    }
    let vacancies = missed(report, catalogs).into_iter();
    vacancies.filter_map(|(server, missed)| Vacancy::new(report, catalogs, server, &missed, wanted)).collect()
}

fn missed<'a>(report: &'a ClusterReport<'a>, catalogs: &'a Catalogs) -> BTreeMap<&'a str, Missed<'a>> {
    let (view, mut all) = (&report.view, BTreeMap::<_, Missed<'a>>::new());
    for lack in lacks(view, &report.diagnosis.conditions) {
        all.entry(lack.server).or_default().names.insert((lack.database, lack.table), lack.is_fault);
    }
    for condition in report.diagnosis.conditions.iter().filter(|condition| condition.is_fault()) {
        match (condition.kind, condition.cause(), condition.subject) {
            (
                Kind::Inactive,
                Some(FaultCause::TableMissing),
                Subject::Replica { table, server: Some(server), .. },
            ) => {
                let detached = catalogs.servers.get(server).and_then(|own| own.detached.as_ref());
                if detached
                    .is_none_or(|all| all.contains(&(table.database.to_owned(), table.name.to_owned())))
                {
                    continue;
                }
                let shards = view.shards_of(table.database, table.name).iter();
                let shard = shards.filter(|shard| shard.key() == (table.ensemble, table.path));
                let missed = all.entry(server).or_default();
                for peer in shard.flat_map(|shard| &shard.replicas).filter(|peer| peer.state.is_some()) {
                    missed.names.insert(peer.local_name, true);
                    missed.siblings.extend(peer.server.map(Server::name));
                }
            }
            (Kind::DatabaseReplica, _, Subject::DatabaseReplica { database, name, server: None }) => {
                for server in
                    view.servers.iter().filter(|server| may_have_been(catalogs, **server, database, name))
                {
                    all.entry(server.name()).or_default().names.insert((database, ""), true);
                }
            }
            _ => {}
        }
    }
    all
}

/// Whether a server that lacks a Replicated database goes by the name of this replica of it, a `shard|replica`.
pub fn may_have_been(catalogs: &Catalogs, server: Server<'_>, database: &str, name: &str) -> bool {
    catalogs.servers.get(server.name()).is_some_and(|own| !own.databases.contains_key(database))
        && name.split_once('|').is_some_and(|(_, replica)| server.macro_value("replica") == Some(replica))
}

impl<'a> Vacancy<'a> {
    fn new(
        report: &'a ClusterReport<'a>,
        catalogs: &'a Catalogs,
        name: &str,
        missed: &Missed<'a>,
        wanted: Wanted<'_>,
    ) -> Option<Self> {
        let view = &report.view;
        let read = |name: &str| {
            view.servers.iter().copied().find(|server| server.name() == name).zip(catalogs.servers.get(name))
        };
        let (server, own) = read(name)?;
        let names: BTreeSet<&str> = peers_of(view, name).into_iter().chain(missed.siblings.clone()).collect();
        let mut peers: Vec<_> = names.into_iter().filter_map(read).collect();
        peers.sort_by_key(|(_, catalog)| std::cmp::Reverse(catalog.objects.len()));
        let template = Template::new(own, &peers);

        let is_wanted = |name: &Name| {
            let target = template.object(name).and_then(|object| object.writes_to.as_ref());
            let source = template.sources.get(name).copied();
            [Some(name), target, source].into_iter().flatten().any(|name| wanted(&name.0, &name.1))
        };
        let is_empty = !own.objects.values().any(Object::is_replicated);
        let (mut seeds, mut is_certain) = (BTreeSet::new(), is_empty);
        for (&(database, table), is_fault) in &missed.names {
            let name = (database.to_owned(), table.to_owned());
            let item = template.item_of(&name);
            if is_wanted(&name) && !own.objects.contains_key(&name) && template.absent.contains_key(&item) {
                is_certain |= is_fault;
                seeds.insert(item);
            }
        }
        if seeds.is_empty() {
            return None;
        }
        let is_in_scope =
            |item: &Item| wanted(&item.0, &item.1) && view.setup.cluster.tables.allows_database(&item.0);
        // No condition names a Replicated database that has no replicated table.
        let databases =
            template.absent.keys().filter(|item| is_empty && item.1.is_empty() && is_in_scope(item));
        seeds.extend(databases.cloned());
        let mut chosen = pipeline(&template, seeds);
        add_readers(&template, &mut chosen, |item| {
            is_in_scope(item) && !own.objects_in(&item.0).any(|(_, object)| object.is_replicated())
        });

        let mut shards = BTreeMap::new();
        for (table, replica) in
            view.replicas().filter(|(_, replica)| replica.status != ReplicaStatus::Missing)
        {
            let name = (replica.local_name.0.to_owned(), replica.local_name.1.to_owned());
            if let Some((&name, (peer, _))) = template.objects.get_key_value(&name)
                && replica.server.map(Server::name) == Some(peer.name())
                && !own.objects.contains_key(name)
                && chosen.contains(&template.item_of(name))
            {
                shards.insert(name, table);
            }
        }
        let peers = peers.into_iter().map(|(peer, _)| peer).collect();
        Some(Self { server, own, peers, template, chosen, shards, is_empty, is_certain })
    }
}

/// All that rows pass through on their way to or from `seeds`, and what that needs.
fn pipeline(template: &Template<'_>, seeds: BTreeSet<Item>) -> BTreeSet<Item> {
    let mut writers: BTreeMap<Item, Vec<Item>> = BTreeMap::new();
    for item in template.absent.keys() {
        for target in template.writes_to(item) {
            writers.entry(target).or_default().push(item.clone());
        }
    }
    let (mut chosen, mut next) = (BTreeSet::new(), Vec::from_iter(seeds));
    while let Some(item) = next.pop() {
        if chosen.insert(item.clone()) {
            next.extend(template.needs(&item).into_iter().chain(template.feeds(&item)));
            next.extend(writers.remove(&item).into_iter().flatten());
        }
    }
    chosen
}

/// What only shows other tables' rows, if all that it reads will be there, and some of that is new or `is_due` holds.
fn add_readers(template: &Template<'_>, chosen: &mut BTreeSet<Item>, is_due: impl Fn(&Item) -> bool) {
    let is_reader = |item: &&Item| {
        template.object(item).is_some_and(|object| {
            object.refreshes
                || matches!(object.engine.as_str(), "View" | "Dictionary" | "Distributed" | "Merge")
        })
    };
    let mut readers: Vec<_> = template.absent.keys().filter(is_reader).collect();
    loop {
        let before = chosen.len();
        readers.retain(|reader| !chosen.contains(*reader));
        for &reader in &readers {
            let (mut read, mut brought) = (template.needs(reader), template.feeds(reader));
            if template.object(reader).is_some_and(|object| object.refreshes) {
                let targets = template.writes_to(reader);
                read.retain(|needed| !targets.contains(needed));
                brought.extend(targets);
            }
            if read.is_subset(chosen) && (!read.is_empty() || is_due(reader)) {
                chosen.insert(reader.clone());
                if !brought.is_empty() {
                    chosen.extend(pipeline(template, brought));
                }
            }
        }
        if chosen.len() == before {
            return;
        }
    }
}
