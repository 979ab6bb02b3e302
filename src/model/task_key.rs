//! What plans, journals and the marks of unfinished recoveries call their subjects.

pub fn of_table(ensemble: &str, zookeeper_path: &str) -> String {
    format!("table:{ensemble}:{zookeeper_path}")
}

/// A Replicated database, on all its servers.
pub fn of_database(name: &str) -> String {
    format!("database:{name}")
}

/// `name` is its `host:port`, or its replica's name if no more is known of it.
pub fn of_server(name: &str) -> String {
    format!("server:{name}")
}
