//! Whether servers can be stopped or dropped, and whether one has caught up. Pure: a report and evidence in, reasons out.
