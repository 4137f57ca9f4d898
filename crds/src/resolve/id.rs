//! Decides, for each field, whether a change to it makes a new revision.

use std::collections::BTreeSet;

use corelane_model::Revision;
use serde_json::json;

/// What makes a new revision without being part of one.
pub(super) struct Origin<'a> {
    pub(super) uid: Option<&'a str>,
    pub(super) restarted_at: Option<&'a str>,
    /// Those of the Secrets that were read.
    pub(super) salts: BTreeSet<&'a str>,
}

/// The text of which the id is a hash.
///
/// An id that changed with a release would roll every function out anew. So the order is fixed,
/// and a new field is appended, with its name, only when it differs from its default.
pub(super) fn encode(revision: &Revision, origin: &Origin) -> String {
    // No `..`, so that a new field does not compile until it is sorted here.
    let Revision {
        namespace,
        name,
        image,
        command,
        args,
        memory,
        // A shorter one can break every later start, so it needs a trial too.
        startup_timeout,
        auth,
        env,
        secret_values,
        mounts,
        service_account,
        tokens,
        readiness_path,
        concurrency,
        when_idle,
        protocol,
        // No sandbox depends on these, so they change in place.
        id: _,
        timeout: _,
        min_warm: _,
        max_sandboxes: _,
        idle_timeout: _,
        pausable: _,
    } = revision;
    json!([
        [namespace, name, image],
        [command, args],
        [origin.uid, origin.restarted_at],
        memory,
        startup_timeout,
        auth,
        env,
        secret_values,
        mounts,
        service_account,
        tokens,
        readiness_path,
        concurrency,
        when_idle,
        protocol,
        origin.salts,
    ])
    .to_string()
}
