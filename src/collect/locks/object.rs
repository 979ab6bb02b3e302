//! One object id of one part, and the locks below it.

use crate::model::locks::{Lock, LockVerdict};

#[derive(Clone)]
pub struct Object {
    pub path: String,
    pub part: String,
    pub id: String,
}

impl Object {
    pub fn lock(&self, holder: &str, verdict: LockVerdict, reason: String) -> Lock {
        Lock {
            path: format!("{}/{holder}", self.path),
            part: self.part.clone(),
            object_id: self.id.clone(),
            holder: holder.to_owned(),
            verdict,
            cause: None,
            reason,
            czxid: 0,
            version: 0,
            created_unix_millis: 0,
            pinned_bytes: None,
        }
    }
}
