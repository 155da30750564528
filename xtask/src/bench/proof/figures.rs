//! The results, as two Markdown tables.

use std::fmt;

use super::tools::Timed;
use crate::bench::measure::{millis, ratio};

#[derive(Default)]
pub struct Figures {
    comparisons: Vec<String>,
    others: Vec<String>,
}

impl Figures {
    /// `peers` are cargo-gamma and cargo-mutants.
    pub fn compare(&mut self, name: &str, ours: Timed, peers: [Option<Timed>; 2]) {
        let each = |timed: Timed| format!("{} ({})", millis(timed.each()), timed.mutants);
        let times = peers.map(|peer| peer.map_or("not measured".into(), each));
        let speeds = peers.map(|peer| {
            peer.map(|peer| ratio(peer.each(), ours.each()))
                .unwrap_or_default()
        });
        let cells = [[name.into(), each(ours)], times, speeds].concat();
        add(&mut self.comparisons, cells.join(" | "));
    }

    pub fn add(&mut self, measure: &str, result: &str) {
        add(&mut self.others, format!("{measure} | {result}"));
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers = "Time for each mutant (mutants judged) | misfire | cargo-gamma | cargo-mutants | \
                     Speed against cargo-gamma | Speed against cargo-mutants";
        for (head, rows) in [
            (peers, &self.comparisons),
            ("Measure | Result", &self.others),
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

/// Also prints the row at once, because the whole benchmark takes minutes.
fn add(rows: &mut Vec<String>, row: String) {
    eprintln!("{row}");
    rows.push(row);
}
