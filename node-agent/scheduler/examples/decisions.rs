//! Prints the nanoseconds that a call costs the scheduler with a long queue and with a short one,
//! a line for each round.

use std::{collections::VecDeque, time::Duration};

use corelane_scheduler::{Action, CallKey, Config, Request, RevisionId, RevisionSpec, Scheduler};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const CALL: Duration = Duration::from_millis(1);
const CALLS_A_ROUND: u32 = 50_000;

/// A node where one call arrives for each that ends.
struct Node {
    scheduler: Scheduler,
    functions: Vec<RevisionId>,
    running: VecDeque<(Duration, CallKey)>,
    now: Duration,
    random: Xoshiro256PlusPlus,
}

impl Node {
    fn new(queued: usize, functions: usize) -> Self {
        let mut scheduler = Scheduler::new(Config {
            cores: 8,
            max_calls: usize::MAX,
            max_wait: Duration::MAX,
            ..Config::default()
        });
        let spec = |name| RevisionSpec {
            name,
            ..RevisionSpec::default()
        };
        let functions = (0..functions as u64)
            .map(|name| scheduler.add_revision(Duration::ZERO, spec(name)))
            .collect();
        let mut node = Self {
            scheduler,
            functions,
            running: VecDeque::new(),
            now: Duration::ZERO,
            random: Xoshiro256PlusPlus::seed_from_u64(1),
        };
        (0..queued).for_each(|_| node.arrive());
        // Every function gets its sandbox and its history.
        (0..4).for_each(|_| _ = node.round());
        node
    }

    #[expect(clippy::disallowed_types, reason = "it times the scheduler")]
    fn round(&mut self) -> u128 {
        let began = std::time::Instant::now();
        for _ in 0..CALLS_A_ROUND {
            self.finish();
            self.arrive();
        }
        (began.elapsed() / CALLS_A_ROUND).as_nanos()
    }

    fn arrive(&mut self) {
        let function = self.functions[self.random.random_range(0..self.functions.len())];
        (self.scheduler).handle_arrival(self.now, Duration::ZERO, function, Request::default());
        self.obey();
    }

    fn finish(&mut self) {
        let (end, call) = self.running.pop_front().expect("some call runs");
        self.now = end;
        self.scheduler
            .handle_finish(end, call, true, Some(CALL.into()));
        if self.scheduler.poll_timeout().is_some_and(|due| due <= end) {
            self.scheduler.handle_timeout(end);
        }
        self.obey();
    }

    fn obey(&mut self) {
        let (scheduler, now) = (&mut self.scheduler, self.now);
        while let Some(action) = scheduler.poll_action() {
            match action {
                Action::Prepare { revision: function } => {
                    scheduler.handle_prepared(now, function, true)
                }
                Action::Start { sandbox, .. } => scheduler.handle_ready(now, sandbox),
                Action::Stop { sandbox } => scheduler.handle_gone(now, sandbox),
                Action::Run { call, .. } => self.running.push_back((now + CALL, call)),
                Action::Refuse { refusal, .. } => panic!("a call was refused: {refusal:?}"),
                _ => {}
            }
        }
    }
}

fn main() {
    let (mut long, mut short) = (Node::new(100_000, 10_000), Node::new(100, 10));
    for _ in 0..20 {
        println!("{} {}", long.round(), short.round());
    }
}
