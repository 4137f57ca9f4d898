//! Takes over the terminal, and gives it back however the view ends.

use std::time::Duration;

use futures::future::select_all;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::model::{Cluster, Reading};
use super::panes;
use super::screen::Screen;
use super::watch::{Question, Update};

/// However many nodes answer, the tables are made anew no more often.
const REDRAW_EVERY: Duration = Duration::from_millis(500);
const BACKLOG: usize = 64;
const ENDINGS: [SignalKind; 4] = [
    SignalKind::interrupt(),
    SignalKind::terminate(),
    SignalKind::hangup(),
    SignalKind::quit(),
];

/// ratatui's own hook sees to a panic.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = ratatui::try_restore();
    }
}

pub(super) async fn show(mut cluster: Cluster, question: Question) -> anyhow::Result<()> {
    let mut endings = (ENDINGS.into_iter().map(signal)).collect::<Result<Vec<_>, _>>()?;
    let mut ended = select_all(endings.iter_mut().map(|it| Box::pin(it.recv())));
    let _restore = Restore;
    let mut terminal = ratatui::try_init()?;
    let (sender, mut updates) = mpsc::channel(BACKLOG);
    tokio::spawn(question.watch_all(sender));
    let mut events = events();
    let mut redraws = interval(REDRAW_EVERY);
    redraws.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let look = |cluster: &Cluster| (panes::summary(cluster), panes::tables(cluster));
    let (mut screen, mut view, mut is_stale) = (Screen::default(), look(&cluster), false);
    loop {
        tokio::select! {
            _ = &mut ended => return Ok(()),
            event = events.recv() => match event {
                None => return Ok(()),
                Some(Event::Key(key)) if quits(key) => return Ok(()),
                Some(Event::Key(key)) => screen.press(key.code),
                Some(_) => {}
            },
            Some(update) = updates.recv() => {
                apply(&mut cluster, update);
                is_stale = true;
                continue;
            }
            _ = redraws.tick() => if std::mem::take(&mut is_stale) {
                view = look(&cluster);
            },
        }
        terminal.draw(|frame| screen.draw(frame, &view.0, &view.1))?;
    }
}

fn apply(cluster: &mut Cluster, update: Update) {
    match update {
        Update::Nodes(nodes) => cluster.nodes.retain(|node, _| nodes.contains(node)),
        Update::Answer(node, answer) => {
            let before = cluster.nodes.get(&node).and_then(|it| it.as_ref().ok());
            let reading = Reading::new(*answer, before);
            cluster.nodes.insert(node, reading);
        }
    }
}

fn quits(key: KeyEvent) -> bool {
    let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
    matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
        || (is_control && key.code == KeyCode::Char('c'))
}

/// On a thread that is not tokio's, which would wait for one more key before the program ends.
fn events() -> mpsc::Receiver<Event> {
    let (sender, events) = mpsc::channel(BACKLOG);
    std::thread::spawn(
        move || while event::read().is_ok_and(|it| sender.blocking_send(it).is_ok()) {},
    );
    events
}
