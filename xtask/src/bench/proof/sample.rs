//! Generated crates in which every tool finds the same mutants.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::tools;
use crate::task::{self, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each check is behind a `guard!`.
    Guarded,
    /// For the peers, which turn each check's `==` into `!=`.
    Plain,
    /// As `Plain`, with the checks and their tests not yet committed.
    Changed,
}

pub struct Sample {
    pub dir: PathBuf,
}

impl Sample {
    /// A tokio crate with `count` functions, each with one check and one test that needs it.
    pub fn checks(shape: Shape, count: usize) -> Result<Self> {
        let function = |n: usize, check: &str| {
            format!(
                "pub async fn admit_{n}(id: u32) -> Option<u32> {{\n{check}    Some(id)\n}}\n\n"
            )
        };
        let fixed = (0..count).map(|n| {
            let check = format!("    if {} {{\n        return None;\n    }}\n", shape.condition(n, &format!("id == {n}")));
            let test = format!("#[tokio::test]\nasync fn refuses_{n}() {{\n    assert!(admit_{n}({n}).await.is_none());\n}}\n\n");
            function(n, &check) + &test
        });
        let before: String = (0..count).map(|n| function(n, "")).collect();
        Self::library(shape, &before, &fixed.collect::<String>())
    }

    /// Without its one check, the test waits for a message that nobody will send.
    pub fn deadlock(shape: Shape) -> Result<Self> {
        let condition = shape.condition(0, "id == 0");
        let lib = format!(
            "pub fn finish(id: u32, done: &std::sync::mpsc::Sender<()>) {{
    if {condition} {{
        done.send(()).unwrap();
    }}
}}

#[tokio::test]
async fn finishes() {{
    let (done, finished) = std::sync::mpsc::channel();
    finish(0, &done);
    finished.recv().unwrap();
}}
"
        );
        Self::library(shape, "", &lib)
    }

    fn library(shape: Shape, committed: &str, lib: &str) -> Result<Self> {
        let points = task::root().join("harness/points");
        let mut dependencies =
            "[dev-dependencies]\ntokio = { version = \"1\", features = [\"macros\", \"rt\"] }\n"
                .to_owned();
        if shape == Shape::Guarded {
            dependencies +=
                &format!("misfire-points = {{ path = {points:?}, features = [\"armed\"] }}\n");
            dependencies += &format!("[dependencies]\nmisfire-points = {{ path = {points:?} }}\n");
        }
        let name = match shape {
            Shape::Guarded => "guarded",
            Shape::Plain => "plain",
            Shape::Changed => "changed",
        };
        // Without doctests, for which cargo-mutants would run rustdoc for every mutant.
        let sample = Self::new(name, &format!("[lib]\ndoctest = false\n{dependencies}"))?;
        if shape == Shape::Changed {
            sample.write("src/lib.rs", committed)?;
            sample.commit()?;
        }
        sample.write("src/lib.rs", lib)?;
        Ok(sample)
    }

    fn commit(&self) -> Result {
        tools::time(self.command("cargo").arg("generate-lockfile"))?;
        let identity = [
            "-c",
            "user.name=bench",
            "-c",
            "user.email=bench@example.com",
            "-c",
            "commit.gpgsign=false",
        ];
        for git in [
            &["init"][..],
            &["add", "--all"],
            &["commit", "--allow-empty", "--message=Before the fix"],
        ] {
            tools::time(self.command("git").args(identity).args(git))?;
        }
        Ok(())
    }

    /// A program that times an armed point and a fail point, neither of which anybody asked for.
    pub fn points() -> Result<Self> {
        let points = task::root().join("harness/points");
        let dependencies = format!(
            "[dependencies]\nfail = {{ version = \"0.5\", features = [\"failpoints\"] }}\n\
             misfire-points = {{ path = {points:?}, features = [\"armed\", \"arm-release\"] }}\n"
        );
        let sample = Self::new("points", &dependencies)?;
        sample.write("src/main.rs", include_str!("points.rs.in"))?;
        Ok(sample)
    }

    /// Its target folder stays from one size to the next, so that tokio is built once.
    pub fn new(name: &str, tables: &str) -> Result<Self> {
        let sample = Self::at(name);
        let package =
            "[package]\nname = \"sample\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n";
        sample.write("Cargo.toml", format!("{package}{tables}"))?;
        sample.write(".gitignore", "/target\n/mutants.out*\n")?;
        Ok(sample)
    }

    pub fn at(name: &str) -> Self {
        Self {
            dir: tools::home().join(name),
        }
    }

    /// Leaves a file that is already right alone, so that what was built from it stays fresh.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result {
        let path = self.dir.join(path);
        if fs::read(&path).is_ok_and(|old| old == content.as_ref()) {
            return Ok(());
        }
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        Ok(fs::write(path, content)?)
    }

    /// Every tool gets the same surroundings, with nothing in them that slows a failing test.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in ["RUST_BACKTRACE", "LD_LIBRARY_PATH", "CARGO_TARGET_DIR"] {
            command.env_remove(name);
        }
        command.env("INSTA_UPDATE", "no").current_dir(&self.dir);
        command
    }

    pub fn test_binary(&self) -> Result<PathBuf> {
        let (_, output) =
            tools::time(
                self.command("cargo")
                    .args(["test", "--no-run", "--message-format=json"]),
            )?;
        let messages = output
            .lines()
            .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let mut executables =
            messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
        Ok(executables.next().ok_or("cargo built no test binary")?)
    }
}

impl Shape {
    fn condition(self, n: usize, check: &str) -> String {
        match self {
            Self::Guarded => format!("misfire_points::guard!(\"check-{n}\") && {check}"),
            Self::Plain | Self::Changed => check.into(),
        }
    }
}
