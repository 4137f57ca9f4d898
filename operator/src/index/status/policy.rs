//! Says where a policy is in force.

use std::collections::BTreeMap;

use corelane_crds::{Cause, FunctionPolicyStatus};
use corelane_model::NodeReport;

use super::verdict::{READY, Verdict};
use crate::index::{
    agents::{Agent, Agents},
    key::Key,
    messages::Status,
    policies::{Policies, Policy},
    writes::Draft,
};

const PRECEDENCE: &str = "The policy with the most labels in its nodeSelector wins, \
                          then any over the one named default, then the first by name.";

pub(crate) fn of_policy(name: &Key, policies: &Policies, agents: &Agents) -> Option<Draft> {
    let policy = policies.get(name)?;
    let followers = (agents.iter()).filter(|(_, it)| it.policy_name() == Some(name));
    let followers: Vec<_> = followers.collect();
    let count_cores = |only_exclusive: bool| {
        let reports = followers.iter().map(|(_, agent)| agent.report());
        let counted = reports.filter(|report| report.exclusive || !only_exclusive);
        counted.map(|report| report.cpus.len() as i64).sum()
    };
    let (cores, exclusive_cores) = (count_cores(false), count_cores(true));
    let core_mode = match exclusive_cores {
        0 => "shared",
        all if all == cores => "exclusive",
        _ => "mixed",
    };
    let verdicts = [
        (READY, applied(policy, policies, &followers)),
        ("Overlap", overlap(name, policies, agents)),
    ];
    let notable = verdicts.iter().filter(|(_, it)| it.is_notable());
    let notable = notable.map(|(type_, _)| *type_).collect();
    let status = FunctionPolicyStatus {
        observed_generation: policy.generation(),
        nodes: followers.len() as i64,
        cores,
        exclusive_cores,
        core_mode: (cores > 0).then(|| core_mode.into()),
        conditions: (verdicts.map(|(type_, it)| it.condition(type_, policy.generation()))).into(),
    };
    Some(Draft {
        status: Some(Status::Policy(status)),
        notable,
        save: None,
    })
}

fn applied(policy: &Policy, policies: &Policies, followers: &[(&Key, &Agent)]) -> Verdict {
    let unknown = policies.unknown_services(policy);
    let behind = (followers.iter()).filter(|(_, it)| it.applied_policy() != Some(it.policy()));
    let behind: Vec<_> = behind.map(|(node, _)| node).collect();
    let problem = |of: fn(&NodeReport) -> &Option<String>| {
        let mut agents = followers.iter();
        agents.find_map(|(node, it)| Some(format!("on {node}, {}", of(it.report()).as_ref()?)))
    };
    if let Some(invalid) = policy.invalid() {
        Verdict::no(Cause::InvalidSpec, invalid)
    } else if followers.is_empty() {
        Verdict::no(Cause::NoNodes, "no node with an agent follows this policy")
    } else if !behind.is_empty() {
        Verdict::no(Cause::Applying, format!("waiting for {}", some_of(&behind)))
    } else if let Some(problem) = problem(|it| &it.runtime_problem) {
        Verdict::no(Cause::RuntimeRefused, problem)
    } else if let Some(problem) = problem(|it| &it.egress_problem) {
        Verdict::no(Cause::EgressFailed, problem)
    } else if !unknown.is_empty() {
        let services = some_of(&unknown);
        let message =
            format!("the rest is applied, but egress.allow finds no address for {services}");
        Verdict::no(Cause::UnknownService, message)
    } else {
        Verdict::yes(Cause::Applied, "all of its nodes have applied it")
    }
}

fn overlap(name: &Key, policies: &Policies, agents: &Agents) -> Verdict {
    let mut contested = BTreeMap::<_, Vec<_>>::new();
    for (node, agent) in agents.iter() {
        let Some(winner) = agent.policy_name() else {
            continue;
        };
        let losers = (policies.selecting(node)).filter(|(other, _)| *other != winner);
        for (loser, _) in losers.filter(|(loser, _)| *loser == name || winner == name) {
            contested.entry((winner, loser)).or_default().push(node);
        }
    }
    if contested.is_empty() {
        return Verdict::no(Cause::NoOverlap, "no other policy selects its nodes");
    }
    let outcomes = contested.iter().map(|((winner, loser), nodes)| {
        format!("{winner} wins over {loser} on {}. ", some_of(nodes))
    });
    Verdict::yes(Cause::Overlap, outcomes.collect::<String>() + PRECEDENCE)
}

fn some_of(names: &[impl ToString]) -> String {
    let shown: Vec<_> = names.iter().take(3).map(ToString::to_string).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
