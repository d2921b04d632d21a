//! Shows a [`Report`] in each of the output formats.

use crate::record::Profile;
use crate::report::Report;
use crate::words::printable;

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
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// Renders `report`, which is the analysis of `profile`.
pub fn render(_profile: &Profile, report: &Report, format: Format, _style: &Style) -> Result<Vec<u8>, RenderError> {
    match format {
        Format::Json => serde_json::to_vec_pretty(report).map_err(|cause| RenderError { format, cause: cause.into() }),
        Format::Text => {
            let line = |f: &crate::report::Finding| format!("{} {:?} {}\n", printable(&f.target), f.headline, f.advice);
            Ok(report.results.iter().map(line).collect::<String>().into_bytes())
        }
        _ => Err(RenderError { format, cause: "not available".into() }),
    }
}
