//! Reads configuration from an operator that may be of a newer release.

use corelane_model::{NodePolicy, Rollout, Strategy};
use serde_json::Value;

/// A strategy that this agent lacks must not cost it the policy's limits.
pub(super) fn policy(json: &[u8]) -> serde_json::Result<NodePolicy> {
    let policy: NodePolicy = serde_json::from_slice(json)?;
    let named = serde_json::from_slice::<Value>(json)?["strategy"].take();
    if named
        .as_str()
        .is_some_and(|name| name.parse::<Strategy>().is_err())
    {
        tracing::warn!(
            "this agent is too old for the strategy {named}: using {}",
            policy.strategy
        );
    }
    Ok(policy)
}

/// Leaves out a revision that this agent cannot run, and says whether there was one.
pub(super) fn rollout(json: &[u8]) -> (Rollout, bool) {
    let Ok(Value::Object(mut parts)) = serde_json::from_slice(json) else {
        return (Rollout::default(), true);
    };
    let mut is_partial = false;
    let mut read = |name| {
        let revision = serde_json::from_value(parts.remove(name).unwrap_or_default());
        is_partial |= revision.is_err();
        revision.unwrap_or_default()
    };
    let (stable, candidate) = (read("stable"), read("candidate"));
    (Rollout { stable, candidate }, is_partial)
}

#[cfg(test)]
mod tests;
