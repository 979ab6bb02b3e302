//! What one server says it keeps on S3: its disks, their active parts, and the objects of every file.
//!
//! A disk is identified by its metadata path, which a cache over it shares, and a part by its directory's hash.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::row::{flag, number};
use crate::base::text::literals;
use crate::collect::collector::IN_OWN_DATABASES;
use crate::collect::watch::Connection;
use crate::model::objects::{Expected, TableName};

/// `multiSearchAny` takes no more.
const MAX_FILTERED_PARTS: usize = 255;

#[derive(Clone, Debug, Deserialize)]
pub struct Part {
    pub database: String,
    pub table: String,
    pub name: String,
    /// Ends with a slash.
    pub directory: String,
    #[serde(deserialize_with = "number")]
    pub modified: u64,
}

impl Part {
    pub fn id(&self) -> u64 {
        hash(self.directory.as_str())
    }
}

/// One object of one file, in whatever state its part is.
#[derive(Deserialize)]
pub struct Reference {
    pub disk: String,
    file: String,
    remote_path: String,
    #[serde(deserialize_with = "number")]
    size: u64,
}

impl Reference {
    pub fn key(&self) -> &str {
        &self.remote_path
    }

    pub fn expected(&self) -> Expected {
        Expected { key: self.remote_path.clone(), size: self.size }
    }

    /// The file's part, if `is_wanted` takes it. A projection's files lie one directory deeper.
    pub fn part(&self, is_wanted: impl Fn(u64) -> bool) -> Option<u64> {
        let mut directories = self.file.rmatch_indices('/').take(2).map(|(end, _)| hash(&self.file[..=end]));
        directories.find(|&id| is_wanted(id))
    }
}

#[derive(Deserialize)]
struct Disk {
    name: String,
    path: String,
    /// Whether `system.remote_data_paths` lists all its objects, with their sizes.
    #[serde(deserialize_with = "flag")]
    listed: bool,
}

pub struct Catalog<'a> {
    pub server: &'a Connection,
    /// Caches come last.
    disks: Vec<Disk>,
}

impl<'a> Catalog<'a> {
    pub async fn read(server: &'a Connection) -> Result<Self, Failure> {
        server.require_every_table()?;
        let schema = &server.info.schema;
        if !schema.has("disks", "type") {
            return Ok(Self { server, disks: Vec::new() });
        }
        let kind = format!("lower(toString({}))", schema.column_or("disks", "object_storage_type", "type"));
        let listed = match (schema.has("remote_data_paths", "size"), schema.has("disks", "metadata_type")) {
            (false, _) => "0".to_owned(),
            (true, true) => "lower(toString(metadata_type)) = 'local'".to_owned(),
            (true, false) => format!("{kind} = 's3'"),
        };
        let sql = format!(
            "SELECT name, path, {listed} AS listed FROM system.disks WHERE startsWith({kind}, 's3') \
             ORDER BY notEmpty({}), name",
            schema.column_or("disks", "cache_path", "''")
        );
        Ok(Self { server, disks: server.client.rows(&sql).await? })
    }

    pub fn has_one_disk(&self) -> bool {
        self.disks.iter().map(|disk| &disk.path).collect::<BTreeSet<_>>().len() == 1
    }

    /// The path of a part's disk. One disk may lie in a folder of another.
    pub fn disk_of(&self, part: &Part) -> Option<&str> {
        let paths = self.disks.iter().map(|disk| disk.path.as_str());
        paths.filter(|path| part.directory.starts_with(path)).max_by_key(|path| path.len())
    }

    /// The names of the disks that have one of these paths.
    pub fn disks_at(&self, paths: &BTreeSet<String>) -> Vec<String> {
        self.disks.iter().filter(|disk| paths.contains(&disk.path)).map(|disk| disk.name.clone()).collect()
    }

    /// How many disks' objects the server cannot list.
    pub fn unlisted_disks(&self) -> usize {
        self.disks.iter().filter(|disk| !disk.listed).count()
    }

    /// As SQL literals. Empty if there is none.
    fn listed_disks(&self, with_caches: bool) -> String {
        let mut paths = BTreeSet::new();
        let disks = self.disks.iter().filter(|disk| disk.listed && (paths.insert(&disk.path) || with_caches));
        literals(disks.map(|disk| &disk.name))
    }

    pub async fn active_parts(&self, mut visit: impl FnMut(Part) + Send) -> Result<(), Failure> {
        let disks = self.listed_disks(true);
        if disks.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "SELECT database, table, name, path AS directory, toUnixTimestamp(modification_time) AS modified \
             FROM system.parts WHERE active AND disk_name IN ({disks})"
        );
        let visit = |part: Part| {
            visit(part);
            Ok(())
        };
        self.server.client.scan(&sql, visit).await
    }

    /// Their parts are in no listing, and are not gone.
    pub async fn detached_tables(&self) -> Result<BTreeSet<TableName>, Failure> {
        #[derive(Deserialize)]
        struct Row {
            database: String,
            table: String,
        }
        if !self.server.info.schema.has_table("detached_tables") {
            return Ok(BTreeSet::new());
        }
        let sql = format!("SELECT database, table FROM system.detached_tables WHERE {IN_OWN_DATABASES}");
        let rows: Vec<Row> = self.server.client.rows(&sql).await?;
        Ok(rows.into_iter().map(|row| (row.database, row.table)).collect())
    }

    pub async fn references(
        &self,
        visit: impl FnMut(Reference) -> Result<(), Failure> + Send,
    ) -> Result<(), Failure> {
        self.references_where("1", visit).await
    }

    /// At least the references of these parts, and to these keys. The filter saves the transfer, not the walk.
    pub async fn references_of(
        &self,
        parts: &[Part],
        keys: &[String],
        mut visit: impl FnMut(Reference) + Send,
    ) -> Result<(), Failure> {
        let mut filters = Vec::new();
        if parts.len() > MAX_FILTERED_PARTS {
            filters.push("1".to_owned());
        } else if !parts.is_empty() {
            let directories = literals(parts.iter().map(|part| &part.directory));
            filters.push(format!("multiSearchAny(concat(path, local_path), [{directories}])"));
        }
        if !keys.is_empty() {
            filters.push(format!("remote_path IN ({})", literals(keys)));
        }
        if filters.is_empty() {
            return Ok(());
        }
        let visit = |reference: Reference| {
            visit(reference);
            Ok(())
        };
        self.references_where(&filters.join(" OR "), visit).await
    }

    async fn references_where(
        &self,
        filter: &str,
        visit: impl FnMut(Reference) -> Result<(), Failure> + Send,
    ) -> Result<(), Failure> {
        let disks = self.listed_disks(false);
        if disks.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "SELECT path AS disk, concat(path, local_path) AS file, remote_path, size \
             FROM system.remote_data_paths WHERE disk_name IN ({disks}) AND ({filter})"
        );
        self.server.client.scan(&sql, visit).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_its_part_and_to_no_namesake() {
        let part = hash("/s3/store/abc/all_1_1_0/");
        let part_of = |file: &str| {
            let (disk, remote_path) = (String::new(), String::new());
            Reference { disk, file: file.to_owned(), remote_path, size: 1 }.part(|id| id == part)
        };
        assert_eq!(part_of("/s3/store/abc/all_1_1_0/data.bin"), Some(part));
        assert_eq!(part_of("/s3/store/abc/all_1_1_0/p.proj/data.bin"), Some(part));
        assert_eq!(part_of("/s3/store/abc/all_1_1_0_2/data.bin"), None);
        assert_eq!(part_of("/s3/store/abc/detached/all_1_1_0/data.bin"), None);
        assert_eq!(part_of("/s3/shadow/1/store/abc/all_1_1_0/data.bin"), None);
    }
}
