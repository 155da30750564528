//! Choosing a task by name, and what tasks share.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Task {
    pub name: &'static str,
    pub about: &'static str,
    /// Takes the arguments after the name.
    pub run: fn(&[String]) -> Result,
}

/// A failure with an exit code of its own.
#[derive(Debug)]
struct Exit {
    code: u8,
    message: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Exit {}

/// The error for wrong arguments.
pub fn usage(message: String) -> Box<dyn Error + Send + Sync> {
    Box::new(Exit { code: 2, message })
}

/// Prints an error, and gives its exit code.
pub fn report(error: Box<dyn Error + Send + Sync>) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(error.downcast_ref::<Exit>().map_or(1, |exit| exit.code))
}

/// Runs the task that the first argument names.
pub fn one(command: &str, tasks: &[Task], args: &[String]) -> Result {
    let name = args.first().map_or("--help", String::as_str);
    if let Some(task) = tasks.iter().find(|task| task.name == name) {
        return (task.run)(&args[1..]);
    }
    let list: Vec<_> = tasks
        .iter()
        .map(|task| format!("  {:<10} {}", task.name, task.about))
        .collect();
    let list = list.join("\n");
    if matches!(name, "-h" | "--help" | "help") {
        println!("`{command}` takes one of:\n{list}");
        return Ok(());
    }
    Err(usage(format!(
        "`{command}` has no task {name:?}. It has:\n{list}"
    )))
}

/// Runs the named task of a group, or with no name all of them, even after one has failed.
pub fn one_or_all(group: &str, tasks: &[Task], args: &[String]) -> Result {
    if !args.is_empty() {
        return one(&format!("cargo xtask {group}"), tasks, args);
    }
    let mut failed = Vec::new();
    for task in tasks {
        println!("== {group} {}: {}", task.name, task.about);
        if let Err(error) = (task.run)(&[]) {
            eprintln!("error: {error}");
            failed.push(task.name);
        }
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("{group} failed: {}", failed.join(", ")).into())
    }
}

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is a folder of the workspace")
}

/// The cargo that runs us, in the workspace's folder.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Builds the `misfire` binary with the profile `dev` or `release`, and gives its path.
pub fn build_misfire(profile: &str) -> Result<PathBuf> {
    let target = root().join("target");
    let mut build = cargo();
    build.args([
        "build",
        "--quiet",
        "--package",
        "cargo-misfire",
        "--bin",
        "misfire",
    ]);
    execute(
        build
            .args(["--profile", profile, "--target-dir"])
            .arg(&target),
    )?;
    let folder = if profile == "dev" { "debug" } else { profile };
    Ok(target.join(folder).join("misfire"))
}

/// Runs a command quietly, and gives its stdout. If it fails, the error holds all that it said.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match output.status.success() {
        true => Ok(stdout.into_owned()),
        false => Err(format!("{command:?} failed ({})\n{stdout}{stderr}", output.status).into()),
    }
}

/// Runs a command on our own streams. If it fails, its exit code becomes ours.
pub fn execute(command: &mut Command) -> Result {
    let status = command
        .status()
        .map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    if status.success() {
        return Ok(());
    }
    let code = status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(1);
    Err(Box::new(Exit {
        code,
        message: format!("{command:?} failed ({status})"),
    }))
}
