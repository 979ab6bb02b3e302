//! Reads of one S3 bucket.
//!
//! Even a single object is looked up by listing. Unlike HEAD, that tells a missing key from a missing bucket,
//! works on objects encrypted with a customer's key, and needs no right to read the data.

use std::collections::HashSet;
use std::error::Error;
use std::time::Duration;

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
    StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::BucketVersioningStatus;
use futures::future::BoxFuture;

use super::{s3_errors, transport};
use crate::base::failure::{Cause, Failure, within};
use crate::base::hash::hash;
use crate::config::{S3, S3Credentials};
use crate::model::store::Versioning;

/// The most that S3 returns.
const PAGE: i32 = 1000;

#[derive(Clone)]
pub struct Bucket {
    pub(super) client: aws_sdk_s3::Client,
    pub(super) name: String,
    timeout: Duration,
}

pub struct Object {
    pub key: String,
    pub size: u64,
    pub modified_unix_millis: Option<i64>,
}

impl Bucket {
    /// Sends nothing yet.
    pub async fn new(config: &S3, timeout: Duration) -> Result<Self, Failure> {
        let region = Region::new(config.region.clone());
        let retries = RetryConfig::standard().with_max_attempts(2).with_initial_backoff(timeout / 50);
        let mut builder = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(region.clone())
            .http_client(transport::client(&config.tls)?)
            .retry_config(retries)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        if let Some(endpoint) = &config.endpoint {
            builder = builder.endpoint_url(endpoint.as_str().trim_end_matches('/')).force_path_style(true);
        }
        let builder = match &config.credentials {
            S3Credentials::Static { access_key_id: id, secret_access_key: secret } => builder
                .credentials_provider(Credentials::new(id.expose(), secret.expose(), None, None, "config")),
            S3Credentials::Ambient => {
                builder.credentials_provider(DefaultCredentialsChain::builder().region(region).build().await)
            }
        };
        Ok(Self {
            client: aws_sdk_s3::Client::from_conf(builder.build()),
            name: config.bucket.clone(),
            timeout,
        })
    }

    /// One deadline covers a request, its retry and the fetching of credentials.
    pub(super) fn send<'a, T: Send + 'a, E: Error + ProvideErrorMetadata + Send + 'static>(
        &'a self,
        operation: &'static str,
        request: impl Future<Output = Result<T, SdkError<E>>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Failure>> {
        // Boxed, because the SDK's futures are large and would otherwise be part of every caller's.
        let request = Box::pin(request);
        Box::pin(async move {
            let reply =
                within(self.timeout, async { request.await.map_err(|error| s3_errors::failure(&error)) });
            reply.await.map_err(|failure| failure.context(&format!("{operation} bucket {}", self.name)))
        })
    }

    pub fn list(&self, prefix: &str) -> Listing<'_> {
        Listing { bucket: self, prefix: prefix.to_owned(), page_size: PAGE, pages: Pages::default() }
    }

    /// Up to `count` of the first objects. None only if the prefix is empty.
    pub async fn first(&self, prefix: &str, count: i32) -> Result<Vec<Object>, Failure> {
        let mut listing = Listing { page_size: count, ..self.list(prefix) };
        // A page that covers only delete markers is empty, and not the last.
        while let Some(page) = listing.next_page().await? {
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }

    /// One request, which shows that the bucket is there and may be listed.
    pub async fn reach(&self, prefix: &str) -> Result<(), Failure> {
        Listing { page_size: 1, ..self.list(prefix) }.next_page().await.map(drop)
    }

    /// `None` only if the bucket answered that it has no such object.
    pub async fn size_of(&self, key: &str) -> Result<Option<u64>, Failure> {
        Ok(self.first(key, 1).await?.iter().find(|object| object.key == key).map(|object| object.size))
    }

    pub async fn versioning(&self) -> Result<Versioning, Failure> {
        let request = self.client.get_bucket_versioning().bucket(&self.name);
        match self.send("reading the versioning of", request.send()).await {
            Ok(reply) => Ok(match reply.status() {
                Some(BucketVersioningStatus::Enabled) => Versioning::Enabled,
                Some(BucketVersioningStatus::Suspended) => Versioning::Suspended,
                _ => Versioning::Off,
            }),
            Err(failure) if matches!(failure.cause, Cause::Denied | Cause::NotFound | Cause::BadReply) => {
                Ok(Versioning::NotChecked(failure.message))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Whether some version of the object has this size.
    pub async fn has_version(&self, key: &str, size: u64) -> Result<bool, Failure> {
        let request = self.client.list_object_versions().bucket(&self.name).prefix(key).max_keys(PAGE);
        let reply = self.send("listing versions in", request.send()).await?;
        let wanted = (Some(key), i64::try_from(size).ok());
        Ok(reply.versions().iter().any(|version| (version.key(), version.size()) == wanted))
    }
}

/// Pages by hand, because the SDK's paginator takes a repeated token for the end, and the objects that were
/// never listed would look missing.
pub struct Listing<'a> {
    bucket: &'a Bucket,
    prefix: String,
    page_size: i32,
    pages: Pages,
}

impl Listing<'_> {
    pub async fn next_page(&mut self) -> Result<Option<Vec<Object>>, Failure> {
        if self.pages.ended {
            return Ok(None);
        }
        let request = self.bucket.client.list_objects_v2().bucket(&self.bucket.name).prefix(&self.prefix);
        let request = request.max_keys(self.page_size).set_continuation_token(self.pages.token.clone());
        let reply = self.bucket.send("listing", request.send()).await?;
        self.pages.turn(reply.is_truncated(), reply.next_continuation_token())?;
        let objects: Option<Vec<Object>> = reply.contents().iter().map(object).collect();
        objects.map(Some).ok_or_else(|| Failure::new(Cause::BadReply, "a listed object has no key or size"))
    }
}

fn object(listed: &aws_sdk_s3::types::Object) -> Option<Object> {
    Some(Object {
        key: listed.key()?.to_owned(),
        size: u64::try_from(listed.size()?).ok()?,
        modified_unix_millis: listed.last_modified().map(|time| time.secs().saturating_mul(1000)),
    })
}

#[derive(Default)]
struct Pages {
    token: Option<String>,
    used: HashSet<u64>,
    ended: bool,
}

impl Pages {
    fn turn(&mut self, truncated: Option<bool>, token: Option<&str>) -> Result<(), Failure> {
        let broken = |how: &str| Err(Failure::new(Cause::BadReply, format!("the bucket's listing {how}")));
        match (truncated, token.filter(|token| !token.is_empty())) {
            (Some(false), _) | (None, None) => self.ended = true,
            (Some(true), None) => return broken("is cut short, with no continuation token"),
            (_, Some(token)) => {
                if !self.used.insert(hash(token)) {
                    return broken("repeats a continuation token");
                }
                self.token = Some(token.to_owned());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_loops_or_breaks_off_is_not_complete() {
        let mut pages = Pages::default();
        pages.turn(Some(true), Some("a")).unwrap();
        pages.turn(Some(true), Some("b")).unwrap();
        assert_eq!(pages.token.as_deref(), Some("b"));
        assert!(pages.turn(Some(true), Some("a")).unwrap_err().message.contains("repeats"));
        assert!(pages.turn(Some(true), Some("")).unwrap_err().message.contains("cut short"));
        assert!(!pages.ended);
        pages.turn(Some(false), None).unwrap();
        assert!(pages.ended);
    }
}
