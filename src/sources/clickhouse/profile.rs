//! Finds the settings in the user's profile that alter replies. It inherits the site's, and may send none of its own.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::ClickHouse;
use crate::base::failure::{Cause, Failure};
use crate::base::text::literals;
use crate::model::server::altered_replies;

/// These make replies wrong with no error, or unreadable. Each comes with the value that does no harm.
const FALSIFYING: [(&str, &str); 6] = [
    ("limit", "0"),
    ("offset", "0"),
    ("additional_table_filters", "'{}'"),
    ("additional_result_filter", "''"),
    ("use_query_cache", "0"),
    ("output_format_json_array_of_rows", "0"),
];

/// So does each of these, unless it is `throw`, where one of its limits is set.
const OVERFLOW_MODES: [(&str, &[&str]); 9] = [
    ("read_overflow_mode", &["max_rows_to_read", "max_bytes_to_read"]),
    ("read_overflow_mode_leaf", &["max_rows_to_read_leaf", "max_bytes_to_read_leaf"]),
    ("result_overflow_mode", &["max_result_rows", "max_result_bytes"]),
    ("timeout_overflow_mode", &["max_execution_time"]),
    ("group_by_overflow_mode", &["max_rows_to_group_by"]),
    ("sort_overflow_mode", &["max_rows_to_sort", "max_bytes_to_sort"]),
    ("set_overflow_mode", &["max_rows_in_set", "max_bytes_in_set"]),
    ("join_overflow_mode", &["max_rows_in_join", "max_bytes_in_join"]),
    ("distinct_overflow_mode", &["max_rows_in_distinct", "max_bytes_in_distinct"]),
];

/// These break only some queries, so what the others read still counts.
const BREAKING: [&str; 3] =
    ["transform_null_in", "aggregate_functions_null_for_empty", "empty_result_for_aggregation_by_empty_set"];

const OFF: [&str; 5] = ["", "0", "false", "{}", "throw"];

/// Every server has it. It is asked for last, so a reply without it was cut.
const LAST_ROW: &str = "readonly";

/// The settings of this very query. Only here do `limit` and `offset` show: to `system.settings` and `getSetting`,
/// the analyzer has set them to 0. The row is repeated so that one copy outlasts both.
const OWN_SETTINGS: &str = "SELECT Settings FROM system.processes \
    ARRAY JOIN range(1 + least(toUInt64OrZero(Settings['offset']), 10000)) AS copy \
    WHERE query_id = queryID() FORMAT JSONEachRow";

/// Values by name.
#[derive(Deserialize)]
struct Profile {
    #[serde(rename = "Settings")]
    values: BTreeMap<String, String>,
}

impl ClickHouse {
    /// Fails if no reply can be trusted. Otherwise, the assignments without which some queries break.
    pub async fn examine_profile(&self, knows_query_id: bool) -> Result<Vec<String>, Failure> {
        let own = if knows_query_id { self.own_settings().await? } else { None };
        let profile = match own {
            Some(profile) => profile,
            None => self.listed_settings().await?,
        };
        profile.falsification().map_or_else(|| Ok(profile.breaking()), Err)
    }

    /// For a reply that was empty or unreadable.
    pub async fn blame_profile(&self) -> Option<Failure> {
        self.own_settings().await.ok()??.falsification()
    }

    /// Read as lines, since a setting may wrap the rows in an array.
    async fn own_settings(&self) -> Result<Option<Profile>, Failure> {
        let lines = self.lines(OWN_SETTINGS).await?;
        Ok(lines.iter().find_map(|line| serde_json::from_str(line).ok()))
    }

    async fn listed_settings(&self) -> Result<Profile, Failure> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            value: String,
        }
        let wanted = literals(names());
        let sql = format!(
            "SELECT name, value FROM system.settings WHERE (changed AND name IN ({wanted})) \
             OR name = '{LAST_ROW}' ORDER BY name = '{LAST_ROW}'"
        );
        let rows = self.rows::<Row>(&sql).await?;
        let profile = Profile { values: rows.into_iter().map(|row| (row.name, row.value)).collect() };
        if profile.values.contains_key(LAST_ROW) {
            return Ok(profile);
        }
        let unnamed = "the user's profile or a row policy cuts replies short, even that of system.settings";
        Err(profile.falsification().unwrap_or_else(|| Failure::new(Cause::AlteredReplies, unnamed)))
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    let mut names = FALSIFYING.map(|(name, _)| name).to_vec();
    names.extend(BREAKING);
    for (mode, limits) in OVERFLOW_MODES {
        names.push(mode);
        names.extend_from_slice(limits);
    }
    names.into_iter()
}

impl Profile {
    fn is_on(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| match name {
            // Filters on the site's own tables are no concern of ours.
            "additional_table_filters" => value.contains("system"),
            _ => !OFF.contains(&value.as_str()),
        })
    }

    fn breaking(&self) -> Vec<String> {
        BREAKING.into_iter().filter(|name| self.is_on(name)).map(|name| format!("{name} = 0")).collect()
    }

    /// It names no value that it found, since a filter may hold a secret.
    fn falsification(&self) -> Option<Failure> {
        let mut needed = Vec::new();
        for (name, harmless) in FALSIFYING {
            if self.is_on(name) {
                needed.push(format!("{name} = {harmless}"));
            }
        }
        for (mode, limits) in OVERFLOW_MODES {
            if self.is_on(mode) && limits.iter().any(|limit| self.is_on(limit)) {
                needed.push(format!("{mode} = 'throw'"));
            }
        }
        (!needed.is_empty()).then(|| altered_replies(&[needed, self.breaking()].concat()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(settings: &[(&str, &str)]) -> Option<String> {
        let values = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Profile { values: values.collect() }.falsification().map(|failure| failure.message)
    }

    #[test]
    fn only_what_can_alter_our_replies_is_blamed() {
        assert!(blamed(&[("limit", "3")]).unwrap().ends_with("limit = 0"));
        assert_eq!(blamed(&[("limit", "0"), ("use_query_cache", "false")]), None);

        let (mode, limit) = (("result_overflow_mode", "break"), ("max_result_rows", "10"));
        assert!(blamed(&[mode, limit]).unwrap().ends_with("result_overflow_mode = 'throw'"));
        assert_eq!((blamed(&[mode]), blamed(&[limit])), (None, None));

        let filtered = blamed(&[("additional_table_filters", "{'system.replicas':'hidden'}")]).unwrap();
        assert!(filtered.contains("additional_table_filters") && !filtered.contains("hidden"));
        assert_eq!(blamed(&[("additional_table_filters", "{'d.t':'a = 1'}")]), None);
    }

    #[test]
    fn the_shipped_profiles_pin_every_setting() {
        let sql = include_str!("../../../config/clickhouse-user.sql");
        let xml = include_str!("../../../config/clickhouse-user.xml");
        // This one alters only names that are not UTF-8, so it is not worth an alert.
        let unblamed = ["output_format_json_validate_utf8"];
        for name in names().filter(|name| !name.starts_with("max_")).chain(unblamed) {
            assert!(xml.contains(&format!("<{name}>")), "{name}");
            // A server cannot load a stored profile that has this one.
            assert_eq!(sql.contains(&format!(" {name} = ")), name != "additional_table_filters", "{name}");
        }
    }
}
