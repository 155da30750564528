//! `misfire doctor`.

mod checks;

use anstyle::{AnsiColor, Style};
use clap::Args;
use serde::Serialize;

use super::output::{print, print_styled};
use crate::error::{Exit, Result};
use crate::report::FORMAT;
use crate::text::printable;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// Print one JSON document on stdout, and nothing else
    #[arg(long)]
    pub json: bool,
}

const EXAMPLES: &str = "\
Examples:
  misfire doctor
  MISFIRE_BACKEND=portable misfire doctor    what works on macOS

Exit codes: 0 misfire works here (some features may be limited), 1 something is broken.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Some features are missing. The commands that need them say so.
    Limited,
    Broken,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
}

pub fn run(args: &DoctorArgs) -> Result<Exit> {
    let checks = checks::all()?;
    if args.json {
        let document = serde_json::json!({
            "format": FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "backend": checks::backend(),
            "checks": checks,
        });
        print(&format!("{document:#}\n"))?;
    } else {
        print_styled(&checks.iter().map(line).collect::<String>())?;
    }
    let is_broken = checks.iter().any(|check| check.status == Status::Broken);
    Ok(if is_broken {
        Exit::Finding
    } else {
        Exit::Success
    })
}

fn line(check: &Check) -> String {
    let (word, style): (_, Style) = match check.status {
        Status::Ok => ("ok", AnsiColor::Green.on_default()),
        Status::Limited => ("limited", AnsiColor::Yellow.on_default()),
        Status::Broken => ("broken", AnsiColor::Red.on_default().bold()),
    };
    let (name, detail) = (check.name, printable(&check.detail));
    format!("{style}{word:<8}{style:#} {name:<10} {detail}\n")
}
