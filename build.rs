//! Tells the kernels whether they are being optimised, which decides what they inline.
//!
//! `debug_assertions` would not do: a debug build may well optimise this one dependency.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(optimized)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        println!("cargo::rustc-cfg=optimized");
    }
}
