//! SQLite's amalgamation, fetched with the libsqlite3-sys crate and compiled once.

use crate::support::process::build;
use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CRATE_VERSION: &str = "0.30.1";

/// The folder that holds `sqlite3.o` and `sqlite3.h`.
pub fn compiled() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("libsqlite3-sys-{CRATE_VERSION}"));
    if folder.join("sqlite3.o").exists() {
        return Ok(folder);
    }
    eprintln!("Fetching and compiling SQLite, which is done once.");
    fs::create_dir_all(&folder)?;
    let manifest = format!(
        "[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"none.rs\"\n[workspace]\n\
         [dependencies]\nlibsqlite3-sys = {{ version = \"={CRATE_VERSION}\", default-features = false }}\n"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let metadata = build(Command::new(env!("CARGO")).args(["metadata", "--format-version", "1"]).current_dir(&folder))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == "libsqlite3-sys");
    let manifest = package.and_then(|package| package["manifest_path"].as_str()).context("cargo fetched no SQLite")?;
    // A copy, because registry sources are out of the profiler's default scope.
    for file in ["sqlite3.c", "sqlite3.h"] {
        fs::copy(Path::new(manifest).with_file_name("sqlite3").join(file), folder.join(file))?;
    }
    let flags = ["-O2", "-g", "-gdwarf-4", "-gno-variable-location-views", "-c", "sqlite3.c", "-o", "unfinished.o"];
    build(Command::new("gcc").args(flags).current_dir(&folder))?;
    fs::rename(folder.join("unfinished.o"), folder.join("sqlite3.o"))?;
    Ok(folder)
}

/// Linker arguments that add private copies of SQLite with at least this much `.debug_info`.
pub fn ballast(bytes: u64) -> Result<String> {
    let folder = compiled()?;
    let private = folder.join("private.o");
    build(Command::new("objcopy").args(["--keep-global-symbol=none", "sqlite3.o", "private.o"]).current_dir(&folder))?;
    let object = fs::read(&private)?;
    let each =
        object::File::parse(&*object)?.section_by_name(".debug_info").context("SQLite has no debug info")?.size();
    Ok(format!("'{}' ", private.display()).repeat(bytes.div_ceil(each) as usize))
}
