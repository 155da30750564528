//! What all tasks share: errors, and running cargo, git and other commands.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};

use clap::Subcommand;

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// An error that sets our exit code.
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

/// Prints an error, and returns its exit code.
pub fn report(error: Box<dyn Error + Send + Sync>) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(error.downcast_ref::<Exit>().map_or(1, |exit| exit.code))
}

/// Runs the chosen subcommand. If none was chosen, runs each with its defaults, even after a failure.
pub fn one_or_all<T: Subcommand>(chosen: Option<T>, run: impl Fn(T) -> Result) -> Result {
    if let Some(chosen) = chosen {
        return run(chosen);
    }
    let parser = T::augment_subcommands(clap::Command::new("xtask"));
    let mut failed = Vec::new();
    for name in parser.get_subcommands().map(clap::Command::get_name) {
        println!("== {name}");
        let matches = parser.clone().try_get_matches_from(["xtask", name])?;
        if let Err(error) = run(T::from_arg_matches(&matches)?) {
            eprintln!("error: {error}");
            failed.push(name);
        }
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("these failed: {}", failed.join(", ")).into()),
    }
}

/// The folder of this workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is a folder of the workspace")
}

/// A checkout of misfire, and the folder where cargo builds it.
pub struct Checkout {
    pub root: PathBuf,
    pub target: PathBuf,
}

impl Checkout {
    pub fn this() -> Self {
        Self {
            root: root().into(),
            target: root().join("target"),
        }
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = cargo();
        cargo
            .current_dir(&self.root)
            .env("CARGO_TARGET_DIR", &self.target);
        cargo
    }

    /// Builds the `misfire` binary with the profile `dev` or `release`, and returns its path.
    pub fn build_misfire(&self, profile: &str) -> Result<PathBuf> {
        let package = match profile {
            // This selects the features of `cargo test --workspace`, and so reuses its build.
            "dev" => &["--workspace", "--bin=misfire", "--test=cli"][..],
            _ => &["--package=cargo-misfire", "--bin=misfire"],
        };
        execute(
            self.cargo()
                .args(["build", "--quiet", "--profile", profile])
                .args(package),
        )?;
        let folder = if profile == "dev" { "debug" } else { profile };
        Ok(self.target.join(folder).join("misfire"))
    }
}

/// The cargo that started us, in this workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Runs `cargo test --no-run` with these arguments, and returns the test binary that it built.
pub fn build_test(mut cargo: Command, args: &[&str]) -> Result<PathBuf> {
    cargo.args([
        "test",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = output(cargo.args(args))?;
    let messages = messages
        .lines()
        .flat_map(serde_json::from_str::<serde_json::Value>);
    let mut tests = messages.filter(|message| message["profile"]["test"] == true);
    let binary = tests.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    Ok(binary.ok_or("cargo built no test binary")?)
}

/// Commits all files. `git` returns a command for the repository, which is created if needed.
pub fn commit_all(git: impl Fn() -> Command) -> Result {
    let settings = [
        "user.name=xtask",
        "user.email=xtask@example.com",
        "commit.gpgsign=false",
    ];
    let commit = [
        "commit",
        "--allow-empty",
        "--no-verify",
        "--message=All files",
    ];
    for args in [&["init"][..], &["add", "--all"], &commit] {
        output(
            git()
                .args(settings.iter().flat_map(|setting| ["-c", setting]))
                .args(args),
        )?;
    }
    Ok(())
}

/// Runs a command quietly, and returns its stdout. If it fails, the error includes all its output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| cannot_run(command, &error))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(describe_failure(command, &output).into()),
    }
}

pub fn describe_failure(command: &Command, output: &Output) -> String {
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{command:?} failed ({})\n{stdout}{stderr}", output.status)
}

/// Runs a command with our stdout and stderr. If it fails, its exit code becomes ours.
pub fn execute(command: &mut Command) -> Result {
    let status = command
        .status()
        .map_err(|error| cannot_run(command, &error))?;
    if status.success() {
        return Ok(());
    }
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Err(Box::new(Exit {
        code: code.unwrap_or(1),
        message: format!("{command:?} failed ({status})"),
    }))
}

fn cannot_run(command: &Command, error: &std::io::Error) -> String {
    format!("cannot run {:?}: {error}", command.get_program())
}

/// The items of a JSON array, or none if the value is not an array.
pub fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}
