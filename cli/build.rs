//! Builds the libraries that go into profiled programs, so that the binary can carry them.
//!
//! `cargo install` installs executables only and artifact dependencies are unstable, hence a nested cargo.

mod linkable;

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Each package, with the file that it produces.
const LIBRARIES: &[(&str, &str)] = &[
    ("dl-loader", "librocprof_sys_dl.so"),
    ("causal-api-shim", "librocprof_sys_causal_api.so"),
    ("causal-api-user", "librocprof_sys_user.so"),
];

/// Everything that the libraries and headers are made from.
const INPUTS: &[&str] = &["causal-api", "causal-engine", "dl-loader", "include", "Cargo.toml", "Cargo.lock"];

/// Settings of the outer build, such as a linter or a sanitizer, that must not reach other people's programs.
const OUTER_SETTINGS: &[&str] =
    &["RUSTC_WORKSPACE_WRAPPER", "RUSTC_WRAPPER", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CLIPPY_ARGS"];

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for input in INPUTS {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");

    // A lint links no binary, so it can do without the libraries.
    let built = if env::var_os("CLIPPY_ARGS").is_some() { None } else { Some(build_libraries(&root, &out)?) };
    let mut digest = DefaultHasher::new();
    for (_, file) in LIBRARIES {
        let bytes = built.as_ref().map_or(Ok(Vec::new()), |folder| fs::read(folder.join(file)))?;
        bytes.hash(&mut digest);
        fs::write(out.join(file), bytes)?;
    }

    let marks = if built.is_some() { build_marks(&root, &out)? } else { Default::default() };
    for (file, bytes) in ["marks.a", "marks.o"].into_iter().zip(marks) {
        bytes.hash(&mut digest);
        fs::write(out.join(file), bytes)?;
    }

    let mut table = String::from("&[\n");
    for header in files_under(&root.join("include"))? {
        fs::read(&header)?.hash(&mut digest);
        let path = header.strip_prefix(&root).expect("found under the root");
        writeln!(table, "Asset {{ path: {path:?}, content: Content::Text(include_bytes!({header:?})) }},").unwrap();
    }
    fs::write(out.join("headers.rs"), table + "]\n")?;
    println!("cargo::rustc-env=ASSETS_DIGEST={:016x}", digest.finish());
    Ok(())
}

/// Returns the folder that holds the libraries.
fn build_libraries(root: &Path, out: &Path) -> io::Result<PathBuf> {
    let target = env::var("TARGET").expect("cargo sets it");
    // The outer cargo holds the lock on its own folders until this script ends.
    let folder = out.join("target");
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets it"));
    cargo.current_dir(root).args(["build", "--profile", "injected", "--target", &target]);
    cargo.arg("--target-dir").arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder).stdout(io::stderr());
    for (package, _) in LIBRARIES {
        cargo.args(["--package", package]);
    }
    for setting in OUTER_SETTINGS {
        cargo.env_remove(setting);
    }
    if !cargo.status()?.success() {
        return Err(io::Error::other("the injected libraries did not build; see cargo's messages above"));
    }
    Ok(folder.join(target).join("injected"))
}

/// The user library as an archive, which a linker takes from only if there are marks, and as an object.
fn build_marks(root: &Path, out: &Path) -> io::Result<[Vec<u8>; 2]> {
    let compile = |options: &[&str]| {
        let object = out.join("marks.unlinked");
        let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets it"));
        rustc.current_dir(root).args([
            "causal-api/user/src/lib.rs",
            "--crate-name=rocprof_sys_marks",
            "--edition=2024",
        ]);
        rustc.args(["--crate-type=cdylib", "--emit=obj", "-O", "-Clto", "-Cpanic=abort", "-Ccodegen-units=1"]);
        rustc.args(["--target", &env::var("TARGET").expect("cargo sets it")]).args(options).arg("-o").arg(&object);
        if !rustc.status()?.success() {
            return Err(io::Error::other("the marks' object did not build; see rustc's messages above"));
        }
        fs::read(object).map(linkable::Object::weakened)
    };
    Ok([compile(&["--cfg=on_demand"])?.archive("marks.o"), compile(&[])?.bytes])
}

fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
