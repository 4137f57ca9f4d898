use super::BurstError;
use crate::table::{Row, Table};
use crate::text::{short, unguarded};
use crate::{InputError, Micros, Names, Source};

/// Each function's idle time in milliseconds, and the percentage of it spent on the CPU.
const BURST_MIX: [(&str, u64, u64); 11] = [
    ("dna-visualisation", 8552, 99),
    ("sleep", 1022, 0),
    ("compression", 807, 88),
    ("video-processing", 593, 95),
    ("uploader", 192, 34),
    ("image-recognition", 121, 99),
    ("thumbnailer", 118, 97),
    ("dynamic-html", 19, 99),
    ("graph-pagerank", 12, 99),
    ("graph-bfs", 12, 99),
    ("graph-mst", 12, 99),
];

/// The functions of a burst, and how often each is called.
#[derive(Clone, Debug, PartialEq)]
pub struct Mix {
    names: Names,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub(super) name: String,
    weight: f64,
    pub(super) duration: Option<Micros>,
    pub(super) cpu: Micros,
    pub(super) route: Option<String>,
    pub(super) payload: Option<String>,
}

impl Entry {
    /// A function of the burst mix has its times.
    fn named(name: &str) -> Self {
        let known = BURST_MIX.iter().find(|known| known.0 == name);
        Self {
            name: name.to_owned(),
            weight: 1.0,
            duration: known.map(|(_, millis, _)| millis * 1000),
            cpu: known.map_or(0, |(_, millis, percent)| millis * percent * 10),
            ..Self::default()
        }
    }
}

impl Mix {
    fn empty() -> Self {
        Self {
            names: Names::default(),
            entries: Vec::new(),
        }
    }

    /// Eleven functions whose times approximate the paper's.
    pub fn paper() -> Result<Self, BurstError> {
        Self::of(BURST_MIX.map(|(name, ..)| name))
    }

    /// These functions, equally often.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, BurstError> {
        let mut mix = Self::empty();
        for name in names {
            mix.add(Entry::named(name))?;
        }
        Ok(mix)
    }

    /// Reads CSV with the column `function`, and any of `weight,duration,cpu,route,payload`.
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let table = Table::open(source, &[&["function"]])?;
        let function = table.required("function")?;
        let weight = table.optional("weight")?;
        let duration = table.optional("duration")?;
        let cpu = table.optional("cpu")?;
        let route = table.optional("route")?;
        let payload = table.optional("payload")?;

        let mut mix = Self::empty();
        table.for_each_row(|row| {
            let mut entry = Entry::named(&row.name(&function)?);
            if ["Total", "TOTAL"].contains(&entry.name.as_str()) {
                return Err(row.fault(&function, "looks like a row of totals; remove it"));
            }
            entry.weight = row.optional(&weight, Row::number)?.unwrap_or(1.0);
            if let Some(duration) = row.optional(&duration, Row::duration)? {
                entry.duration = Some(duration);
                entry.cpu = row.cpu(&cpu, duration)?;
            }
            entry.route = row.optional(&route, Row::name)?.map(String::from);
            entry.payload = row.optional(&payload, |row, column| {
                Ok(unguarded(row.cell(column)).into_owned())
            })?;
            mix.add(entry).map_err(|error| error.to_string())
        })?;
        if mix.entries.is_empty() {
            return Err(source.error("the mix has no functions"));
        }
        Ok(mix)
    }

    fn add(&mut self, entry: Entry) -> Result<(), BurstError> {
        if self.names.intern(&entry.name) as usize != self.entries.len() {
            return Err(BurstError::Repeated(entry.name));
        }
        let (name, weight) = (entry.name.clone(), entry.weight);
        self.entries.push(entry);
        self.set_weight(&name, weight)
    }

    pub fn set_weight(&mut self, name: &str, weight: f64) -> Result<(), BurstError> {
        let Some(index) = self.names.find(name) else {
            let known: Vec<_> = self.names.iter().take(20).map(short).collect();
            let (name, known) = (name.to_owned(), known.join(", "));
            return Err(BurstError::Unknown { name, known });
        };
        if !(0.0..=1e12).contains(&weight) {
            return Err(BurstError::BadWeight(name.to_owned()));
        }
        self.entries[index as usize].weight = weight;
        Ok(())
    }

    /// A function whose duration is unknown, and which therefore cannot be simulated.
    pub fn untimed(&self) -> Option<&str> {
        let mut entries = self.entries.iter();
        Some(&entries.find(|entry| entry.duration.is_none())?.name)
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Splits calls by weight. Those left over go to the largest remainders.
    pub(super) fn apportion(&self, calls: usize) -> Result<Vec<usize>, BurstError> {
        let weights = self.entries.iter().map(|entry| entry.weight);
        let total: f64 = weights.clone().sum();
        if total == 0.0 {
            return Err(BurstError::NoWeight);
        }
        let share = |weight| calls as f64 * weight / total;
        let shares: Vec<f64> = weights.map(share).collect();
        let mut counts: Vec<usize> = shares.iter().map(|&share| share as usize).collect();
        let left_over = calls.saturating_sub(counts.iter().sum());
        let mut order: Vec<usize> = (0..shares.len()).collect();
        order.sort_by(|&a, &b| shares[b].fract().total_cmp(&shares[a].fract()));
        for index in order.into_iter().take(left_over) {
            counts[index] += 1;
        }
        Ok(counts)
    }
}
