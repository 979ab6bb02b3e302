//! What has happened, in memory or under `state_dir`.
