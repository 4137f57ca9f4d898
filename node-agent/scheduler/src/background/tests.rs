use corelane_model::Strategy;
use proptest::prelude::{ProptestConfig, any, prop, proptest};
use slotmap::SlotMap;

use super::*;

/// Times are in milliseconds.
#[derive(Default)]
struct Sandbox {
    tenant: u64,
    core: usize,
    pace: Pace,
    /// When its timer fires, and the CPU time that it then needs.
    timer: u64,
    work: f64,
    cpu: f64,
    finished: Option<u64>,
    ended: Option<(u64, bool)>,
}

#[derive(Default)]
struct Node {
    config: Config,
    background: Background,
    sandboxes: SlotMap<SandboxId, Sandbox>,
    /// The call on core 0, and whether it computes.
    call: Option<(SandboxId, bool)>,
    now: u64,
}

impl Node {
    fn time(&self) -> Duration {
        Duration::from_millis(self.now)
    }

    fn placement(&self, core: usize) -> Placement {
        match self.config.strategy.pins() {
            true => Placement::Core(core),
            false => Placement::Shared,
        }
    }

    fn leave(&mut self, tenant: u64, timer: u64, work: u64) -> SandboxId {
        let id = self.sandboxes.insert(Sandbox {
            tenant,
            timer: self.now + timer,
            work: work as f64,
            ..Sandbox::default()
        });
        (self.background).handle_reply(self.time(), id, tenant, WINDOW);
        (self.background).handle_idle(self.time(), id, self.placement(0));
        id
    }

    fn begin_call(&mut self, computes: bool) -> SandboxId {
        let id = self.sandboxes.insert(Sandbox::default());
        self.call = Some((id, computes));
        (self.background).handle_placed(self.time(), id, self.placement(0));
        self.carry_out();
        id
    }

    fn run(&mut self, millis: u64) {
        for _ in 0..millis {
            self.share_cores();
            self.now += 1;
            if self
                .background
                .poll_timeout()
                .is_some_and(|it| it <= self.time())
            {
                self.review();
            }
        }
    }

    fn share_cores(&mut self) {
        let now = self.now;
        let is_busy = |it: &Sandbox| it.timer <= now && it.cpu < it.work;
        for core in 0..self.config.cores {
            let (mut room, mut runners) = (1.0, Vec::new());
            for (id, sandbox) in &mut self.sandboxes {
                match sandbox.pace {
                    _ if sandbox.core != core || !is_busy(sandbox) => {}
                    Pace::Throttled => (sandbox.cpu, room) = (sandbox.cpu + 0.01, room - 0.01),
                    Pace::Running(_) => runners.push(id),
                    Pace::Frozen => {}
                }
            }
            runners.extend(self.call.filter(|it| it.1 && core == 0).map(|it| it.0));
            for &id in &runners {
                self.sandboxes[id].cpu += room / runners.len() as f64;
            }
        }
        for sandbox in self.sandboxes.values_mut().filter(|it| it.cpu >= it.work) {
            sandbox.finished.get_or_insert(now);
        }
    }

    fn review(&mut self) {
        let cpu = |id| Duration::from_secs_f64(self.sandboxes[id].cpu / 1000.0);
        for id in self.background.to_measure(self.time()).collect::<Vec<_>>() {
            self.background.handle_cpu(self.time(), id, cpu(id));
        }
        let call = self.call.map(|(sandbox, _)| Call {
            sandbox,
            tenant: self.sandboxes[sandbox].tenant,
            placement: self.placement(0),
            cpu: self.background.wants_cores().then(|| cpu(sandbox)),
        });
        (self.background).review(self.time(), &self.config, call.as_slice());
        self.carry_out();
    }

    fn carry_out(&mut self) {
        while let Some(action) = self.background.poll_action() {
            match action {
                Action::Pace(id, pace) => {
                    let sandbox = &mut self.sandboxes[id];
                    sandbox.pace = pace;
                    if let Pace::Running(core) = pace {
                        sandbox.core = core;
                    }
                }
                Action::End { sandbox, is_busy } => {
                    let sandbox = &mut self.sandboxes[sandbox];
                    (sandbox.pace, sandbox.ended) = (Pace::Frozen, Some((self.now, is_busy)));
                }
            }
        }
    }
}

#[test]
fn work_and_timers_are_on_time_and_then_the_window_ends() {
    let mut node = Node::default();
    let (computes, waits) = (node.leave(0, 0, 2000), node.leave(0, 29_000, 900));
    node.run(32_000);
    assert!(node.sandboxes[computes].finished.unwrap() < 2300);
    assert!(node.sandboxes[waits].finished.unwrap() < 30_200);
    assert!(
        node.sandboxes
            .values()
            .all(|it| it.ended.unwrap().0 >= 30_000)
    );
    assert!(node.background.poll_timeout().is_none());
}

#[test]
fn endless_work_is_told_from_work_that_has_ended() {
    let mut node = Node::default();
    let (endless, brief) = (node.leave(0, 0, u64::MAX), node.leave(0, 0, 100));
    node.run(35_000);
    assert!(node.sandboxes[endless].ended.unwrap().1);
    assert!(!node.sandboxes[brief].ended.unwrap().1);
}

#[test]
fn a_call_that_only_waits_leaves_its_core_to_others() {
    let mut node = Node::default();
    let work = node.leave(0, 0, 2000);
    node.begin_call(false);
    node.run(2600);
    assert!(node.sandboxes[work].finished.is_some());
}

#[test]
fn a_call_that_computes_in_bursts_keeps_its_core_between_them() {
    let mut node = Node::default();
    node.leave(0, 0, u64::MAX);
    let call = node.begin_call(true);
    for _ in 0..100 {
        for (computes, millis) in [(true, 10), (false, 190)] {
            node.call = Some((call, computes));
            node.run(millis);
        }
    }
    assert!(
        node.sandboxes[call].cpu >= 980.0,
        "{}",
        node.sandboxes[call].cpu
    );
}

#[test]
fn a_little_work_gets_done_even_on_a_full_node() {
    let mut node = Node::default();
    node.begin_call(true);
    let mail = node.leave(0, 0, 20);
    node.run(3000);
    assert!(node.sandboxes[mail].finished.is_some());
}

#[test]
fn tenants_share_spare_cores_equally_and_within_their_limit() {
    let mut node = Node::default();
    let lone = node.leave(1, 0, u64::MAX);
    (0..9).for_each(|_| _ = node.leave(0, 0, u64::MAX));
    node.run(10_000);
    assert!((4700.0..5300.0).contains(&node.sandboxes[lone].cpu));

    let mut node = Node::default();
    (node.config.cores, node.config.tenant_cores_percent) = (4, 50);
    (0..4).for_each(|_| _ = node.leave(0, 0, u64::MAX));
    node.run(10_000);
    let used: f64 = node.sandboxes.values().map(|it| it.cpu).sum();
    assert!((19_000.0..20_300.0).contains(&used), "{used}");
}

#[test]
fn the_five_policies_end_every_window() {
    let mut node = Node::default();
    let work = node.leave(0, 0, u64::MAX);
    node.run(1000);
    node.config.strategy = Strategy::Fc;
    node.run(100);
    assert!(node.sandboxes[work].ended.is_some());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..corelane_fuzz::seeded!() })]

    #[test]
    fn a_call_keeps_98_percent_of_its_core_and_all_work_is_done_afterwards(
        is_shared in any::<bool>(),
        before in 0..2000_u64,
        length in 10_000..40_000_u64,
        left in prop::collection::vec((0..3_u64, 0..25_000_u64, 1..4000_u64), 1..12),
    ) {
        let mut node = Node::default();
        node.config.strategy = if is_shared { Strategy::Shared } else { Strategy::Adaptive };
        for (tenant, timer, work) in left {
            node.leave(tenant, timer, work);
        }
        node.run(before);
        let call = node.begin_call(true);
        node.run(length);
        assert!(node.sandboxes[call].cpu >= 0.98 * length as f64);
        node.call = None;
        while !node.background.is_empty() {
            node.run(1000);
        }
        assert!(node.sandboxes.values().all(|it| it.finished.is_some()));
    }
}
