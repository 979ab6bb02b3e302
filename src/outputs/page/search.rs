//! Finds a table by what an operator would paste: a name as SQL or an alert spells it, a znode's path, or a
//! server's address.

use crate::model::view::Table;

pub struct Search(String);

impl Search {
    pub fn new(text: &str) -> Self {
        Self(plain(text).trim().trim_end_matches([';', '/']).to_owned())
    }

    pub fn finds(&self, table: &Table<'_>) -> bool {
        let Self(wanted) = self;
        if wanted.is_empty() {
            return true;
        }
        let local_names = table.replicas.iter().map(|replica| replica.local_name);
        let mut names = local_names.chain([(table.database, table.name)]);
        names.any(|(database, name)| plain(&format!("{database}.{name}")).contains(wanted))
            || plain(&table.title()).contains(wanted)
            || self.finds_path(table.path)
            || is_on(table, wanted)
    }

    /// Every path has words such as `tables`, so only a search with a slash looks there.
    fn finds_path(&self, path: &str) -> bool {
        let (Self(wanted), path) = (self, plain(path));
        // It may name a znode below the table's, or have a chroot or an ensemble in front.
        let is_within = || format!("{wanted}/").contains(&format!("{}/", path.trim_end_matches('/')));
        wanted.contains('/') && (path.contains(wanted) || is_within())
    }
}

pub fn is_on(table: &Table<'_>, server: &str) -> bool {
    table
        .replicas
        .iter()
        .filter_map(|replica| replica.server)
        .any(|own| own.name().eq_ignore_ascii_case(server))
}

fn plain(text: &str) -> String {
    text.to_lowercase().replace(['`', '"', '\'', '\\'], "")
}
