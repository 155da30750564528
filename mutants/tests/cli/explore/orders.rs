//! The search for an order, and what keeps it from a false finding.

use misfire_macros::needs_rest;
use serde_json::json;

use super::{DONE, SOURCE, assert_complete_and_clean, explore, finding, programs};
use crate::support::Project;

#[needs_rest]
#[test]
fn a_late_read_is_one_finding_with_both_source_lines() {
    let project = programs();
    let found = finding(
        &project,
        explore(&project, &["--budget", "20"], "late_read", "bug"),
    );

    assert_eq!(found["order"], json!(["@read[child#1.stdout]"]));
    let event = |point: &str, comment: &str| {
        let line = SOURCE.lines().position(|it| it.ends_with(comment)).unwrap() + 1;
        json!({"point": point, "source": {"file": "programs.c", "lines": [line, line]}})
    };
    let wait = event("@wait[child#1] in main", "// the wait");
    let read = event("@read[child#1.stdout] in main", "// the read");
    assert_eq!(found["events"], json!([wait, read]));
    assert_complete_and_clean(explore(&project, &[], "late_read", "fix"));
}

#[needs_rest]
#[test]
fn a_race_of_three_calls_gets_every_delay_that_it_needs() {
    let project = programs();
    let found = finding(
        &project,
        explore(&project, &["--budget", "30"], "busy_file", "bug"),
    );

    // With fewer, it still fails on most runs.
    let order = found["order"].as_array().unwrap();
    assert!(order.len() >= 2, "{found}");
    assert_eq!(order.last().unwrap(), "@exec[true]", "{found}");
    let late = found["events"].as_array().unwrap().last().unwrap();
    assert_eq!(late["source"]["file"], "programs.c", "{found}");
    explore(&project, &["--budget", "30"], "busy_file", "fix").exits(0);
}

#[needs_rest]
#[test]
fn a_race_needs_no_two_calls_on_one_file_or_stream() {
    let project = programs();
    for (name, only, order) in [
        ("slow_start", "@exec", "@after-exec in programs#1"),
        ("early_ready", "@write", "@after-write#1 in fork#1"),
        ("listing", "@mkdir", "@mkdir[made]"),
    ] {
        let options = ["--clock", "virtual", "--only", only];
        let found = finding(&project, explore(&project, &options, name, "bug"));
        assert_eq!(found["order"], json!([order]));
        if name != "slow_start" {
            assert_complete_and_clean(explore(&project, &options, name, "fix"));
        }
    }
}

#[needs_rest]
#[test]
fn the_calls_of_a_launcher_are_tried_last() {
    let project = programs();
    let launcher = r#"for n in 1 2 3 4 5; do n=$(echo $n); done; exec "$@""#;
    let options = [
        "explore",
        "--verbose",
        "--budget",
        "12",
        "--plan",
        DONE,
        "--",
    ];
    let command = [
        "sh",
        "-c",
        launcher,
        "sh",
        "./programs",
        "late_read",
        "fix",
        "{}",
    ];
    let ran = project.misfire(&[&options[..], &command].concat());
    let ran = ran.exits(0).says("only the launcher");
    let early = ran
        .stderr
        .lines()
        .filter(|it| it.contains("attempt="))
        .take(6);
    assert!(early.clone().any(|it| it.contains("last @")), "{ran}");
    assert!(!early.clone().any(|it| it.contains("fork#")), "{ran}");
}

#[needs_rest]
#[test]
fn a_finding_shows_what_passing_runs_do_not_print() {
    let script = r#"echo warning >&2; echo 1 >"$TMPDIR/n" & sleep 0.001
        test -s "$TMPDIR/n" || { echo lost; failed=1; }; seq 20; exit ${failed:-0}"#;
    let options = [
        "explore", "--json", "--clock", "virtual", "--only", "@open[n]",
    ];
    let project = Project::empty();
    let ran = project.misfire(&[&options[..], &["--", "sh", "-c", script]].concat());
    assert_eq!(finding(&project, ran)["output"], "lost");
}

#[needs_rest]
#[test]
fn data_that_is_certainly_there_is_never_late() {
    let project = programs();
    for mode in ["bug", "fix"] {
        let options = ["--only", "@read[child.stdout]"];
        let ran = explore(&project, &options, "drains_after_hang_up", mode);
        ran.exits(0).says("which no delay causes");
        let run = |name| {
            let late = ["run", "--plan", super::DONE, "--last", options[1]];
            project.misfire(&[&late[..], &["--", "./programs", name, mode, "{}"]].concat())
        };
        run("drains_after_hang_up").says("cannot really happen");
        for name in ["drains_after_wait", "epolls_after_wait"] {
            explore(&project, &options, name, mode).exits(0);
            run(name).exits(0).says("held at @read");
        }
    }
}

#[needs_rest]
#[test]
fn a_delay_makes_a_timeout_expire_only_on_request() {
    let project = programs();
    let only = ["--only", "@write"];
    let ran = explore(&project, &only, "short_timeout", "bug");
    assert_eq!(ran.list("findings"), [""; 0], "{ran}");

    let options = [&only[..], &["--horizon", "1s"]].concat();
    finding(
        &project,
        explore(&project, &options, "short_timeout", "bug"),
    );
}

#[needs_rest]
#[test]
fn a_hold_that_a_spinning_thread_prolongs_is_no_finding() {
    let (project, options) = (programs(), ["--only=@write", "--jobs=1", "--budget=6"]);
    for (mode, timeout, says) in [
        ("bug", "2s", "a thread spins"),
        ("fix", "1m", "a timeout to expire"),
    ] {
        let options = [&options[..], &["--timeout", timeout]].concat();
        explore(&project, &options, "spin", mode)
            .exits(0)
            .says(says);
    }
}

#[needs_rest]
#[test]
fn a_failure_that_depends_on_the_seed_is_found_from_any_first_seed() {
    let project = programs();
    let code = |seed: &str| {
        let run = ["run", "--seed", seed, "--", "./programs", "unlucky_seed"];
        project.misfire(&run).code
    };
    for wanted in [0, 1] {
        let mut seeds = (1..).map(|seed: u32| seed.to_string());
        let seed = seeds.find(|seed| code(seed) == Some(wanted)).unwrap();
        let ran = explore(&project, &["--seed", &seed], "unlucky_seed", "bug");
        let undisturbed = ran.json()["tests"][0]["undisturbed"].take();

        assert_eq!(finding(&project, ran)["order"], json!([]));
        assert_eq!(undisturbed["rate"].is_object(), wanted == 1);
    }
}

#[needs_rest]
#[test]
fn only_except_and_the_budget_limit_the_search() {
    let project = programs();
    let ran = explore(&project, &["--budget", "4"], "late_read", "fix").exits(0);
    assert_eq!(
        [&ran.json()["runs"], &ran.json()["complete"]],
        [&json!(4), &json!(false)]
    );

    for filter in [["--only", "@exit"], ["--except", "@read"]] {
        let options = [&filter[..], &["--verbose", "--budget", "12"]].concat();
        let ran = explore(&project, &options, "late_read", "fix").exits(0);
        assert!(
            ran.stderr.contains("last @exit") && !ran.stderr.contains("read["),
            "{ran}"
        );
    }
}

#[needs_rest]
#[test]
fn a_sleep_is_outlasted_only_within_the_horizon() {
    let script = r#"echo 1 >"$TMPDIR/n" & sleep 100; test -s "$TMPDIR/n""#;
    let project = Project::empty();
    let explore = |options: &[&str]| {
        let start = ["explore", "--json", "--clock", "virtual", "--budget", "4"];
        project.misfire(&[&start, options, &["--", "sh", "-c", script]].concat())
    };
    explore(&["--only", "@open[n]"]).exits(0);
    explore(&["--only", "@open[m]"])
        .exits(0)
        .says("`@open[m]` of --only never came");
    finding(
        &project,
        explore(&["--only", "@open[n]", "--horizon", "200s"]),
    );
}

#[needs_rest]
#[test]
fn a_command_that_never_passes_cannot_be_judged() {
    let project = Project::empty();
    let ran = project.misfire(&["explore", "--", "sh", "-c", "echo broken >&2; exit 4"]);
    ran.exits(3).says("exits with code 4").says("broken");
    assert!(project.temporary_files().is_empty());
}

#[needs_rest]
#[test]
fn a_failure_that_no_delay_causes_is_no_finding() {
    let explore = |condition: &str| {
        let script = format!("read n <n; echo $((n + 1)) >n; /bin/true; [ {condition} ]");
        let project = Project::empty();
        project.write("n", "0\n");
        let ran = project.misfire(&[
            "explore", "--json", "--budget", "8", "--", "sh", "-c", &script,
        ]);
        assert_eq!(ran.list("findings"), [""; 0], "{ran}");
        ran
    };
    explore("$((n % 2)) = 0")
        .exits(3)
        .says("nothing made that certain");
    // The first runs pass, and then one that has only another seed fails.
    let script = "read n <n; echo $((n + 1)) >n; [ $n != 4 ]";
    let project = Project::empty();
    project.write("n", "0\n");
    let ran = project.misfire(&["explore", "--", "sh", "-c", script]);
    ran.exits(3).says("undisturbed, it failed 1 of");

    explore("$n -lt 4").exits(3).says("reset that with --setup");
}

#[needs_rest]
#[test]
fn a_failure_that_has_come_and_gone_needs_a_longer_streak() {
    // Run 4 is the first replay, and it passes. Delays then fail for 40 runs.
    let script = r#"read n <n; echo $((n + 1)) >n; echo 1 >"$TMPDIR/f" & sleep 0.001
        test -s "$TMPDIR/f" || [ $n = 4 ] || [ $n -gt 44 ]"#;
    let only = ["--only", "@open[f]", "--only", "@write[f]"];
    let options = ["explore", "--clock", "virtual", "--budget", "5"];
    let project = Project::empty();
    project.write("n", "0\n");
    let ran = project.misfire(&[&options[..], &only, &["--", "sh", "-c", script]].concat());
    ran.exits(0).says("nothing made that certain");
}

#[needs_rest]
#[test]
fn runs_that_share_a_file_do_not_overlap() {
    let script = "mkdir lock || exit 1; /bin/true; rmdir lock";
    let args = [
        "explore", "--jobs", "4", "--budget", "15", "--", "sh", "-c", script,
    ];
    Project::empty()
        .misfire(&args)
        .exits(0)
        .says("one at a time");
}

#[needs_rest]
#[test]
fn a_plain_test_of_a_cargo_package_gets_lines_for_a_spec() {
    let project = Project::cargo(
        r#"
        #[test]
        fn unrelated() {}

        #[test]
        fn takes_the_folder_first() {
            assert!(std::env::var("CARGO_PKG_NAME").is_ok());
            let lock = std::env::temp_dir().join(format!("lock-{}", std::process::id()));
            let is_made = std::sync::OnceLock::new();
            std::thread::scope(|scope| {
                // It gives up only after far more work than a busy machine lets it get ahead by.
                let second = scope.spawn(|| (0..10_000_000).any(|_| is_made.get().is_some()));
                is_made.set(std::fs::create_dir(&lock).unwrap()).unwrap();
                assert!(second.join().unwrap());
            });
        }"#,
    );
    let ran = project.misfire(&["explore", "--json", "--budget", "10", "folder"]);
    assert_eq!(ran.list("tests").len(), 1);

    let found = finding(&project, ran);
    assert_eq!(found["test"], "takes_the_folder_first");
    let spec = json!([
        "#[misfire::test(intercept)]",
        "stage.last(\"@mkdir[lock-*]\");"
    ]);
    assert_eq!(found["spec"], spec);
    let clean = project.misfire(&["explore", "--budget", "1", "unrelated"]);
    clean.exits(0).says("each test ran alone");
    let misspelt = project.misfire(&["explore", "unrelatde"]);
    misspelt.exits(2).says("did you mean \"unrelated\"");
}
