//! The names of the scheduling policies, and what each promises.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strategy {
    /// First in, first out.
    Fifo,
    /// Shortest expected processing time.
    Sept,
    /// Earliest expected completion time.
    Eect,
    /// Recent expected completion time.
    Rect,
    /// Fair-Choice.
    Fc,
    /// Every call starts at once, and the kernel shares the cores.
    Shared,
    /// The least work left goes first, long calls are paused, and waiting ones lend their cores.
    #[default]
    Adaptive,
}

impl Strategy {
    pub const ALL: [Self; 7] = [
        Self::Fifo,
        Self::Sept,
        Self::Eect,
        Self::Rect,
        Self::Fc,
        Self::Shared,
        Self::Adaptive,
    ];

    /// Whether a call runs on a single core.
    pub fn pins(self) -> bool {
        match self {
            Self::Fifo | Self::Sept | Self::Eect | Self::Rect | Self::Fc | Self::Adaptive => true,
            Self::Shared => false,
        }
    }

    /// Whether a sandbox may serve several calls at once.
    pub fn allows_concurrency(self) -> bool {
        match self {
            Self::Fifo | Self::Sept | Self::Eect | Self::Rect | Self::Fc => false,
            Self::Shared | Self::Adaptive => true,
        }
    }

    /// Whether a sandbox may work after its reply. The five policies give it a core only for a call.
    pub fn allows_background_work(self) -> bool {
        match self {
            Self::Fifo | Self::Sept | Self::Eect | Self::Rect | Self::Fc => false,
            Self::Shared | Self::Adaptive => true,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "FIFO",
            Self::Sept => "SEPT",
            Self::Eect => "EECT",
            Self::Rect => "RECT",
            Self::Fc => "FC",
            Self::Shared => "Shared",
            Self::Adaptive => "Adaptive",
        }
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
