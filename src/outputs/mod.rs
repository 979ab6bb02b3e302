//! Outputs only render. None of them touches the cluster.

pub mod alertmanager;
pub mod explanation;
pub mod gates;
pub mod history;
mod links;
pub mod locks;
pub mod metrics;
pub mod overview;
pub mod page;
pub mod reference;
pub mod report;
mod rule_annotations;
pub mod rule_file;
pub mod state;
pub mod store_probe;
pub mod trends;
pub mod verification;

use crate::base::text::printable;

/// Columns aligned for a terminal. Control characters in cells are escaped.
pub fn text_table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.to_vec());
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}
