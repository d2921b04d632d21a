//! Gives the library the name that programs record when they link it.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(on_demand)");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librocprof-sys-user.so.1");
}
