//! `install --prefix DIR`: lays out the binary, libraries, headers and build-system files under upstream's names.
//!
//! No file mentions the prefix, so an installation can be moved, or staged for a package.

use crate::assets::{self, Asset, Content, place_file};
use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use std::path::Path;

const NAME: &str = "rocprofsys-causal";
const UPSTREAM_NAME: &str = "rocprof-sys-causal";

macro_rules! text {
    ($folder:literal, $file:literal) => {
        Asset { path: concat!($folder, $file), content: Content::Text(include_bytes!($file)) }
    };
}

const FILES: &[Asset] = &[
    Asset { path: "bin/rocprof-sys-causal", content: Content::Link(NAME) },
    Asset { path: "share/man/man1/rocprof-sys-causal.1", content: Content::Link("rocprofsys-causal.1") },
    Asset { path: "share/doc/rocprofsys-causal/copyright", content: Content::Text(include_bytes!("../../LICENSE")) },
    Asset {
        path: "share/doc/rocprofsys-causal/FONT-LICENSE",
        content: Content::Text(include_bytes!("../../analysis/FONT-LICENSE")),
    },
    text!("lib/pkgconfig/", "rocprofiler-systems.pc"),
    text!("lib/cmake/rocprofiler-systems/", "rocprofiler-systems-config.cmake"),
    text!("lib/cmake/rocprofiler-systems/", "rocprofiler-systems-config-version.cmake"),
];

/// Installs everything under `prefix`. `command` is the whole command line, for the man pages and completions.
pub fn run(prefix: &Path, command: Command) -> Result<()> {
    let cannot_write = |path: &str| {
        format!("cannot write {}; choose a --prefix that is a folder you may write to", prefix.join(path).display())
    };
    let place = |path: &str, bytes: &[u8], mode| {
        place_file(&prefix.join(path), bytes, mode).with_context(|| cannot_write(path))
    };

    let executable = std::fs::read("/proc/self/exe").context("cannot read this executable")?;
    place(&format!("bin/{NAME}"), &executable, 0o755)?;
    for asset in assets::all().chain(FILES) {
        asset.place(prefix).with_context(|| cannot_write(asset.path))?;
    }
    for (path, text) in man_pages(&command)?.into_iter().chain(completions(&command)) {
        place(&path, &text, 0o644)?;
    }
    Ok(())
}

/// A page for the command, and one for each subcommand.
fn man_pages(command: &Command) -> Result<Vec<(String, Vec<u8>)>> {
    let mut command = command.clone().name(NAME).bin_name(NAME).disable_help_subcommand(true);
    command.build();
    let documented =
        std::iter::once(&command).chain(command.get_subcommands().filter(|command| !command.is_hide_set()));
    documented
        .map(|command| {
            let page = clap_mangen::Man::new(command.clone()).source(format!("{NAME} {}", env!("CARGO_PKG_VERSION")));
            let mut text = Vec::new();
            page.render(&mut text)?;
            Ok((format!("share/man/man1/{}", page.get_filename()), text))
        })
        .collect()
}

fn completions(command: &Command) -> Vec<(String, Vec<u8>)> {
    let script = |shell, name: &'static str| {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command.clone().name(name), name, &mut text);
        text
    };
    [NAME, UPSTREAM_NAME]
        .into_iter()
        .flat_map(|name| {
            [
                (format!("share/bash-completion/completions/{name}"), script(Shell::Bash, name)),
                (format!("share/zsh/site-functions/_{name}"), script(Shell::Zsh, name)),
                (format!("share/fish/vendor_completions.d/{name}.fish"), script(Shell::Fish, name)),
            ]
        })
        .collect()
}
