//! Where a result goes: the terminal or `--json`, and each `--report FORMAT=PATH`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};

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
        let format = <Format as ValueEnum>::from_str(format, false).map_err(|_| {
            let known = Format::value_variants()
                .iter()
                .filter_map(Format::to_possible_value);
            let known: Vec<_> = known.map(|value| value.get_name().to_owned()).collect();
            format!(
                "unknown format {format:?}; the formats are {}",
                known.join(", ")
            )
        })?;
        Ok(Self {
            format,
            path: path.into(),
        })
    }
}

impl Output {
    /// Refuses a path that cannot take a report now, rather than after all the work.
    pub fn check(&self) -> Result<()> {
        for (index, ReportFile { path, .. }) in self.reports.iter().enumerate() {
            let refuse = |why: &dyn std::fmt::Display| {
                Error::usage(format!(
                    "cannot write a report to {}: {why}",
                    path.display()
                ))
                .help("give each --report a file of its own, in a folder that you can write to")
            };
            if path.is_dir() {
                return Err(refuse(&"it is a folder"));
            }
            if self.reports[..index]
                .iter()
                .any(|earlier| earlier.path == *path)
            {
                return Err(refuse(&"it is named twice"));
            }
            check_writable(path).map_err(|error| refuse(&error))?;
        }
        Ok(())
    }

    pub fn deliver(&self, report: &Report) -> Result<Exit> {
        let render = |format: Format| format.render(report);
        self.deliver_any(render, || table::render(report), report.exit())
    }

    /// The same for any result, given how it reads in each format and on a terminal.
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

/// Writes to stdout. A reader that left early, such as `head`, is no error.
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
