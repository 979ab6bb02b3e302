//! The insert whose quorum a table waits for, if any.

use std::time::Duration;

use super::agenda::Request;
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::model::writes::PendingQuorum;
use crate::sources::keeper::{Znode, Znodes};

/// `last_part`, `failed_parts` and `parallel`. Only a table with one more is asked for `status`.
const LASTING_CHILDREN: u64 = 3;

/// `directory` is the table's `quorum`.
pub async fn read(
    znodes: &Znodes,
    request: &Request,
    directory: Option<&Znode>,
) -> Result<Option<Box<PendingQuorum>>, Failure> {
    if directory.is_none_or(|directory| directory.children <= LASTING_CHILDREN) {
        return Ok(None);
    }
    let found = znodes.get(&[format!("{}/quorum/status", request.path)]).await?.pop().flatten();
    let Some(status) = found else { return Ok(None) };
    let seen_for = request.earlier.as_deref().and_then(|earlier| {
        let same = earlier.swept.quorum.as_ref().filter(|quorum| quorum.czxid == status.czxid)?;
        Some(same.seen_for + Moment::now().since(earlier.swept.at))
    });
    Ok(Some(Box::new(pending(&status, seen_for.unwrap_or_default()))))
}

fn pending(status: &Znode, seen_for: Duration) -> PendingQuorum {
    let field =
        |name: &str| status.value.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let number = |name: &str| field(name).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    PendingQuorum {
        part: field("part_name").unwrap_or_default().to_owned(),
        required: number("required_number_of_replicas"),
        reached: number("actual_number_of_replicas"),
        czxid: status.czxid,
        created_unix_millis: status.created_unix_millis,
        seen_for,
    }
}

#[test]
fn a_status_names_its_part_and_its_replicas() {
    let value = "version: 1\npart_name: all_0_0_0\nrequired_number_of_replicas: 2\n\
                 actual_number_of_replicas: 1\nreplicas:\nr1\n";
    let quorum = pending(&Znode { value: value.to_owned(), ..Znode::default() }, Duration::ZERO);
    assert_eq!((quorum.part.as_str(), quorum.required, quorum.reached), ("all_0_0_0", 2, 1));
}
