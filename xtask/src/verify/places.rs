//! The sample as another user, and in folders that are not the usual ones.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::usage::{passes, pins};
use crate::sample::{Sample, TESTS};
use crate::task::{self, Result};

const NOBODY: u32 = 65534;

/// Each gives the reason if this machine cannot offer the place.
type Place = fn(&Sample, &Path) -> Result<Option<&'static str>>;

pub fn all(sample: &Sample) -> Result {
    let places: [(&str, Place); 4] = [
        ("a user who is not root", another_user),
        ("a temporary folder mounted noexec", noexec),
        (
            "a target folder on another file system",
            another_file_system,
        ),
        ("very long paths", long_paths),
    ];
    let specs = test_binary(sample)?;
    for (name, place) in places {
        match place(sample, &specs).map_err(|error| format!("with {name}: {error}"))? {
            None => println!("ok: {name}"),
            Some(why) => println!("skipped: {name}, since {why}"),
        }
    }
    Ok(())
}

fn test_binary(sample: &Sample) -> Result<PathBuf> {
    let build = ["test", "--no-run", "--message-format=json"];
    let messages = task::output(sample.command("cargo").args(build))?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let binary = messages.find_map(|message| Some(message["executable"].as_str()?.into()));
    Ok(binary.ok_or("cargo built no test binary")?)
}

/// The specs pass, and the command line's own fixtures and rest work.
fn works(specs: &Path, command: &dyn Fn(&Path) -> Command) -> Result {
    passes(&mut command(specs), TESTS)?;
    let run = ["run", "--plan", "on start: wait idle, exit 0", "--", "{}"];
    task::output(command("misfire".as_ref()).args(run))?;
    task::output(command("misfire".as_ref()).arg("doctor")).map(drop)
}

fn another_user(sample: &Sample, specs: &Path) -> Result<Option<&'static str>> {
    if sample.dir().metadata()?.uid() != 0 {
        return Ok(Some("every other check already runs as one"));
    }
    fs::set_permissions(sample.beside(""), fs::Permissions::from_mode(0o755))?;
    works(specs, &|program| {
        let mut command = sample.command(program);
        command.uid(NOBODY).gid(NOBODY).env("TMPDIR", "/tmp");
        command
    })?;
    Ok(None)
}

/// The mount is private to each command, and goes with it.
fn noexec(sample: &Sample, specs: &Path) -> Result<Option<&'static str>> {
    let folder = sample.beside("noexec");
    fs::create_dir(&folder)?;
    let command = |program: &Path| {
        let script = r#"mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@""#;
        let mut command = sample.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
        command.arg(program).env("TMPDIR", &folder);
        command
    };
    if task::output(&mut command("true".as_ref())).is_err() {
        return Ok(Some("`unshare` cannot make a mount here"));
    }
    works(specs, &command)?;
    pins(command("misfire".as_ref()).arg("prove"), 2)?;
    Ok(None)
}

fn another_file_system(sample: &Sample, _: &Path) -> Result<Option<&'static str>> {
    const WHY_NOT: Option<&str> = Some("/dev/shm is none that can hold and run a build");
    let Ok(other) = tempfile::tempdir_in("/dev/shm") else {
        return Ok(WHY_NOT);
    };
    let target = other.path().join("target");
    let probe = other.path().join("misfire");
    let mut copy = Command::new("cp");
    copy.arg("-a")
        .arg(sample.dir().join("target"))
        .arg(sample.beside("installed/bin/misfire"));
    if other.path().metadata()?.dev() == sample.dir().metadata()?.dev()
        || task::output(copy.arg(other.path())).is_err()
        || task::output(Command::new(probe).arg("--version")).is_err()
    {
        return Ok(WHY_NOT);
    }
    passes(
        sample
            .command("cargo")
            .arg("test")
            .env("CARGO_TARGET_DIR", &target),
        TESTS,
    )?;
    pins(
        sample
            .command("misfire")
            .arg("prove")
            .env("CARGO_TARGET_DIR", &target),
        2,
    )?;
    Ok(None)
}

/// Far more than a socket's address holds, and near the most that a path may have.
fn long_paths(sample: &Sample, specs: &Path) -> Result<Option<&'static str>> {
    let depth = if cfg!(target_os = "linux") { 14 } else { 2 };
    let folder = sample.beside(format!("{} é/", "long".repeat(60)).repeat(depth));
    fs::create_dir_all(&folder)?;
    fs::hard_link(specs, folder.join("specs"))?;
    let command = |program: &Path| {
        let mut command = sample.command(program);
        command.env("TMPDIR", &folder);
        command
    };
    works(&folder.join("specs"), &command)?;
    pins(command("misfire".as_ref()).arg("prove"), 2)?;
    Ok(None)
}
