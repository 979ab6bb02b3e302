//! Puts symptoms under their cause, by the rules of inhibition and with no regard to time.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::inhibit::explanations;
use crate::rules::finding::Finding;

/// What nothing else explains, and all that it explains, directly or through another symptom.
pub struct Group<T> {
    pub cause: T,
    pub symptoms: Vec<T>,
}

/// The group with the most severe member comes first. Otherwise the items keep their order.
pub fn by_cause<T>(items: impl IntoIterator<Item = T>, finding: impl Fn(&T) -> &Finding) -> Vec<Group<T>> {
    let items: Vec<T> = items.into_iter().collect();
    let roots = root_causes(&items.iter().map(&finding).collect::<Vec<_>>());
    let (mut causes, mut symptoms) = (Vec::new(), HashMap::<usize, Vec<T>>::new());
    for (index, (item, root)) in items.into_iter().zip(roots).enumerate() {
        match root {
            Some(root) => symptoms.entry(root).or_default().push(item),
            None => causes.push((index, item)),
        }
    }
    let group = |(index, cause)| Group { cause, symptoms: symptoms.remove(&index).unwrap_or_default() };
    let mut groups: Vec<_> = causes.into_iter().map(group).collect();
    groups.sort_by_cached_key(|group| {
        Reverse(group.symptoms.iter().chain([&group.cause]).map(|item| finding(item).severity).max())
    });
    groups
}

/// For each finding, the index of the one at the root of its chain of causes. `None` for a root itself.
pub fn root_causes(findings: &[&Finding]) -> Vec<Option<usize>> {
    let direct = explanations(findings);
    direct.iter().map(|&cause| std::iter::successors(cause, |&index| direct[index]).last()).collect()
}
