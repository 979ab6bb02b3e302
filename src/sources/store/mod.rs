//! Object stores. `Bucket` and `Hdfs` only read; the one thing that writes is in `write_probe`.

mod hdfs;
mod s3;
mod s3_errors;
mod transport;
pub mod write_probe;

pub use self::hdfs::Hdfs;
pub use self::s3::{Bucket, Object};
