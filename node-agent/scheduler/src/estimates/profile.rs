//! What is known of one revision's calls, told apart by route and payload size.

use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::share::{LIGHT, Reading, Share, part};
use crate::{MILLISECOND, Nanos, Request, SECOND};

/// Bounds a revision's memory, whatever paths its callers make up.
const MOST_CLASSES: usize = 64;
/// A revision's first call is taken to be short, so that it runs soon and the revision is learned.
pub(crate) const FIRST_GUESS: Nanos = 20 * MILLISECOND;
/// The calls behind it are taken to be long, so that a burst of them blocks nobody.
pub(crate) const LATER_GUESS: Nanos = SECOND;
/// Two calls are enough to turn a light class heavy, and one is not.
const SHARE_WEIGHT: Share = 1.0 / 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kind {
    route: Route,
    /// Goes up by one as the payload grows by a factor of √2.
    size: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Route {
    #[default]
    Any,
    One(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    /// With a core to itself.
    pub(crate) time: Nanos,
    pub(crate) share: Share,
}

#[derive(Debug, Default)]
pub(crate) struct Class {
    kind: Kind,
    pub(crate) durations: Durations,
    pub(crate) share: Option<Share>,
    /// By how much its calls have overrun since one last finished. Without this, a class that has
    /// turned slow would start call after call, and learn nothing until one ended.
    overrun: Nanos,
    /// How many queued calls rely on its index.
    pins: usize,
    last_use: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Profile {
    classes: Vec<Class>,
    has_run: bool,
    /// That of all its classes, which is all there is to go by until a call has finished.
    overrun: Nanos,
    uses: usize,
}

/// A class as it is stored. No `route` stands for any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClassEstimates {
    route: Option<u64>,
    size: u32,
    share: Share,
    /// Oldest first.
    durations: Vec<Nanos>,
}

impl Kind {
    pub(crate) fn of(request: &Request) -> Self {
        let bytes = request.payload_bytes.clamp(8, u32::MAX.into());
        Self {
            route: Route::One(request.route),
            size: (bytes * bytes).ilog2(),
        }
    }

    fn on_any_route(self) -> Self {
        let route = Route::Any;
        Self { route, ..self }
    }
}

impl Estimate {
    /// How long it would hold a core, given the `room` beside an owner, if any core has some.
    pub(crate) fn cost(self, room: impl FnOnce() -> Option<Share>) -> Nanos {
        if self.share < LIGHT && room().is_some_and(|room| self.share <= room) {
            part(self.time, self.share)
        } else {
            self.time
        }
    }
}

impl Profile {
    /// The index of the class for a kind of call. It holds until `unpin`.
    pub(crate) fn pin(&mut self, kind: Kind) -> usize {
        let index = self.classify(kind);
        self.classes[index].pins += 1;
        index
    }

    pub(crate) fn unpin(&mut self, class: usize) {
        self.classes[class].pins -= 1;
    }

    pub(crate) fn classes(&self) -> &[Class] {
        &self.classes
    }

    pub(crate) fn note_run(&mut self) {
        self.has_run = true;
    }

    /// For a call that is here, and so gets a class.
    pub(crate) fn estimate_for(&mut self, kind: Kind) -> Estimate {
        let index = self.classify(kind);
        self.estimate(&self.classes[index])
    }

    fn classify(&mut self, kind: Kind) -> usize {
        self.uses += 1;
        let known = self.classes.iter().position(|it| it.kind == kind);
        let Some(index) = known.or_else(|| self.add(kind)) else {
            return self.classify(kind.on_any_route());
        };
        self.classes[index].last_use = self.uses;
        index
    }

    pub(crate) fn class(&mut self, kind: Kind) -> &mut Class {
        let index = self.classify(kind);
        &mut self.classes[index]
    }

    /// For a call that has yet to run.
    pub(crate) fn estimate(&self, class: &Class) -> Estimate {
        let overrun = class.overrun.saturating_mul(2) / class.durations.len().max(1) as Nanos;
        let like = class.mean().or_else(|| self.by_analogy(class.kind));
        let guess = if self.has_run {
            LATER_GUESS.saturating_add(self.overrun.saturating_mul(2))
        } else {
            FIRST_GUESS
        };
        Estimate {
            time: like.map_or(guess, |it| it.time.saturating_add(overrun)),
            share: class.share.or(like.map(|it| it.share)).unwrap_or(1.0),
        }
    }

    /// The same for a call that may never come, and so gets no class.
    pub(crate) fn foresee(&self, kind: Kind) -> Estimate {
        match self.classes.iter().find(|it| it.kind == kind) {
            Some(class) => self.estimate(class),
            None => self.estimate(&Class {
                kind,
                ..Class::default()
            }),
        }
    }

    /// What is left of a call that has run for `age`, if any like it has finished.
    pub(crate) fn left(&self, kind: Kind, age: Nanos) -> Option<Nanos> {
        let class = self.classes.iter().find(|it| it.kind == kind)?;
        class.durations.left(age)
    }

    /// Notes that a running call has overrun by `more`, and gives the past calls to judge it by.
    pub(crate) fn add_overrun(&mut self, kind: Kind, more: Nanos) -> &Durations {
        self.overrun = self.overrun.saturating_add(more);
        let class = self.class(kind);
        class.overrun = class.overrun.saturating_add(more);
        &class.durations
    }

    pub(crate) fn learn(&mut self, kind: Kind, reading: Reading) {
        for kind in [kind, kind.on_any_route()] {
            self.class(kind).learn(reading);
        }
    }

    /// Whether a call has finished, so that its estimates are more than guesses.
    pub(crate) fn is_learned(&self) -> bool {
        self.classes.iter().any(|it| it.durations.len() > 0)
    }

    pub(crate) fn export(&self) -> Vec<ClassEstimates> {
        let export = |class: &Class| {
            Some(ClassEstimates {
                route: match class.kind.route {
                    Route::Any => None,
                    Route::One(route) => Some(route),
                },
                size: class.kind.size,
                share: class.mean()?.share,
                durations: class.durations.iter().collect(),
            })
        };
        self.classes.iter().filter_map(export).collect()
    }

    /// Ignores a class that no profile could have exported, or that this one knows.
    pub(crate) fn import(&mut self, known: ClassEstimates) {
        let (route, size) = (known.route.map_or(Route::Any, Route::One), known.size);
        if size >= u64::BITS || !(0.0..=1.0).contains(&known.share) || known.durations.is_empty() {
            return;
        }
        self.has_run = true;
        let class = self.class(Kind { route, size });
        if class.durations.len() == 0 {
            class.share = Some(known.share);
            for duration in known.durations {
                class.durations.record(duration);
            }
        }
    }

    /// Goes by the nearest size, on the same route if possible. Time may follow size or ignore it,
    /// so it is scaled halfway.
    fn by_analogy(&self, kind: Kind) -> Option<Estimate> {
        let is_like = |it: &&Class| it.kind.route == Route::Any || it.kind.route == kind.route;
        let known = self.classes.iter().filter(|it| it.durations.len() > 0);
        let distance = |it: &&Class| {
            (
                it.kind.route == Route::Any,
                it.kind.size.abs_diff(kind.size),
            )
        };
        let nearest = known.filter(is_like).min_by_key(distance)?;
        let scale = ((kind.size as f32 - nearest.kind.size as f32) / 4.0).exp2();
        nearest.mean().map(|it| Estimate {
            time: part(it.time, scale),
            ..it
        })
    }

    /// A class that was used little and long ago makes way. Those for all routes never do, and
    /// are always added, as there are fewer than 64 sizes.
    fn add(&mut self, kind: Kind) -> Option<usize> {
        let class = Class {
            kind,
            ..Class::default()
        };
        if self.classes.len() < MOST_CLASSES || kind.route == Route::Any {
            self.classes.push(class);
            return Some(self.classes.len() - 1);
        }
        let (index, old) = (self.classes.iter_mut().enumerate())
            .filter(|(_, it)| it.kind.route != Route::Any && it.pins == 0)
            .min_by_key(|(_, it)| it.last_use + it.durations.len() * MOST_CLASSES)?;
        *old = class;
        Some(index)
    }
}

impl Class {
    fn mean(&self) -> Option<Estimate> {
        Some(Estimate {
            time: self.durations.mean()?,
            share: self.share?,
        })
    }

    fn learn(&mut self, reading: Reading) {
        let believed = self.share.filter(|_| self.durations.len() > 0);
        let seen = believed
            .unwrap_or(1.0)
            .min(reading.most())
            .max(reading.least());
        self.share = Some(believed.map_or(seen, |old| old + (seen - old) * SHARE_WEIGHT));
        self.overrun = 0;
        self.durations.record(reading.alone(seen));
    }
}
