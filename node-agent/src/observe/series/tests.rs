use super::*;

fn admit(table: &mut SeriesTable, number: usize) -> Option<Arc<Series>> {
    table.admit(&format!("default/f{number}").into())
}

#[test]
fn ten_thousand_functions_make_a_bounded_page() {
    let mut table = SeriesTable::default();
    let held: Vec<_> = (0..10_000).filter_map(|it| admit(&mut table, it)).collect();
    assert_eq!(held.len(), MAX_NAMED_FUNCTIONS);
    let page = corelane_telemetry::render(move |page| write(page, &table.all()));
    let series = page.lines().filter(|line| line.contains("function=\""));
    assert_eq!(series.count(), 14_000);
}

#[test]
fn a_deleted_function_makes_room() {
    let mut table = SeriesTable::default();
    let numbers = 0..MAX_NAMED_FUNCTIONS;
    let mut held: Vec<_> = numbers.filter_map(|it| admit(&mut table, it)).collect();
    assert!(admit(&mut table, 9999).is_none());
    held.pop();
    assert_eq!(table.all().len(), MAX_NAMED_FUNCTIONS - 1);
    assert!(admit(&mut table, 9999).is_some());
}

#[test]
fn a_name_never_has_two_sets_of_series() {
    let mut table = SeriesTable::default();
    let both = [admit(&mut table, 1), admit(&mut table, 1)];
    assert!(matches!(&both, [Some(old), Some(new)] if Arc::ptr_eq(old, new)));
}
