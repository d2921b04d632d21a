//! Profiles programs whose load or data comes from outside the run.
//!
//! `cargo bench --bench services -- --help` lists the options, and `benches/README.md` gives the method.

mod client;
mod neighbours;
mod servers;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Context, Result};
use clap::value_parser;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use support::tools::Workshop;
use support::{Common, option, positive, process, repository};

struct Bench {
    common: Common,
    workshop: Workshop,
    seconds: f64,
    runs: u32,
}

fn source(file: &str) -> PathBuf {
    repository().join("benches/services").join(file)
}

/// The `file:line` that ends in a mark.
fn line_of(file: &str, mark: &str) -> Result<String> {
    let place = fs::read_to_string(source(file))?.lines().position(|line| line.ends_with(mark));
    Ok(format!("{file}:{}", place.with_context(|| format!("{file} has no {mark}"))? + 1))
}

fn build(workshop: &Workshop) -> Result<()> {
    support::install_packages(&["liburing-dev", "python3-flask", "python3-gunicorn"])?;
    for file in ["app.py", "batches.py", "plain.py", "server.c", "server.go", "stage.c"] {
        fs::copy(source(file), workshop.path().join(file))?;
    }
    let compile = "cc -O2 -g server.c -o server -luring; cc -O2 -g stage.c -o stage; cc -O2 -static stage.c -o static
        CGO_ENABLED=1 GOCACHE=$PWD/cache go build -o go-server server.go";
    process::build(&mut workshop.command(&["sh", "-ec", compile]))?;
    let folder = repository().join("target/accuracy-cases");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "-p", "accuracy-cases", "--example", "tokio", "--target-dir"]);
    process::build(cargo.arg(&folder).env("CARGO_PROFILE_RELEASE_DEBUG", "true").current_dir(repository()))?;
    fs::copy(folder.join("release/examples/tokio"), workshop.path().join("tokio"))?;
    Ok(())
}

fn main() -> Result<()> {
    let command = clap::Command::new("cargo bench --bench services --").about(
        "Measures the harm to a server's clients, the answer for its p99, and gains beside what cannot be slowed",
    );
    let own = [
        option("seconds", "S", "How long a server is loaded for its p99").value_parser(positive).default_value("20"),
        option("runs", "N", "Profiles of each server for its p99")
            .value_parser(value_parser!(u32).range(1..))
            .default_value("10"),
    ];
    let matches = command.args(Common::arguments()).args(own).get_matches();
    let (seconds, runs) =
        (matches.get_one("seconds").copied().unwrap_or(1.0), matches.get_one("runs").copied().unwrap_or(1));
    let common = Common::new(&matches);
    let bench = Bench { workshop: Workshop::new(&common, None)?, common, seconds, runs };
    build(&bench.workshop)?;
    println!("{}.", support::machine());
    for table in [servers::harm, servers::tails, neighbours::table] {
        println!();
        table(&bench)?;
    }
    Ok(())
}
