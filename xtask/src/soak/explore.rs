//! Runs the property test of `explore` on many more programs than CI does.

use crate::task::{self, Checkout, Result};

const TEST: &str = "generated::explore_reaches_every_outcome_or_says_that_it_is_incomplete";

pub fn run(first: u64, programs: u64) -> Result {
    misfire_process::Backend::current().require_rest()?;
    let mut cargo = Checkout::this().cargo();
    cargo.args(["test", "--package=misfire", "--test=specs", "--"]);
    cargo.args([TEST, "--exact", "--nocapture"]);
    let end = first.saturating_add(programs);
    let output = task::output(cargo.env("PROGRAMS", format!("{first}..{end}")))?;
    let mut lines = output.lines();
    let result = lines.find(|line| line.ends_with("searches were complete"));
    println!("{}", result.ok_or(format!("{TEST} did not run"))?);
    Ok(())
}
