//! ClickHouse's exception text, which is all that HTTP replies and system tables give of an error.

/// The error codes that replwatch acts on.
pub mod code {
    pub const UNKNOWN_FUNCTION: u32 = 46;
    pub const UNKNOWN_TABLE: u32 = 60;
    pub const SYNTAX_ERROR: u32 = 62;
    pub const NO_ELEMENTS_IN_CONFIG: u32 = 139;
    pub const SAME_QUERY_ID: u32 = 216;
    pub const NO_ZOOKEEPER: u32 = 225;
    pub const TOO_MANY_UNEXPECTED_DATA_PARTS: u32 = 231;
    pub const S3_ERROR: u32 = 499;
    pub const HDFS_ERROR: u32 = 660;
    pub const KEEPER_EXCEPTION: u32 = 999;
    /// A part differs from what its replicas agreed on.
    pub const CHECKSUM: [u32; 3] = [40, 226, 228];
}

/// The first `Code: N`. Poco's wrapper has 1000 for everything, so the code inside it is preferred.
pub fn code_of(text: &str) -> Option<u32> {
    let codes = text.split("Code: ").skip(1).filter_map(|rest| {
        rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok())
    });
    codes.reduce(|first, next| if first == 1000 { next } else { first })
}

/// The message, without wrapper, version and stack trace.
pub fn gist(text: &str) -> String {
    let text = text.find("Code: ").map_or(text, |start| &text[start..]);
    let ends = ["\n", "\\n", " (version ", ", Stack trace", ", e.what()"];
    let end = ends.iter().filter_map(|end| text.find(end)).min().unwrap_or(text.len());
    text[..end].replace("DB::Exception: ", "").replace("e.displayText() = ", "").trim().to_owned()
}

fn mentions(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

/// Why a replication queue entry does not complete.
pub fn queue_cause(exception: &str, postpone_reason: &str) -> &'static str {
    let no_space = ["not enough space", "no space left", "cannot reserve", "space on disk"];
    match code_of(exception) {
        Some(232 | 234) => "no_replica_has_part",
        Some(593) => "zero_copy_error",
        Some(243) => "disk_full",
        Some(number) if code::CHECKSUM.contains(&number) => "checksum_mismatch",
        Some(code::S3_ERROR | code::HDFS_ERROR) => "storage_error",
        _ if mentions(exception, &["no active replica has part"]) => "no_replica_has_part",
        _ if mentions(exception, &no_space) || mentions(postpone_reason, &no_space) => "disk_full",
        // The replica that serves a fetch wraps its own error in an HTTP one.
        _ if mentions(exception, &["zero_copy_replication_error"]) => "zero_copy_error",
        _ if mentions(exception, &["s3_error", "s3exception", "hdfs"]) => "storage_error",
        _ if mentions(exception, &["checksum_doesnt_match"]) => "checksum_mismatch",
        _ if exception.is_empty() && !postpone_reason.is_empty() => "postponed",
        _ => "other",
    }
}

/// Why the object store failed ClickHouse.
pub fn store_cause(message: &str) -> &'static str {
    let causes: [(&str, &[&str]); 5] = [
        ("denied", &["denied", "signature", "access key", "accesskey", "forbidden", "token", "code: 403"]),
        ("throttled", &["slowdown", "slow down", "reduce your request", "too many requests", "code: 429"]),
        ("not_found", &["nosuch", "does not exist", "not found", "code: 404"]),
        ("timeout", &["timeout", "timed out"]),
        ("unreachable", &["refused", "reset", "unreachable", "dns", "no message received", "cannot connect"]),
    ];
    causes.iter().find(|(_, signs)| mentions(message, signs)).map_or("other", |(cause, _)| cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_gists_of_old_and_new_servers() {
        let new = "Code: 234. DB::Exception: No active replica has part 1_1_1_0. (NO_REPLICA_HAS_PART) \
                   (version 25.8.2.1)\n0. trace";
        assert_eq!(gist(new), "Code: 234. No active replica has part 1_1_1_0. (NO_REPLICA_HAS_PART)");
        assert_eq!(queue_cause(new, "backoff"), "no_replica_has_part");
        let old = "Code: 62, e.displayText() = DB::Exception: Syntax error, e.what() = DB::Exception";
        assert_eq!((code_of(old), gist(old).as_str()), (Some(62), "Code: 62, Syntax error"));
        assert_eq!(code_of("Poco::Exception. Code: 1000, e.code() = 0, Code: 499. x"), Some(499));
        assert_eq!(code_of("Code: 99999999999999999999"), None);
    }

    #[test]
    fn causes() {
        assert_eq!(queue_cause("Code: 86. Received error: Code: 499. (S3_ERROR)", ""), "storage_error");
        assert_eq!(queue_cause("Code: 593. x", ""), "zero_copy_error");
        assert_eq!(queue_cause("", "Not executing log entry because of a covering part"), "postponed");
        assert_eq!(store_cause("The Access Key Id you provided does not exist in our records"), "denied");
        assert_eq!(store_cause("The specified key does not exist"), "not_found");
    }
}
