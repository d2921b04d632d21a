//! Lines of text that fit a terminal's width, in colour if it is wanted.

use super::Style;
use crate::report::Verdict;
use crate::words::{REPORT_COMMAND, printable, shorten};
use unicode_width::UnicodeWidthStr;

/// The parameters of an ANSI colour sequence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ink(&'static str);

impl Ink {
    pub(crate) const PLAIN: Ink = Ink("");
    pub(crate) const BOLD: Ink = Ink("1");
    pub(crate) const FAINT: Ink = Ink("2");
    pub(crate) const WARM: Ink = Ink("33");

    pub(crate) fn of(verdict: Verdict) -> Ink {
        match verdict {
            Verdict::WorthOptimising => Ink("32"),
            Verdict::Harmful => Ink("31"),
            Verdict::Paced | Verdict::Withheld => Ink("35"),
            Verdict::SmallGain | Verdict::NoEffect => Ink::PLAIN,
            Verdict::NotEnoughData => Ink::FAINT,
        }
    }
}

/// Collects lines. Every string given to it must already be [printable](crate::words::printable).
pub(crate) struct Terminal {
    text: String,
    colour: bool,
    pub(crate) width: usize,
}

impl Terminal {
    pub(crate) fn new(style: &Style) -> Terminal {
        Terminal { text: String::new(), colour: style.colour, width: style.width.clamp(60, 160) }
    }

    pub(crate) fn blank(&mut self) {
        self.text.push('\n');
    }

    /// One line of cells, as they are.
    pub(crate) fn row(&mut self, cells: &[(Ink, &str)]) {
        for &(ink, cell) in cells {
            let shown = cell.trim_end_matches(' ');
            if self.colour && ink != Ink::PLAIN && !shown.is_empty() {
                self.text.extend(["\x1b[", ink.0, "m", shown, "\x1b[0m", &cell[shown.len()..]]);
            } else {
                self.text.push_str(cell);
            }
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// One line, shortened to fit.
    pub(crate) fn line(&mut self, indent: usize, ink: Ink, text: &str) {
        self.row(&[(Ink::PLAIN, &" ".repeat(indent)), (ink, &shorten(text, self.width.saturating_sub(indent)))]);
    }

    /// Sentences, broken between words. A word longer than a line stays whole, since it may be a path to copy.
    pub(crate) fn paragraph(&mut self, indent: usize, ink: Ink, text: &str) {
        let margin = " ".repeat(indent);
        let mut line = String::new();
        for word in text.split(' ').filter(|word| !word.is_empty()) {
            if !line.is_empty() && indent + line.width() + word.width() > self.width {
                self.row(&[(Ink::PLAIN, &margin), (ink, &std::mem::take(&mut line))]);
            }
            line.extend([word, " "]);
        }
        if !line.is_empty() {
            self.row(&[(Ink::PLAIN, &margin), (ink, &line)]);
        }
    }

    /// As a paragraph, but for a command at its end, which gets a row of its own so that it can be pasted.
    pub(crate) fn warning(&mut self, text: &str) {
        let (words, command) = text.split_at(text.rfind(REPORT_COMMAND).unwrap_or(text.len()));
        self.paragraph(0, Ink::WARM, &format!("Warning: {}", printable(words)));
        if !command.is_empty() {
            self.row(&[(Ink::PLAIN, "  "), (Ink::PLAIN, &printable(command))]);
        }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }
}

/// `text` at the left of exactly `columns` columns, and a gap.
pub(crate) fn left(text: &str, columns: usize) -> String {
    let text = shorten(text, columns);
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width()) + 2))
}

/// The columns that the widest of `texts` takes.
pub(crate) fn widest<'a>(texts: impl IntoIterator<Item = &'a str>) -> usize {
    texts.into_iter().map(str::width).max().unwrap_or(0)
}
