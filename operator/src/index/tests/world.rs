//! An API server, a registry and agents for the index to talk to, on a virtual clock.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use corelane_crds::{Source, SourceKind, SourceRef};
use corelane_model::{Failure, FunctionReport, NodePolicy, NodeReport, Reason, Revision, Token};
use corelane_proto::control::{Digest, Membership};
use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::index::{
    Config, Event, Index, IssuedToken, Key, NodeInfo, Pinned, Report, Target, Task, Write,
    messages::Deployment,
};

#[derive(Default)]
pub(super) struct World {
    pub(super) index: Index,
    now: Duration,
    objects: BTreeMap<Target, Value>,
    created: u32,
    secrets: HashMap<SourceRef, Source>,
    pub(super) saved: HashMap<String, Pinned>,
    pub(super) agents: BTreeMap<Key, Agent>,
    /// What every tag points to. `None` is a registry that is down.
    pub(super) digest: Option<&'static str>,
    pub(super) refuses_writes: bool,
    pub(super) writes: usize,
    pub(super) lookups: usize,
    /// The image that each function's lookup is about, if the registry never answers.
    pub(super) hanging: Option<BTreeMap<Key, String>>,
    pub(super) refuses_tokens: bool,
    pub(super) token_requests: usize,
}

/// It starts a revision unless that has the variable BROKEN.
#[derive(Default)]
pub(super) struct Agent {
    labels: BTreeMap<String, String>,
    pub(super) policy: Option<NodePolicy>,
    pub(super) functions: BTreeMap<Key, Deployment>,
    pub(super) reports: BTreeMap<String, FunctionReport>,
    /// How many functions it has been sent.
    pub(super) received: usize,
    pub(super) routes: BTreeMap<Key, Deployment>,
    pub(super) memberships: Vec<Membership>,
    /// Never gets round to a candidate.
    pub(super) stalled: bool,
    /// Starts nothing.
    pub(super) faulty: bool,
}

impl World {
    pub(super) fn with_agents(nodes: &[&str]) -> Self {
        let mut world = Self {
            digest: Some("sha256:1"),
            ..Self::default()
        };
        world.restart_operator();
        nodes.iter().for_each(|node| world.join(node, &[]));
        world
    }

    pub(super) fn apply(&mut self, name: &str, mut spec: Value) {
        spec.as_object_mut()
            .unwrap()
            .entry("image")
            .or_insert("app".into());
        self.store(function(name), name, Some(spec));
    }

    pub(super) fn delete(&mut self, name: &str) {
        self.store(function(name), name, None);
    }

    pub(super) fn set_policy(&mut self, name: &str, spec: Option<Value>) {
        self.store(Target::Policy(name.into()), name, spec);
    }

    /// The Secret `s`, with one key.
    pub(super) fn set_secret(&mut self, key: Option<&str>) {
        let name = SourceRef::new(SourceKind::Secret, "ns", "s");
        let data = key.map(|key| [(key.into(), b"value".into())].into());
        self.secrets = data
            .map(|data| (name.clone(), Source { data, salt: None }))
            .into_iter()
            .collect();
        self.handle(Event::SourceChanged(name));
    }

    /// As a fresh process, if the node had an agent before.
    pub(super) fn join(&mut self, node: &str, labels: &[(&str, &str)]) {
        let agent = Agent {
            labels: labels
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
            ..Agent::default()
        };
        self.agents.insert(node.into(), agent);
        self.connect(node.into());
    }

    pub(super) fn leave(&mut self, node: &str) {
        self.agents.remove(node);
        self.handle(Event::AgentGone(node.into()));
    }

    /// Its agents come back a few seconds later, one by one.
    pub(super) fn restart_operator(&mut self) {
        self.index = Index::new(Timestamp::UNIX_EPOCH, self.saved.clone());
        for target in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.announce(target);
        }
        self.handle(Event::Listed);
        for node in self.agents.keys().cloned().collect::<Vec<_>>() {
            self.wait(2);
            self.connect(node);
        }
    }

    pub(super) fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(due) = self.index.poll_timeout().filter(|due| *due <= end) {
            self.now = due.max(self.now);
            self.handle(Event::Timeout);
        }
        self.now = end;
    }

    pub(super) fn status(&self, target: &Target) -> &Value {
        &self.objects[target]["status"]
    }

    /// The reason of its Ready condition.
    pub(super) fn ready(&self, name: &str) -> &str {
        self.status(&function(name))["conditions"][0]["reason"]
            .as_str()
            .unwrap_or_default()
    }

    pub(super) fn stable(&self, node: &str, name: &str) -> Option<&Revision> {
        self.agents[node]
            .functions
            .get(&*format!("ns/{name}"))?
            .stable
            .as_deref()
    }

    pub(super) fn agent(&mut self, node: &str) -> &mut Agent {
        self.agents.get_mut(node).unwrap()
    }

    pub(super) fn report(&mut self, node: &str) {
        self.handle(Event::AgentReported(
            node.into(),
            self.agents[node].report(),
        ));
    }

    /// Also carries out all that follows from the event.
    pub(super) fn handle(&mut self, event: Event) {
        self.index.handle(self.now, event);
        while let Some(task) = self.index.poll_task() {
            for answer in self.carry_out(task) {
                self.index.handle(self.now, answer);
            }
        }
    }

    fn carry_out(&mut self, task: Task) -> Vec<Event> {
        match task {
            Task::Send(node, config) => {
                let report = self.agent(&node).take(*config);
                vec![
                    Event::AgentReported(node.clone(), report),
                    Event::AgentHasRoom(node),
                ]
            }
            Task::Fetch(name) => vec![Event::Fetched(
                name.clone(),
                self.secrets.get(&name).cloned(),
            )],
            Task::Pin(key, revision, _) => {
                self.lookups += 1;
                if let Some(hanging) = &mut self.hanging {
                    hanging.insert(key, revision.image.clone());
                    return vec![];
                }
                let digest = self.digest.map(|it| Some(it.into())).ok_or("down".into());
                vec![Event::Pinned(key, revision.id.clone(), digest)]
            }
            Task::StopPinning(key) => {
                self.hanging.as_mut().and_then(|it| it.remove(&key));
                vec![]
            }
            Task::IssueToken(key, request) => {
                self.token_requests += 1;
                let issued = IssuedToken {
                    token: Token {
                        request: request.clone(),
                        value: format!("issued-{}-{}", request.audience, self.token_requests),
                        expires: self.now + request.lifetime,
                    },
                    renew_in: request.lifetime / 2,
                };
                let issued = (!self.refuses_tokens).then_some(issued);
                vec![Event::TokenIssued(
                    key,
                    request,
                    issued.ok_or("refused".into()),
                )]
            }
            Task::Write(write) => {
                self.write(&write);
                vec![Event::Written(write, !self.refuses_writes)]
            }
            Task::Forget(uid) => {
                self.saved.remove(&uid);
                vec![]
            }
            Task::HangUp(node) => {
                self.agents.remove(&node);
                vec![]
            }
        }
    }

    fn write(&mut self, write: &Write) {
        self.writes += 1;
        if !self.refuses_writes {
            self.saved
                .extend(write.save.clone().map(|it| (write.uid.clone(), it)));
            self.objects.get_mut(&write.target).unwrap()["status"] = json!(write.status);
        }
    }

    fn connect(&mut self, node: Key) {
        let info = NodeInfo {
            labels: self.agents[&node].labels.clone(),
            is_leaving: false,
        };
        self.handle(Event::Node(node.clone(), Some(info)));
        self.handle(Event::AgentConnected(
            node.clone(),
            self.agents[&node].report(),
        ));
        self.handle(Event::AgentHasRoom(node));
    }

    fn store(&mut self, target: Target, name: &str, spec: Option<Value>) {
        let former = self.objects.remove(&target);
        if let Some(spec) = spec {
            self.created += 1;
            let (namespace, name) = qualified(name);
            let metadata =
                json!({"namespace": namespace, "name": name, "uid": self.created.to_string()});
            let mut object = former.unwrap_or(json!({"metadata": metadata}));
            (object["metadata"]["generation"], object["spec"]) = (self.created.into(), spec);
            self.objects.insert(target.clone(), object);
        }
        self.announce(target);
    }

    fn announce(&mut self, target: Target) {
        let object = self.objects.get(&target).cloned();
        let object = object.map(|it| serde_json::from_value::<DynamicObject>(it).unwrap());
        self.handle(match target {
            Target::Function(key) => Event::Function(key, object),
            Target::Policy(name) => Event::Policy(name, object),
        });
    }
}

impl Agent {
    fn take(&mut self, config: Config) -> Report {
        self.policy = config.policy.or(self.policy.take());
        self.memberships.extend(config.membership);
        self.received += config.functions.len();
        for (key, deployment) in config.functions {
            let route = deployment.clone().filter(|it| !it.pools.is_empty());
            self.routes.remove(&key);
            self.routes.extend(route.map(|it| (key.clone(), it)));
            let Some(deployment) = deployment.filter(|it| it.pools.is_empty()) else {
                self.functions.remove(&key);
                self.reports.remove(&*key);
                continue;
            };
            let report = self.reports.entry(key.to_string()).or_default();
            report.failure = None;
            if let Some(revision) = deployment.candidate.as_ref().filter(|_| !self.stalled) {
                if self.faulty || is_broken(revision) {
                    report.failure = Some(Failure {
                        revision: revision.id.clone(),
                        reason: Reason::StartFailed,
                        message: "it crashed".into(),
                    });
                } else {
                    (report.serving, report.started) = (Some(revision.id.clone()), true);
                }
            }
            self.functions.insert(key, deployment);
        }
        let digests = config.lookups.into_iter().map(|revision| Digest {
            function: revision.key(),
            revision: revision.id,
            digest: format!("sha256:{:064}", 0),
            error: String::new(),
        });
        Report {
            digests: digests.collect(),
            ..self.report()
        }
    }

    fn report(&self) -> Report {
        Report {
            node: NodeReport {
                cpus: vec![0, 1],
                memory_pool: self
                    .policy
                    .as_ref()
                    .and_then(|it| it.memory_pool)
                    .unwrap_or(1 << 30),
                ..NodeReport::default()
            },
            policy: self.policy.clone(),
            functions: self.reports.clone().into_iter().collect(),
            digests: Vec::new(),
        }
    }

    pub(super) fn candidates(&self) -> usize {
        self.functions
            .values()
            .filter(|it| it.candidate.is_some())
            .count()
    }
}

pub(super) fn function(name: &str) -> Target {
    let (namespace, name) = qualified(name);
    Target::Function(format!("{namespace}/{name}").into())
}

fn qualified(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("ns", name))
}

pub(super) fn is_broken(revision: &Revision) -> bool {
    revision.env.contains_key("BROKEN")
}

pub(super) fn with_env(name: &str) -> Value {
    json!({"env": [{"name": name}]})
}

pub(super) fn with_secret() -> Value {
    json!({"envFrom": [{"secretRef": {"name": "s"}}]})
}
