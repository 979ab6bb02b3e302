//! Whether replication worked: the same rows, the same tables, and writes that arrive.

mod absent_rows;
mod causes;
mod churn;
mod schema;
mod sends;
mod verify;
mod writes;
