//! Whether replication worked: the same rows, the same tables, and writes that arrive.

