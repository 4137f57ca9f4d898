//! What the kubelets say of the release's pods.

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{ResourceExt, api::ListParams};

use super::{Check, Findings};
use crate::{
    cluster::{Installation, is_ready},
    exit::Exit,
};

/// What the agents' pods mean for the checks that follow.
#[derive(Default)]
pub(super) struct Agents {
    pub(super) any_runs: bool,
    pub(super) want_exclusive_cores: bool,
}

/// One who has a way of their own to the agents needs no right to see pods.
pub(super) async fn check(
    installation: &Installation,
    has_own_way: bool,
    findings: &mut Findings,
) -> Agents {
    let list = async |component| {
        let wanted = ListParams::default().labels(&installation.selector(component));
        installation.pods(&wanted).await
    };
    let (operators, agents) = match tokio::try_join!(list("operator"), list("agent")) {
        Ok(pods) => pods,
        Err(error) => {
            match has_own_way && Exit::Access.is(&error) {
                true => findings.warn(
                    Check::Agents,
                    "you may not list the pods, so they go unchecked",
                    "Have a cluster admin run this.",
                ),
                false => findings.error(Check::Rbac, &error, "Try again."),
            };
            return Agents::default();
        }
    };
    let examiner = Examiner::new(installation).await;
    examiner.check_operator(&operators, findings);
    examiner.check_agents(&agents, findings);
    let is_exclusive = |pod| arguments(pod).any(|it| it == "--exclusive-cores");
    let runs = |pod: &Pod| (pod.status.iter()).any(|it| it.phase.as_deref() == Some("Running"));
    Agents {
        any_runs: agents.iter().any(runs),
        want_exclusive_cores: agents.iter().any(is_exclusive),
    }
}

struct Examiner<'a> {
    installation: &'a Installation,
    /// None, for a user who may not read them.
    warnings: Vec<Event>,
}

impl<'a> Examiner<'a> {
    async fn new(installation: &'a Installation) -> Self {
        let wanted = ListParams::default().fields("type=Warning");
        let events = installation.api::<Event>().list(&wanted).await;
        let warnings = events.map(|events| events.items).unwrap_or_default();
        Self {
            installation,
            warnings,
        }
    }

    fn check_operator(&self, pods: &[Pod], findings: &mut Findings) {
        if pods.iter().any(is_ready) {
            findings.ok(Check::Operator, "ready");
            return;
        }
        let cause = pods.first().map(|pod| self.cause(pod));
        let cause = cause.unwrap_or("it has no pod".to_owned());
        let fix = self.usual_fix("operator", &cause);
        findings.fault(Check::Operator, format!("not ready: {cause}"), &fix);
    }

    fn check_agents(&self, pods: &[Pod], findings: &mut Findings) {
        let installation = self.installation;
        if pods.is_empty() {
            let refusal = self.last_warning(&format!("{}-agent", installation.name));
            let fix = format!(
                "See that agent.nodeSelector and agent.tolerations fit a node, and allow \
                 privileged pods:\n  \
                 {} label namespace {} pod-security.kubernetes.io/enforce=privileged",
                installation.cluster.kubectl(),
                installation.namespace
            );
            findings.fault(Check::Agents, refusal.unwrap_or("no node has one"), &fix);
        }
        for pod in pods {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            let node = node.unwrap_or_else(|| pod.name_any());
            let socket = arguments(pod).find_map(|it| it.strip_prefix("--containerd-socket="));
            let socket = socket.unwrap_or("its socket");
            // An agent exits at once without either.
            if is_ready(pod) {
                let found = format!("the agent reached {socket} when it started");
                findings.ok(Check::Containerd, found).on(&node);
                let found = "the agent has its pod's cgroup, for sandboxes";
                findings.ok(Check::Cgroups, found).on(&node);
                continue;
            }
            let cause = self.cause(pod);
            let (check, fix) = self.diagnose(&cause);
            findings.fault(check, cause, &fix).on(&node);
        }
    }

    fn diagnose(&self, cause: &str) -> (Check, String) {
        let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        if says(&["reach containerd", r#"volume "containerd""#]) {
            let fix = format!(
                "Give the kubelet's containerd socket. k3s and RKE2 have \
                 /run/k3s/containerd/containerd.sock:\n  {}",
                (self.installation).upgrade(" --set agent.containerdSocket=PATH")
            );
            return (Check::Containerd, fix);
        }
        if says(&["/sys/fs/cgroup", "is not in a pod", r#"volume "cgroups""#]) {
            let fix = "The node needs its cgroups at /sys/fs/cgroup, and nothing may take \
                       `privileged` or `hostPID` from the agent's pod.";
            return (Check::Cgroups, fix.to_owned());
        }
        (Check::Agents, self.usual_fix("agent", cause))
    }

    fn usual_fix(&self, component: &str, cause: &str) -> String {
        let installation = self.installation;
        let (namespace, selector) = (&installation.namespace, installation.selector(component));
        if cause.contains("ImagePull") {
            let upgrade = installation.upgrade(" --set image.repository=REPOSITORY");
            format!("Name an image that nodes can pull, with any image.pullSecrets:\n  {upgrade}")
        } else if cause.contains("Insufficient") {
            format!("Free the node, or lower the {component}'s memory and CPU in the values.")
        } else {
            let pods = format!("--namespace {namespace} --selector {selector}");
            let kubectl = installation.cluster.kubectl();
            format!("See why:\n  {kubectl} describe pods {pods}\n  {kubectl} logs {pods}")
        }
    }

    /// The most telling thing that is known of a pod which is not ready.
    fn cause(&self, pod: &Pod) -> String {
        let status = pod.status.clone().unwrap_or_default();
        let mut containers = status.container_statuses.iter().flatten();
        let container = containers.find(|it| !it.ready).cloned().unwrap_or_default();
        let state = container.state.unwrap_or_default();
        let ended = (state.terminated).or(container.last_state.and_then(|it| it.terminated));
        let last_words = (ended.filter(|_| state.running.is_none()))
            .and_then(|ended| Some(ended.message?.trim().lines().last()?.to_owned()));
        let waiting =
            (state.waiting).and_then(|it| Some(format!("{}: {}", it.reason?, it.message?)));
        let mut conditions = status.conditions.into_iter().flatten();
        let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
        let warning = || self.last_warning(&pod.name_any()).map(str::to_owned);
        let cause = (last_words
            .or(waiting)
            .or(unscheduled.and_then(|it| it.message)))
        .or_else(warning);
        cause.unwrap_or_else(|| "its pod is not ready".to_owned())
    }

    fn last_warning(&self, object: &str) -> Option<&str> {
        let is_about = |event: &&Event| event.involved_object.name.as_deref() == Some(object);
        let warnings = self.warnings.iter().filter(is_about);
        (warnings.max_by_key(|event| &event.last_timestamp)?.message).as_deref()
    }
}

fn arguments(pod: &Pod) -> impl Iterator<Item = &String> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.flat_map(|container| container.args.iter().flatten())
}
