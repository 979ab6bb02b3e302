//! Takes out of a server's error text whatever may be a row's value or a secret, and keeps what tells its cause.
//!
//! Servers quote values in too many ways to list, and some not at all. So it is the texts to keep that are listed.

use crate::base::parse::error_text::code_of;
use crate::base::parse::log_entry::part_name;
use crate::config::{Cluster, S3Credentials, Secret, StoreKind};
use crate::model::cause::{FaultCause, signs_in_queues, signs_of_store_errors};

const LEFT_OUT: &str = "<left out>";

/// Errors about something other than rows.
const OF_MACHINERY: [&[u32]; 6] = [
    // Parts.
    &[40, 226, 228, 231, 232, 233, 234, 235, 252, 384, 593],
    // Disks, memory and stores.
    &[74, 75, 76, 107, 241, 243, 499, 660],
    // The network.
    &[198, 209, 210, 221, 279],
    // Ensembles and replicas.
    &[139, 224, 225, 242, 244, 253, 285, 286, 415, 999],
    // Tables that are not there, or not yet.
    &[60, 81, 667, 695, 696, 722],
    // Logins, grants and limits.
    &[159, 164, 192, 193, 194, 195, 201, 202, 216, 236, 394, 497, 516],
];
/// An error that arose within a statement may quote it anywhere.
const SIGNS_OF_A_STATEMENT: [&str; 8] = [
    "while executing",
    "while processing",
    "while pushing",
    "in scope",
    "in query",
    "from query",
    "select ",
    "insert into",
];
/// What the diagnosis looks for, beside the phrases of `FaultCause`.
const IN_QUEUES: [&str; 4] =
    ["DataPartsExchange", "fetches are cancelled", "merges and mutations are cancelled", "broken parts"];
const IN_COUNTERS: [&str; 5] = ["HDFS", "Node exists", "No node", "Bad version", "Not empty"];

pub struct ErrorFilter<'a> {
    secrets: Vec<&'a str>,
}

impl<'a> ErrorFilter<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let ensembles = cluster.zookeeper.auxiliary.values().chain([&cluster.zookeeper.default]);
        let digests =
            ensembles.filter_map(|ensemble| Some(ensemble.digest.as_ref()?.expose().split_once(':')?.1));
        let mut secrets: Vec<&str> =
            digests.chain(cluster.clickhouse.password.iter().map(Secret::expose)).collect();
        for store in &cluster.object_stores {
            if let StoreKind::S3(s3) = &store.kind
                && let S3Credentials::Static { access_key_id, secret_access_key } = &s3.credentials
            {
                secrets.extend([access_key_id.expose(), secret_access_key.expose()]);
            }
        }
        secrets.retain(|secret| !secret.is_empty());
        Self { secrets }
    }

    /// For the exception of a queue, a mutation, a send or a load.
    pub fn exception(&self, text: &str) -> String {
        let kept = if is_of_machinery(text) { self.harmless_start(text) } else { "" };
        shortened(text, kept, &[&signs_in_queues()[..], &IN_QUEUES].concat())
    }

    /// For why a queue entry waits, which tells of parts and pools, and may end with an exception.
    pub fn postponement(&self, text: &str) -> String {
        let own_words = text.split("Code: ").next().unwrap_or_default();
        shortened(text, self.harmless_start(own_words), &[&signs_in_queues()[..], &IN_QUEUES].concat())
    }

    /// For a message of `system.errors`, which may be about anybody's query. No output shows it.
    pub fn counted(&self, error: &str, text: &str) -> String {
        // The diagnosis looks for a table's name in this one.
        let kept = if error == "TOO_MANY_UNEXPECTED_DATA_PARTS" { self.harmless_start(text) } else { "" };
        shortened(text, kept, &[&signs_of_store_errors()[..], &IN_COUNTERS].concat())
    }

    /// For replwatch's own words, which may end with a server's.
    pub fn failure(&self, text: &str) -> String {
        let (own, quoted) = text.split_at(text.find("Code: ").unwrap_or(text.len()));
        let own = self.secrets.iter().fold(own.to_owned(), |own, secret| own.replace(secret, LEFT_OUT));
        let words = own
            .split(' ')
            .map(|word| if word.contains("://") && is_url_with_secrets(word) { LEFT_OUT } else { word });
        words.collect::<Vec<_>>().join(" ") + &self.exception(quoted)
    }

    /// Up to the first quotation, markup, secret, or URL that may hold one.
    fn harmless_start<'t>(&self, text: &'t str) -> &'t str {
        let mut end = self.secrets.iter().filter_map(|secret| text.find(secret)).min().unwrap_or(text.len());
        let mut start = 0;
        for word in text.split_inclusive(' ') {
            if opens_a_quotation(word) || is_url_with_secrets(word) {
                end = end.min(start);
                break;
            }
            start += word.len();
        }
        &text[..end]
    }
}

fn is_of_machinery(text: &str) -> bool {
    let is_harmless = |code| match code {
        // These stand for any logical error, any answer of another server, and any error of a library.
        49 => text.contains(" intersects "),
        86 => text.contains("DataPartsExchange"),
        1000 => FaultCause::of_fetch(text).is_some() || text.contains("Timeout"),
        _ => OF_MACHINERY.iter().any(|codes| codes.contains(&code)),
    };
    let mut codes = text.match_indices("Code: ").filter_map(|(at, _)| code_of(&text[at..])).peekable();
    let lowercase = text.to_lowercase();
    // A grant's name has such words too.
    let is_in_a_statement =
        code_of(text) != Some(497) && SIGNS_OF_A_STATEMENT.iter().any(|sign| lowercase.contains(sign));
    (codes.peek().is_some() || text.starts_with("There is no table "))
        && codes.all(is_harmless)
        && !is_in_a_statement
}

fn opens_a_quotation(word: &str) -> bool {
    let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
    let is_quoted_part = word.matches('\'').count() == 2
        && bare.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && part_name(bare).is_some();
    let is_contraction = word.matches('\'').count() == 1 && bare.ends_with("n't");
    word.contains(['"', '<']) || (word.contains('\'') && !is_quoted_part && !is_contraction)
}

/// The parameters of a fetch name the replica and the part.
fn is_url_with_secrets(word: &str) -> bool {
    word.contains('@') && word.contains(':')
        || (word.contains('?') && word.contains('=') && !word.contains("?endpoint=DataPartsExchange"))
}

/// `kept`, a start of `text`, and of the rest only its code, the code's name and any of `signs`.
fn shortened(text: &str, kept: &str, signs: &[&str]) -> String {
    if kept == text {
        return text.to_owned();
    }
    let mut words: Vec<String> = Vec::new();
    words.extend(
        code_of(text).filter(|&code| code_of(kept) != Some(code)).map(|code| format!("Code: {code}.")),
    );
    words.extend([kept.trim_end(), LEFT_OUT].into_iter().filter(|word| !word.is_empty()).map(str::to_owned));
    words.extend(name_of_code(text).map(str::to_owned));
    let (said, lowercase) = (words.join(" "), text.to_ascii_lowercase());
    // Some are looked for as they are written, and the others in any case.
    let is_in = |sign: &str, text: &str, lowercase: &str| text.contains(sign) || lowercase.contains(sign);
    let said_in_lowercase = said.to_ascii_lowercase();
    let lost =
        signs.iter().filter(|sign| is_in(sign, text, &lowercase) && !is_in(sign, &said, &said_in_lowercase));
    match lost.copied().collect::<Vec<_>>().join(", ") {
        lost if lost.is_empty() => said,
        lost => format!("{said} [{lost}]"),
    }
}

/// Such as `(CANNOT_PARSE_TEXT)`, with which a message ends.
fn name_of_code(text: &str) -> Option<&str> {
    let (before, last) = text.trim_end().rsplit_once(' ')?;
    let name = last.strip_prefix('(')?.strip_suffix(')')?;
    let is_name = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    (is_name && name.starts_with(|c: char| c.is_ascii_uppercase()) && before.ends_with('.')).then_some(last)
}
