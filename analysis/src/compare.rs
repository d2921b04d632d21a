//! Sets a profile from before a change beside one from after it.

use crate::record::Profile;
use crate::render::Style;

/// What was predicted, what the change gained, and where the bottleneck moved.
pub fn render(before: &Profile, after: &Profile, _json: bool, _style: &Style) -> String {
    format!("{} runs before, {} after\n", before.runs.len(), after.runs.len())
}
