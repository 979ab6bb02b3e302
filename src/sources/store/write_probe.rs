//! The opt-in write probe, the only code in replwatch that changes anything.
//!
//! The configuration keeps its prefix apart from ClickHouse's, and it deletes only keys of its own shape.

use aws_sdk_s3::primitives::ByteStream;

use super::{Bucket, Object};
use crate::base::clock::Now;
use crate::base::failure::{Cause, Failure};
use crate::model::store::Consistency;

const NAME: &str = "replwatch-probe-";
const ID_DIGITS: usize = 32;
/// A younger object may be the running probe of a second daemon.
const ABANDONED_AFTER_MILLIS: i64 = 10 * 60 * 1000;
const CLEANED_PER_PROBE: usize = 5;

/// Puts, gets, lists and deletes one small object, and removes what a crashed probe left.
pub async fn run(bucket: &Bucket, prefix: &str) -> Result<Consistency, Failure> {
    let key = format!("{prefix}{NAME}{:0ID_DIGITS$x}", fastrand::u128(..));
    let body = ByteStream::from(key.clone().into_bytes());
    let request = bucket.client.put_object().bucket(&bucket.name).key(&key).body(body);
    let version = bucket.send("writing to", request.send()).await?.version_id().map(str::to_owned);
    let observed = observe(bucket, &key).await;
    // Deleting the version itself leaves a versioned bucket no history to pay for.
    let deleted = match delete(bucket, &key, version.clone()).await {
        Err(failure) if version.is_some() && failure.cause == Cause::Denied => {
            delete(bucket, &key, None).await
        }
        deleted => deleted,
    };
    let consistency = observed?;
    deleted?;
    clean_up(bucket, prefix).await?;
    Ok(consistency)
}

async fn observe(bucket: &Bucket, key: &str) -> Result<Consistency, Failure> {
    let request = bucket.client.get_object().bucket(&bucket.name).key(key);
    let read_back = match bucket.send("reading from", request.send()).await {
        // The transport has the whole body already, so this cannot wait.
        Ok(reply) => reply.body.collect().await.is_ok_and(|body| body.to_vec() == key.as_bytes()),
        Err(failure) if failure.cause == Cause::NotFound => false,
        Err(failure) => return Err(failure),
    };
    Ok(Consistency { read_back, listed: bucket.size_of(key).await?.is_some() })
}

async fn delete(bucket: &Bucket, key: &str, version: Option<String>) -> Result<(), Failure> {
    let request = bucket.client.delete_object().bucket(&bucket.name).key(key).set_version_id(version);
    bucket.send("deleting from", request.send()).await.map(drop)
}

async fn clean_up(bucket: &Bucket, prefix: &str) -> Result<(), Failure> {
    let mut left = bucket.first(&format!("{prefix}{NAME}"), 100).await?;
    let now = Now::read().unix_millis;
    left.retain(|object| is_abandoned(object, prefix, now));
    left.truncate(CLEANED_PER_PROBE);
    for object in left {
        delete(bucket, &object.key, None).await?;
    }
    Ok(())
}

fn is_abandoned(object: &Object, prefix: &str, now_unix_millis: i64) -> bool {
    let id = object.key.strip_prefix(prefix).and_then(|name| name.strip_prefix(NAME));
    id.is_some_and(|id| id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && object
            .modified_unix_millis
            .is_some_and(|at| now_unix_millis.saturating_sub(at) > ABANDONED_AFTER_MILLIS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_old_objects_are_cleaned_up() {
        let now = 2 * ABANDONED_AFTER_MILLIS;
        let abandoned = |key: &str, modified_unix_millis| {
            is_abandoned(&Object { key: key.to_owned(), size: 1, modified_unix_millis }, "p/", now)
        };
        let own = format!("p/{NAME}{}", "a".repeat(ID_DIGITS));
        assert!(abandoned(&own, Some(0)));
        assert!(!abandoned(&own, Some(now - 1000)));
        assert!(!abandoned(&own, None));
        assert!(!abandoned(&format!("{own}/data.bin"), Some(0)));
        assert!(!abandoned(&format!("data/{own}"), Some(0)));
        assert!(!abandoned("p/notes.txt", Some(0)));
    }
}
