//! A number that stands for a value, where keeping the value would cost too much memory.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The same in every process of one build. Another compiler may change it.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
