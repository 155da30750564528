//! One `cargo test --no-run`, and its binaries or its errors.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel, DiagnosticSpan};
use cargo_metadata::{Artifact, BuildScript, Message, Package, Target};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::CargoOptions;
use super::cases::TestBinary;
use super::shell_command;
use super::workspace::{Workspace, cargo_program, folder};
use crate::error::{Context, Error, Result};
use crate::exec::{Runner, Tool};

/// Cargo's messages for wrong flags. It has no structured output for these errors.
const WRONG_FLAGS: [&str; 9] = [
    "error: no test target ",
    "error: no bin target ",
    "error: no example target ",
    "error: no library targets",
    "error: profile `",
    "error: none of the selected packages contains ",
    "does not contain this feature",
    "does not contain these features",
    "requires the features: ",
];

pub struct Build<'a> {
    pub workspace: &'a Workspace,
    pub options: &'a CargoOptions,
    /// For cargo and the compiler, not for the tests. `None` removes the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
}

pub struct Artifacts {
    pub tests: Vec<Arc<TestBinary>>,
    /// Every crate that went into them, dependencies included.
    pub units: Vec<Unit>,
    pub scripts: Vec<BuildScript>,
}

impl Artifacts {
    /// The units that the user may edit.
    pub fn local_units(&self) -> impl Iterator<Item = &Unit> {
        self.units.iter().filter(|unit| super::is_local(unit))
    }
}

/// One run of the compiler, now or in an earlier build.
pub type Unit = Artifact;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildFailure {
    /// Empty if something other than the compiler failed.
    pub errors: Vec<CompileError>,
    /// The errors as the compiler shows them, then cargo's own.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompileError {
    /// Such as `E0425`, or a lint's name.
    pub code: Option<String>,
    pub message: String,
    pub rendered: String,
    /// Includes the spans of its notes, and the call sites of enclosing macros.
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// From the workspace's root, or absolute when outside it.
    pub file: PathBuf,
    pub bytes: Range<usize>,
    pub primary: bool,
}

impl Build<'_> {
    pub fn run(&self, runner: &Runner) -> Result<Result<Artifacts, BuildFailure>> {
        let mut tool = Tool::new(cargo_program(), &self.workspace.dir)
            .args(["test", "--no-run", "--message-format=json", "--color=never"])
            .args(self.options.common_flags())
            .args(self.options.selection_flags())
            .args(&self.options.build_flags);
        tool.label = Some("Building");
        if let Some(target_dir) = &self.options.target_dir {
            tool = tool.args([Path::new("--target-dir"), target_dir]);
        }
        tool.env.extend(self.env.iter().cloned());
        let output = runner.capture(&tool)?;
        tracing::debug!(folder = %self.workspace.dir.display(), success = output.success, "ran `cargo test --no-run`");

        let (mut units, mut scripts, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        // Procedural macros may print lines of their own among cargo's.
        for line in output.stdout.lines() {
            match serde_json::from_str(line).unwrap_or(Message::TextLine(line.into())) {
                Message::CompilerArtifact(unit) => units.push(unit),
                Message::BuildScriptExecuted(script) => scripts.push(script),
                Message::CompilerMessage(said) => {
                    // A library is compiled twice, with its tests and without, and fails twice.
                    errors.extend(CompileError::of(said.message).filter(|it| !errors.contains(it)));
                }
                _ => {}
            }
        }
        if !output.success {
            return Ok(Err(BuildFailure::new(errors, &output.stderr)));
        }
        let tests = self.test_binaries(runner, &units, &scripts)?;
        Ok(Ok(Artifacts {
            tests,
            units,
            scripts,
        }))
    }

    /// For code with nothing reverted, where a failed build is an error.
    pub fn run_intact(&self, runner: &Runner) -> Result<Artifacts> {
        self.run(runner)?.map_err(BuildFailure::into_error)
    }

    fn test_binaries(
        &self,
        runner: &Runner,
        units: &[Unit],
        scripts: &[BuildScript],
    ) -> Result<Vec<Arc<TestBinary>>> {
        let mut binaries = Vec::new();
        for package in &self.workspace.packages {
            let executables = units.iter().filter(|unit| unit.package_id == package.id);
            let executables = executables
                .filter_map(|unit| Some((unit, unit.executable.as_ref()?.as_std_path())));
            let (tests, programs): (Vec<_>, Vec<_>) =
                executables.partition(|(unit, _)| unit.profile.test);
            if tests.is_empty() {
                continue;
            }
            let programs = programs.iter().filter(|(unit, _)| unit.target.is_bin());
            let programs: Vec<_> = programs
                .map(|(unit, path)| (unit.target.name.as_str(), *path))
                .collect();
            let settings = self.workspace.settings(runner, self.options)?;
            let manifest = read_manifest(package)?;
            for (unit, executable) in &tests {
                let (kind, name) = (kind(&unit.target), &unit.target.name);
                let mut namesakes = package.targets.iter().filter(|it| it.name == *name);
                let shares_name = namesakes.any(|other| self::kind(other) != kind);
                let programs = match kind {
                    "test" | "bench" => &programs[..],
                    _ => &[],
                };
                binaries.push(Arc::new(TestBinary {
                    package: package.name.to_string(),
                    target: if shares_name && kind != "lib" {
                        format!("{kind}/{name}")
                    } else {
                        name.clone()
                    },
                    source: unit.target.src_path.clone().into(),
                    executable: executable.into(),
                    runner: settings.runner.clone(),
                    cwd: folder(package).into(),
                    env: settings
                        .for_test(package, executable, programs, units, scripts)
                        .into(),
                    harness: has_harness(&manifest, kind, name),
                    cargo_command: self.cargo_command(package, kind, name),
                }));
            }
        }
        binaries.sort_by(|a, b| (&a.package, &a.target).cmp(&(&b.package, &b.target)));
        Ok(binaries)
    }

    fn cargo_command(&self, package: &Package, kind: &str, name: &str) -> String {
        let (mut words, target_flag) = (vec!["cargo", "test"], format!("--{kind}"));
        if self.workspace.packages.len() > 1 {
            words.extend(["-p", &package.name]);
        }
        words.push(&target_flag);
        words.extend((kind != "lib").then_some(name));
        let mut flags = self.options.common_flags();
        flags.extend(self.options.build_flags.clone());
        shell_command(&words, &flags)
    }
}

/// The manifest's table for such a target, and cargo's flag for it.
fn kind(target: &Target) -> &'static str {
    match target {
        _ if target.is_bin() => "bin",
        _ if target.is_test() => "test",
        _ if target.is_bench() => "bench",
        _ if target.is_example() => "example",
        _ if target.is_custom_build() => "build",
        _ => "lib",
    }
}

fn read_manifest(package: &Package) -> Result<toml::Table> {
    let reading = || format!("read {}", package.manifest_path);
    std::fs::read_to_string(&package.manifest_path)
        .could_not(reading)?
        .parse()
        .could_not(reading)
}

/// `cargo metadata` does not tell `harness = false`.
fn has_harness(manifest: &toml::Table, kind: &str, name: &str) -> bool {
    let table = match manifest.get(kind) {
        Some(toml::Value::Array(targets)) => targets
            .iter()
            .find(|target| target.get("name").and_then(toml::Value::as_str) == Some(name)),
        lib => lib,
    };
    table
        .and_then(|table| table.get("harness")?.as_bool())
        .unwrap_or(true)
}

impl BuildFailure {
    fn new(errors: Vec<CompileError>, stderr: &str) -> Self {
        let is_progress = |line: &&str| !line.starts_with("error");
        let from_cargo = stderr.lines().skip_while(is_progress).join("\n");
        let mut output: String = errors.iter().map(|error| error.rendered.as_str()).collect();
        output += match &*from_cargo {
            "" => stderr,
            errors => errors,
        };
        Self { errors, output }
    }

    /// The error for a tree in which nothing was reverted.
    pub fn into_error(self) -> Error {
        if self.errors.is_empty() && WRONG_FLAGS.iter().any(|words| self.output.contains(words)) {
            return Error::usage("cargo rejected the selected targets or features")
                .evidence(self.output)
                .help("choose targets and features as you would for `cargo test`");
        }
        Error::could_not_judge("the code does not build with nothing reverted")
            .evidence(self.output)
            .help("fix the build so that `cargo test` passes")
    }
}

impl CompileError {
    fn of(diagnostic: Diagnostic) -> Option<Self> {
        let is_error = matches!(
            diagnostic.level,
            DiagnosticLevel::Error | DiagnosticLevel::Ice
        );
        if !is_error || diagnostic.message.starts_with("aborting due to") {
            return None;
        }
        let own = diagnostic.spans.iter().map(|span| (span, span.is_primary));
        let of_notes = diagnostic.children.iter().flat_map(|note| &note.spans);
        let of_notes = of_notes.map(|span| (span, false));
        let spans = own.chain(of_notes).flat_map(|(span, primary)| {
            let outward = std::iter::successors(Some(span), |span| {
                span.expansion.as_ref().map(|call| &call.span)
            });
            outward.map(move |span| Span::of(span, primary))
        });
        Some(Self {
            spans: spans.collect(),
            code: diagnostic.code.map(|code| code.code),
            rendered: diagnostic
                .rendered
                .unwrap_or_else(|| format!("error: {}\n", diagnostic.message)),
            message: diagnostic.message,
        })
    }
}

impl Span {
    fn of(span: &DiagnosticSpan, primary: bool) -> Self {
        Self {
            file: span.file_name.clone().into(),
            bytes: span.byte_start as usize..span.byte_end as usize,
            primary,
        }
    }
}
