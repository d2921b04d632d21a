//! Shows a [`Report`] in each of the output formats.

pub(crate) mod curve;
pub(crate) mod foreign;
mod html;
pub(crate) mod json;
mod latency;
pub(crate) mod names;
mod plot;
pub(crate) mod section;
mod table;
pub(crate) mod terminal;
mod text;
mod trace;

use crate::record::Profile;
use crate::report::Report;

/// An output format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// The ranking, for a terminal.
    #[default]
    Text,
    /// The whole [`Report`].
    Json,
    /// One row per point of each curve.
    Csv,
    /// The leaders' curves.
    Svg,
    /// The same as a bitmap.
    Png,
    /// One page with everything, which works offline.
    Html,
    /// The experiments, for the Coz viewer.
    Coz,
    /// A timeline of the experiments, for Perfetto.
    Trace,
}

/// How to lay a report out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// Whether text may hold ANSI colours.
    pub colour: bool,
    /// The columns that text may fill.
    pub width: usize,
    /// The most results per progress point in text and plots; 0 for no limit.
    pub top: usize,
}

impl Default for Style {
    fn default() -> Style {
        Style { colour: false, width: 100, top: 10 }
    }
}

/// A report could not be turned into bytes.
#[derive(Debug, thiserror::Error)]
#[error("cannot render the report as {format:?}: {cause}; try another --format")]
pub struct RenderError {
    format: Format,
    cause: Failure,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Renders `report`, which is the analysis of `profile`.
pub fn render(profile: &Profile, report: &Report, format: Format, style: &Style) -> Result<Vec<u8>, RenderError> {
    let rendered = match format {
        Format::Text => Ok(text::render(report, style).into_bytes()),
        Format::Json => json::document(report).map(String::into_bytes).map_err(Failure::from),
        Format::Csv => table::render(report),
        Format::Svg => plot::svg(report, style.top),
        Format::Png => plot::png(report, style.top),
        Format::Html => html::render(profile, report),
        Format::Coz => foreign::coz(profile, report).map_err(Failure::from),
        Format::Trace => trace::render(profile),
    };
    rendered.map_err(|cause| RenderError { format, cause })
}
