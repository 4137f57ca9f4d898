//! The names of the scheduling policies, and what each promises.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, IntoStaticStr, VariantArray)]
pub enum Strategy {
    /// First in, first out.
    #[strum(serialize = "FIFO")]
    Fifo,
    /// Shortest expected processing time.
    #[strum(serialize = "SEPT")]
    Sept,
    /// Earliest expected completion time.
    #[strum(serialize = "EECT")]
    Eect,
    /// Recent expected completion time.
    #[strum(serialize = "RECT")]
    Rect,
    /// Fair-Choice.
    #[strum(serialize = "FC")]
    Fc,
    /// Every call starts at once, and the kernel shares the cores.
    Shared,
    /// The least work left goes first, long calls are paused, and waiting ones lend their cores.
    #[default]
    Adaptive,
}

/// How a strategy gives out cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreUse {
    /// A call has one to itself, from its start to its end.
    Exclusive,
    /// A call runs on one, but may be paused, or have others beside it.
    Preemptive,
    /// The kernel shares them all.
    Unpinned,
}

/// What puts one call ahead of another, as far as an explanation must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Arrival,
    /// An arrival plus the expected time.
    Completion,
    ExpectedTime,
    /// The expected time, multiplied by the function's recent calls.
    RecentWork,
}

impl Strategy {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn core_use(self) -> CoreUse {
        match self {
            Self::Fifo | Self::Sept | Self::Eect | Self::Rect | Self::Fc => CoreUse::Exclusive,
            Self::Shared => CoreUse::Unpinned,
            Self::Adaptive => CoreUse::Preemptive,
        }
    }

    pub fn order(self) -> Order {
        match self {
            Self::Fifo | Self::Shared => Order::Arrival,
            Self::Eect | Self::Rect => Order::Completion,
            Self::Sept | Self::Adaptive => Order::ExpectedTime,
            Self::Fc => Order::RecentWork,
        }
    }

    /// Whether a call runs on a single core.
    pub fn pins(self) -> bool {
        self.core_use() != CoreUse::Unpinned
    }

    /// Whether a sandbox may serve several calls at once.
    pub fn allows_concurrency(self) -> bool {
        self.core_use() != CoreUse::Exclusive
    }

    /// Whether a sandbox may work after its reply, when it has no call to hold a core for it.
    pub fn allows_background_work(self) -> bool {
        self.core_use() != CoreUse::Exclusive
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Strategy {
    type Err = UnknownStrategy;

    fn from_str(text: &str) -> Result<Self, UnknownStrategy> {
        Self::ALL
            .into_iter()
            .find(|strategy| strategy.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| UnknownStrategy(text.to_owned()))
    }
}

impl Serialize for Strategy {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

/// Takes the exact name only, as the API server does.
impl<'de> Deserialize<'de> for Strategy {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        let known = Self::ALL.into_iter().find(|it| it.name() == name);
        known.ok_or_else(|| {
            let allowed = Self::ALL.map(Self::name).join(", ");
            D::Error::custom(format!("{name:?} is not a strategy: use one of {allowed}"))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown strategy {0:?}: use one of {names}", names = Strategy::ALL.map(Strategy::name).join(", "))]
pub struct UnknownStrategy(String);
