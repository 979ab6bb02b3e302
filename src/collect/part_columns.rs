//! What the comparison and the gates both ask of a part in `system.parts`.

use crate::model::server::Schema;

/// A hash of a part's data, whatever its codec, or 0. Servers without `system.errors` alter parts in place,
/// each in its own time, so their hashes prove nothing.
pub fn content(schema: &Schema) -> &'static str {
    if schema.has("parts", "uncompressed_hash_of_compressed_files") && schema.has_table("errors") {
        "cityHash64(uncompressed_hash_of_compressed_files)"
    } else {
        "toUInt64(0)"
    }
}

/// Neither its engine, a TTL nor a lightweight delete lets a merge drop rows of the part.
pub fn keeps_rows(schema: &Schema) -> String {
    let mut keeps_rows = "engine = 'ReplicatedMergeTree'".to_owned();
    for (column, is_unused) in [
        ("has_lightweight_delete", "has_lightweight_delete = 0"),
        ("delete_ttl_info_max", "toUnixTimestamp(delete_ttl_info_max) = 0"),
        ("rows_where_ttl_info.max", "empty(`rows_where_ttl_info.max`)"),
        ("group_by_ttl_info.max", "empty(`group_by_ttl_info.max`)"),
    ] {
        if schema.has("parts", column) {
            keeps_rows = format!("{keeps_rows} AND {is_unused}");
        }
    }
    keeps_rows
}
