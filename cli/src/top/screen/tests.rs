use corelane_proto::{FunctionSnapshot, NodeSnapshot, Occupant, Stage};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::Screen;
use crate::top::model::{Cluster, Reading};
use crate::top::panes;

/// Of 64 busy cores each, and one more node that is silent.
fn cluster(nodes: usize, functions: usize, name: &str) -> Cluster {
    let occupant = |core| Occupant {
        stage: Stage::Running.into(),
        core: Some(core),
        function: name.to_owned(),
        ..Occupant::default()
    };
    let function = |number| FunctionSnapshot {
        function: format!("{name}-{number:05}"),
        ..FunctionSnapshot::default()
    };
    let node = |number| {
        let snapshot = NodeSnapshot {
            node: format!("node-{number:03}"),
            cores: (0..64).collect(),
            occupants: (0..64).map(occupant).collect(),
            functions: (0..functions).map(function).collect(),
            ..NodeSnapshot::default()
        };
        (snapshot.node.clone(), Reading::new(Ok(snapshot), None))
    };
    let silent = ("away".to_owned(), Err(format!("no {name}")));
    Cluster {
        namespace: String::new(),
        nodes: (0..nodes).map(node).chain([silent]).collect(),
    }
}

fn drawn(screen: &mut Screen, cluster: &Cluster, width: u16, height: u16) -> String {
    let (summary, tables) = (panes::summary(cluster), panes::tables(cluster));
    let Ok(mut terminal) = Terminal::new(TestBackend::new(width, height));
    let Ok(_) = terminal.draw(|frame| screen.draw(frame, &summary, &tables));
    terminal.backend().to_string()
}

#[test]
fn a_large_cluster_leaves_each_pane_its_share_and_scrolls() {
    let (cluster, mut screen) = (cluster(20, 10_000, "a/f"), Screen::default());
    let first = drawn(&mut screen, &cluster, 80, 24);
    for part in [
        "1280/1280 cores busy",
        "node-000",
        "On the cores (1280)",
        "a/f-00000",
    ] {
        assert!(first.contains(part), "{part} is not in\n{first}");
    }
    for key in [KeyCode::BackTab, KeyCode::Enter, KeyCode::End] {
        screen.press(key);
    }
    let last = drawn(&mut screen, &cluster, 80, 24);
    assert!(
        last.contains("a/f-09999") && !last.contains("node-000"),
        "{last}"
    );
}

#[test]
fn any_size_can_be_drawn_and_a_narrow_one_keeps_both_ends_of_names() {
    let cluster = cluster(2, 3, &format!("shop/{}", "x".repeat(200)));
    for (width, height) in (1..50)
        .step_by(7)
        .flat_map(|it| (0..18).map(move |h| (it, h)))
    {
        drawn(&mut Screen::default(), &cluster, width, height);
    }
    let narrow = drawn(&mut Screen::default(), &cluster, 36, 30);
    let is_whole = |line: &str| line.contains("shop/x") && line.contains("x-00000        0");
    assert!(narrow.lines().any(is_whole), "{narrow}");
}

#[test]
fn names_and_errors_stay_text() {
    let plain = panes::plain(&cluster(1, 1, "a/\x1b[2J\n\u{202e}"));
    assert!(plain.contains(r"no a/\u{1b}[2J\n\u{202e}"), "{plain}");
    assert!(!plain.contains(['\x1b', '\u{202e}']));
}
