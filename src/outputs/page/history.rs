//! The page of incidents.
