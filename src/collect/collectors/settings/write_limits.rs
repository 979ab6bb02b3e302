//! The settings by which a table refuses inserts.

use crate::model::writes::{PartLimits, WriteLimits};

const IN_PARTITION: &str = "parts_to_throw_insert";
const IN_TABLE: &str = "max_parts_in_total";
const SMALL_PART: &str = "max_avg_part_size_for_too_many_parts";
const RESERVE_BYTES: &str = "min_free_disk_bytes_to_perform_insert";
const RESERVE_RATIO: &str = "min_free_disk_ratio_to_perform_insert";

pub const NAMES: [&str; 5] = [IN_PARTITION, IN_TABLE, SMALL_PART, RESERVE_BYTES, RESERVE_RATIO];

pub fn part_limits<'a>(setting: impl Fn(&str) -> Option<&'a String>) -> PartLimits {
    let number = |name: &str| setting(name).and_then(|value| quantity(value));
    PartLimits {
        in_partition: number(IN_PARTITION),
        in_table: number(IN_TABLE),
        small_part_bytes: number(SMALL_PART).filter(|&bytes| bytes > 0),
    }
}

pub fn add_table<'a>(
    limits: &mut WriteLimits,
    (database, table): (&str, &str),
    policy: &str,
    setting: impl Fn(&str) -> Option<&'a String>,
) {
    let reserve = limits.policies.entry(policy.to_owned()).or_default();
    let ratio = setting(RESERVE_RATIO).and_then(|value| value.parse::<f64>().ok());
    reserve.ratio = reserve.ratio.max(ratio.filter(|ratio| ratio.is_finite()).unwrap_or(0.0));
    reserve.bytes = reserve.bytes.max(setting(RESERVE_BYTES).and_then(|value| quantity(value)).unwrap_or(0));
    let own = part_limits(setting);
    if own != limits.usual {
        *limits.own.entry(database, table) = own;
    }
}

/// A definition keeps a value as it was written, such as `'10Gi'`.
fn quantity(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (unit, base) = suffix.strip_suffix('i').map_or((suffix, 1000u64), |unit| (unit, 1024));
    let power = match unit {
        "" => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(base.pow(power))
}

#[test]
fn quantities_may_have_a_suffix() {
    let read = ["3000", "2k", "1Gi", "", "many", "99999999999T"].map(quantity);
    assert_eq!(read, [Some(3000), Some(2000), Some(1 << 30), None, None, None]);
}
