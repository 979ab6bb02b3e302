//! How a command reaches a running daemon: at `--url`, or else at the configuration's `listen`.
//!
//! A password goes only to this machine, or to a host whose certificate has been verified. Only `--url` follows the
//! proxy variables.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::options::Source;
use crate::base::failure::{Cause, Failure, within};
use crate::base::text::one_line;
use crate::config::{Config, Identity, Pair, PairFiles, Proxy, Secret, Tls, secret_from_environment};
use crate::sources::http;
use crate::sources::route::{Route, Secrets};

const USER: &str = "REPLWATCH_WEB_USER";
const PASSWORD: &str = "REPLWATCH_WEB_PASSWORD";
/// Longer than the daemon gives itself, so that its own refusal arrives first.
const ANSWER_TIME: Duration = Duration::from_secs(25);
const PROBE_TIME: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 256 << 20;

#[derive(Args, Default)]
pub struct DaemonAddress {
    /// The daemon's address, with any path prefix [default: the configuration's `listen`].
    /// Basic auth comes from REPLWATCH_WEB_USER and REPLWATCH_WEB_PASSWORD
    // Parsed later, since clap's errors would quote a password in it.
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// The authority that signed the daemon's certificate [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, for a daemon that asks for one
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The key of --cert-file
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

pub struct DaemonClient {
    /// Has no credentials, and no slash at its end.
    base: String,
    is_https: bool,
    is_on_this_machine: bool,
    tls: Tls,
    /// For a request that holds no password, or one that only the verified daemon can read.
    route: Route,
}

impl DaemonAddress {
    /// Connects to nothing yet. With `--url`, the configuration is not read.
    pub fn client(&self, source: &Source) -> Result<DaemonClient> {
        let (url, proxy) = match &self.url {
            Some(text) => (typed_url(text).context("--url")?, Proxy::Environment),
            None => (listening_url(&source.load()?)?, Proxy::None),
        };
        Ok(DaemonClient {
            base: url.as_str().trim_end_matches('/').to_owned(),
            is_https: url.scheme() == "https",
            is_on_this_machine: is_on_this_machine(&url),
            tls: self.tls()?,
            route: Route::to(&url, &proxy, Secrets::None),
        })
    }

    fn tls(&self) -> Result<Tls> {
        let read = |flag: &str, path: &Option<PathBuf>| {
            let text = path.as_ref().map(std::fs::read_to_string).transpose();
            text.with_context(|| format!("cannot read the file that {flag} names"))
        };
        let pair = read("--cert-file", &self.cert_file)?.zip(read("--key-file", &self.key_file)?);
        let pair = pair.map(|(cert, key)| Pair { cert_pem: cert.into(), key_pem: key.into() });
        let files =
            self.cert_file.clone().zip(self.key_file.clone()).map(|(cert, key)| PairFiles { cert, key });
        let identity = files.zip(pair).map(|(files, pair)| Identity::new(files, pair)).transpose()?;
        Ok(Tls { ca_pem: read("--ca-file", &self.ca_file)?.map(String::into_bytes), identity })
    }
}

impl DaemonClient {
    /// Its address, which is safe to print.
    pub fn url(&self) -> &str {
        &self.base
    }

    /// The JSON at `route`, such as `/api/v1/findings`.
    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, String)]) -> Result<T> {
        // The daemon's certificate rarely names the address by which its own machine reaches it.
        let is_verified = self.is_https && (self.tls.ca_pem.is_some() || !self.is_on_this_machine);
        let login = login()?;
        let proxy_could_read_password = login.is_some() && !is_verified;
        let way = if proxy_could_read_password { &Route::default() } else { &self.route };
        let mut request = self.http(is_verified, way)?.get(format!("{}{route}", self.base)).query(query);
        let refusal = match login {
            None => format!("it needs a password. Set {USER}, and {PASSWORD} or {PASSWORD}_FILE"),
            Some((user, password)) if is_verified || self.is_on_this_machine => {
                request = request.basic_auth(user.expose(), Some(password.expose()));
                format!("it does not accept {USER} and {PASSWORD}")
            }
            Some(_) => "it needs a password, and none is sent to another machine over plain HTTP. Use \
                        https://, or forward its port to this machine"
                .to_owned(),
        };
        let answer = async {
            let (status, body) = send(request, ANSWER_TIME).await.map_err(with_advice)?;
            match status {
                StatusCode::OK => serde_json::from_slice(&body).map_err(|_| {
                    anyhow!(
                        "its answer is not that of this version of replwatch. Is that the daemon's address?"
                    )
                }),
                StatusCode::UNAUTHORIZED => Err(anyhow!(refusal)),
                StatusCode::BAD_REQUEST => bail!("{}", one_line(&String::from_utf8_lossy(&body), 200)),
                StatusCode::NOT_FOUND => bail!("it has no {route}. Check the path, and the daemon's version"),
                _ if status.is_redirection() => bail!("it redirects. Give the final address with --url"),
                _ => bail!("it answers {status}"),
            }
        };
        answer.await.with_context(|| format!("cannot ask the daemon at {}{}", self.url(), way.mention()))
    }

    /// Asks `/-/healthy`. That sends no secret and reads none, so the certificate is checked only on request.
    pub async fn probe(&self) -> Result<()> {
        let request =
            self.http(self.tls.ca_pem.is_some(), &self.route)?.get(format!("{}/-/healthy", self.base));
        let (status, _) = send(request, PROBE_TIME).await.map_err(|failure| self.route.name_in(failure))?;
        ensure!(status.is_success(), "it answers {status}{}", self.route.mention());
        Ok(())
    }

    fn http(&self, verifies: bool, route: &Route) -> Result<Client> {
        if verifies {
            return Ok(http::client(&self.tls, route)?);
        }
        let mut builder = http::builder(route)?.tls_danger_accept_invalid_certs(true);
        if let Some(Pair { cert_pem, key_pem }) = self.tls.identity.as_ref().map(Identity::pair) {
            let pem = [cert_pem.as_slice(), key_pem.expose().as_bytes()].join(&b'\n');
            builder = builder.identity(reqwest::Identity::from_pem(&pem).map_err(http::failure)?);
        }
        Ok(builder.build().map_err(http::failure)?)
    }
}

async fn send(request: RequestBuilder, deadline: Duration) -> Result<(StatusCode, Vec<u8>), Failure> {
    within(deadline, async {
        let response = request.send().await.map_err(http::failure)?;
        Ok((response.status(), http::body(response, REPLY_BYTES).await?))
    })
    .await
}

fn with_advice(failure: Failure) -> anyhow::Error {
    let advice = match failure.cause {
        Cause::Unreachable => "Is `replwatch run` running there? --url or --config says where it listens",
        Cause::Tls => {
            "Check that it serves HTTPS. --ca-file names its authority, and --cert-file a client certificate"
        }
        Cause::BadReply => "If it serves HTTPS, give --url https://...",
        _ => return failure.into(),
    };
    anyhow!("{failure}. {advice}")
}

fn login() -> Result<Option<(Secret, Secret)>> {
    let user = secret_from_environment(USER)?.filter(|user| !user.expose().is_empty());
    let Some(user) = user else { return Ok(None) };
    let password = secret_from_environment(PASSWORD)?;
    Ok(Some((user, password.with_context(|| format!("{USER} needs {PASSWORD} or {PASSWORD}_FILE"))?)))
}

/// No error quotes the text.
fn typed_url(text: &str) -> Result<Url> {
    let text = text.trim();
    ensure!(!text.contains('@'), "must not hold credentials. Set {USER} and {PASSWORD}");
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let mut url = Url::parse(&text).context("is not a valid URL")?;
    ensure!(["http", "https"].contains(&url.scheme()), "must start with http:// or https://");
    // An address that is pasted from a browser may have these.
    url.set_query(None);
    url.set_fragment(None);
    if let Some(address) = address_of(&url) {
        let _ = url.set_ip_host(reachable(address));
    }
    Ok(url)
}

fn listening_url(config: &Config) -> Result<Url> {
    ensure!(config.listen.port() != 0, "`listen` leaves the port to the system, so give --url");
    let scheme = if config.web.tls.is_some() { "https" } else { "http" };
    let address = SocketAddr::new(reachable(config.listen.ip()), config.listen.port());
    Ok(Url::parse(&format!("{scheme}://{address}"))?)
}

/// What listens on every address is reached on IPv4's loopback, which a host has even with IPv6 off.
fn reachable(address: IpAddr) -> IpAddr {
    if address.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address }
}

fn address_of(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn is_on_this_machine(url: &Url) -> bool {
    let Some(address) = address_of(url) else { return url.host_str() == Some("localhost") };
    // The route to an address of this machine starts at that address. Connecting a UDP socket sends nothing.
    let route_start = || {
        let any: IpAddr =
            if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect((address, url.port_or_known_default()?)).ok()?;
        Some(socket.local_addr().ok()?.ip())
    };
    address.is_loopback() || route_start() == Some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_means_loopback() {
        for (listen, url) in [
            ("0.0.0.0:9000", "http://127.0.0.1:9000/"),
            ("[::]:9917", "http://127.0.0.1:9917/"),
            ("[::1]:9917", "http://[::1]:9917/"),
            ("127.0.0.2:1", "http://127.0.0.2:1/"),
        ] {
            let config = Config { listen: listen.parse().unwrap(), ..Config::default() };
            assert_eq!(listening_url(&config).unwrap().as_str(), url);
        }
        assert!(listening_url(&Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() }).is_err());
    }

    #[test]
    fn urls_are_taken_as_people_type_them() {
        for (typed, url) in [
            ("watch:9917", "http://watch:9917/"),
            (" HTTPS://ops.example/replwatch/?q=x#top ", "https://ops.example/replwatch/"),
            ("0.0.0.0:9917", "http://127.0.0.1:9917/"),
        ] {
            assert_eq!(typed_url(typed).unwrap().as_str(), url);
        }
        for typed in ["http://me:hunter2@watch", "me:hunter2/x@watch", "ftp://hunter2", "watch:hunter2", ""] {
            assert!(!format!("{:#}", typed_url(typed).unwrap_err()).contains("hunter2"), "{typed}");
        }
    }

    #[test]
    fn a_name_is_another_machine_unless_it_is_localhost() {
        let is_here = |text| is_on_this_machine(&typed_url(text).unwrap());
        assert_eq!(["localhost:1", "127.0.0.9", "[::1]:1"].map(is_here), [true; 3]);
        assert_eq!(["watch:9917", "localhost.example"].map(is_here), [false; 2]);
    }
}
