//! The `rocprofsys-causal` command.

mod assets;
mod commands {
    pub mod flags;
}
mod output;
mod private_dir;

fn main() -> anyhow::Result<()> {
    let matches = clap::Command::new("rocprofsys-causal").subcommand(commands::flags::command()).get_matches();
    match matches.subcommand() {
        Some(("flags", matches)) => commands::flags::run(matches),
        _ => anyhow::bail!("no command given"),
    }
}
