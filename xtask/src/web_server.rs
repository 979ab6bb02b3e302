//! Serves routers on loopback until it is dropped, on the HTTP stack that the daemon uses.

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub struct WebServer(Runtime);

impl WebServer {
    pub fn start() -> Self {
        Self(Runtime::new().expect("cannot start a runtime"))
    }

    /// Returns the URL of a new port.
    pub fn serve(&self, router: Router) -> String {
        let listener = self.0.block_on(TcpListener::bind("127.0.0.1:0")).expect("cannot listen");
        let url = format!("http://{}", listener.local_addr().expect("a listener has an address"));
        // Otherwise the last chunk of each reply waits for a delayed acknowledgement.
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        self.0.spawn(async move { axum::serve(listener, router).await });
        url
    }
}
