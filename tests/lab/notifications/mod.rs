//! What reaches a phone, and what a silence keeps from it.

mod silence;
mod template;

use serde_json::Value;
use xtask::{Fetch, HTTP};

use crate::paging::Pager;

#[track_caller]
fn post(pager: &Pager, route: &str, body: &Value) {
    let request = HTTP.post(format!("{}/api/v2/{route}", pager.url())).json(body);
    request.fetch_text().unwrap_or_else(|error| panic!("Alertmanager refused the {route}: {error}"));
}
