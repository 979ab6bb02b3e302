mod cases;
mod histories;

use super::holding::Part;
use crate::base::parse::log_entry::part_name;

fn part(name: &str, rows: u64) -> Part {
    let parsed = part_name(name).unwrap();
    Part {
        name: name.into(),
        blocks: (parsed.min_block, parsed.max_block),
        mutation: parsed.mutation,
        rows,
        content: 1,
        keeps_rows: true,
        is_recent: false,
    }
}
