use crate::{Histogram, Total, render};

#[test]
fn a_value_on_a_bound_belongs_to_that_bucket() {
    let histogram = Histogram::new(&[1.0, 2.0]);
    for value in [0.25, 1.0, 1.5, 7.0] {
        histogram.observe(value);
    }
    let page = render(move |page| page.single("wait_seconds", "Waits.", &histogram));
    let expected = r#"corelane_wait_seconds_bucket{le="1"} 2
corelane_wait_seconds_bucket{le="2"} 3
corelane_wait_seconds_bucket{le="+Inf"} 4
corelane_wait_seconds_sum 9.75
corelane_wait_seconds_count 4
"#;
    assert!(page.ends_with(expected), "{page}");
}

#[test]
fn a_label_stays_text() {
    let series = || [([("function", "a\"} 1\n")], Total(2.0))];
    let page = render(move |page| page.family("calls", "Calls.", series()));
    let expected = "corelane_calls_total{function=\"a\\\"} 1\\n\"} 2.0\n";
    assert!(page.ends_with(expected), "{page}");
}
