//! Notices the replicas of one cluster that change state. A restart changes thousands, so those alike share an event.

use std::collections::{BTreeMap, HashMap};

use super::event::{Change, Event, ReplicaName, ReplicasChange};
use crate::base::hash::hash;
use crate::base::text::{count, printable};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Server, Table, View};

/// How many replicas an event names.
const NAMED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Standing {
    Writable,
    ReadOnly,
    Lost,
    /// Its server answers, and does not have the table.
    Missing,
    Unreachable,
    /// These two are all that ZooKeeper tells of a replica on no watched server.
    Active,
    Inactive,
}

impl Standing {
    /// `None` if it cannot be told just now. One failed query is no change of the replica's.
    fn of(replica: &Replica<'_>, earlier: Option<Self>) -> Option<Self> {
        // A new replica has the flag too, at its first version.
        let is_lost = replica.znodes.map(|znodes| znodes.is_lost && znodes.is_lost_version > 0);
        if is_lost.unwrap_or(earlier == Some(Self::Lost)) {
            return Some(Self::Lost);
        }
        match (replica.status, replica.server) {
            (ReplicaStatus::Writable, _) => Some(Self::Writable),
            (ReplicaStatus::ReadOnly, _) => Some(Self::ReadOnly),
            (ReplicaStatus::Missing, _) => Some(Self::Missing),
            (ReplicaStatus::Unknown, Some(server)) => (!server.answers()?).then_some(Self::Unreachable),
            (ReplicaStatus::Unknown, None) => {
                Some(if replica.is_active()? { Self::Active } else { Self::Inactive })
            }
        }
    }

    fn in_words(self) -> String {
        self.to_string().replace('_', "-")
    }
}

#[derive(Default)]
pub struct ReplicaStandings(HashMap<u64, Standing>);

impl ReplicaStandings {
    pub fn follow(&mut self, view: &View<'_>) -> Vec<Event> {
        // Until then, a replica that has long been lost would seem to become so.
        let is_starting =
            self.0.is_empty() && view.snapshot.znodes.0.values().any(|read| read.health.is_waiting());
        if is_starting {
            return Vec::new();
        }
        let (mut standings, mut changes) =
            (HashMap::with_capacity(self.0.len()), BTreeMap::<_, Vec<_>>::new());
        for (table, replica) in view.replicas() {
            let key = hash((table.key(), replica.name));
            let earlier = self.0.get(&key).copied();
            let Some(standing) = Standing::of(replica, earlier).or(earlier) else { continue };
            standings.insert(key, standing);
            if let Some(earlier) = earlier.filter(|&earlier| earlier != standing) {
                changes
                    .entry((replica.server.map(Server::name), earlier, standing))
                    .or_default()
                    .push((table, replica));
            }
        }
        self.0 = standings;
        changes
            .into_iter()
            .map(|((server, from, to), replicas)| event(view, server, from, to, &replicas))
            .collect()
    }
}

fn event(
    view: &View<'_>,
    server: Option<&str>,
    from: Standing,
    to: Standing,
    replicas: &[(&Table<'_>, &Replica<'_>)],
) -> Event {
    let place = server.map_or("no watched server", |server| view.server_title(server));
    let which = match replicas {
        [(table, _)] if server.is_some() => format!("{} on {place}", table.title()),
        [(table, replica)] => {
            format!("Replica {} of {}, on {place},", printable(replica.name), table.title())
        }
        _ => format!("{} on {place}", count(replicas.len(), "replica")),
    };
    let name = |(table, replica): &(&Table<'_>, &Replica<'_>)| ReplicaName {
        database: table.database.to_owned(),
        table: table.name.to_owned(),
        view: view.view_of(table.database, table.name).map(str::to_owned),
        replica: replica.name.to_owned(),
    };
    let change = ReplicasChange {
        server: server.map(str::to_owned),
        from: from.to_string(),
        to: to.to_string(),
        count: replicas.len(),
        replicas: replicas.iter().take(NAMED).map(name).collect(),
    };
    let summary = format!("{which} went from {} to {}.", from.in_words(), to.in_words());
    Event::new(view.now, Some(view.cluster()), Change::ReplicasChanged(change), &summary)
}
