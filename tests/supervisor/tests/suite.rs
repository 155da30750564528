//! `Gauntlet` as a test harness. This program starts itself, as `cargo test` and nextest would.

use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use misfire::Gauntlet;

/// The driver's script. If this variable is set, the program runs as a `Gauntlet`.
const DRIVER: &str = "SUITE_DRIVER";
/// Fails `early-exit`, and passes `banner`.
const CARELESS: &str = r#""$0" </dev/null; true"#;
const POLICY: &str = "[gauntlet.skip]\ncrash = 'policy'\n\
                      [gauntlet.expect-fail]\nearly-exit = 'known'\nbad-utf8 = 'fixed since'\n";

/// Takes the folder of a project.
type Check = fn(&Path);

fn main() {
    if let Ok(script) = std::env::var(DRIVER) {
        let gauntlet = Gauntlet::new().scenarios("scenarios");
        let gauntlet = gauntlet.fails_without("banner", "no-such-guard");
        gauntlet.run_command(["sh", "-c", &script, "{}"]);
    }
    let checks: [(&str, Check); 5] = [
        ("lists_the_same_names_in_every_process", lists),
        ("a_failure_fails_the_process", fails),
        (
            "an_inconclusive_scenario_or_a_false_claim_fails",
            proves_nothing,
        ),
        ("follows_misfire_toml", follows_policy),
        ("a_wrong_file_fails_even_the_listing", refuses),
    ];
    let trials = checks.map(|(name, check)| {
        Trial::test(name, move || {
            let project = tempfile::tempdir()?;
            std::fs::create_dir(project.path().join("scenarios"))?;
            write(
                project.path(),
                "scenarios/b.toml",
                "plan = 'on start: exit 0'",
            );
            write(project.path(), "scenarios/a.toml", "plan = 'on line: hang'");
            check(project.path());
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn write(project: &Path, name: &str, text: &str) {
    std::fs::write(project.join(name), text).unwrap();
}

/// Checks the exit code and that the output contains `words`. Returns stdout.
#[track_caller]
fn run(project: &Path, driver: &str, args: &str, code: i32, words: &str) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.current_dir(project).env(DRIVER, driver);
    command.env_remove("MISFIRE_TRACE").args(args.split(' '));
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    let is_right = output.status.code() == Some(code) && (stdout.clone() + &stderr).contains(words);
    assert!(is_right, "{args}: {}\n{stdout}{stderr}", output.status);
    stdout
}

fn lists(project: &Path) {
    let end = "a: test\nb: test\nbanner::fails_without_no_such_guard: test\n";
    let list = || run(project, "touch ran", "--list --format terse", 0, end);
    assert_eq!(list(), list());
    assert!(list().starts_with("behaves: test\nlast-words: test\n"));
    assert!(!project.join("ran").exists());
}

fn fails(project: &Path) {
    run(project, CARELESS, "banner --exact", 0, "1 passed");
    let next_step = "run it again: misfire run --plan";
    run(project, CARELESS, "early-exit --exact", 101, next_step);
}

fn proves_nothing(project: &Path) {
    run(project, CARELESS, "a --exact", 101, "fault never happened");
    run(project, "true", "banner --exact", 101, "never started");
    run(project, CARELESS, "no_such_guard", 101, "was never reached");
}

fn follows_policy(project: &Path) {
    write(project, "misfire.toml", POLICY);
    let ignored = run(project, CARELESS, "--list --format terse --ignored", 0, "");
    assert_eq!(ignored, "crash: test\n");
    run(project, CARELESS, "crash --exact", 0, "1 ignored");
    run(
        project,
        CARELESS,
        "crash --exact --ignored",
        101,
        "exited 0",
    );
    run(project, CARELESS, "early-exit --exact", 0, "1 passed");
    run(project, CARELESS, "bad-utf8", 101, "was expected to fail");
}

fn refuses(project: &Path) {
    write(project, "scenarios/c.toml", "\nplan = 'on eof: flod'");
    run(project, CARELESS, "--list", 2, "scenarios/c.toml:2:17: ");
}
