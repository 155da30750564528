//! The cold build that misfire adds to a crate that already has tokio.

use std::time::Duration;

use crate::sample::Sample;
use crate::sys;
use crate::task::{self, Result, usage};

/// What misfire adds, as a multiple of the crate's own build.
const TARGET: f64 = 1.5;

pub fn run(args: &[String]) -> Result {
    if !args.is_empty() {
        return Err(usage("usage: cargo xtask bench build".into()));
    }
    let own = cold_build(&Sample::without_misfire()?)?;
    let in_checkout = |folder: &str| format!("path = {:?}", task::root().join(folder));
    let whole = cold_build(&Sample::new(in_checkout)?)?;
    let added = whole.saturating_sub(own);
    let ratio = added.div_duration_f64(own);
    println!("CPU time of a cold `cargo test --no-run`");
    println!("tokio \"full\" and one test {own:>8.1?}");
    println!("with misfire and two specs {whole:>7.1?}");
    println!(
        "misfire adds {added:>21.1?}, {ratio:.2} times the crate's own (target: under {TARGET})"
    );
    match ratio < TARGET {
        true => Ok(()),
        false => Err("misfire has become too heavy to depend on".into()),
    }
}

fn cold_build(sample: &Sample) -> Result<Duration> {
    task::output(sample.command("cargo").arg("fetch"))?;
    let before = sys::cpu_time();
    // Cargo builds a dependency from a registry or from git this way, but not one from a path.
    let mut cargo = sample.command("cargo");
    cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "");
    task::output(cargo.args(["test", "--no-run"]))?;
    Ok(sys::cpu_time() - before)
}
