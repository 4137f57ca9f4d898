//! Says where a policy is in force.

use std::collections::BTreeMap;

use corelane_crds::FunctionPolicyStatus;
use corelane_model::NodeReport;

use super::{Index, Key, agents::Agent, policies::Policy, writes::Verdict};

const PRECEDENCE: &str = "The policy with the most labels in its nodeSelector wins, \
                          then any over the one named default, then the first by name.";

impl Index {
    pub(super) fn policy_status(&self, name: &Key) -> Option<FunctionPolicyStatus> {
        let policy = self.policies.get(name)?;
        let followers = self
            .agents
            .iter()
            .filter(|(_, it)| it.winner.as_ref() == Some(name));
        let followers: Vec<_> = followers.collect();
        let count_cores = |only_exclusive: bool| {
            let reports = followers.iter().map(|(_, agent)| &agent.report);
            let counted = reports.filter(|report| report.exclusive || !only_exclusive);
            counted.map(|report| report.cpus.len() as i64).sum()
        };
        let (cores, exclusive_cores) = (count_cores(false), count_cores(true));
        let core_mode = match exclusive_cores {
            0 => "shared",
            all if all == cores => "exclusive",
            _ => "mixed",
        };
        Some(FunctionPolicyStatus {
            observed_generation: policy.generation,
            nodes: followers.len() as i64,
            cores,
            exclusive_cores,
            core_mode: (cores > 0).then(|| core_mode.into()),
            conditions: vec![
                self.applied(policy, &followers)
                    .condition("Ready", policy.generation),
                self.overlap(name).condition("Overlap", policy.generation),
            ],
        })
    }

    fn applied(&self, policy: &Policy, followers: &[(&Key, &Agent)]) -> Verdict {
        let services = policy.spec.iter().flat_map(|spec| spec.services());
        let unknown: Vec<_> = services
            .filter(|it| self.addresses(it).is_empty())
            .collect();
        let behind = followers
            .iter()
            .filter(|(_, it)| it.applied_policy.as_ref() != Some(&it.policy));
        let behind: Vec<_> = behind.map(|(node, _)| node).collect();
        let problem = |of: fn(&NodeReport) -> &Option<String>| {
            let mut agents = followers.iter();
            agents.find_map(|(node, it)| Some(format!("on {node}, {}", of(&it.report).as_ref()?)))
        };
        if let Some(invalid) = &policy.invalid {
            Verdict::no("InvalidSpec", invalid)
        } else if followers.is_empty() {
            Verdict::no("NoNodes", "no node with an agent follows this policy")
        } else if !behind.is_empty() {
            Verdict::no("Applying", format!("waiting for {}", some_of(&behind)))
        } else if let Some(problem) = problem(|it| &it.runtime_problem) {
            Verdict::no("RuntimeRefused", problem)
        } else if let Some(problem) = problem(|it| &it.egress_problem) {
            Verdict::no("EgressFailed", problem)
        } else if !unknown.is_empty() {
            let services = some_of(&unknown);
            let message =
                format!("the rest is applied, but egress.allow finds no address for {services}");
            Verdict::no("UnknownService", message)
        } else {
            Verdict::yes("Applied", "all of its nodes have applied it")
        }
    }

    fn overlap(&self, name: &Key) -> Verdict {
        let mut contested = BTreeMap::<_, Vec<_>>::new();
        for (node, agent) in &self.agents {
            let Some(winner) = &agent.winner else {
                continue;
            };
            let losers = self.selecting(node).filter(|(other, _)| *other != winner);
            for (loser, _) in losers.filter(|(loser, _)| *loser == name || winner == name) {
                contested.entry((winner, loser)).or_default().push(node);
            }
        }
        if contested.is_empty() {
            return Verdict::no("NoOverlap", "no other policy selects its nodes");
        }
        let outcomes = contested.iter().map(|((winner, loser), nodes)| {
            format!("{winner} wins over {loser} on {}. ", some_of(nodes))
        });
        Verdict::yes("Overlap", outcomes.collect::<String>() + PRECEDENCE)
    }
}

fn some_of(names: &[impl ToString]) -> String {
    let shown: Vec<_> = names.iter().take(3).map(ToString::to_string).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
