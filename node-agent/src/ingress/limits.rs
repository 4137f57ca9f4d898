//! The limits of the port: those that flags set, and those that are fixed.

use std::time::Duration;

use corelane_model::parse_duration;
use nix::sys::resource::{self, getrlimit};

pub(super) const MAX_HEAD_BYTES: u32 = 64 << 10;
pub(super) const MAX_FRAME_BYTES: u32 = 256 << 10;

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// The most connections at once; one address gets three quarters of those that others leave
    #[arg(long, value_name = "N", default_value_t = 16_384)]
    #[arg(value_parser = clap::value_parser!(u32).range(8..))]
    max_connections: u32,
    /// How long a new connection has for its TLS handshake and its first request's headers
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = some_time)]
    pub(super) header_timeout: Duration,
    /// How long a connection is kept with no request
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = some_time)]
    pub(super) idle_timeout: Duration,
}

fn some_time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_secs(1)..=Duration::from_hours(24);
    (range.contains(&time).then_some(time)).ok_or_else(|| "it must be from 1s to 24h".to_owned())
}

impl Limits {
    /// Sandboxes need descriptors too.
    pub(super) fn connections(&self) -> usize {
        let files = getrlimit(resource::Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        u64::from(self.max_connections).min(files / 4 * 3) as usize
    }
}
