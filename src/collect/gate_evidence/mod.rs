//! The reads that a gate makes beyond the snapshot.
