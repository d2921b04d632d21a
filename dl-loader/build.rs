//! Names the library, and binds its imports at load time so that the signal handler never runs the lazy resolver.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librocprof-sys-dl.so.1,-z,now,-z,nodelete");
}
