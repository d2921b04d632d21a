//! `flags`: what a compiler needs to build an annotated program.

use crate::assets::Unpacked;
use crate::output;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// The subcommand's arguments.
pub fn command() -> Command {
    let only = |name: &'static str, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    Command::new("flags").about("Print the compiler and linker flags for an annotated program").args([
        only("cflags", "Only the flags for compiling"),
        only("libs", "Only the flags for linking"),
        only("loader", "Only the path of the library to put in LD_PRELOAD").conflicts_with_all(["cflags", "libs"]),
    ])
}

/// Prints the flags.
pub fn run(matches: &ArgMatches) -> Result<()> {
    let unpacked = Unpacked::new()?;
    if matches.get_flag("loader") {
        return output::print(format!("{}\n", unpacked.loader().display()));
    }
    unpacked.refresh_stable()?;
    let home = unpacked.home.path.display();
    if unpacked.home.temporary {
        output::warn(format!(
            "your home folder cannot hold the libraries, so they are in {home}. Once the system cleans that up, \
             another user could fill it; for programs that you keep, set XDG_DATA_HOME or use `install --prefix`"
        ));
    }
    let compile = format!("-I{home}/include");
    // A linker passes over an archive that comes before the program's files, and then the object serves. The search path
    // is for libraries that the user adds, such as the engine's.
    let link = format!("-L{home}/lib -lrocprof-sys-marks -l:librocprof-sys-marks.o -Wl,-rpath,{home}/lib");
    output::print(match (matches.get_flag("cflags"), matches.get_flag("libs")) {
        (true, false) => format!("{compile}\n"),
        (false, true) => format!("{link}\n"),
        _ => format!("{compile} {link}\n"),
    })
}
