//! What ships besides the daemon's logic: its pages, dashboards, deployment files and the crate itself.

mod dashboards;
mod deployment;
mod install;
mod status_page;
