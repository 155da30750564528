//! What was measured, as two Markdown tables.

use std::fmt;
use std::time::Duration;

use super::tools::Timed;

#[derive(Default)]
pub struct Figures {
    comparisons: Vec<String>,
    checks: Vec<String>,
}

pub struct Row {
    pub name: String,
    pub ours: Timed,
    pub gamma: Option<Timed>,
    pub mutants: Option<Timed>,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Figures {
    /// The targets are how many times faster than each peer misfire should be.
    pub fn compare(&mut self, row: Row, over_gamma: Option<f64>, over_mutants: Option<f64>) {
        let Row {
            name,
            ours,
            gamma,
            mutants,
        } = row;
        let each = |timed: Timed| format!("{} ({})", millis(timed.each()), timed.mutants);
        let lead = |peer: Option<Timed>, target: Option<f64>| {
            let Some(peer) = peer else {
                return String::new();
            };
            let times = peer.each().div_duration_f64(ours.each());
            match target {
                Some(target) if times < target => format!("{}× (misses {target}×)", rounded(times)),
                Some(target) => format!("{}× (meets {target}×)", rounded(times)),
                None => format!("{}×", rounded(times)),
            }
        };
        let cells = [
            name,
            each(ours),
            gamma.map_or("not measured".into(), each),
            mutants.map_or("not measured".into(), each),
            lead(gamma, over_gamma),
            lead(mutants, over_mutants),
        ];
        add(&mut self.comparisons, cells.join(" | "));
    }

    pub fn check(&mut self, measure: String, value: f64, bound: Bound, unit: &str) {
        let (words, target, is_met) = match bound {
            Bound::AtLeast(least) => ("at least", least, value >= least),
            Bound::AtMost(most) => ("at most", most, value <= most),
        };
        let (value, is_met) = (rounded(value), if is_met { "yes" } else { "no" });
        add(
            &mut self.checks,
            format!("{measure} | {value}{unit} | {words} {target}{unit} | {is_met}"),
        );
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers = "Time for each mutant (mutants judged) | misfire | cargo-gamma | cargo-mutants | \
                     Speed against cargo-gamma | Speed against cargo-mutants";
        for (head, rows) in [
            (peers, &self.comparisons),
            ("Measure | Result | Target | Met", &self.checks),
        ] {
            if !rows.is_empty() {
                writeln!(
                    f,
                    "\n| {head} |\n|{}",
                    "---|".repeat(head.split('|').count())
                )?;
                rows.iter().try_for_each(|row| writeln!(f, "| {row} |"))?;
            }
        }
        Ok(())
    }
}

/// Shows the row at once, too, since the whole takes minutes.
fn add(rows: &mut Vec<String>, row: String) {
    eprintln!("{row}");
    rows.push(row);
}

/// To about three digits.
pub fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 10.0) + usize::from(value < 100.0);
    format!("{value:.decimals$}")
}

pub fn millis(time: Duration) -> String {
    format!("{} ms", rounded(time.as_secs_f64() * 1e3))
}
