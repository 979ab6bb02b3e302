//! Tables that failed to load. Even one that is not watched counts, since it hides all the others on its server.

use super::condition::Kind;
use super::examiner::{Examiner, fault};
use super::subject::Subject;
use crate::base::failure::Cause;
use crate::base::parse::error_text::{code, code_of};
use crate::model::cause::FaultCause;

pub(super) fn examine(examiner: &mut Examiner<'_, '_>) {
    let view = examiner.view;
    for &server in &view.servers {
        let failures = server.read(|snapshot| &snapshot.loading);
        // `system.replicas` answers only once every table has loaded. Until then, one may fail yet again.
        if failures.is_none() || server.replicas().is_none() {
            examiner.leave_open_on(Kind::TableNotLoaded, server.name());
        }
        for failure in failures.into_iter().flatten() {
            let subject = Subject::LocalTable {
                server: server.name(),
                database: &failure.database,
                table: &failure.table,
            };
            let has_broken_parts = code_of(&failure.error) == Some(code::TOO_MANY_UNEXPECTED_DATA_PARTS)
                && failure.error.contains("broken parts");
            let cause =
                if has_broken_parts { FaultCause::BrokenParts } else { FaultCause::Request(Cause::Other) };
            let statement = format!(
                "{} failed to load, which also hides that server's other tables from replwatch: {}.",
                subject.named(view),
                failure.error.trim_end_matches('.')
            );
            examiner.check(Kind::TableNotLoaded, subject, |_| fault(cause, statement));
        }
    }
}
