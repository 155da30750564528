//! How fast `misfire prove` is, beside cargo-mutants and cargo-gamma. It prints Markdown.

mod cases;
pub mod figures;
mod floors;
pub mod sample;
pub mod tools;

use std::time::Duration;

use self::figures::{Bound, Figures, Row, millis, rounded};
use self::sample::{Sample, Shape};
use self::tools::{Gamma, Misfire, Mutants, Scope, Timed};
use crate::task::{self, Result};

const PARTS: [&str; 7] = ["rerun", "point", "deadlock", "10", "100", "1000", "cases"];

/// Takes the names of some [`PARTS`] or any other number of guards, and `--no-peers`.
pub fn run(args: &[String]) -> Result {
    let (alone, mut parts): (Vec<_>, Vec<_>) = args
        .iter()
        .map(String::as_str)
        .partition(|arg| *arg == "--no-peers");
    if parts.is_empty() {
        parts = PARTS.into();
    }
    let size = |part: &str| part.parse::<usize>().ok().filter(|size| *size > 0);
    if let Some(part) = parts
        .iter()
        .find(|part| !PARTS.contains(part) && size(part).is_none())
    {
        let known = PARTS.join(", ");
        return Err(task::usage(format!(
            "{part:?} is neither a number of guards nor one of {known}"
        )));
    }

    let mut bench = Bench {
        misfire: Misfire::build()?,
        figures: Figures::default(),
        has_peers: alone.is_empty(),
        failures: 0,
        hundred: None,
    };
    for part in parts {
        let started = std::time::Instant::now();
        let result = match (size(part), part) {
            (Some(size), _) => bench.checks(size),
            (_, "cases") => bench.cases(),
            (_, "deadlock") => bench.deadlock(),
            (_, "rerun") => floors::rerun(&bench.misfire, &mut bench.figures),
            _ => floors::point(&mut bench.figures),
        };
        bench.survive(result);
        eprintln!("the part {part} took {:.0?}", started.elapsed());
    }
    print!("{}", bench.figures);
    match bench.failures {
        0 => Ok(()),
        failures => Err(format!("{failures} of the measurements failed").into()),
    }
}

struct Bench {
    misfire: Misfire,
    figures: Figures,
    has_peers: bool,
    failures: u32,
    /// The run on 100 guards, which that on 1,000 is set against, and one direct run of its tests.
    hundred: Option<(Timed, Duration)>,
}

impl Bench {
    /// One measurement that fails does not cost the others.
    fn survive<T>(&mut self, result: Result<T>) -> Option<T> {
        self.failures += u32::from(result.is_err());
        result.inspect_err(|error| eprintln!("error: {error}")).ok()
    }

    fn peer(&mut self, measure: impl FnOnce() -> Result<Timed>) -> Option<Timed> {
        let result = self.has_peers.then(measure)?;
        self.survive(result)
    }

    fn checks(&mut self, size: usize) -> Result {
        let (plain, scope) = (Sample::checks(Shape::Plain, size)?, Scope::WHOLE);
        let (rounds, sampled) = if size > 100 { (1, 2) } else { (3, 5) };
        let gamma = self.peer(|| Gamma::install()?.run(&plain, &scope, rounds));
        let mutants = self.peer(|| Mutants::install()?.some(&plain, &scope, size, sampled));
        let row = |name: &str, ours| Row {
            name: format!("{name}, {size} checks"),
            ours,
            gamma,
            mutants,
        };

        let guarded = Sample::checks(Shape::Guarded, size)?;
        let ours = self.misfire.prove(&guarded, &[], rounds + 2)?;
        self.figures
            .compare(row("`guard!`", ours), Some(4.0), Some(100.0));
        match (size, self.hundred) {
            (100, _) => self.hundred = Some((ours, floors::direct_run(&guarded)?)),
            (1000, Some(hundred)) => self.scale(&guarded, ours, hundred)?,
            _ => {}
        }

        let changed = Sample::checks(Shape::Changed, size)?;
        let ours = self.misfire.prove(&changed, &["--base", "HEAD"], rounds)?;
        self.figures
            .compare(row("`--base`", ours), Some(1.0), Some(20.0));
        Ok(())
    }

    fn scale(
        &mut self,
        sample: &Sample,
        thousand: Timed,
        (hundred, direct): (Timed, Duration),
    ) -> Result {
        let [large, small] = [thousand.whole, hundred.whole];
        let measure = format!(
            "1,000 guards ({}) against 100 ({}); ten times the runs, started directly, take {}×",
            millis(large),
            millis(small),
            rounded(10.0 * floors::direct_run(sample)?.div_duration_f64(direct))
        );
        self.figures.check(
            measure,
            large.div_duration_f64(small),
            Bound::AtMost(12.0),
            "×",
        );
        let (measure, peak) = (
            "The runner's memory, 1,000 guards",
            self.misfire.peak_mib(sample)?,
        );
        self.figures
            .check(measure.into(), peak, Bound::AtMost(100.0), " MiB");
        Ok(())
    }

    fn cases(&mut self) -> Result {
        let (sample, scope) = (cases::copy()?, cases::SCOPE);
        let ours = self.misfire.prove(
            &sample,
            &["--package", cases::PACKAGE, "--skip", cases::QUOTES],
            1,
        )?;
        let row = Row {
            name: "`guard!`, the reference cases".into(),
            gamma: self.peer(|| Gamma::install()?.run(&sample, &scope, 1)),
            mutants: self.peer(|| Mutants::install()?.some(&sample, &scope, ours.mutants, 2)),
            ours,
        };
        self.figures.compare(row, Some(4.0), Some(100.0));
        Ok(())
    }

    fn deadlock(&mut self) -> Result {
        let plain = Sample::deadlock(Shape::Plain)?;
        let row = Row {
            name: "A revert that deadlocks".into(),
            ours: self
                .misfire
                .prove(&Sample::deadlock(Shape::Guarded)?, &[], 5)?,
            gamma: self.peer(|| Gamma::install()?.run(&plain, &Scope::WHOLE, 1)),
            mutants: self.peer(|| Mutants::install()?.all(&plain)),
        };
        self.figures.compare(row, None, Some(100.0));
        Ok(())
    }
}
