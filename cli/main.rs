//! The `rocprofsys-causal` command.

fn main() {}
