//! The two S3 calls that the probe and the audits make of a bucket with no damage.

use std::collections::HashMap;

use super::Node;
use super::shape::{OBJECT_BYTES, ORPHANS, PREFIX, key, number_of};

pub const NAME: &str = "clickhouse";
const LONG_AGO: &str = "2023-11-14T22:13:20.000Z";

pub fn answer(node: &Node, query: &HashMap<String, String>) -> Option<String> {
    if query.contains_key("versioning") {
        return Some(
            "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>".to_owned(),
        );
    }
    query.get("list-type").filter(|version| *version == "2")?;
    let mut objects = match query.get("prefix")?.as_str() {
        PREFIX => 0..node.shape.objects() + ORPHANS,
        whole_key => number_of(whole_key).map(|object| object..object + 1)?,
    };
    if let Some(token) = query.get("continuation-token") {
        objects.start = token.parse().ok()?;
    }
    let page_size: usize = query.get("max-keys")?.parse().ok()?;
    let contents: String =
        objects.by_ref().take(page_size).map(|object| listed(&node.original.listed_object, object)).collect();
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

fn listed(real: &str, object: usize) -> String {
    let changes =
        [("Key", key(object)), ("Size", OBJECT_BYTES.to_string()), ("LastModified", LONG_AGO.to_owned())];
    changes.iter().fold(real.to_owned(), |mut xml, (tag, text)| {
        let start = xml.find(&format!("<{tag}>")).expect("a listed object lacks a field") + tag.len() + 2;
        let end = start + xml[start..].find('<').expect("an element does not end");
        xml.replace_range(start..end, text);
        xml
    })
}
