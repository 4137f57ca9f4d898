//! Our standard input and terminal, as the command's.

use std::{
    io::{self, IsTerminal, Read},
    thread,
};

use anyhow::Context;
use corelane_proto::{TerminalSize, exec_input::Input};
use ratatui::crossterm::terminal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

const PIECE_BYTES: usize = 32 << 10;

pub(super) fn terminal_size() -> TerminalSize {
    let (columns, rows) = terminal::size().unwrap_or((80, 24));
    TerminalSize {
        columns: columns.into(),
        rows: rows.into(),
    }
}

/// `sender` is dropped at the end of the input.
pub(super) fn pass_on(sender: mpsc::Sender<Input>, has_terminal: bool) -> io::Result<()> {
    if has_terminal {
        let (mut changes, sender) = (signal(SignalKind::window_change())?, sender.downgrade());
        tokio::spawn(async move {
            while let Some(sender) = changes.recv().await.and_then(|()| sender.upgrade()) {
                let _ = sender.send(Input::Resize(terminal_size())).await;
            }
        });
    }
    // A read of tokio's would keep the program from exiting until the next key.
    thread::spawn(move || {
        let mut piece = vec![0; PIECE_BYTES];
        while let Ok(length @ 1..) = io::stdin().read(&mut piece) {
            let input = Input::Stdin(piece[..length].to_vec().into());
            if sender.blocking_send(input).is_err() {
                return;
            }
        }
    });
    Ok(())
}

/// While it lasts, keys such as Ctrl-C go to the command's terminal.
pub(super) struct RawMode;

impl RawMode {
    pub(super) fn enter() -> anyhow::Result<Self> {
        if io::stdin().is_terminal() {
            terminal::enable_raw_mode().context("cannot set the terminal up")?;
        }
        Ok(Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}
