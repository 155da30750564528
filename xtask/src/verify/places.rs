//! The sample as another user, and in folders that are unusual.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::usage::{passes, pins};
use crate::sample::{Sample, TESTS};
use crate::task::{self, Result};

const NOBODY: u32 = 65534;

/// Returns a reason if the check cannot run on this machine.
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
    let specs = task::build_test(sample.command("cargo"), &[])?;
    for (name, place) in places {
        match place(sample, &specs).map_err(|error| format!("with {name}: {error}"))? {
            None => println!("ok: {name}"),
            Some(why) => println!("skipped: {name}, since {why}"),
        }
    }
    Ok(())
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
        return Ok(Some("all other checks already run without root"));
    }
    fs::set_permissions(sample.outside(""), fs::Permissions::from_mode(0o755))?;
    works(specs, &|program| {
        let mut command = sample.command(program);
        command.uid(NOBODY).gid(NOBODY).env("TMPDIR", "/tmp");
        command
    })?;
    Ok(None)
}

/// The mount is private to each command, and ends with it.
fn noexec(sample: &Sample, specs: &Path) -> Result<Option<&'static str>> {
    let folder = sample.outside("noexec");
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
    const SKIP_REASON: Option<&str> =
        Some("/dev/shm is not a separate file system that can store and run a build");
    let Ok(other) = tempfile::tempdir_in("/dev/shm") else {
        return Ok(SKIP_REASON);
    };
    let target = other.path().join("target");
    let probe = other.path().join("misfire");
    let mut copy = Command::new("cp");
    copy.arg("-a")
        .arg(sample.dir().join("target"))
        .arg(sample.outside("installed/bin/misfire"));
    if other.path().metadata()?.dev() == sample.dir().metadata()?.dev()
        || task::output(copy.arg(other.path())).is_err()
        || task::output(Command::new(probe).arg("--version")).is_err()
    {
        return Ok(SKIP_REASON);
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

/// Much longer than a socket address may be, and close to the limit for a path.
fn long_paths(sample: &Sample, specs: &Path) -> Result<Option<&'static str>> {
    let depth = if cfg!(target_os = "linux") { 14 } else { 2 };
    let folder = sample.outside(format!("{} é/", "long".repeat(60)).repeat(depth));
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
