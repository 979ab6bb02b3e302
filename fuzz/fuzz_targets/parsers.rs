//! Gives every parser the same text. They are included by path, so the daemon's dependencies are not built.
//!
//! `cargo fuzz run --sanitizer none parsers -- -dict=fuzz/parsers.dict -max_total_time=300`

#![no_main]

#[allow(dead_code, reason = "the daemon alone uses some of the constants")]
#[path = "../../src/base/parse/mod.rs"]
mod parse;

use parse::four_letter::{self, Answer};
use parse::part_name::{self, PartName};
use parse::{engine, error_text, lock_path, log_entry};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // As the daemon decodes a reply.
    let text = String::from_utf8_lossy(bytes);
    engines(&text);
    errors(&text);
    four_letter_replies(&text);
    lock_paths(&text);
    part_names(&text);
    log_entry::entries(&text);
    log_entry::Mutations::default().add(&text);
});

fn engines(text: &str) {
    assert!(engine::settings(text).is_empty() || text.contains("SETTINGS"));
    assert!(engine::arguments(text).is_empty() || text.contains(['\'', '"', '`']));

    assert!(engine::clauses(text).is_none_or(|clauses| !clauses.is_empty() && text.ends_with(clauses)));
    // Whatever a string holds, it stays one value and hides none of its neighbours.
    let quoted = format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"));
    let sql = format!("Replicated({quoted}, 'r') SETTINGS a = {quoted}, b = disk(secret = {quoted}), c = 1");
    assert_eq!(engine::arguments(&sql), [text, "r"]);
    assert!(engine::clauses(&sql).is_some_and(|clauses| clauses.starts_with("SETTINGS a = ")));
    let settings = engine::settings(&sql);
    let found: Vec<_> = settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    assert_eq!(found, [("a", text), ("b", "disk"), ("c", "1")]);

    // The second macro refers to itself, if the text has one.
    for value in ["x", text] {
        match engine::expand_macros(text, |_| Some(value)) {
            Some(expanded) if text.contains('{') => assert!(!expanded.contains('{')),
            Some(expanded) => assert_eq!(expanded, text),
            None => assert!(text.contains('{')),
        }
    }
}

fn errors(text: &str) {
    let gist = error_text::gist(text);
    assert!(!gist.contains('\n') && gist.len() <= text.len());
    assert!(error_text::code_of(text).is_none_or(|code| text.contains(&code.to_string())));
    // What follows the code, such as a user's query, cannot change it.
    let wrapped = format!("Code: 234. {text}");
    assert_eq!(error_text::code_of(&wrapped), Some(234));
    
}

fn four_letter_replies(text: &str) {
    let Some(Answer::Serving(stats)) = four_letter::answer(text) else { return };
    assert!(["leader", "follower", "observer", "standalone"].contains(&stats.role.as_str()));
    let numbers =
        [stats.avg_latency_millis, stats.outstanding_requests, stats.znodes, stats.synced_followers];
    assert!(numbers.into_iter().flatten().all(f64::is_finite));
    // A line that may have been cut short counts for nothing.
    let whole_lines = text.rfind('\n').map_or("", |end| &text[..=end]);
    assert_eq!(four_letter::answer(whole_lines), Some(Answer::Serving(stats)));
}

fn lock_paths(text: &str) {
    let id = lock_path::object_id(text);
    assert!(!id.contains('/') && id.len() == text.len());
    let tail = lock_path::object_tail(text);
    assert!(text.ends_with(tail));
    assert_eq!(tail.chars().count(), text.chars().count().min(29));

    let path = lock_path::normalized(text);
    assert!(!path.contains("//") && !path.ends_with('/') && (path.is_empty() || path.starts_with('/')));
    assert_eq!(lock_path::normalized(&path), path);
}

fn part_names(text: &str) {
    for part in [false, true].into_iter().filter_map(|dated| PartName::parse(text, dated)) {
        assert!(part.min_block <= part.max_block && text.starts_with(&part.partition));
        let PartName { partition, min_block, max_block, level, mutation } = &part;
        let written = format!("{partition}_{min_block}_{max_block}_{level}_{mutation}");
        assert_eq!(PartName::parse(&written, false), Some(part));
    }
    assert!(part_name::originals(text).all(|original| text.contains(original)));
    let renamed = format!("broken-on-start_{text}_try1");
    assert!(part_name::originals(&renamed).any(|original| original == text));
}
