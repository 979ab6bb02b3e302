//! Turns the SDK's errors into failures with a cause.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::base::failure::{Cause, Failure};
use crate::base::text;

pub fn failure<E: Error + ProvideErrorMetadata + 'static>(error: &SdkError<E>) -> Failure {
    let mut chain = std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
    if let Some(of_transport) = chain.find_map(|error| error.downcast_ref::<Failure>()) {
        return of_transport.clone();
    }
    if let Some(response) = error.raw_response() {
        return refusal(response.status().as_u16(), error.code());
    }
    let unsent = Failure::from_error(Cause::Other, error);
    let lacks_credentials = ["credential", "identity"].iter().any(|sign| unsent.message.contains(sign));
    if lacks_credentials { Failure { cause: Cause::Denied, ..unsent } } else { unsent }
}

/// The reply's own message is left out, since it may echo the access key.
fn refusal(status: u16, code: Option<&str>) -> Failure {
    let (cause, hint) = match (status, code.unwrap_or_default()) {
        (_, "RequestTimeTooSkewed") => (Cause::Denied, "; this machine's clock is wrong"),
        (_, "AuthorizationHeaderMalformed") => (Cause::Denied, "; is `region` right?"),
        (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => (Cause::Denied, ""),
        (429, _) | (_, "SlowDown" | "SlowDownRead" | "SlowDownWrite") => (Cause::Throttled, ""),
        (408 | 504, _) | (_, "RequestTimeout") => (Cause::Timeout, ""),
        (404, _) => (Cause::NotFound, ""),
        (300..=399, _) => (Cause::BadReply, "; redirects are not followed, so check `region` and `endpoint`"),
        (501, _) => (Cause::BadReply, "; the store does not offer this"),
        (500..=599, _) => (Cause::Unreachable, ""),
        _ => (Cause::BadReply, "; is this an S3 endpoint?"),
    };
    let code = code.map(|code| format!(" {}", text::one_line(code, 60))).unwrap_or_default();
    Failure::new(cause, format!("HTTP {status}{code}{hint}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_have_causes() {
        for (status, code, cause) in [
            (403, Some("SignatureDoesNotMatch"), Cause::Denied),
            (400, Some("ExpiredToken"), Cause::Denied),
            (404, Some("NoSuchBucket"), Cause::NotFound),
            (503, Some("SlowDown"), Cause::Throttled),
            (503, None, Cause::Unreachable),
            (504, None, Cause::Timeout),
            (301, Some("PermanentRedirect"), Cause::BadReply),
            (200, None, Cause::BadReply),
        ] {
            assert_eq!(refusal(status, code).cause, cause, "{status} {code:?}");
        }
    }
}
