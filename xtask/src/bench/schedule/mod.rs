//! The virtual clock beside the real one, and `explore` beside loom and shuttle.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use misfire_process::{End, Launch, Limits, Outcome};

use super::proof::figures::millis;
use super::proof::sample::Sample;
use super::proof::tools::{median, time};
use crate::task::{self, Result};

pub fn clock(_: &[String]) -> Result {
    let specs = Specs::build("clock", "dev")?;
    let real = specs.time("real_grace")?;
    let runs = (0..201).map(|_| specs.time("virtual_grace"));
    let skipped = median(runs.collect::<Result<Vec<Duration>>>()?);
    println!(
        "a spec with a 5 s grace and a real child: {} on the real clock, {} on the virtual one: 1/{:.0} (target: 1/200)",
        millis(real),
        millis(skipped),
        real.div_duration_f64(skipped)
    );
    Ok(())
}

pub fn explore(_: &[String]) -> Result {
    println!(
        "| Profile | misfire | loom | shuttle | misfire / loom (target: 0.25) |\n|---|---|---|---|---|"
    );
    let profiles = [
        ("dev", Specs::build("explore", "dev")?),
        ("release", Specs::build("explore", "release")?),
    ];
    for (profile, specs) in &profiles {
        let (ours, loom, shuttle) = (
            specs.rate("on_misfire")?,
            specs.rate("on_loom")?,
            specs.rate("on_shuttle")?,
        );
        println!(
            "| {profile} | {ours:.0}/s | {loom:.0}/s | {shuttle:.0}/s | {:.2} |",
            ours / loom
        );
    }
    println!();
    for budget in [1_000, 100_000] {
        let outcome = profiles[1].1.run("endless", Some(budget))?;
        let peak = outcome.peak_memory.ok_or("no peak memory was reported")?;
        println!(
            "peak memory over {} schedules: {:.1} MiB",
            orders(&outcome)?,
            peak as f64 / f64::from(1 << 20)
        );
    }
    Ok(())
}

/// A test binary.
struct Specs(PathBuf);

impl Specs {
    fn build(test: &str, profile: &str) -> Result<Self> {
        let (harness, points) = (
            task::root().join("harness"),
            task::root().join("harness/points"),
        );
        let dependencies = format!(
            "[dev-dependencies]\nloom = \"0.7\"\nshuttle = \"0.9\"\n\
             misfire = {{ path = {harness:?}, features = [\"arm-release\"] }}\n\
             misfire-points = {{ path = {points:?} }}\n\
             tokio = {{ version = \"1\", features = [\"process\"] }}\n"
        );
        let sample = Sample::new("schedule", &dependencies)?;
        sample.write("tests/clock.rs", include_str!("clock.rs.in"))?;
        sample.write("tests/explore.rs", include_str!("explore.rs.in"))?;
        let build = [
            "test",
            "--no-run",
            "--test",
            test,
            "--message-format=json-render-diagnostics",
            "--profile",
            profile,
        ];
        let (_, messages) = time(sample.command("cargo").args(build))?;
        let executable = |line| {
            serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
                .as_str()
                .map(PathBuf::from)
        };
        Ok(Self(
            messages
                .lines()
                .find_map(executable)
                .ok_or("cargo built no test binary")?,
        ))
    }

    /// The wall time of the whole test binary.
    fn time(&self, test: &str) -> Result<Duration> {
        match time(Command::new(&self.0).args([test, "--exact"]))? {
            (elapsed, said) if said.contains("1 passed") => Ok(elapsed),
            (_, said) => Err(format!("{test} did not run:\n{said}").into()),
        }
    }

    fn run(&self, test: &str, budget: Option<u64>) -> Result<Outcome> {
        let mut launch = Launch::new(&self.0);
        launch.args([test, "--exact", "--nocapture"]);
        launch.envs(budget.map(|budget| ("MISFIRE_BUDGET", budget.to_string())));
        let outcome = misfire_process::run(&launch, &Limits::default())?;
        if outcome.end != End::Clean || !outcome.stdout.text().contains("1 passed") {
            return Err(
                format!("{test} did not pass:\n{}{}", outcome.stdout, outcome.stderr).into(),
            );
        }
        Ok(outcome)
    }

    /// Schedules a second of the whole test binary, as the median of three runs.
    fn rate(&self, test: &str) -> Result<f64> {
        let each = |_| {
            let outcome = self.run(test, None)?;
            Ok(outcome.elapsed / orders(&outcome)?)
        };
        Ok(median((0..3).map(each).collect::<Result<_>>()?)
            .as_secs_f64()
            .recip())
    }
}

fn orders(outcome: &Outcome) -> Result<u32> {
    let stdout = outcome.stdout.text();
    let count = stdout
        .split_once("explored ")
        .and_then(|(_, rest)| rest.split(' ').next());
    Ok(count
        .ok_or("the test did not say how many orders it ran")?
        .parse()?)
}
