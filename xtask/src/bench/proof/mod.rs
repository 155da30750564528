//! How fast `misfire prove` is, beside cargo-mutants and cargo-gamma. It prints Markdown.

mod cases;
pub mod figures;
mod floors;
pub mod sample;
pub mod tools;

use self::figures::{Bound, Figures, Row, millis};
use self::sample::{Sample, Shape};
use self::tools::{Gamma, Misfire, Mutants, Scope, Timed};
use crate::task::{self, Result};

const PARTS: [&str; 7] = ["10", "100", "1000", "cases", "deadlock", "rerun", "point"];

/// Takes the names of some [`PARTS`], or any other number of guards.
pub fn run(args: &[String]) -> Result {
    let mut parts: Vec<&str> = args.iter().map(String::as_str).collect();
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
        hundred: None,
    };
    let mut failed = Vec::new();
    for part in parts {
        let started = std::time::Instant::now();
        let result = match (size(part), part) {
            (Some(size), _) => bench.checks(size),
            (_, "cases") => bench.cases(),
            (_, "deadlock") => bench.deadlock(),
            (_, "rerun") => floors::rerun(&bench.misfire, &mut bench.figures),
            _ => floors::point(&mut bench.figures),
        };
        eprintln!("{part}: {:.0?}", started.elapsed());
        if let Err(error) = result {
            eprintln!("error: {error}");
            failed.push(part);
        }
    }
    print!("{}", bench.figures);
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("could not measure {}", failed.join(", ")).into()),
    }
}

struct Bench {
    misfire: Misfire,
    figures: Figures,
    /// The run on 100 guards, which that on 1,000 is set against.
    hundred: Option<Timed>,
}

impl Bench {
    fn checks(&mut self, size: usize) -> Result {
        let plain = Sample::checks(Shape::Plain, size)?;
        let scope = Scope::WHOLE;
        let gamma = Gamma::install()?.run(&plain, &scope, if size > 100 { 1 } else { 3 })?;
        let mutants =
            Mutants::install()?.some(&plain, &scope, size, if size > 100 { 2 } else { 5 })?;
        let row = |name: &str, ours| Row {
            name: format!("{name}, {size} checks"),
            ours,
            gamma,
            mutants,
        };

        let guarded = Sample::checks(Shape::Guarded, size)?;
        let ours = self.misfire.prove(&guarded, &[], 5)?;
        self.figures
            .compare(row("`guard!`", ours), Some(4.0), Some(100.0));
        match (size, self.hundred) {
            (100, _) => self.hundred = Some(ours),
            (1000, Some(hundred)) => {
                let measure = format!(
                    "1,000 guards ({}) against 100 ({})",
                    millis(ours.whole),
                    millis(hundred.whole)
                );
                let times = ours.whole.div_duration_f64(hundred.whole);
                self.figures.check(measure, times, Bound::AtMost(12.0), "×");
                let peak = self.misfire.peak_mib(&guarded)?;
                self.figures.check(
                    "The runner's memory, 1,000 guards".into(),
                    peak,
                    Bound::AtMost(100.0),
                    " MiB",
                );
            }
            _ => {}
        }

        let changed = Sample::checks(Shape::Changed, size)?;
        let ours = self.misfire.prove(&changed, &["--base", "HEAD"], 3)?;
        self.figures
            .compare(row("`--base`", ours), Some(1.0), Some(20.0));
        Ok(())
    }

    fn cases(&mut self) -> Result {
        let (sample, scope) = (cases::copy()?, cases::SCOPE);
        let ours = self
            .misfire
            .prove(&sample, &["--package", cases::PACKAGE], 1)?;
        let row = Row {
            name: "`guard!`, the reference cases".into(),
            gamma: Gamma::install()?.run(&sample, &scope, 1)?,
            mutants: Mutants::install()?.some(&sample, &scope, ours.mutants, 2)?,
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
            gamma: Gamma::install()?.run(&plain, &Scope::WHOLE, 1)?,
            mutants: Mutants::install()?.all(&plain)?,
        };
        self.figures.compare(row, None, Some(100.0));
        Ok(())
    }
}
