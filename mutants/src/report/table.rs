//! The report as a terminal shows it.

use super::Report;
use crate::text::printable;

pub fn render(report: &Report) -> String {
    report
        .guards
        .iter()
        .map(|guard| format!("{}  {}\n", printable(&guard.name), guard.verdict.word()))
        .collect()
}
