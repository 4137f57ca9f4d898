//! Lays the panes out on a screen of any size, and scrolls them.

#[cfg(test)]
mod tests;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::panes::PANES;
use super::table::Table;

/// Its title and its header.
const PANE_LINES: usize = 2;
const KEYS: &str = "q quit  Tab next pane  ↑↓ PgUp PgDn scroll  Enter zoom";

#[derive(Default)]
pub(super) struct Screen {
    focus: usize,
    /// Whether the pane in focus has the screen to itself.
    is_zoomed: bool,
    /// The first row that each pane shows.
    offsets: [usize; PANES],
    /// The most rows that each pane has had, so that panes do not jump as calls come and go.
    most_rows: [usize; PANES],
    /// How many rows the pane in focus shows.
    page: usize,
}

impl Screen {
    pub(super) fn press(&mut self, key: KeyCode) {
        let offset = &mut self.offsets[self.focus];
        match key {
            KeyCode::Tab => self.focus = (self.focus + 1) % PANES,
            KeyCode::BackTab => self.focus = (self.focus + PANES - 1) % PANES,
            KeyCode::Enter => self.is_zoomed = !self.is_zoomed,
            KeyCode::Down | KeyCode::Char('j') => *offset = offset.saturating_add(1),
            KeyCode::Up | KeyCode::Char('k') => *offset = offset.saturating_sub(1),
            KeyCode::PageDown => *offset = offset.saturating_add(self.page),
            KeyCode::PageUp => *offset = offset.saturating_sub(self.page),
            KeyCode::Home => *offset = 0,
            KeyCode::End => *offset = usize::MAX,
            _ => {}
        }
    }

    pub(super) fn draw(&mut self, frame: &mut Frame, summary: &str, tables: &[Table; PANES]) {
        let line = Constraint::Length(1);
        let [top, body, bottom] =
            Layout::vertical([line, Constraint::Fill(1), line]).areas(frame.area());
        frame.render_widget(summary.bold(), top);
        frame.render_widget(KEYS.dim(), bottom);
        for (most, table) in self.most_rows.iter_mut().zip(tables) {
            *most = table.rows.len().max(*most);
        }
        let mut area = body;
        for (pane, height) in self.heights(body.height).into_iter().enumerate() {
            area.height = height;
            self.draw_pane(frame, area, pane, &tables[pane]);
            area.y += height;
        }
    }

    /// Hands out the lines one at a time, to each pane that has rows left.
    fn heights(&self, mut room: u16) -> [u16; PANES] {
        let mut heights = [0; PANES];
        if self.is_zoomed || usize::from(room) < PANES * (PANE_LINES + 1) {
            heights[self.focus] = room;
            return heights;
        }
        let wanted = |pane: usize| PANE_LINES + self.most_rows[pane].max(1);
        while room > 0
            && let Some(pane) = (0..PANES)
                .filter(|&pane| usize::from(heights[pane]) < wanted(pane))
                .min_by_key(|&pane| heights[pane])
        {
            (heights[pane], room) = (heights[pane] + 1, room - 1);
        }
        heights
    }

    fn draw_pane(&mut self, frame: &mut Frame, area: Rect, pane: usize, table: &Table) {
        let page = usize::from(area.height).saturating_sub(PANE_LINES);
        let offset = &mut self.offsets[pane];
        *offset = (*offset).min(table.rows.len().saturating_sub(page));
        let shown = *offset..table.rows.len().min(*offset + page);
        let title = Line::from(format!("{} ", table.title)).bold().not_dim();
        let mut block = Block::new().borders(Borders::TOP);
        block = block.border_style(Style::new().dim());
        if !shown.is_empty() && shown.len() < table.rows.len() {
            let position = format!(" rows {} to {}", shown.start + 1, shown.end);
            block = block.title(Line::from(position).right_aligned());
        }
        if pane == self.focus {
            self.page = page;
            block = block.title(title.reversed());
        } else {
            block = block.title(title);
        }
        let widths = table.fit(area.width.into());
        let rows = table.rows[shown].iter().map(|row| {
            let line = Line::from(table.line(row, &widths));
            if row.alarm.is_some() {
                line.red()
            } else {
                line
            }
        });
        let header = Line::from(table.header(&widths)).cyan();
        let lines = Vec::from_iter([header].into_iter().chain(rows));
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }
}
