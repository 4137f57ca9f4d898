//! Box plots on a logarithmic axis, since one burst's calls span several orders of magnitude.

use super::comparison::{Comparison, Measure, figure};
use super::svg::{GREY, LINE_HEIGHT, Svg, colour, text_width};
use crate::stats::Distribution;
use crate::text::short;

const WIDTH: f64 = 720.0;
const KEY: &str = "box: p25, p50, p75; whiskers: p5, p95; dot: mean";

/// A label, and a box for each run that has one, with the run's index.
type Group = (String, Vec<(usize, Option<Distribution>)>);

pub(super) fn plots(report: &Comparison) -> [(&'static str, String); 4] {
    use Measure::{Response, Stretch};
    [
        ("response.svg", plot_runs(report, Response)),
        ("stretch.svg", plot_runs(report, Stretch)),
        ("response-by-function.svg", plot_functions(report, Response)),
        ("stretch-by-function.svg", plot_functions(report, Stretch)),
    ]
}

fn plot_runs(report: &Comparison, measure: Measure) -> String {
    let groups = report.runs.iter().enumerate().map(|(index, run)| {
        let only = (index, measure.of(&run.summary.overall));
        (short(run.label), vec![only])
    });
    plot(report, measure.title(), &groups.collect::<Vec<_>>(), 16.0)
}

fn plot_functions(report: &Comparison, measure: Measure) -> String {
    let groups = report.functions.iter().map(|&name| {
        let runs = report.runs.iter();
        let boxes = runs.map(|run| measure.of(run.summary.functions.get(name)?));
        (short(name), boxes.enumerate().collect())
    });
    let title = format!("{} by function", measure.title());
    plot(report, &title, &groups.collect::<Vec<_>>(), 11.0)
}

fn plot(report: &Comparison, title: &str, groups: &[Group], pitch: f64) -> String {
    const PADDING: f64 = 5.0;
    let fill = |run| colour(run).unwrap_or(GREY);
    let mut svg = Svg::new(WIDTH);
    svg.text(10.0, 14.0, "start", title);
    svg.text(WIDTH - 10.0, 14.0, "end", KEY);
    let mut top = 28.0;
    if groups.iter().any(|(_, boxes)| boxes.len() > 1) {
        let runs = report.runs.iter().enumerate();
        let entries = runs.map(|(index, run)| (short(run.label), fill(index)));
        top = svg.legend(top, &entries.collect::<Vec<_>>()) + PADDING;
    }

    let height = |(_, boxes): &Group| boxes.len() as f64 * pitch + 2.0 * PADDING;
    let bottom = top + groups.iter().map(height).sum::<f64>();
    let axis = Axis::new(groups);
    for power in axis.low..=axis.high {
        let value = 10f64.powi(power);
        let label = format!("{value:.*}", (-power).max(0) as usize);
        svg.tick(axis.x(value), top, bottom, &label);
    }
    for group @ (label, boxes) in groups {
        svg.line((10.0, top), (Axis::RIGHT, top), "#e2e2e2");
        svg.text(axis.left - 8.0, top + height(group) / 2.0, "end", label);
        for (row, (run, all)) in boxes.iter().enumerate() {
            let y = top + PADDING + (row as f64 + 0.5) * pitch;
            if let Some(all) = all {
                let label = short(report.runs[*run].label);
                draw_box(&mut svg, &axis, (y, pitch - 3.0), all, fill(*run), &label);
            }
        }
        top += height(group);
    }
    svg.finish(bottom + LINE_HEIGHT + PADDING, title)
}

fn draw_box(
    svg: &mut Svg,
    axis: &Axis,
    (y, height): (f64, f64),
    all: &Distribution,
    fill: &str,
    label: &str,
) {
    let [p5, p25, p50, p75, p95] = [all.p5, all.p25, all.p50, all.p75, all.p95].map(|v| axis.x(v));
    let [mean, median, tail] = [all.mean, all.p50, all.p95].map(figure);
    let tip = format!("{label}: mean {mean}, p50 {median}, p95 {tail}");
    let top = y - height / 2.0;
    svg.line((p5, y), (p95, y), fill);
    svg.rect((p25, top), ((p75 - p25).max(2.0), height), fill, &tip);
    svg.line((p50, top - 1.0), (p50, top + height + 1.0), "#000");
    svg.dot(axis.x(all.mean), y, fill);
}

/// Runs from one power of ten to another.
struct Axis {
    left: f64,
    low: i32,
    high: i32,
}

impl Axis {
    const RIGHT: f64 = WIDTH - 30.0;

    fn new(groups: &[Group]) -> Self {
        let boxes = groups.iter().flat_map(|(_, boxes)| boxes);
        let values = boxes
            .filter_map(|(_, all)| *all)
            .flat_map(|all| [all.p5, all.p50, all.p95, all.mean]);
        let powers = values.filter(|&value| value > 0.0).map(f64::log10);
        let low = powers.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let high = powers.reduce(f64::max).unwrap_or(0.0).ceil() as i32;
        let labels = groups.iter().map(|(label, _)| text_width(label));
        Self {
            left: labels.fold(20.0, f64::max).min(WIDTH / 2.0) + 20.0,
            low,
            high: high.max(low + 1),
        }
    }

    /// Zero lies at the left edge.
    fn x(&self, value: f64) -> f64 {
        let along = (value.log10() - f64::from(self.low)) / f64::from(self.high - self.low);
        self.left + along.clamp(0.0, 1.0) * (Self::RIGHT - self.left)
    }
}
