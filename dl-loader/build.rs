//! Names the library, gives it glibc's symbol versions, and binds its imports at load time so that the signal handler
//! never runs the lazy resolver.

fn main() {
    let versions = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    println!("cargo::rerun-if-changed={versions}");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librocprof-sys-dl.so.1,-z,now,-z,nodelete");
    // The compiler passes a version script of its own, and only lld takes a second one.
    println!("cargo::rustc-link-arg-cdylib=-fuse-ld=lld");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--version-script={versions}");
    // Before glibc 2.34 some wrapped functions are in librt, which a library that is loaded later would keep to itself.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--no-as-needed,-lrt");
}
