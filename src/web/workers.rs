//! Slow work, off the async threads and only so much at once.

use std::sync::Arc;

use tokio::sync::Semaphore;

pub struct Workers(Arc<Semaphore>);

impl Workers {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    /// `None` if the work panicked. It keeps its place until it ends, even if the visitor has left.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let place = self.0.clone().acquire_owned().await.ok()?;
        let running = tokio::task::spawn_blocking(move || {
            let _place = place;
            work()
        });
        running.await.ok()
    }
}
