//! Where one shard's replicas differ: what the comparison has confirmed, then their figures side by side.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::parts::{Tone, ago, badge, fold, folded, sentence};
use crate::base::hash::hash;
use crate::diagnosis::verification::{Agreement, Compared};
use crate::model::evidence::{Evidence, Local};
use crate::model::view::{Table, View};
use crate::outputs::explanation::{COLUMNS, yes_or_no};
use crate::outputs::verification::describe;
use crate::plans::explanation::ReplicaSummary;

const LINES_SHOWN: usize = 5;
const PARTITIONS_SHOWN: usize = 10;
/// More replicas than this do not fit side by side on a phone.
const NARROW_COLUMNS: usize = 3;
/// These differ between healthy replicas too.
const OWN_TO_EACH: [&str; 3] = ["node", "leader", "log pointer"];

/// A title, and each replica's value if it is known.
type Row = (String, Vec<Option<String>>);

pub fn comparison<'a>(view: &View<'a>, table: &'a Table<'a>) -> Markup {
    let compared = Compared::of(view, table);
    let differences = compared.differences().map(|(difference, damage)| describe(difference, damage));
    let advice = compared.protections().into_iter().map(|protection| protection.advice());
    let lines = differences.chain(advice).chain(compared.doubts());
    let parts = view.snapshot.verification.current(table.ensemble).and_then(|all| all.tables.get(table.path));
    html! {
        div.heading {
            strong { "Where the replicas differ" }
            @match compared.agreement() {
                Agreement::Same => span.muted { "Their parts were equal" },
                Agreement::Unknown => (badge(Tone::Unknown, "cannot tell")),
                Agreement::Different => (badge(Tone::Critical, "different")),
            }
            @if let Some(at) = parts.and_then(|parts| parts.verified_at) {
                span.aside.muted { "last compared " (ago(at.moment)) }
            }
        }
        (folded(&format!("differences-{}", hash(table.key())), LINES_SHOWN, lines.map(|line| html! { li { (sentence(&line)) } })))
    }
}

pub fn side_by_side(replicas: &[ReplicaSummary]) -> Markup {
    let row = |(title, value): (&str, fn(&ReplicaSummary) -> Option<String>)| -> Row {
        (title.to_owned(), replicas.iter().map(value).collect())
    };
    let mut rows = Vec::from(COLUMNS.map(row));
    rows.push(row(("active", |replica| replica.is_active.map(yes_or_no))));
    if replicas.iter().any(|replica| replica.last_error.is_some()) {
        rows.push(row(("last error", |replica| Some(replica.last_error.clone().unwrap_or_default()))));
    }
    columns("replica", replicas, &rows)
}

/// Those in which the replicas that were read have different numbers of rows.
pub fn partitions(replicas: &[ReplicaSummary], evidence: &Evidence) -> Markup {
    let parts_of = |replica: &ReplicaSummary| match evidence.local.get(&replica.name)? {
        Local::Table { parts, .. } => Some(parts),
        _ => None,
    };
    let none_yet: Vec<Option<u64>> = replicas.iter().map(|replica| parts_of(replica).map(|_| 0)).collect();
    let mut counts = BTreeMap::new();
    for (column, replica) in replicas.iter().enumerate() {
        for part in parts_of(replica).into_iter().flatten() {
            let rows = &mut counts.entry(&part.range.partition).or_insert_with(|| none_yet.clone())[column];
            *rows = rows.map(|rows| rows.saturating_add(part.rows));
        }
    }
    let written = |rows: Option<u64>| rows.map(|rows| rows.to_string());
    let unequal = counts.into_iter().filter(|(_, rows)| differ(rows));
    let rows: Vec<Row> =
        unequal.map(|(id, rows)| (id.clone(), rows.into_iter().map(written).collect())).collect();
    let (shown, rest) = rows.split_at(rows.len().min(PARTITIONS_SHOWN));
    let id = format!("partitions-{}", hash((&evidence.ensemble, &evidence.path)));
    html! {
        @if !shown.is_empty() {
            p.more { "Rows in the partitions that are not level. A fetch or a merge under way can explain that." }
            (columns("partition", replicas, shown))
            @if !rest.is_empty() { (fold(&id, rest.len(), columns("partition", replicas, rest))) }
        }
    }
}

fn differ<T: PartialEq>(values: &[Option<T>]) -> bool {
    let mut known = values.iter().flatten();
    known.next().is_some_and(|first| known.any(|other| other != first))
}

fn columns(corner: &str, replicas: &[ReplicaSummary], rows: &[Row]) -> Markup {
    html! {
        table.sides.stacks[replicas.len() > NARROW_COLUMNS] {
            thead { tr { th { (corner) } @for replica in replicas { th scope="col" { code { (replica.name) } } } } }
            tbody {
                @for (title, values) in rows {
                    @let differs = differ(values) && !OWN_TO_EACH.contains(&title.as_str());
                    tr.differs[differs] {
                        th scope="row" { (title) @if differs { " " abbr title="differs" { "≠" } } }
                        @for (replica, value) in replicas.iter().zip(values) {
                            td data-title=(replica.name) {
                                @if let Some(value) = value { (value) } @else { (badge(Tone::Unknown, "unknown")) }
                            }
                        }
                    }
                }
            }
        }
    }
}
