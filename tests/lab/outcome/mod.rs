//! Whether replication worked: the same rows, the same tables, and writes that arrive.

mod absent_rows;
mod causes;
mod churn;
mod verify;
mod sends;
mod writes;
mod schema;
