//! Bounds on what a cluster can make replwatch hold. Passing one is reported, with cause `limit`.

/// A reply that is kept whole. Scans stream, and are bound by `ROW_BYTES` and their deadline.
pub const REPLY_BYTES: usize = 64 << 20;
pub const ROW_BYTES: usize = 4 << 20;
/// Replicated tables on one server.
pub const TABLES: usize = 50_000;
/// Series in one `/metrics` reply.
pub const SERIES: usize = 2_000_000;
/// Findings for one cluster.
pub const FINDINGS: usize = 100_000;
/// Locks that one scan follows up because no part explains them.
pub const DOUBTFUL_LOCKS: usize = 200_000;
/// Parts of one partition, on all its replicas together, that a comparison lists.
pub const COMPARED_PARTS: usize = 300_000;
/// Differences that are kept for one table.
pub const DIFFERENCES: usize = 2000;
/// Servers of one cluster, configured or discovered.
pub const SERVERS: usize = 500;
