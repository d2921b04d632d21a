//! Progress points for Rust programs.
