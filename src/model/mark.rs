//! The mark of a recovery that has begun and not ended: an empty table in the rescue database.

use serde::{Deserialize, Serialize};

pub const NAME_PREFIX: &str = "recovery-";

/// What a mark's comment says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Its task's, from `task_key`.
    pub key: String,
    pub title: String,
    /// When its plan was made, in milliseconds since the Unix epoch.
    pub stamp: i64,
}

impl Mark {
    /// The key's 128-bit FNV-1a hash. Every build must give the same, or two of them would not exclude each other.
    pub fn table_name(&self) -> String {
        const OFFSET_BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
        const PRIME: u128 = (1 << 88) + 0x13b;
        let mix = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul(PRIME);
        format!("{NAME_PREFIX}{:032x}", self.key.bytes().fold(OFFSET_BASIS, mix))
    }

    pub fn comment(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// `None` for a table that no plan made.
    pub fn of_table(name: &str, comment: &str) -> Option<Self> {
        serde_json::from_str(comment).ok().filter(|mark: &Self| mark.table_name() == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_published_hash_of_the_key() {
        let mark = Mark { key: "a".into(), title: "d.\"t\"".into(), stamp: 7 };
        assert_eq!(mark.table_name(), "recovery-d228cb696f1a8caf78912b704e4a8964");
        assert_eq!(Mark::of_table(&mark.table_name(), &mark.comment()), Some(mark.clone()));
        assert_eq!(Mark::of_table("recovery-0", &mark.comment()), None);
        assert_eq!(Mark::of_table(&mark.table_name(), "not JSON"), None);
    }
}
