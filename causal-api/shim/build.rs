//! Gives the library the name that programs record when they link it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librocprof-sys-causal-api.so.1");
}
