//! A server's page.
