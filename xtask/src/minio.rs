//! MinIO with one bucket, and a blocking S3 client for it.

use std::ops::Deref;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::Client;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::certificates::Certificates;
use crate::files::{OrPanic, read_file, temp_dir, write_file};
use crate::http::{Fetch, HTTP, loopback_url};
use crate::ports::free_port;
use crate::process::{Process, bound_command};
use crate::tools;

const SIGNED_FOR: Duration = Duration::from_secs(3600);

/// Dereferences to its [`Process`].
pub struct Minio {
    pub port: u16,
    pub url: String,
    tls_config: Option<Value>,
    http: Client,
    bucket: Bucket,
    credentials: Credentials,
    process: Process,
    _dir: TempDir,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Object {
    pub key: String,
    pub size: u64,
    /// Its `Contents` element, as MinIO listed it.
    pub xml: String,
}

impl Minio {
    pub const ACCESS_KEY: &str = "lab-access-key";
    pub const SECRET_KEY: &str = "lab-secret-key";
    pub const REGION: &str = "us-east-1";
    pub const BUCKET: &str = "clickhouse";
    /// Where ClickHouse's disk keeps its objects.
    pub const PREFIX: &str = "data/";

    /// With certificates, it speaks only TLS.
    pub fn launch(tls: Option<&Certificates>) -> Self {
        let (dir, port) = (temp_dir(), free_port());
        let certs_dir = dir.path().join("certs");
        let mut http = HTTP.clone();
        if let Some(certificates) = tls {
            write_file(certs_dir.join("public.crt"), read_file(&certificates.server.cert));
            write_file(certs_dir.join("private.key"), read_file(&certificates.server.key));
            write_file(certs_dir.join("CAs/ca.crt"), read_file(&certificates.ca));
            http = certificates.trusting_client().build().or_panic("build a client");
        }
        let mut command = bound_command(tools::minio());
        command
            .args(["server", "--address", &format!("127.0.0.1:{port}"), "--certs-dir"])
            .args([certs_dir, dir.path().join("data")])
            .envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let url = loopback_url(tls.is_some(), port);
        let endpoint = url.parse().expect("a loopback URL");
        let minio = Self {
            port,
            url,
            tls_config: tls.map(|certificates| json!({"ca_file": certificates.ca})),
            http,
            bucket: Bucket::new(endpoint, UrlStyle::Path, Self::BUCKET, Self::REGION)
                .or_panic("name a bucket"),
            credentials: Credentials::new(Self::ACCESS_KEY, Self::SECRET_KEY),
            process: Process::spawn("MinIO", command, dir.path().join("log")),
            _dir: dir,
        };
        minio.wait_first_start(|| minio.health());
        let create = minio.bucket.create_bucket(&minio.credentials).sign(SIGNED_FOR);
        minio.wait_until_ready(|| minio.http.put(create.as_str()).body("").fetch_text());
        minio
    }

    fn health(&self) -> Result<String, String> {
        self.http.get(format!("{}/minio/health/cluster", self.url)).fetch_text()
    }

    /// Kills it if it runs, starts it and waits for it.
    pub fn restart(&self) {
        self.kill();
        self.start();
        self.wait_until_ready(|| self.health());
    }

    /// Any secret but `SECRET_KEY` locks out ClickHouse, replwatch and this client.
    pub fn restart_with_secret(&self, secret: &str) {
        self.set_env("MINIO_ROOT_PASSWORD", secret);
        self.restart();
    }

    /// An entry for `object_stores` in a replwatch config, named `s3`.
    pub fn store_config(&self) -> Value {
        let mut s3 = json!({
            "endpoint": self.url, "region": Self::REGION, "bucket": Self::BUCKET, "prefix": Self::PREFIX,
            "access_key_id": Self::ACCESS_KEY, "secret_access_key": Self::SECRET_KEY,
        });
        if let Some(tls) = &self.tls_config {
            s3["tls"] = tls.clone();
        }
        json!({"name": "s3", "s3": s3})
    }

    /// ClickHouse's disk `s3` with the policies `s3` and `tiered`, reached at `url`: its own or a proxy's.
    pub fn disk_xml(url: &str) -> String {
        format!(
            include_str!("cluster/s3_disk.xml"),
            endpoint = format_args!("{url}/{}/{}", Self::BUCKET, Self::PREFIX),
            region = Self::REGION,
            access_key = Self::ACCESS_KEY,
            secret_key = Self::SECRET_KEY,
        )
    }

    pub fn list(&self, prefix: &str) -> Vec<S3Object> {
        let mut objects = Vec::new();
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(prefix);
        loop {
            let xml = self.send(Method::GET, &action, b"");
            let page = ListObjectsV2::parse_response(&xml).or_panic("parse a listing");
            let elements = xml.split("<Contents>").filter_map(|rest| rest.split_once("</Contents>"));
            for (entry, (fields, _)) in page.contents.into_iter().zip(elements) {
                let xml = format!("<Contents>{fields}</Contents>");
                objects.push(S3Object { key: entry.key, size: entry.size.unwrap_or(0), xml });
            }
            match page.next_continuation_token {
                Some(token) => action.with_continuation_token(token),
                None => return objects,
            }
        }
    }

    pub fn put(&self, key: &str, content: &[u8]) {
        self.send(Method::PUT, &self.bucket.put_object(Some(&self.credentials), key), content);
    }

    pub fn delete(&self, key: &str) {
        self.send(Method::DELETE, &self.bucket.delete_object(Some(&self.credentials), key), b"");
    }

    /// Enables or suspends the bucket's versioning.
    pub fn set_versioning(&self, enabled: bool) {
        // The client has no such action. It is a PUT on the bucket, like its creation.
        let mut action = self.bucket.create_bucket(&self.credentials);
        action.query_mut().insert("versioning", "");
        let status = if enabled { "Enabled" } else { "Suspended" };
        let body = format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>");
        self.send(Method::PUT, &action, body.as_bytes());
    }

    fn send<'a>(&self, method: Method, action: &impl S3Action<'a>, body: &[u8]) -> String {
        let url = action.sign(SIGNED_FOR);
        let reply = self.http.request(method.clone(), url.as_str()).body(body.to_vec()).fetch_text();
        reply.or_panic(format_args!("{method} {}", url.path()))
    }
}

impl Deref for Minio {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
