//! Azure Functions, 2019: calls a minute in one file, and percentiles of durations in another.

mod curve;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use self::curve::{Curve, PERCENTILES};
use super::Options;
use super::builder::Builder;
use crate::limits::MAX_CALLS;
use crate::table::{Column, Layout, Row, Table};
use crate::text::counted;
use crate::{Call, InputError, Micros, Source};

pub(super) const LAYOUT: Layout = &["hashowner", "hashapp", "hashfunction"];

const MINUTE: Micros = 60_000_000;

pub(super) fn read(
    source: &Source,
    table: &Table,
    options: &Options,
) -> Result<Builder, InputError> {
    let counts = read_counts(source, table, options)?;
    let path = options.durations.clone();
    let path = path.or_else(|| sibling(Path::new(source.name())));
    let path = path.ok_or_else(|| {
        source.error("an Azure 2019 trace needs its file of durations; name it with --durations")
    })?;
    let curves = read_durations(&Source::read(&path)?)?;

    let mut builder = Builder::default();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let mut left_out = 0;
    let over_limit = |cause: String| source.error(cause);
    for (name, minutes) in counts {
        let Some(curve) = curves.get(&name) else {
            left_out += minutes.iter().map(|&(_, count)| count).sum::<usize>();
            continue;
        };
        let function = builder.function(&name).map_err(over_limit)?;
        for (start, count) in minutes {
            for _ in 0..count {
                let arrival = start + random.random_range(0..MINUTE);
                let call = Call::on_cpu(function, curve.at(random.random()));
                builder.push(arrival as i64, call).map_err(over_limit)?;
            }
        }
    }
    builder.remark = format!(", drawn with seed {}", options.seed);
    if left_out > 0 {
        let calls = counted(left_out, "call");
        builder.remark += &format!(", leaving out {calls} to functions without durations");
    }
    Ok(builder)
}

/// The durations that lie beside a file of counts, under Azure's name or a like one.
fn sibling(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let other = name
        .replace(
            "invocations_per_function_md",
            "function_durations_percentiles",
        )
        .replace("invocations", "durations");
    Some(path.with_file_name(&other)).filter(|path| other != name && path.exists())
}

/// A function, and the start and number of calls of each minute in which it has any.
type Counts = (String, Vec<(Micros, usize)>);

/// Sorted, so that the order of rows and columns does not change what is drawn.
fn read_counts(
    source: &Source,
    table: &Table,
    options: &Options,
) -> Result<Vec<Counts>, InputError> {
    let key = Key::of(table)?;
    let numbered = |column: Column| Some((Micros::from(column.name.parse::<u16>().ok()?), column));
    let mut minutes: Vec<_> = table.header.columns().filter_map(numbered).collect();
    minutes.sort_by_key(|minute| minute.0);
    let Some(&(first, _)) = minutes.first() else {
        return Err(source.error(
            "the header has no columns of minutes; of an Azure 2019 trace, give the invocations \
             to --trace and the durations to --durations",
        ));
    };
    let mut names = table.header.columns().map(|column| column.name);
    let is_garbled =
        |name: &String| name.starts_with(char::is_numeric) && name.parse::<u16>().is_err();
    if let Some(name) = names.find(is_garbled) {
        return Err(source.error(format!(
            "the header's \"{name}\" is not a minute, such as 480"
        )));
    }
    if let Some(pair) = minutes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(source.error(format!("the header has minute {} twice", pair[0].0)));
    }
    let period = options.period();
    minutes.retain_mut(|(minute, column)| {
        column.name = format!("minute {minute}");
        *minute = (*minute - first) * MINUTE;
        *minute < period.end && *minute + MINUTE > period.start
    });
    if minutes.is_empty() {
        return Err(source.error("the trace has no minute in the chosen period"));
    }

    let mut counts = Vec::new();
    let mut total: usize = 0;
    table.for_each_row(|row| {
        let mut busy = Vec::new();
        for (start, column) in &minutes {
            let count = row.count(column)? as usize;
            total = total.saturating_add(count);
            busy.extend((count > 0).then_some((*start, count)));
        }
        if total > MAX_CALLS {
            return Err(format!(
                "over the limit of {MAX_CALLS} calls; choose a part with --from and --window"
            ));
        }
        counts.push((key.name(row)?, busy));
        Ok(())
    })?;
    counts.sort();
    Ok(counts)
}

fn read_durations(source: &Source) -> Result<HashMap<String, Curve>, InputError> {
    let table = Table::open(source, &[LAYOUT])?;
    let key = Key::of(&table)?;
    let in_millis = |name: &str| {
        let mut column = table.required(name)?;
        column.unit = Some(1e3);
        Ok::<_, InputError>(column)
    };
    let average = in_millis("average")?;
    let columns = PERCENTILES.map(|rank| in_millis(&format!("percentile_average_{rank}")));
    let columns = columns.into_iter().collect::<Result<Vec<_>, _>>()?;

    let mut curves = HashMap::new();
    table.for_each_row(|row| {
        let mut points = [0.0; PERCENTILES.len()];
        for (point, column) in points.iter_mut().zip(&columns) {
            *point = row.duration(column)? as f64;
        }
        if !points.is_sorted() {
            return Err("the percentiles do not ascend".to_owned());
        }
        let curve = Curve::new(points, row.duration(&average)? as f64);
        curves.entry(key.name(row)?).or_insert(curve);
        Ok(())
    })?;
    Ok(curves)
}

/// The three hashes that name a function in both files.
struct Key(Vec<Column>);

impl Key {
    fn of(table: &Table) -> Result<Self, InputError> {
        let columns = LAYOUT.iter().map(|name| table.required(name));
        columns.collect::<Result<_, _>>().map(Self)
    }

    fn name(&self, row: &Row) -> Result<String, String> {
        let hashes = self.0.iter().map(|column| row.name(column));
        Ok(hashes.collect::<Result<Vec<_>, _>>()?.join("/"))
    }
}
