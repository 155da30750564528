//! A fixture is a link to these binaries, so their load time is most of a fixture's life. At a fixed
//! address the loader has nothing to relocate, and with the unwinder built in it has one library
//! fewer to load. `cargo xtask bench fixture` shows the effect.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(
        "cargo::rustc-env=MISFIRE_TARGET={}",
        var("TARGET").unwrap_or_default()
    );
    let is = |name, wanted| var(name).is_ok_and(|value| value == wanted);
    // A static build has flags of its own for both, which ours would clash with.
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!(
            "cargo::rustc-link-arg-bins=-Wl,--whole-archive,-l:libgcc_eh.a,--no-whole-archive"
        );
    }
}
