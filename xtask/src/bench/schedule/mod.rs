//! The virtual clock compared with the real one, and `explore` compared with loom and shuttle.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use misfire_process::{End, Launch, Limits, Outcome};

use super::context::Context;
use super::measure::{mebibytes, median_of, millis, ratio, time};
use crate::task::Result;

pub fn clock(context: &Context) -> Result {
    let tests = TestBinary::build(context, "clock", "dev")?;
    let real = tests.time("real_grace")?;
    let skipped = median_of(201, || tests.time("virtual_grace"))?;
    println!("| Real clock | Virtual clock | Ratio |\n|--:|--:|--:|");
    println!(
        "| {} | {} | 1/{:.0} |",
        millis(real),
        millis(skipped),
        real.div_duration_f64(skipped)
    );
    Ok(())
}

pub fn tree_clock(context: &Context) -> Result {
    let tests = TestBinary::build(context, "tree_clock", "dev")?;
    // A run with no steps shows what starting the test costs.
    let each = |test, steps| -> Result<Duration> {
        let total = |steps| median_of(5, || tests.cpu_time(test, steps));
        Ok(total(steps)?.saturating_sub(total(0)?) / steps)
    };
    let (native, skip) = (each("native_reads", 5_000_000)?, each("skips", 5000)?);
    let rows = [
        (
            "a read",
            each("virtual_reads", 5_000_000)?,
            native,
            "a native read",
        ),
        ("a skip", skip, native, "a native read"),
        (
            "a skip beside 100 idle threads",
            each("skips_beside_idle_threads", 5000)?,
            skip,
            "a skip",
        ),
        (
            "one of 500 ticks of tokio",
            each("virtual_ticks", 500)?,
            each("paused_ticks", 500)?,
            "`start_paused`",
        ),
    ];
    println!("| Step | CPU time | Baseline | Ratio | The baseline is |\n|---|--:|--:|--:|---|");
    for (step, ours, baseline, what) in rows {
        println!(
            "| {step} | {ours:.1?} | {baseline:.1?} | {} | {what} |",
            ratio(ours, baseline)
        );
    }
    Ok(())
}

pub fn scale(context: &Context) -> Result {
    let tests = TestBinary::build(context, "scale", "dev")?;
    println!("| Spec | CPU time for 20 | For 200 | Ratio |\n|---|--:|--:|--:|");
    for test in ["fixtures", "ordered_threads"] {
        let few = median_of(9, || tests.cpu_time(test, 20))?;
        let many = median_of(5, || tests.cpu_time(test, 200))?;
        println!(
            "| {test} | {} | {} | {} |",
            millis(few),
            millis(many),
            ratio(many, few)
        );
    }
    Ok(())
}

pub fn explore(context: &Context) -> Result {
    let dev = TestBinary::build(context, "explore", "dev")?;
    let release = TestBinary::build(context, "explore", "release")?;
    println!("| Profile | misfire | loom | shuttle | Speed against loom | Speed against shuttle |");
    println!("|---|--:|--:|--:|--:|--:|");
    let rate = |each: Duration| format!("{:.0}/s", each.as_secs_f64().recip());
    for (profile, tests) in [("dev", &dev), ("release", &release)] {
        let ours = tests.time_per_order("on_misfire")?;
        let peer = |test| {
            context
                .with_peers
                .then(|| tests.time_per_order(test))
                .transpose()
        };
        let peers = [peer("peers::on_loom")?, peer("peers::on_shuttle")?];
        let rates = peers.map(|peer| peer.map_or("not measured".into(), rate));
        let speeds = peers.map(|peer| peer.map(|peer| ratio(peer, ours)).unwrap_or_default());
        println!(
            "| {} |",
            [[profile.into(), rate(ours)], rates, speeds]
                .concat()
                .join(" | ")
        );
    }
    println!();
    for budget in [1_000, 100_000] {
        let outcome = release.run("endless", Some(budget))?;
        let peak = outcome.peak_memory.ok_or("no peak memory was reported")?;
        println!(
            "peak memory over {} schedules: {}",
            orders(&outcome)?,
            mebibytes(peak)
        );
    }
    Ok(())
}

struct TestBinary(PathBuf);

impl TestBinary {
    fn build(context: &Context, test: &str, profile: &str) -> Result<Self> {
        let tables = format!(
            "[features]\npeers = [\"dep:loom\", \"dep:shuttle\"]\n\
             [dependencies]\nloom = {{ version = \"0.7\", optional = true }}\n\
             shuttle = {{ version = \"0.9\", optional = true }}\n\
             misfire = {{ {}, features = [\"arm-release\"] }}\n\
             misfire-points = {{ {} }}\n\
             tokio = {{ version = \"1\", features = [\"macros\", \"process\"] }}\n",
            context.path_to("harness"),
            context.path_to("harness/points"),
        );
        let project = context.project("schedule", &tables)?;
        project.write("tests/clock.rs", include_str!("clock.rs.in"))?;
        project.write("tests/explore.rs", include_str!("explore.rs.in"))?;
        project.write("tests/scale.rs", include_str!("scale.rs.in"))?;
        project.write("tests/tree_clock.rs", include_str!("tree_clock.rs.in"))?;
        let features = if context.with_peers { "peers" } else { "" };
        let args = ["--test", test, "--profile", profile, "--features", features];
        project.build_test(&args).map(Self)
    }

    /// The wall time of the whole test process.
    fn time(&self, test: &str) -> Result<Duration> {
        match time(Command::new(&self.0).args([test, "--exact"]))? {
            (elapsed, stdout) if stdout.contains("1 passed") => Ok(elapsed),
            (_, stdout) => Err(format!("{test} did not run:\n{stdout}").into()),
        }
    }

    /// The CPU time of the test process and all its descendants.
    fn cpu_time(&self, test: &str, size: u32) -> Result<Duration> {
        let before = crate::sys::cpu_time();
        match time(
            Command::new(&self.0)
                .args([test, "--exact"])
                .env("SIZE", size.to_string()),
        )? {
            (_, stdout) if stdout.contains("1 passed") => Ok(crate::sys::cpu_time() - before),
            (_, stdout) => Err(format!("{test} did not run:\n{stdout}").into()),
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

    /// The time of the whole test process divided by its orders, as the median of three runs.
    fn time_per_order(&self, test: &str) -> Result<Duration> {
        median_of(3, || {
            let outcome = self.run(test, None)?;
            Ok(outcome.elapsed / orders(&outcome)?)
        })
    }
}

fn orders(outcome: &Outcome) -> Result<u32> {
    let stdout = outcome.stdout.text();
    let count = stdout
        .split_once("explored ")
        .and_then(|(_, rest)| rest.split(' ').next());
    Ok(count
        .ok_or("the test did not print how many orders it ran")?
        .parse()?)
}
