//! The two S3 calls that the probe and the audits make of a bucket with no damage.

use std::collections::HashMap;

use super::shape::{OBJECT_BYTES, ORPHANS, PREFIX, Shape, key, number_of};

pub const NAME: &str = "clickhouse";

pub fn answer(shape: Shape, query: &HashMap<String, String>) -> Option<String> {
    if query.contains_key("versioning") {
        return Some(
            "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>".to_owned(),
        );
    }
    query.get("list-type").filter(|version| *version == "2")?;
    let mut objects = match query.get("prefix")?.as_str() {
        PREFIX => 0..shape.objects() + ORPHANS,
        whole_key => number_of(whole_key).map(|object| object..object + 1)?,
    };
    if let Some(token) = query.get("continuation-token") {
        objects.start = token.parse().ok()?;
    }
    let page_size: usize = query.get("max-keys")?.parse().ok()?;
    let contents: String = objects.by_ref().take(page_size).map(listed).collect();
    let rest = if objects.is_empty() {
        "<IsTruncated>false</IsTruncated>".to_owned()
    } else {
        format!(
            "<IsTruncated>true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>",
            objects.start
        )
    };
    Some(format!("<ListBucketResult><Name>{NAME}</Name>{rest}{contents}</ListBucketResult>"))
}

fn listed(object: usize) -> String {
    format!(
        "<Contents><Key>{}</Key><LastModified>2023-11-14T22:13:20.000Z</LastModified>\
         <ETag>&quot;{object:032x}&quot;</ETag><Size>{OBJECT_BYTES}</Size>\
         <StorageClass>STANDARD</StorageClass></Contents>",
        key(object)
    )
}
