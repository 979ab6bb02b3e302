//! The second reading, which both audits share: the bucket again, and only then the server again, so that an
//! object that was deleted with its part is seen to have no part.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::Audit;
use super::catalog::{Catalog, Part};
use crate::base::failure::Failure;
use crate::model::objects::{Expected, MissingPart};
use crate::model::store::Versioning;

const LOOKUPS_IN_FLIGHT: usize = 8;
/// Keys kept for one part. Its other objects are only counted.
const KEPT_KEYS: usize = 16;
/// Parts of one server whose older versions are looked for in one run.
const RESTORABLE_PARTS: usize = 20;

/// What a first reading found wrong with one part.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    pub disk: String,
    objects: u64,
    wrong_size: u64,
    kept: Vec<Expected>,
}

impl Damage {
    pub fn on(disk: &str) -> Self {
        Self { disk: disk.to_owned(), ..Self::default() }
    }

    pub fn add(&mut self, object: Expected, found_size: Option<u64>) {
        self.objects += 1;
        self.wrong_size += u64::from(found_size.is_some());
        if self.kept.len() < KEPT_KEYS {
            self.kept.push(object);
        }
    }
}

/// By part.
pub type Suspects = HashMap<u64, Damage>;

impl Audit<'_> {
    /// Each object's size in the bucket. Any failure fails them all, so none is mistaken for an absence.
    pub(super) async fn sizes(&self, objects: &[Expected]) -> Result<Vec<Option<u64>>, Failure> {
        let mut sizes = Vec::new();
        // In batches, because a pending lookup is large and there may be thousands.
        for batch in objects.chunks(LOOKUPS_IN_FLIGHT * 8) {
            let lookups: Vec<_> = batch.iter().map(|object| self.bucket.size_of(&object.key)).collect();
            let found: Vec<_> = stream::iter(lookups).buffered(LOOKUPS_IN_FLIGHT).try_collect().await?;
            sizes.extend(found);
        }
        Ok(sizes)
    }

    pub(super) async fn confirm(
        &self,
        catalog: &Catalog<'_>,
        suspects: Suspects,
    ) -> Result<Vec<MissingPart>, Failure> {
        let examples: Vec<_> = suspects.values().filter_map(|damage| damage.kept.first().cloned()).collect();
        let sizes = self.sizes(&examples).await?;
        let still_bad: HashSet<Expected> = examples
            .into_iter()
            .zip(sizes)
            .filter(|(object, size)| *size != Some(object.size))
            .map(|(object, _)| object)
            .collect();
        if still_bad.is_empty() {
            return Ok(Vec::new());
        }

        let mut parts: Vec<Part> = Vec::new();
        catalog.active_parts(|part| parts.extend(suspects.contains_key(&part.id()).then_some(part))).await?;
        let mut confirmed = HashMap::new();
        let references = catalog.references_of(&parts, &[], |reference| {
            let (part, object) = (reference.part(|id| suspects.contains_key(&id)), reference.expected());
            if let Some(part) = part.filter(|_| still_bad.contains(&object)) {
                confirmed.insert(part, object);
            }
        });
        references.await?;

        let mut missing = Vec::new();
        for part in parts {
            let id = part.id();
            let (Some(example), Some(damage)) = (confirmed.remove(&id), suspects.get(&id)) else { continue };
            let restorable = self.restorable(damage, missing.len() < RESTORABLE_PARTS).await;
            missing.push(MissingPart {
                store: self.poll.target.to_owned(),
                server: catalog.server.name.clone(),
                database: part.database,
                table: part.table,
                part: part.name,
                objects: damage.objects,
                wrong_size: damage.wrong_size,
                restorable,
                example,
                id,
            });
        }
        Ok(missing)
    }

    async fn restorable(&self, damage: &Damage, may_ask: bool) -> Option<bool> {
        if self.versioning == Some(Versioning::Off) {
            return Some(false);
        }
        if !may_ask {
            return None;
        }
        for object in &damage.kept {
            if !self.bucket.has_version(&object.key, object.size).await.ok()? {
                return Some(false);
            }
        }
        (damage.objects == damage.kept.len() as u64).then_some(true)
    }
}
