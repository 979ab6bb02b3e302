//! Basic auth against bcrypt hashes. Hashing is slow on purpose, so it is queued off the async threads, and good
//! credentials are remembered: a scraper pays once, and a run of wrong passwords cannot delay it.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use axum::http::HeaderValue;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::limits;
use super::workers::Workers;
use crate::base::mutex::lock;
use crate::config::Secret;

pub struct Passwords {
    /// Keyed digests of a bcrypt hash with its password, so that a changed hash matches none and no password is kept.
    good: Mutex<HashSet<[u64; 2]>>,
    keys: [RandomState; 2],
    workers: Workers,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            good: Mutex::default(),
            keys: Default::default(),
            workers: Workers::new(limits::PASSWORD_CHECKS),
        }
    }
}

impl Passwords {
    /// With no users, everyone is let in.
    pub async fn admit(&self, users: &BTreeMap<String, Secret>, authorization: Option<&HeaderValue>) -> bool {
        let Some(any_hash) = users.values().next() else { return true };
        let Some((user, password)) = authorization.and_then(credentials) else { return false };
        // An unknown user costs as much as a known one, so that timing does not tell them apart.
        let (known, hash) = users.get(&user).map_or((false, any_hash), |hash| (true, hash));
        let digest = self.keys.each_ref().map(|key| key.hash_one((hash.expose(), &password)));
        if known && lock(&self.good).contains(&digest) {
            return true;
        }
        let hash = hash.clone();
        let matches =
            self.workers.run(move || bcrypt::verify(password, hash.expose()).unwrap_or(false)).await;
        let admitted = known && matches == Some(true);
        if admitted {
            let mut good = lock(&self.good);
            if good.len() >= limits::REMEMBERED_CREDENTIALS {
                good.clear();
            }
            good.insert(digest);
        }
        admitted
    }
}

fn credentials(authorization: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let mut parts = decoded.splitn(2, |&byte| byte == b':');
    Some((String::from_utf8(parts.next()?.to_vec()).ok()?, parts.next()?.to_vec()))
}
