//! The options that choose the calls, for `bench` and `simulate`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use corelane_lab::burst::{Burst, Mix};
use corelane_lab::{Micros, Source, Workload, trace};
use corelane_model::parse_duration;

use crate::file::write_file;

#[derive(clap::Args)]
#[command(next_help_heading = "Workload")]
#[command(group = clap::ArgGroup::new("calls_from").args(["trace", "intensity"]).required(true))]
pub(crate) struct WorkloadArgs {
    /// A CSV trace: `arrival,function,duration`, or Azure's format of 2019 or 2021
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The durations of an Azure 2019 trace [default: the file beside it]
    #[arg(long, value_name = "FILE", conflicts_with = "intensity")]
    durations: Option<PathBuf>,
    /// Leave out this much of the start of the trace
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "intensity")]
    from: Option<Duration>,
    /// The paper's burst: 1.1 × cores × V calls a minute
    #[arg(long, value_name = "V")]
    intensity: Option<f64>,
    /// How long calls keep arriving [default: 60s, or the whole trace]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    window: Option<Duration>,
    /// How many different bursts to pool
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "trace")]
    repetitions: usize,
    /// The same seed gives the same calls
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) seed: u64,
    /// The burst's functions: CSV with `function` and any of `weight,duration,cpu,route,payload`
    #[arg(long, value_name = "FILE", conflicts_with = "trace")]
    mix: Option<PathBuf>,
    /// A function of the burst; repeat for more [default: the burst mix]
    #[arg(long, value_name = "NS/NAME", conflicts_with_all = ["trace", "mix"])]
    function: Vec<String>,
    /// How often a function is called, relative to the others' 1
    #[arg(long, value_name = "NAME=WEIGHT", value_parser = frequency, conflicts_with = "trace")]
    frequency: Vec<(String, f64)>,
    /// Write the calls as a trace in Corelane's format
    #[arg(long, value_name = "FILE", conflicts_with = "repetitions")]
    save_trace: Option<PathBuf>,
}

impl WorkloadArgs {
    pub(crate) fn is_burst(&self) -> bool {
        self.intensity.is_some()
    }

    /// A workload that has the duration of every call. A burst is sized for `cores`.
    pub(crate) fn load(&self, cores: Option<usize>) -> anyhow::Result<Workload> {
        let mix = self.mix()?;
        if let Some(name) = mix.untimed() {
            bail!("{name:?} has no duration to simulate; give it one in a --mix file");
        }
        self.build(&mix, cores)
    }

    /// A workload to send, whose durations may be unknown.
    pub(crate) fn load_arrivals(&self, cores: Option<usize>) -> anyhow::Result<Workload> {
        let mix = self.mix()?;
        if let (Some(name), Some(_)) = (mix.untimed(), &self.save_trace) {
            bail!("{name:?} has no duration to save; use `corelane record` after the run");
        }
        self.build(&mix, cores)
    }

    fn build(&self, mix: &Mix, cores: Option<usize>) -> anyhow::Result<Workload> {
        let workload = self.read_or_generate(mix, cores)?;
        if let Some(path) = &self.save_trace {
            write_file(path, |out| trace::write(&workload, out))?;
        }
        Ok(workload)
    }

    fn read_or_generate(&self, mix: &Mix, cores: Option<usize>) -> anyhow::Result<Workload> {
        if let Some(path) = &self.trace {
            let options = trace::Options {
                from: self.from.map_or(0, to_micros),
                window: self.window.map(to_micros),
                durations: self.durations.clone(),
                seed: self.seed,
            };
            return Ok(trace::read(path, &options)?);
        }
        let burst = Burst {
            cores: cores.context("a burst needs --cores, the number of cores that it is for")?,
            intensity: self.intensity.unwrap_or_default(),
            window: to_micros(self.window.unwrap_or(Duration::from_secs(60))),
            seed: self.seed,
            repetitions: self.repetitions,
        };
        Ok(burst.generate(mix)?)
    }

    fn mix(&self) -> anyhow::Result<Mix> {
        let mut mix = match &self.mix {
            Some(path) => Mix::parse(&Source::read(path)?)?,
            None if self.function.is_empty() => Mix::paper()?,
            None => Mix::of(self.function.iter().map(String::as_str))?,
        };
        for (name, weight) in &self.frequency {
            mix.set_weight(name, *weight)?;
        }
        Ok(mix)
    }
}

pub(crate) fn to_micros(time: Duration) -> Micros {
    time.as_micros().try_into().unwrap_or(Micros::MAX)
}

fn frequency(text: &str) -> Result<(String, f64), &'static str> {
    let pair = text.rsplit_once('=');
    pair.and_then(|(name, weight)| Some((name.to_owned(), weight.parse().ok()?)))
        .ok_or("expected a name and a number, such as sleep=0.5")
}
