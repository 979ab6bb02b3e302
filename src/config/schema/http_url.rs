//! URLs, with credentials split off at once so that whatever prints one later is safe.

use anyhow::{Context, Result, bail, ensure};
use url::{Url, form_urlencoded};

use crate::config::Secret;
use crate::config::endpoint::remove_credentials;

pub struct Login {
    pub user: String,
    pub password: Option<Secret>,
}

/// A URL that has no place for credentials.
pub fn plain(text: &str) -> Result<Url> {
    let (url, login) = with_login(text)?;
    ensure!(login.is_none(), "must not hold credentials");
    Ok(url)
}

pub fn with_login(text: &str) -> Result<(Url, Option<Login>)> {
    const ENCODE: &str = "in credentials, write `/`, `?` and `#` as %2F, %3F and %23";
    let Some((scheme, rest)) = text.split_once("://") else {
        bail!("has no scheme: start it with http:// or https://");
    };
    ensure!(is_http(scheme), "must start with http:// or https://");
    ensure!(!holds_another_url(rest), "holds several URLs: write them as a list");
    // Otherwise the parser would take the user for the host, and leave the password in the path.
    let after_host = rest.find(['/', '\\', '?', '#']).map_or("", |end| &rest[end..]);
    ensure!(!after_host.contains('@'), "has an `@` after the host: {ENCODE}");
    let mut url = Url::parse(text).context("is not a valid URL")?;
    ensure!(
        url.query().is_none() && url.fragment().is_none(),
        "must not have a query or a fragment; credentials have keys of their own",
    );
    let login = (!url.username().is_empty() || url.password().is_some()).then(|| Login {
        user: decode(url.username()),
        password: url.password().map(decode).map(Secret::from),
    });
    remove_credentials(&mut url);
    Ok((url, login))
}

/// A path may hold a URL, as some proxies want, but not after a separator.
fn holds_another_url(rest: &str) -> bool {
    let mut later = rest.split([' ', ',', ';']).skip(1);
    later.any(|word| word.split_once("://").is_some_and(|(scheme, _)| is_http(scheme)))
}

pub fn is_http(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// Percent-decoding through the form decoder, with the characters that only forms treat specially escaped.
fn decode(text: &str) -> String {
    let field = format!("={}", text.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(field.as_bytes()).map(|(_, value)| value.into_owned()).collect()
}
