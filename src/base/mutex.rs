//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What these locks guard stays whole if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
