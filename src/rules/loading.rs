//! The rule about tables that failed to load.

use super::rule::{minutes, rule};

rule! {
    /// **Meaning.** A server started, but one of its tables did not load. With `broken_parts`, more parts were
    /// damaged than `max_suspicious_broken_parts` allows, as after a power cut. Tables of any engine count,
    /// watched or not.
    ///
    /// **Impact.** Every query of that table fails on that server, and its replica falls behind. The server
    /// may run no `ON CLUSTER` task. `system.replicas`, `system.parts` and `system.tables` fail too, so
    /// replwatch sees none of that server's tables.
    ///
    /// **Confirm.** On that server:
    /// `SELECT job, exception FROM system.asynchronous_loader WHERE status = 'FAILED'`.
    ///
    /// **Fix.** Remove the cause and restart the server: `DETACH` and `ATTACH` fail with the same error. For
    /// `broken_parts`, first create the file `flags/force_restore_data` in the server's data directory. The
    /// broken parts then go to `detached/`. A replicated table fetches them again; any other loses their rows.
    ///
    /// **Do not.** Never drop the replica or delete the table's directory. Its data is still on disk, and may
    /// be the only copy of some rows.
    TABLE_NOT_LOADED = ClickHouseTableNotLoaded, TableNotLoaded, Critical, minutes(3), None,
        "Do not drop it. {explain}"
}
