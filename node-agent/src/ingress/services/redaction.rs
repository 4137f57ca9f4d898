//! Keeps an explanation to what its asker may see, and to a length that can be read.

use std::{cmp::Reverse, collections::BTreeMap};

use corelane_proto::{EndCause, Rivals, SandboxEnd};

use crate::common::call::namespace_of;

/// For each relation.
const NAMED_FUNCTIONS: usize = 5;
/// Each may cost a review by the API server.
const MOST_NAMESPACES: usize = 16;

/// The namespaces that are worth asking about: those that have the most calls among those that it competed with.
pub(super) fn namespaces(groups: &[Rivals]) -> Vec<&str> {
    let mut calls = BTreeMap::<_, u32>::new();
    for group in groups {
        *calls.entry(namespace_of(&group.function)).or_default() += group.calls;
    }
    let mut namespaces = Vec::from_iter(calls.keys().copied());
    namespaces.sort_by_key(|namespace| Reverse(calls[namespace]));
    namespaces.truncate(MOST_NAMESPACES);
    namespaces
}

/// Of a hidden function's sandbox, only a full pool is the asker's business.
pub(super) fn made_room(end: SandboxEnd, may_see: impl Fn(&str) -> bool) -> SandboxEnd {
    if may_see(namespace_of(&end.function)) {
        return end;
    }
    let cause = Some(end.cause()).filter(|&it| it == EndCause::PoolFull);
    SandboxEnd {
        cause: cause.unwrap_or_default().into(),
        ..SandboxEnd::default()
    }
}

/// For each relation: the functions that ran longest, a sum of the rest, and one of the hidden.
pub(super) fn sum_up(mut groups: Vec<Rivals>, may_see: impl Fn(&str) -> bool) -> Vec<Rivals> {
    groups.sort_by_key(|group| (group.relation, Reverse(group.run_micros)));
    let mut told = Vec::new();
    for related in groups.chunk_by(|a, b| a.relation == b.relation) {
        let (seen, hidden): (Vec<_>, Vec<_>) =
            (related.iter()).partition(|group| may_see(namespace_of(&group.function)));
        let (named, rest) = seen.split_at(seen.len().min(NAMED_FUNCTIONS));
        let sum = |some: &[&Rivals], hidden: bool| Rivals {
            relation: related[0].relation,
            hidden,
            calls: some.iter().map(|it| it.calls).sum(),
            run_micros: (some.iter().filter(|_| !hidden).map(|it| it.run_micros)).sum(),
            ..Rivals::default()
        };
        told.extend(named.iter().copied().cloned());
        let sums = [sum(rest, false), sum(&hidden, true)];
        told.extend(sums.into_iter().filter(|it| it.calls > 0));
    }
    told
}
