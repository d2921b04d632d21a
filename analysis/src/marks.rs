//! What tells the files that we export from those of other tools.

/// Our name, as each run in an export carries it. Other tools' readers ignore fields that they do not know.
pub(crate) const MARK: &str = "rocprofsys-causal";

/// The field of a Coz `startup` record that holds [`MARK`].
pub(crate) const COZ_MARK_KEY: &str = "exported-by";

/// The comment near the top of our HTML and SVG.
pub(crate) const MARKUP_MARK: &str = "<!-- Written by rocprofsys-causal -->";
