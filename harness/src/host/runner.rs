//! Finds cargo's `runner`, such as valgrind, so that a spec's body runs under it too.
//!
//! cargo and nextest do not tell a test about it. One that is set in a file shows only in the
//! command lines of this process and its ancestors. If it has replaced itself with the test binary,
//! the body inherits whatever it changed.

use std::env::consts::{ARCH, OS};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use misfire_engine::env;

/// The process names of the tools that apply a runner.
const TOOLS: [&str; 2] = ["cargo", "cargo-nextest"];
const MAX_DEPTH: usize = 4;

/// The runner's program and arguments, or nothing.
pub(super) static RUNNER: LazyLock<Vec<OsString>> = LazyLock::new(|| {
    if env::text(env::RUNNER).is_some_and(|value| value == "off") {
        return Vec::new();
    }
    let own = || words_before_test(std::process::id());
    let words = from_variable().or_else(from_ancestors).or_else(own);
    // valgrind cannot run inside itself.
    let follows_children = |words: &Vec<OsString>| {
        let options = env::text("VALGRIND_OPTS").unwrap_or_default();
        let mut all = words
            .iter()
            .map(|word| word.to_string_lossy())
            .chain([options.into()]);
        all.any(|word| word.contains("--trace-children=yes"))
    };
    words
        .filter(|words| !follows_children(words))
        .unwrap_or_default()
});

/// `CARGO_TARGET_<TRIPLE>_RUNNER`, if cargo or a tool like it started this process.
fn from_variable() -> Option<Vec<OsString>> {
    std::env::var_os("CARGO_MANIFEST_DIR")?;
    let system = match OS {
        "linux" if cfg!(target_env = "musl") => "UNKNOWN_LINUX_MUSL",
        "linux" => "UNKNOWN_LINUX_GNU",
        "macos" => "APPLE_DARWIN",
        _ => return None,
    };
    let text = env::text(&format!(
        "CARGO_TARGET_{}_{system}_RUNNER",
        ARCH.to_uppercase()
    ))?;
    let words = Vec::from_iter(text.split_whitespace().map(OsString::from));
    // A relative path starts at cargo's working directory, which is not that of a test.
    let program = Path::new(words.first()?);
    (program.components().count() == 1 || program.is_file()).then_some(words)
}

/// The command that cargo or nextest started, if this process descends from it.
fn from_ancestors() -> Option<Vec<OsString>> {
    let mut pid = std::process::id();
    for _ in 0..MAX_DEPTH {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let parent = status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim();
        let name = std::fs::read_to_string(format!("/proc/{parent}/comm")).ok()?;
        if TOOLS.contains(&name.trim_end()) {
            return words_before_test(pid);
        }
        pid = parent.parse().ok()?;
    }
    None
}

/// If a process's command line ends with that of this test, what comes before.
fn words_before_test(pid: u32) -> Option<Vec<OsString>> {
    // valgrind and qemu hide themselves from `/proc/PID/cmdline`, but not from this one.
    let line = std::fs::read(format!("/proc/{pid}/task/{pid}/cmdline")).ok()?;
    let words = line.strip_suffix(&[0])?.split(|&byte| byte == 0);
    let words = Vec::from_iter(words.map(|word| OsStr::from_bytes(word).to_owned()));
    let own = Vec::from_iter(std::env::args_os());
    let before = words.strip_suffix(&own[..])?;
    // The kernel starts an emulator for the body too, and passes it the program twice.
    (!before.is_empty() && before.last() != own.first()).then(|| before.to_vec())
}
