//! The steps that give a server's copy of a Replicated database its znodes back.
//!
//! `SYSTEM RESTORE DATABASE REPLICA` writes the server's definitions if the ensemble has none. Then it makes the
//! server match the ensemble's: what differs is moved to a `_broken_tables` database, or dropped if it is a view.

use std::collections::BTreeSet;

use super::member::{Member, inner_table, may_hold_rows};
use crate::base::text::{identifier, literal, literals};
use crate::model::catalog::{Object, fingerprint_sql};
use crate::model::view::View;
use crate::plans::builder::Plan;
use crate::plans::znode_query;

pub struct Restore<'r, 'a> {
    pub view: &'r View<'a>,
    /// The member whose definitions the ensemble has, or is to get.
    pub source: &'r Member<'a>,
}

impl Restore<'_, '_> {
    pub fn require_unchanged(&self, plan: &mut Plan, member: &Member<'_>) {
        let description = format!("Check that {} still has the definitions that were read.", member.name());
        plan.require(&member.server, description, has_objects(member, member.objects.len(), &[], &[]));
    }

    pub fn require_no_definitions(&self, plan: &mut Plan) {
        let query = format!("SELECT count() = 0 {}", self.children(self.source, "metadata"));
        plan.require(
            &self.source.server,
            "Check that the ensemble still has none of the database's definitions.",
            query,
        );
    }

    pub fn sync(&self, plan: &mut Plan, member: &Member<'_>) {
        let description = format!("Wait until {} has carried out the database's log.", member.name());
        plan.run(
            &member.server,
            description,
            format!("SYSTEM SYNC DATABASE REPLICA {}", identifier(member.database)),
        );
    }

    /// A decision, if the member has anything that the source has not.
    pub fn rejoin(&self, plan: &mut Plan, member: &Member<'_>) {
        let displaced = member.unknown_to(self.source);
        if displaced.is_empty() {
            return self.while_nothing_can_move(plan, member);
        }
        let (name, source, database) = (member.name(), self.source.name(), member.database);
        let names = member.list(displaced.iter().map(|(name, _)| *name));
        plan.say(format!("{name} has what {source} lacks or defines differently: {names}."));
        let fate = match displaced.iter().any(|(_, object)| may_hold_rows(object)) {
            true => format!(
                "Their rows leave the database. A table on disk moves to {database}_broken_tables or \
                 {database}_broken_replicated_tables. Anything else is dropped, and a view takes its inner \
                 table with it. Only MergeTree tables are frozen first, so copy the rows of any other \
                 engine before you accept."
            ),
            false => {
                "They hold no rows, and are dropped. Save their SHOW CREATE before you accept.".to_owned()
            }
        };
        let steps = |plan: &mut Plan| {
            self.freeze(plan, member, &displaced);
            self.restore(plan, member);
        };
        plan.confirm(format!("Decide whether {name} may take the definitions of {source}."), steps)
            .destructive(format!("{name} gives up its own {names}. {fate}"));
    }

    /// ClickHouse creates its database for broken tables before it moves or drops any, and a detached one of that
    /// name makes it give up and try again. That covers what the plan cannot see: a definition that an older version
    /// spelled differently, and a server that starts to match the ensemble before its definitions are written there.
    fn while_nothing_can_move(&self, plan: &mut Plan, member: &Member<'_>) {
        let (server, name) = (&member.server, format!("{}_broken_tables", member.database));
        let (quoted, is_ours) = (identifier(&name), !member.catalog.databases.contains_key(&name));
        if is_ours {
            let create = format!("CREATE DATABASE IF NOT EXISTS {quoted} ENGINE = Atomic");
            plan.run(server, format!("Create an empty {name} on {}.", member.name()), create);
        }
        let description =
            format!("Detach {name}. While it is detached, the restore cannot move or drop a table.");
        plan.run(server, description, format!("DETACH DATABASE IF EXISTS {quoted} SYNC"))
            .risk("A restart attaches it again, so do not restart this server before its replica takes DDL.");
        self.restore(plan, member);
        plan.run(server, format!("Attach {name} again."), format!("ATTACH DATABASE IF NOT EXISTS {quoted}"));
        if is_ours {
            let is_empty =
                format!("SELECT count() = 0 FROM system.tables WHERE database = {}", literal(&name));
            plan.require(server, format!("Check that {name} is empty."), is_empty);
            plan.run(server, format!("Drop {name}."), format!("DROP DATABASE IF EXISTS {quoted} SYNC"));
        }
    }

    fn freeze(&self, plan: &mut Plan, member: &Member<'_>, displaced: &[(&str, &Object)]) {
        let backup = format!("replwatch_{}", self.view.now.unix_millis);
        let holders: BTreeSet<_> =
            displaced.iter().map(|(name, object)| inner_table(object).unwrap_or(name)).collect();
        let has_parts =
            |name: &&str| member.objects.get(name).is_some_and(|table| table.engine.ends_with("MergeTree"));
        for name in holders.into_iter().filter(has_parts) {
            let table = format!("{}.{}", identifier(member.database), identifier(name));
            let is_frozen = format!(
                "SELECT count() = countIf(is_frozen) FROM system.parts WHERE database = {} AND table = {} AND active",
                literal(member.database),
                literal(name)
            );
            let title = self.view.table_title(member.database, name);
            let description = format!("Keep the parts of {title} as hard links in shadow/{backup}.");
            plan.run(
                &member.server,
                description,
                format!("ALTER TABLE {table} FREEZE WITH NAME {}", literal(&backup)),
            )
            .done_if(is_frozen);
        }
    }

    fn restore(&self, plan: &mut Plan, member: &Member<'_>) {
        let (server, name, replica) = (&member.server, member.name(), member.replica.full());
        let created: Vec<_> = self.source.unknown_to(member).into_iter().map(|(name, _)| name).collect();
        if !created.is_empty() {
            // A table that it created with no znodes in place would make its empty self the truth.
            let query = format!(
                "SELECT count() = 0 FROM system.replicas WHERE database = {} AND is_readonly",
                literal(self.source.database)
            );
            let description = format!(
                "Check that the tables on {} take writes, since {name} is to copy some.",
                self.source.name()
            );
            plan.require(&self.source.server, description, query);
        }
        let is_registered =
            format!("SELECT count() {} AND name = {}", self.children(member, "replicas"), literal(&replica));
        let statement = format!("SYSTEM RESTORE DATABASE REPLICA {}", identifier(member.database));
        plan.run(server, format!("Create the database's znodes for {name}."), statement)
            .done_if(is_registered);
        let has_started = format!(
            "SELECT countIf(name = 'active' OR (name = 'log_ptr' AND value != '0')) = 2 {}",
            self.children(member, &format!("replicas/{replica}"))
        );
        let hint = format!(
            "If this fails, read the DDLWorker lines in the server's log. If they mention broken tables, a \
             table's .sql file differs from its znode in {}/metadata: set the znode to the file's text.",
            member.replica.path
        );
        // Creating tables takes as long as it takes.
        match created.is_empty() {
            true => plan.prove(server, format!("Prove that {name} takes DDL. {hint}"), has_started),
            false => plan.wait(
                server,
                format!(
                    "Wait until {name} has created {}. {hint}",
                    self.source.list(created.iter().copied())
                ),
                has_started,
            ),
        };
        self.sync(plan, member);
        let query = has_objects(member, self.source.objects.len(), &created, &member.unknown_to(self.source));
        let description = format!(
            "Prove that {name} has every table, and that the restore re-created none of the tables \
                     it had to keep."
        );
        plan.prove(server, description, query);
    }

    fn children(&self, member: &Member<'_>, directory: &str) -> String {
        znode_query::children(
            self.view,
            &member.replica.ensemble,
            &format!("{}/{directory}", member.replica.path),
        )
    }
}

/// The database has `total` objects. Apart from those `created`, they are the member's own, less those `displaced`.
fn has_objects(member: &Member<'_>, total: usize, created: &[&str], displaced: &[(&str, &Object)]) -> String {
    let own = member.objects.values().copied().chain(displaced.iter().map(|(_, object)| *object));
    // The displaced come twice, and so cancel out.
    let expected = own.fold(0, |all, object| all ^ object.fingerprint);
    let fingerprint = match created {
        [] => fingerprint_sql("uuid"),
        _ => format!("if(name IN ({}), 0, {})", literals(created), fingerprint_sql("uuid")),
    };
    format!(
        "SELECT count() = {total} AND groupBitXor({fingerprint}) = {expected} FROM system.tables WHERE database = {}",
        literal(member.database)
    )
}
