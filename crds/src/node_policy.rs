use std::{collections::BTreeSet, time::Duration};

use corelane_scheduler::{Config, Strategy};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A FunctionPolicy as one node applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePolicy {
    #[serde(with = "strategy_name")]
    pub strategy: Strategy,
    pub history_size: usize,
    pub fair_choice_window: Duration,
    /// `None` leaves it to the node.
    pub memory_pool: Option<u64>,
    pub max_calls: usize,
    pub max_bytes: u64,
    pub max_wait: Duration,
    pub egress_allow: Vec<IpNet>,
    /// The namespaces whose images may run as root.
    pub allow_root: BTreeSet<String>,
}

impl Default for NodePolicy {
    fn default() -> Self {
        let config = Config::default();
        Self {
            strategy: config.strategy,
            history_size: config.history_size,
            fair_choice_window: config.fair_choice_window,
            memory_pool: None,
            max_calls: config.max_calls,
            max_bytes: config.max_bytes,
            max_wait: config.max_wait,
            egress_allow: Vec::new(),
            allow_root: BTreeSet::new(),
        }
    }
}

/// Takes the exact name only, as the API server does.
pub(crate) mod strategy_name {
    use corelane_scheduler::Strategy;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn all() -> Vec<String> {
        Strategy::ALL.iter().map(Strategy::to_string).collect()
    }

    pub(crate) fn serialize<S: Serializer>(value: &Strategy, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Strategy, D::Error> {
        let name = String::deserialize(from)?;
        let known = Strategy::ALL.iter().find(|it| it.to_string() == name);
        known.copied().ok_or_else(|| {
            let allowed = all().join(", ");
            D::Error::custom(format!("{name:?} is not a strategy: use one of {allowed}"))
        })
    }
}
