//! `replwatch repair` on real servers: cause a fault, run the command, and compare the rows.
