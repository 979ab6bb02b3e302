//! What every request passes: its limits, basic auth, and the headers that keep a browser safe.

use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use super::auth::Passwords;
use super::routes::{HEALTHY, READY};
use super::{CurrentConfig, limits};
use crate::text;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Guard {
    config: CurrentConfig,
    passwords: Passwords,
}

pub fn protect(routes: Router, config: CurrentConfig) -> Router {
    let guard = Arc::new(Guard { config, passwords: Passwords::default() });
    routes.layer(middleware::from_fn_with_state(guard, handle))
}

async fn handle(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let answered = tokio::time::timeout(limits::HANDLING_TIME, admit(&guard, request, next)).await;
    let mut response = answered.unwrap_or_else(|_| {
        let message = format!("too busy to answer within {}\n", text::span(limits::HANDLING_TIME));
        (StatusCode::SERVICE_UNAVAILABLE, message).into_response()
    });
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn admit(guard: &Guard, request: Request, next: Next) -> Response {
    if request.body().size_hint().upper().is_none_or(|bytes| bytes > limits::BODY_BYTES) {
        let message =
            format!("a request's body must declare a length of at most {} bytes\n", limits::BODY_BYTES);
        return (StatusCode::PAYLOAD_TOO_LARGE, [(header::CONNECTION, "close")], message).into_response();
    }
    let is_probe = [HEALTHY, READY].contains(&request.uri().path());
    let (config, authorization) = ((guard.config)(), request.headers().get(header::AUTHORIZATION).cloned());
    if is_probe || guard.passwords.admit(&config.web.basic_auth_users, authorization.as_ref()).await {
        return next.run(request).await;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"replwatch\", charset=\"UTF-8\"")];
    (StatusCode::UNAUTHORIZED, challenge, "a user name and password are needed\n").into_response()
}
