//! Seeded property tests of every parser.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::base::text::literal;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused(text in r#"(Code: |SETTINGS |Mode: |_try|[0-9_'`\\(){}=,/\n\t]|\PC){0,40}"#) {
        engine::settings(&text);
        engine::arguments(&text);
        four_letter::answer(&text);
        error_text::code_of(&text);
        super::log_entry::entries(&text);
        part_name::PartName::parse(&text, true);
        prop_assert!(!error_text::gist(&text).contains('\n'));
        prop_assert!(text.ends_with(lock_path::object_tail(&text)));
        prop_assert!(!lock_path::normalized(&text).contains("//"));
        let expanded = engine::expand_macros(&text, |_| Some("x")).unwrap_or_default();
        prop_assert_eq!(expanded.find('{'), None);
    }

    #[test]
    fn a_quoted_setting_comes_back_whole(value in r"(['\\,()=]|SETTINGS|\PC){0,20}") {
        let value_sql = literal(&value);
        let found = engine::settings(&format!("E({value_sql}) ORDER BY a SETTINGS x = {value_sql}, y = 1"));
        prop_assert_eq!(found.into_values().collect::<Vec<_>>(), [value, "1".to_owned()]);
    }

    #[test]
    fn a_part_name_comes_back_whole(partition in "[a-f0-9-]{1,9}", min in 0..99i64, more in 0..99i64, level in 0..9u64) {
        let name = format!("{partition}_{min}_{}_{level}", min + more);
        let expected = part_name::PartName { partition, min_block: min, max_block: min + more, level, mutation: 0 };
        prop_assert_eq!(part_name::PartName::parse(&name, false), Some(expected));
        let detached = format!("ignored_{name}_try3");
        prop_assert!(part_name::originals(&detached).any(|part| part == name));
    }
}
