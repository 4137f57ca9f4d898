//! What the view says, on a screen or as plain text.

use std::cmp::Reverse;

use corelane_lab::text::{counted, printable};
use corelane_proto::{Occupant, Stage};
use indicatif::HumanBytes;

use super::model::{Cluster, Function, Reading};
use super::table::Kind::{Figure, Name, Word};
use super::table::{Column, Row, Table, column};
use crate::units::time;

pub(super) const PANES: usize = 4;
const NOTHING: &str = "-";
const HIDDEN: &str = "(another namespace)";
const METER_WIDTH: usize = 16;

const NODES: &[Column] = &[
    column("NODE", Name, 0),
    column("STRATEGY", Word, 5),
    column("CORES", Figure, 0),
    column("", Word, 6),
    column("WAITING", Figure, 0),
    column("PAUSED", Figure, 2),
    column("POOL", Figure, 1),
    column("POOL SIZE", Figure, 7),
    column("CALLS/S", Figure, 3),
    column("REFUSED/S", Figure, 4),
];
const CALLS: &[Column] = &[
    column("NODE", Name, 1),
    column("CORE", Figure, 0),
    column("FUNCTION", Name, 0),
    column("RAN", Figure, 0),
    column("EXPECTED", Figure, 3),
    column("PAUSED", Figure, 2),
    column("QUEUED", Figure, 4),
    column("CALL", Word, 5),
];
const FUNCTIONS: &[Column] = &[
    column("FUNCTION", Name, 0),
    column("WAITING", Figure, 0),
    column("LONGEST", Figure, 4),
    column("RUNNING", Figure, 2),
    column("PAUSED", Figure, 5),
    column("CALLS/S", Figure, 3),
    column("SANDBOXES", Figure, 6),
    column("EXPECTED", Figure, 1),
    column("COLD START", Figure, 7),
];

pub(super) fn plain(cluster: &Cluster) -> String {
    let mut lines = vec![summary(cluster)];
    for table in tables(cluster).iter().filter(|it| !it.rows.is_empty()) {
        let widths = table.fit(usize::MAX);
        lines.extend([String::new(), table.title.clone(), table.header(&widths)]);
        lines.extend(table.rows.iter().map(|row| table.line(row, &widths)));
    }
    lines.join("\n") + "\n"
}

pub(super) fn summary(cluster: &Cluster) -> String {
    let sum = |part: fn(&Reading) -> usize| cluster.readings().map(part).sum::<usize>();
    let silent = match cluster.nodes.len() - cluster.readings().count() {
        0 => String::new(),
        silent => format!(" ({silent} not answering)"),
    };
    format!(
        "{}{silent}, {}/{} cores busy, {} waiting, {} paused, {}",
        counted(cluster.nodes.len(), "node"),
        sum(Reading::busy_cores),
        sum(|it| it.snapshot.cores.len()),
        sum(|it| it.snapshot.waiting_calls as usize),
        sum(|it| it.occupants(Stage::Paused).count()),
        match &*cluster.namespace {
            "" => "all namespaces".to_owned(),
            one => format!("namespace {}", printable(one)),
        },
    )
}

pub(super) fn tables(cluster: &Cluster) -> [Table; PANES] {
    let table = |title: &str, columns, rows: Vec<Row>| Table {
        title: format!("{title} ({})", rows.len()),
        columns,
        rows,
    };
    let is_cut = cluster
        .readings()
        .any(|it| it.snapshot.omitted_functions > 0);
    let title = if is_cut {
        "Busiest functions"
    } else {
        "Functions"
    };
    [
        table("Nodes", NODES, cluster.nodes.iter().map(node).collect()),
        table("On the cores", CALLS, calls(cluster, false)),
        table("Paused", CALLS, calls(cluster, true)),
        table(
            title,
            FUNCTIONS,
            cluster.functions().iter().map(function).collect(),
        ),
    ]
}

fn node((name, reading): (&String, &Result<Reading, String>)) -> Row {
    let reading = match reading {
        Ok(reading) => reading,
        Err(error) => {
            let mut row = Row::new([name.clone()]);
            row.alarm = Some(error.clone());
            return row;
        }
    };
    let (node, rates) = (&reading.snapshot, reading.rates.as_ref());
    let (busy, cores) = (reading.busy_cores(), node.cores.len());
    let width = cores.min(METER_WIDTH);
    let filled = (busy * width).div_ceil(cores.max(1));
    Row::new([
        node.node.clone(),
        node.strategy.clone(),
        format!("{busy}/{cores}"),
        "■".repeat(filled) + &"·".repeat(width - filled),
        node.waiting_calls.to_string(),
        reading.occupants(Stage::Paused).count().to_string(),
        format!(
            "{:.0}%",
            node.pool_used_bytes as f64 * 100.0 / node.pool_bytes.max(1) as f64
        ),
        HumanBytes(node.pool_bytes).to_string(),
        rate(rates.map(|it| it.begun)),
        rate(rates.map(|it| it.refused)),
    ])
}

fn calls(cluster: &Cluster, paused: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for Reading { snapshot, .. } in cluster.readings() {
        let node = if cluster.nodes.len() > 1 {
            &*snapshot.node
        } else {
            ""
        };
        let calls = snapshot.occupants.iter();
        let mut calls = Vec::from_iter(calls.filter(|it| paused == (it.stage() == Stage::Paused)));
        calls.sort_by_key(|it| (it.core, Reverse(it.timings.map(|it| it.run_micros))));
        rows.extend(calls.into_iter().map(|it| call(node, it)));
    }
    rows
}

fn call(node: &str, call: &Occupant) -> Row {
    let core = match (call.core, call.stage()) {
        (Some(core), _) => core.to_string(),
        (None, Stage::Paused) => String::new(),
        (None, _) => "any".to_owned(),
    };
    let function = if call.function.is_empty() {
        HIDDEN
    } else {
        &call.function
    };
    let ran = match call.stage() {
        Stage::Starting => "starting".to_owned(),
        _ => time_if_any(call.timings.map(|it| it.run_micros)),
    };
    Row::new([
        node.to_owned(),
        core,
        function.to_owned(),
        ran,
        time_if_any(call.expected_micros),
        time_if_any(call.timings.map(|it| it.paused_micros)),
        time_if_any(call.timings.map(|it| it.queue_micros)),
        call.call_id.clone(),
    ])
}

fn function(Function { sum, rate: calls }: &Function) -> Row {
    let [least, most] = [sum.least_expected_micros, sum.most_expected_micros].map(time_if_any);
    Row::new([
        sum.function.clone(),
        sum.waiting_calls.to_string(),
        time_if_any(Some(sum.longest_wait_micros)),
        sum.running_calls.to_string(),
        sum.paused_calls.to_string(),
        rate(*calls),
        sum.sandboxes.to_string(),
        if least == most {
            least
        } else {
            format!("{least} to {most}")
        },
        time_if_any(sum.cold_start_micros),
    ])
}

fn time_if_any(micros: Option<u64>) -> String {
    (micros.filter(|&it| it > 0)).map_or_else(|| NOTHING.to_owned(), time)
}

fn rate(rate: Option<f64>) -> String {
    rate.map(|it| format!("{it:.0}")).unwrap_or_default()
}
