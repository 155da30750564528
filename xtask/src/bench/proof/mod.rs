//! The speed of `misfire prove`, compared with cargo-mutants and cargo-gamma. It prints Markdown.

mod cases;
mod figures;
mod floors;
mod samples;
mod tools;

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::{Duration, Instant};

use self::figures::Figures;
use self::samples::Shape;
use self::tools::{Gamma, Misfire, Mutants, Scope, Timed};
use super::context::{Context, Project};
use super::measure::{mebibytes, millis, ratio};
use crate::task::Result;

pub const DEFAULT_PARTS: [&str; 7] = ["rerun", "point", "deadlock", "10", "100", "1000", "cases"];

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Rerun,
    Point,
    Deadlock,
    Guards(NonZeroUsize),
    Cases,
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "rerun" => Ok(Self::Rerun),
            "point" => Ok(Self::Point),
            "deadlock" => Ok(Self::Deadlock),
            "cases" => Ok(Self::Cases),
            _ => text
                .parse()
                .map(Self::Guards)
                .map_err(|_| "expected a number of guards, rerun, point, deadlock or cases"),
        }
    }
}

pub fn run(context: &Context, parts: &[Part]) -> Result {
    let mut bench = Bench {
        context,
        misfire: Misfire::build(&context.checkout)?,
        figures: Figures::default(),
        failures: 0,
        hundred: None,
    };
    for part in parts {
        let started = Instant::now();
        let result = match part {
            Part::Guards(size) => bench.checks(size.get()),
            Part::Cases => bench.cases(),
            Part::Deadlock => bench.deadlock(),
            Part::Rerun => floors::rerun(context, &bench.misfire, &mut bench.figures),
            Part::Point => floors::point(context, &mut bench.figures),
        };
        bench.count_failure(result);
        eprintln!("{part:?} took {:.0?}", started.elapsed());
    }
    print!("{}", bench.figures);
    match bench.failures {
        0 => Ok(()),
        failures => Err(format!("{failures} of the measurements failed").into()),
    }
}

struct Bench<'a> {
    context: &'a Context,
    misfire: Misfire,
    figures: Figures,
    failures: u32,
    /// For comparison with 1,000 guards: the time for 100, and one direct run of one of their tests.
    hundred: Option<(Timed, Duration)>,
}

impl Bench<'_> {
    /// Prints an error and continues, so that the other measurements still run.
    fn count_failure<T>(&mut self, result: Result<T>) -> Option<T> {
        self.failures += u32::from(result.is_err());
        result.inspect_err(|error| eprintln!("error: {error}")).ok()
    }

    fn peer(&mut self, measure: impl FnOnce() -> Result<Timed>) -> Option<Timed> {
        let result = self.context.with_peers.then(measure)?;
        self.count_failure(result)
    }

    fn checks(&mut self, size: usize) -> Result {
        let plain = samples::checks(self.context, Shape::Plain, size)?;
        let (rounds, sampled) = if size > 100 { (1, 2) } else { (3, 5) };
        let peers = [
            self.peer(|| Gamma::install()?.run(&plain, &Scope::WHOLE, rounds)),
            self.peer(|| Mutants::install()?.some(&plain, &Scope::WHOLE, size, sampled)),
        ];

        let guarded = samples::checks(self.context, Shape::Guarded, size)?;
        let ours = self.misfire.prove(&guarded, &[], rounds + 2)?;
        self.figures
            .compare(&format!("`guard!`, {size} checks"), ours, peers);
        match (size, self.hundred) {
            (100, _) => self.hundred = Some((ours, floors::direct_run(&guarded)?)),
            (1000, Some(hundred)) => self.scaling(&guarded, ours, hundred)?,
            _ => {}
        }

        let changed = samples::checks(self.context, Shape::Changed, size)?;
        let ours = self.misfire.prove(&changed, &["--base", "HEAD"], rounds)?;
        self.figures
            .compare(&format!("`--base`, {size} checks"), ours, peers);
        Ok(())
    }

    fn scaling(
        &mut self,
        project: &Project,
        thousand: Timed,
        (hundred, direct): (Timed, Duration),
    ) -> Result {
        let measure = format!(
            "1,000 guards ({}) against 100 ({}); ten times the runs, started directly, take {}",
            millis(thousand.whole),
            millis(hundred.whole),
            ratio(10 * floors::direct_run(project)?, direct)
        );
        self.figures
            .add(&measure, &ratio(thousand.whole, hundred.whole));
        let peak = mebibytes(self.misfire.peak_memory(project)?);
        self.figures.add("The runner's memory, 1,000 guards", &peak);
        Ok(())
    }

    fn cases(&mut self) -> Result {
        let project = cases::copy(self.context)?;
        let args = ["--package", cases::PACKAGE, "--skip", cases::COOKBOOK_TESTS];
        let ours = self.misfire.prove(&project, &args, 1)?;
        let peers = [
            self.peer(|| Gamma::install()?.run(&project, &cases::SCOPE, 1)),
            self.peer(|| Mutants::install()?.some(&project, &cases::SCOPE, ours.mutants, 2)),
        ];
        self.figures
            .compare("`guard!`, the reference cases", ours, peers);
        Ok(())
    }

    fn deadlock(&mut self) -> Result {
        let guarded = samples::deadlock(self.context, Shape::Guarded)?;
        let plain = samples::deadlock(self.context, Shape::Plain)?;
        let ours = self.misfire.prove(&guarded, &[], 5)?;
        let peers = [
            self.peer(|| Gamma::install()?.run(&plain, &Scope::WHOLE, 1)),
            self.peer(|| Mutants::install()?.all(&plain)),
        ];
        self.figures.compare("A revert that deadlocks", ours, peers);
        Ok(())
    }
}
