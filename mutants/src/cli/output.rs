//! Where a result goes: the terminal or `--json`, and each `--report FORMAT=PATH`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use strum::VariantNames;

use crate::error::{Context, Error, Exit, Result};
use crate::output_file::{check_writable, write_atomically};
use crate::report::{Format, Report, table};

#[derive(Clone, Debug, Default, Args)]
pub struct Output {
    /// Also write a report to PATH (repeatable)
    #[arg(long = "report", value_name = "FORMAT=PATH")]
    pub reports: Vec<ReportFile>,

    /// Print one JSON document on stdout, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Debug)]
pub struct ReportFile {
    pub format: Format,
    pub path: PathBuf,
}

impl FromStr for ReportFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((format, path)) = text.split_once('=').filter(|(_, path)| !path.is_empty()) else {
            return Err("expected FORMAT=PATH, such as json=proof.json".into());
        };
        let known = Format::VARIANTS.join(", ");
        let unknown = |_| format!("unknown format {format:?}; the formats are {known}");
        let format = format.parse().map_err(unknown)?;
        let path = path.into();
        Ok(Self { format, path })
    }
}

impl Output {
    /// Checks that each report can be written, so that a bad path fails before the work starts.
    pub fn check(&self) -> Result<()> {
        let mut paths = HashSet::new();
        for ReportFile { path, .. } in &self.reports {
            let cannot_write = |why: &dyn std::fmt::Display| {
                Error::usage(format!(
                    "cannot write a report to {}: {why}",
                    path.display()
                ))
                .help("give each --report a different file, in a folder that you can write to")
            };
            if path.is_dir() {
                return Err(cannot_write(&"it is a folder"));
            } else if !paths.insert(path) {
                return Err(cannot_write(&"it is named twice"));
            }
            check_writable(path).map_err(|error| cannot_write(&error))?;
        }
        Ok(())
    }

    pub fn deliver(&self, report: &Report) -> Result<Exit> {
        let render = |format: Format| format.render(report);
        self.deliver_any(render, || table::render(report), report.exit())
    }

    /// Writes each report file, and then prints the table or the JSON.
    pub fn deliver_any(
        &self,
        render: impl Fn(Format) -> String,
        table: impl FnOnce() -> String,
        exit: Exit,
    ) -> Result<Exit> {
        let written = self.reports.iter().map(|ReportFile { format, path }| {
            write_atomically(path, render(*format).as_bytes())
                .could_not(|| format!("write {}", path.display()))
        });
        let failures: Vec<Error> = written.filter_map(Result::err).collect();
        if self.json {
            print(&render(Format::Json))?
        } else {
            print_styled(&table())?
        }
        // The result is already on stdout, so these must not become a second JSON document.
        for failure in &failures {
            let _ = writeln!(io::stderr(), "{failure}");
        }
        Ok(if failures.is_empty() {
            exit
        } else {
            Exit::CouldNotJudge
        })
    }
}

/// Writes to stdout. It is not an error if the reader has closed the pipe, as `head` does.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.could_not(|| "write to stdout"),
    }
}

/// As [`print()`], but colour codes reach only a terminal, and only without `NO_COLOR`.
pub fn print_styled(text: &str) -> Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print(&anstream::adapter::strip_str(text).to_string()),
        _ => print(text),
    }
}
