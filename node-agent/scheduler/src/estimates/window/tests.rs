use super::*;

fn window(length: Nanos) -> Window {
    Window {
        length,
        ..Window::default()
    }
}

#[test]
fn an_arrival_leaves_exactly_one_window_later() {
    let mut window = window(60);
    let (a, b) = (window.open(), window.open());
    assert_eq!(window.record(0, a), 1);
    assert_eq!(window.record(1, b), 1);
    assert_eq!(window.record(59, a), 2);
    assert_eq!(window.record(60, a), 2);
    assert_eq!(window.record(60, b), 2);
}

#[test]
fn a_flood_takes_bounded_memory_and_is_counted_closely() {
    let length = 2 * EXACT_ENTRIES as u64;
    let mut window = window(length);
    let tally = window.open();
    for now in 0..3 * length {
        let (counted, exact) = (window.record(now, tally), length.min(now + 1));
        assert!(counted <= exact && exact - counted <= length / PARTS);
        assert!(window.entries.len() <= EXACT_ENTRIES + PARTS as usize);
    }
    assert_eq!(window.record(4 * length, tally), 1);
}
