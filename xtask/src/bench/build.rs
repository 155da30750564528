//! The cold build that misfire adds to a crate that already has tokio.

use std::time::Duration;

use super::context::Context;
use crate::sample::Sample;
use crate::sys;
use crate::task::{self, Result};

pub fn run(context: &Context) -> Result {
    let own = cold_build(&Sample::without_misfire()?)?;
    let whole = cold_build(&Sample::new(|folder| context.path_to(folder))?)?;
    let added = whole.saturating_sub(own).div_duration_f64(own);
    println!("CPU time of a cold `cargo test --no-run`:\n");
    println!("| The crate alone | With misfire | misfire adds |\n|--:|--:|--:|");
    println!("| {own:.1?} | {whole:.1?} | {added:.2} times the crate's own |");
    Ok(())
}

fn cold_build(sample: &Sample) -> Result<Duration> {
    task::output(sample.command("cargo").arg("fetch"))?;
    let before = sys::cpu_time();
    // Cargo builds only path dependencies incrementally, and users get misfire from a registry or git.
    let mut cargo = sample.command("cargo");
    cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "");
    task::output(cargo.args(["test", "--no-run"]))?;
    Ok(sys::cpu_time() - before)
}
