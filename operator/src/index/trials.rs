//! Chooses the agents that try a revision, so that applying it does not start it everywhere.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Duration,
};

use super::{
    agents::Agents,
    clock::{Clock, Timer},
    functions::{Function, Functions, LatestChange},
    key::{Key, namespace},
};

/// A failure may be the node's fault, so others get a try.
const MAX_NODES: usize = 3;
/// For each namespace on each node. It is more than an agent begins at once, so that the agent can
/// tell a bulk, and pace it.
const TRIALS_AT_ONCE: usize = 16;
/// After this, a trial keeps no others waiting, and another node gets a try.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Trials {
    /// By function: the nodes that were asked to start its latest revision.
    asked: HashMap<Key, Vec<Key>>,
    /// By node: the functions whose outcome it owes, and since when.
    running: HashMap<Key, BTreeMap<Key, Duration>>,
    /// Functions that callers wait for. They are not rationed.
    urgent: Vec<Key>,
    /// By namespace: the others that need one more node.
    queues: BTreeMap<String, VecDeque<Key>>,
    queued: HashSet<Key>,
}

/// A node, and a function whose trial there has begun or ended.
type Trial = (Key, Key);

impl Trials {
    pub(super) fn is_asked(&self, node: &Key, key: &Key) -> bool {
        self.asked_for(key).contains(node)
    }

    /// Follows an update of a function, and gives the nodes that must hear of it.
    pub(super) fn follow(
        &mut self,
        key: &Key,
        function: &Function,
        change: LatestChange,
    ) -> Vec<Key> {
        let mut nodes = self.asked_for(key).to_vec();
        if change == LatestChange::Replaced || !needs_trial(function) {
            self.withdraw(key, &nodes);
        } else {
            for node in nodes.iter().filter(|it| function.latest_fails_on(it)) {
                self.release(node, key);
            }
            if change == LatestChange::None {
                nodes.clear();
            }
        }
        self.enqueue(key, function);
        nodes
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.withdraw(key, &Vec::from(self.asked_for(key)));
        self.queued.remove(key);
    }

    /// Has [`Self::assign`] look for one more node, if the function needs one.
    pub(super) fn enqueue(&mut self, key: &Key, function: &Function) {
        if is_urgent(function) {
            self.urgent.push(key.clone());
        } else if self.needs_node(key, function) && self.queued.insert(key.clone()) {
            let queue = self.queues.entry(namespace(key).into()).or_default();
            // An edit does not wait behind a mass of new Functions, which take calls meanwhile.
            match function.stable() {
                Some(_) => queue.push_front(key.clone()),
                None => queue.push_back(key.clone()),
            }
        }
    }

    /// Begins every trial that some node has time for.
    pub(super) fn assign(
        &mut self,
        functions: &Functions,
        agents: &Agents,
        clock: &mut Clock,
    ) -> Vec<Trial> {
        let mut begun = Vec::new();
        // Gives false if it must wait.
        let mut begin = |this: &mut Self, key: &Key, most| {
            let Some(function) = functions.get(key) else {
                return true;
            };
            let eligible = this.eligible(key, function, agents);
            let best = this.best(&eligible, key, function, most);
            if best.is_none() && !eligible.is_empty() {
                return false;
            }
            this.queued.remove(key);
            if let Some(node) = best {
                this.ask(node, key, function, clock);
                begun.push((node.clone(), key.clone()));
            }
            true
        };
        while let Some(key) = self.urgent.pop() {
            begin(self, &key, usize::MAX);
        }
        for name in self.queues.keys().cloned().collect::<Vec<_>>() {
            while let Some(key) = self.queues.get_mut(&name).and_then(VecDeque::pop_front) {
                if !begin(self, &key, TRIALS_AT_ONCE) {
                    self.queues.entry(name).or_default().push_front(key);
                    break;
                }
            }
        }
        self.queues.retain(|_, queue| !queue.is_empty());
        begun
    }

    /// Lets others go ahead of a trial that is slow. The node goes on with it.
    pub(super) fn stop_waiting(
        &mut self,
        node: &Key,
        key: &Key,
        functions: &Functions,
        clock: &Clock,
    ) {
        let since = self.running.get(node).and_then(|it| it.get(key));
        if since.is_some_and(|since| *since + PATIENCE <= clock.now())
            && let Some(function) = functions.get(key)
        {
            self.release(node, key);
            self.enqueue(key, function);
        }
    }

    pub(super) fn withdraw_node(&mut self, node: &Key, functions: &Functions) {
        self.withdraw_if(functions, |asked, _| asked == node);
    }

    /// Ends the trials of revisions that their nodes' policies have come to refuse.
    pub(super) fn withdraw_refused(
        &mut self,
        functions: &Functions,
        agents: &Agents,
    ) -> Vec<Trial> {
        self.withdraw_if(functions, |node, function| {
            let found = agents.get(node).zip(function.latest());
            !found.is_some_and(|(agent, latest)| agent.policy().admits(latest))
        })
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.asked.is_empty()
    }

    fn withdraw_if(
        &mut self,
        functions: &Functions,
        ends: impl Fn(&Key, &Function) -> bool,
    ) -> Vec<Trial> {
        let mut ended = Vec::new();
        for key in &self.asked.keys().cloned().collect::<Vec<_>>() {
            let Some(function) = functions.get(key) else {
                continue;
            };
            let nodes = self.asked_for(key).iter().filter(|it| ends(it, function));
            let nodes: Vec<_> = nodes.cloned().collect();
            if !nodes.is_empty() {
                self.withdraw(key, &nodes);
                self.enqueue(key, function);
                ended.extend(nodes.into_iter().map(|node| (node, key.clone())));
            }
        }
        ended
    }

    fn ask(&mut self, node: &Key, key: &Key, function: &Function, clock: &mut Clock) {
        (self.asked.entry(key.clone()).or_default()).push(node.clone());
        if !function.latest_fails_on(node) {
            (self.running.entry(node.clone()).or_default()).insert(key.clone(), clock.now());
        }
        self.enqueue(key, function);
        let (node, function) = (node.clone(), key.clone());
        clock.set_timer(PATIENCE, Timer::SlowTrial { node, function });
    }

    fn withdraw(&mut self, key: &Key, nodes: &[Key]) {
        nodes.iter().for_each(|node| self.release(node, key));
        if let Some(asked) = self.asked.get_mut(key) {
            asked.retain(|node| !nodes.contains(node));
            if asked.is_empty() {
                self.asked.remove(key);
            }
        }
    }

    fn release(&mut self, node: &Key, key: &Key) {
        if let Some(running) = self.running.get_mut(node) {
            running.remove(key);
            if running.is_empty() {
                self.running.remove(node);
            }
        }
    }

    fn asked_for(&self, key: &Key) -> &[Key] {
        self.asked.get(key).map_or(&[], Vec::as_slice)
    }

    fn needs_node(&self, key: &Key, function: &Function) -> bool {
        let is_running = |node| (self.running.get(node)).is_some_and(|it| it.contains_key(key));
        let asked = self.asked_for(key);
        needs_trial(function) && asked.len() < MAX_NODES && !asked.iter().any(is_running)
    }

    fn eligible<'a>(&self, key: &Key, function: &Function, agents: &'a Agents) -> Vec<&'a Key> {
        let (asked, needs_any) = (self.asked_for(key), self.needs_node(key, function));
        // A node with no calls for it may leave its trial queued for long, so one with calls joins.
        let is_unhurried = |node| !is_warm_on(function, node) && !function.latest_fails_on(node);
        let needs_warm = is_urgent(function) && asked.iter().all(is_unhurried);
        let Some(revision) = function.latest().filter(|_| needs_any || needs_warm) else {
            return Vec::new();
        };
        let unasked = agents.connected().filter(|(node, agent)| {
            !asked.contains(node)
                && agent.policy().admits(revision)
                && (needs_any || is_warm_on(function, node))
        });
        let (fitting, too_small): (Vec<_>, _) =
            unasked.partition(|(_, agent)| agent.report().memory_pool >= revision.memory);
        // If it fits nowhere, one node is asked all the same, to say so.
        let eligible = match fitting.is_empty() && asked.is_empty() {
            true => too_small,
            false => fitting,
        };
        eligible.into_iter().map(|(node, _)| node).collect()
    }

    /// `None` if each of them runs the `most` trials of the function's namespace.
    fn best<'a>(
        &self,
        eligible: &[&'a Key],
        key: &Key,
        function: &Function,
        most: usize,
    ) -> Option<&'a Key> {
        let prefix = Key::from(format!("{}/", namespace(key)));
        let has_time = |node: &&Key| {
            let running = self.running.get(*node).into_iter();
            let from = running.flat_map(|it| it.range(prefix.clone()..));
            from.take_while(|(it, _)| it.starts_with(&*prefix)).count() < most
        };
        // Best is a node that needs the revision anyway, as it has the last one warm.
        eligible
            .iter()
            .copied()
            .filter(has_time)
            .min_by_key(|node| {
                let load = self.running.get(*node).map_or(0, BTreeMap::len);
                let is_cold = !is_warm_on(function, node);
                (function.latest_fails_on(node), is_cold, load)
            })
    }
}

fn needs_trial(function: &Function) -> bool {
    let is_in_doubt = |id| !function.is_stable(id) || function.fails_everywhere(id);
    (function.latest()).is_some_and(|latest| is_in_doubt(&latest.id))
}

/// Whether a new revision would replace one that is warm, or one that fails.
fn is_urgent(function: &Function) -> bool {
    let Some(latest) = function.latest().filter(|it| !function.is_stable(&it.id)) else {
        return false;
    };
    function.reports().any(|report| {
        let failure = report.failure.as_ref();
        report.warm_sandboxes > 0 || failure.is_some_and(|it| it.revision != latest.id)
    })
}

fn is_warm_on(function: &Function, node: &Key) -> bool {
    (function.report_of(node)).is_some_and(|it| it.warm_sandboxes > 0)
}
