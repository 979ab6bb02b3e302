//! What every request passes: its limits, basic auth, and the headers that keep a browser safe.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::TimeoutLayer;

use super::auth::Passwords;
use super::routes::{HEALTHY, READY};
use super::{CurrentConfig, limits};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        // The hash is of outputs/page/slash.js.
        "default-src 'none'; script-src 'self' 'sha256-bM+TliNij3igKm2JUKwlNVRZo+tCaufpKJ0ymkG9sFg='; \
         style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Guard {
    config: CurrentConfig,
    passwords: Passwords,
}

/// A request meets the last layer first.
pub fn protect(routes: Router, config: CurrentConfig) -> Router {
    let guard = Arc::new(Guard { config, passwords: Passwords::default() });
    let routes = routes
        .layer(middleware::from_fn_with_state(guard, authenticate))
        .layer(middleware::from_fn(limit_head))
        .layer(RequestBodyLimitLayer::new(limits::BODY_BYTES))
        .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, limits::HANDLING_TIME));
    HEADERS.into_iter().fold(routes, |routes, (name, value)| {
        routes.layer(SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value)))
    })
}

/// hyper refuses only a head that is still incomplete at the limit, and one read can take it well past that.
async fn limit_head(request: Request, next: Next) -> Response {
    let headers: usize =
        request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    if target + headers > limits::HEAD_BYTES {
        return StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE.into_response();
    }
    next.run(request).await
}

async fn authenticate(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let is_probe = [HEALTHY, READY].contains(&request.uri().path());
    let (config, authorization) = ((guard.config)(), request.headers().get(header::AUTHORIZATION).cloned());
    if is_probe || guard.passwords.admit(&config.web.basic_auth_users, authorization.as_ref()).await {
        return next.run(request).await;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"replwatch\", charset=\"UTF-8\"")];
    (StatusCode::UNAUTHORIZED, challenge, "a user name and password are needed\n").into_response()
}
