//! The names in `<root>/zero_copy_<disk type>/<shared id>/<part>/<object id>/<replica>`.

pub const DISK_TYPE_PREFIX: &str = "zero_copy_";
pub const EXCLUSIVE_LOCK: &str = "part_exclusive_lock";

/// The object id of a part whose `checksums.txt` has this key. The encoding is lossy, so keys are
/// encoded for comparison, and ids are never decoded.
pub fn object_id(key: &str) -> String {
    key.replace('/', "_")
}

/// What is compared of an object id: its random tail. The head differs between `system.remote_data_paths`
/// and the lock for some disk types, where only one of them has the endpoint.
pub fn object_tail(id: &str) -> &str {
    let start = id.char_indices().rev().nth(28).map_or(0, |(start, _)| start);
    &id[start..]
}

/// A znode path as ClickHouse uses it: with a leading slash and no trailing one.
pub fn normalized(path: &str) -> String {
    path.split('/').filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_and_its_lock_agree() {
        let id = "hdfs:__host:9000_clickhouse_ppnhvzjuoimdeelpogkmifhatbnodryf";
        assert_eq!(object_tail(id), object_tail(&object_id("ppnhvzjuoimdeelpogkmifhatbnodryf")));
        assert_eq!(object_tail("data_nmz_hvzjuoimdeelpogkmifhatbnodryf"), "hvzjuoimdeelpogkmifhatbnodryf");
        assert_eq!(normalized("a//b/"), "/a/b");
    }
}
