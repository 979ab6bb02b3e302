//! The client against a mock server on loopback.

use std::convert::Infallible;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum_server::Server;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use xtask::Certificates;

use super::*;
use crate::base::mutex::lock;
use crate::config::Tls;

const PASSWORD: &str = " pässwörd ";
const LOOPBACK: Option<IpAddr> = Some(IpAddr::V4(Ipv4Addr::LOCALHOST));
const ROW: &str = "{\"a\":1}\n";
const NO_MEMORY: &str =
    "Code: 241. DB::Exception: No memory. (MEMORY_LIMIT_EXCEEDED) (version 25.8.2.1 (official))\n";

fn authorization() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("default:{PASSWORD}")))
}

fn client(url: &str, pinned: Option<IpAddr>, tls: Tls) -> ClickHouse {
    let config = config::ClickHouse { password: Some(PASSWORD.into()), tls, ..Default::default() };
    ClickHouse::new(&url.parse().unwrap(), pinned, &config, Duration::from_secs(30)).unwrap()
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn serve(routes: Router) -> u16 {
    let (listener, port) = listen().await;
    tokio::spawn(
        axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future(),
    );
    port
}

async fn client_of(routes: Router) -> ClickHouse {
    client(&format!("http://127.0.0.1:{}", serve(routes).await), None, Tls::default())
}

fn body_of(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(stream::iter(chunks.map(Ok::<_, Infallible>)))
}

async fn failure_from(routes: Router) -> Failure {
    client_of(routes).await.rows::<IgnoredAny>("SELECT 1").await.unwrap_err()
}

async fn failure_from_reply(status: u16, text: &str, chunk_bytes: usize) -> Failure {
    let status = StatusCode::from_u16(status).unwrap();
    let chunks: Vec<Bytes> = text.as_bytes().chunks(chunk_bytes).map(Bytes::copy_from_slice).collect();
    let reply =
        move || async move { (status, [("X-ClickHouse-Exception-Tag", "tag")], body_of(chunks.into_iter())) };
    failure_from(Router::new().fallback(reply)).await
}

async fn echo(
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    sql: String,
) -> String {
    let mut parameters: Vec<&str> = uri.query().unwrap_or_default().split('&').collect();
    parameters.sort_unstable();
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    let request = json!({
        "from": from.port(), "path": uri.path(), "parameters": parameters, "sql": sql, "host": header("host"),
        "authorization": header("authorization"), "encoding": header("accept-encoding"),
    });
    format!("{request}\n")
}

#[tokio::test]
async fn a_request_goes_to_the_pinned_address_and_holds_no_setting() {
    let host = format!("replica.invalid:{}", serve(Router::new().fallback(echo)).await);
    let client = client(&format!("http://{host}/prefix/"), LOOPBACK, Tls::default());
    let client = client.with_query_id("id".to_owned());
    let request: Value = client.row("SELECT '?'").await.unwrap();
    let expected = json!({
        "from": request["from"], "path": "/prefix/", "sql": "SELECT '?' FORMAT JSONEachRow", "host": host,
        "parameters": ["buffer_size=67108864", "default_format=JSONEachRow", "query_id=id", "wait_end_of_query=1"],
        "authorization": authorization(), "encoding": null,
    });
    assert_eq!(request, expected);
    assert!(client.lines("SHOW GRANTS").await.unwrap()[0].contains("\"SHOW GRANTS\""));
    assert!(client.lines("DROP TABLE t").await.unwrap_err().message.contains("not a read"));
}

#[tokio::test]
async fn a_connection_is_kept_unless_reconnecting() {
    async fn source_port(client: &ClickHouse) -> Value {
        let request: Value = client.row("SELECT 1").await.unwrap();
        // hyper takes a connection back in a task of its own.
        tokio::time::sleep(Duration::from_millis(20)).await;
        request["from"].clone()
    }
    let client = client_of(Router::new().fallback(echo)).await;
    assert_eq!(source_port(&client).await, source_port(&client).await);
    let client = client.reconnecting();
    assert_ne!(source_port(&client).await, source_port(&client).await);
}

#[tokio::test]
async fn tls_checks_the_name_and_not_the_pinned_address() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let (certificates, (listener, port)) = (Certificates::generate(), listen().await);
    let identity =
        RustlsConfig::from_pem_file(&certificates.server.cert, &certificates.server.key).await.unwrap();
    let server = Server::<SocketAddr>::from_listener(listener).acceptor(RustlsAcceptor::new(identity));
    let routes: Router = Router::new().fallback(|| async { ROW });
    tokio::spawn(server.serve(routes.into_make_service()));
    for (host, cause) in [("localhost", None), ("replica.invalid", Some(Cause::Tls))] {
        let tls = Tls { ca_pem: Some(fs::read(&certificates.ca).unwrap()), identity: None };
        let client = client(&format!("https://{host}:{port}"), LOOPBACK, tls);
        let result = client.row::<IgnoredAny>("SELECT 1").await;
        assert_eq!(result.err().map(|failure| failure.cause), cause, "{host}");
    }
}

#[tokio::test]
async fn a_proxys_refusal_keeps_its_cause_and_loses_its_body() {
    for (status, cause) in [
        (307, Cause::BadReply),
        (401, Cause::AuthFailed),
        (403, Cause::AuthFailed),
        (429, Cause::Throttled),
        (500, Cause::BadReply),
        (503, Cause::Unreachable),
    ] {
        let failure = failure_from_reply(status, "<p>Error Code: 1, echoed</p>", 1000).await;
        assert_eq!((failure.cause, failure.code), (cause, None), "{failure}");
        assert!(
            failure.message.starts_with(&format!("HTTP {status} ")) && !failure.message.contains("echoed")
        );
    }
}

#[tokio::test]
async fn an_exception_holds_no_credentials() {
    let text = format!("Code: 516. DB::Exception: <{PASSWORD}> in <{}> is wrong", authorization());
    let failure = failure_from_reply(403, &text, 1000).await;
    assert_eq!(failure.cause, Cause::AuthFailed);
    assert_eq!(failure.message, "Code: 516. <[hidden]> in <Basic [hidden]> is wrong");
}

#[tokio::test]
async fn an_exception_in_mid_stream_is_found_in_every_form_however_it_is_cut() {
    for exception in [
        "Code: 241, e.displayText() = DB::Exception: No memory, e.what() = DB::Exception\n".to_owned(),
        NO_MEMORY.to_owned(),
        format!("{}\n", json!({"exception": NO_MEMORY})),
        format!("\r\n__exception__\r\n{NO_MEMORY}"),
        format!("\r\n__exception__\r\ntag\r\n{NO_MEMORY}{} tag\r\n__exception__\r\n", NO_MEMORY.len()),
    ] {
        for chunk_bytes in [7, 1000] {
            let failure = failure_from_reply(200, &format!("{ROW}{exception}"), chunk_bytes).await;
            assert_eq!(
                (failure.cause, failure.code),
                (Cause::Throttled, Some(241)),
                "{exception}: {failure}"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_that_stops_short_is_no_success() {
    for end in ["{\"a\":", "{\"a\":1}", "\r\n__exception__\r\n"] {
        assert_eq!(
            failure_from_reply(200, &format!("{ROW}{end}"), 1000).await.cause,
            Cause::BadReply,
            "{end}"
        );
    }
}

#[tokio::test]
async fn endless_replies_meet_a_limit() {
    for (status, header) in [
        (StatusCode::OK, "X-Other"),
        (StatusCode::OK, "X-ClickHouse-Exception-Code"),
        (StatusCode::BAD_GATEWAY, "X-Other"),
    ] {
        let reply = move || async move {
            (status, [(header, "241")], body_of(std::iter::repeat(Bytes::from(vec![b' '; 64 << 10]))))
        };
        let failure = failure_from(Router::new().fallback(reply)).await;
        assert_eq!(failure.cause, Cause::Limit, "{status} with {header}: {failure}");
    }
}

#[tokio::test]
async fn a_reply_may_be_longer_than_a_row() {
    let row = Bytes::from(format!("{}\n", json!({"a": "x".repeat(limits::ROW_BYTES / 4)})));
    let reply = move || async move { body_of(std::iter::repeat_n(row, 6)) };
    let client = client_of(Router::new().fallback(reply)).await;
    assert_eq!(client.rows::<IgnoredAny>("SELECT 1").await.unwrap().len(), 6);
}

#[tokio::test]
async fn a_query_id_that_is_still_in_use_is_tried_again() {
    let busy = (StatusCode::INTERNAL_SERVER_ERROR, "Code: 216. DB::Exception: It is already running.");
    let replies = Arc::new(Mutex::new(vec![(StatusCode::OK, ROW), busy]));
    let reply = move || std::future::ready(lock(&replies).pop().unwrap());
    let client = client_of(Router::new().fallback(reply)).await;
    assert_eq!(client.row::<Value>("SELECT 1").await.unwrap(), json!({"a": 1}));
}
