//! The few shapes that plots are made of.

use unicode_width::UnicodeWidthStr;

use crate::text::markup;

/// The first six are Paul Tol's bright scheme, which colour-blind readers can tell apart.
const COLOURS: [&str; 12] = [
    "#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee8833", "#44bb99",
    "#bb99dd", "#886633", "#332288", "#222222",
];
pub(super) const GREY: &str = "#aaaaaa";
pub(super) const LINE_HEIGHT: f64 = 18.0;

pub(super) fn colour(index: usize) -> Option<&'static str> {
    COLOURS.get(index).copied()
}

/// About how wide text is drawn.
pub(super) fn text_width(text: &str) -> f64 {
    text.width() as f64 * 7.2
}

pub(super) struct Svg {
    pub(super) width: f64,
    body: String,
}

impl Svg {
    pub(super) fn new(width: f64) -> Self {
        let body = String::new();
        Self { width, body }
    }

    /// `y` is the middle of the text, and `anchor` is `start`, `middle` or `end`.
    pub(super) fn text(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        let (y, text) = (y + 4.0, markup(text));
        self.body +=
            &format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{text}</text>"#);
    }

    pub(super) fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), stroke: &str) {
        self.body += &format!(r#"<path d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}" stroke="{stroke}"/>"#);
    }

    pub(super) fn dot(&mut self, x: f64, y: f64, fill: &str) {
        self.body +=
            &format!(r##"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{fill}" stroke="#222"/>"##);
    }

    /// `tip` shows under the pointer.
    pub(super) fn rect(&mut self, at: (f64, f64), size: (f64, f64), fill: &str, tip: &str) {
        let ((x, y), (width, height), tip) = (at, size, markup(tip));
        self.body += &format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"><title>{tip}</title></rect>"#
        );
    }

    /// A labelled line across the plot.
    pub(super) fn tick(&mut self, x: f64, top: f64, bottom: f64, label: &str) {
        self.line((x, top), (x, bottom), "#e2e2e2");
        self.text(x, bottom + 10.0, "middle", label);
    }

    /// Draws names beside their colours from `y` down, and returns where they end.
    pub(super) fn legend(&mut self, mut y: f64, entries: &[(String, &str)]) -> f64 {
        const LEFT: f64 = 10.0;
        let mut x = LEFT;
        for (name, fill) in entries {
            let width = text_width(name) + 28.0;
            if x + width > self.width && x > LEFT {
                (x, y) = (LEFT, y + LINE_HEIGHT);
            }
            self.rect((x, y + 4.0), (10.0, 10.0), fill, name);
            self.text(x + 14.0, y + 9.0, "start", name);
            x += width;
        }
        y + LINE_HEIGHT
    }

    pub(super) fn finish(self, height: f64, title: &str) -> String {
        let (Self { width, body }, title) = (self, markup(title));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="sans-serif" font-size="12" fill="#222"><title>{title}</title><rect width="100%" height="100%" fill="#fff"/>{body}</svg>"##
        ) + "\n"
    }
}
