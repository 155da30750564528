//! Situations that could give a `guard!` a wrong verdict.

use crate::support::{Project, Ran, sees_rest};

/// A crate whose tests can take numbered turns from counters outside the project.
fn with_counters(lib: &str) -> Project {
    let project = Project::guarded("");
    let folder = project.outside("");
    let counter = format!(
        "pub const OUTSIDE: &str = {folder:?};
        pub fn turn(counter: &str) -> usize {{
            (0..).find(|n| std::fs::create_dir(format!(\"{{OUTSIDE}}/{{counter}}-{{n}}\")).is_ok()).unwrap()
        }}\n"
    );
    project.write(
        "src/lib.rs",
        format!("use misfire_points::guard;\n{counter}{lib}"),
    );
    project
}

#[test]
fn a_flaky_test_is_no_evidence() {
    let project = with_counters(
        r#"
        #[test] fn unrelated() { let held = guard!("untested"); assert!(turn("a") % 3 != 1 && held); }
        #[test] fn steady() { guard!("untested"); }
        #[test] fn flaky_and_alone() { assert!(guard!("alone") && turn("b") != 4); }
        #[test] fn sometimes_notices() { assert!(guard!("racy") || turn("c") % 2 == 0); }
        #[test] fn fails_before_its_guard() { assert!(turn("d") != 0); guard!("late"); }
        "#,
    );
    let ran = project.prove(&["--runs", "6"]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "alone inconclusive",
            "late inconclusive",
            "racy flaky",
            "untested unpinned"
        ]
    );
    assert_eq!(
        ran.verdicts("tests"),
        [
            "fails_before_its_guard flaky",
            "flaky_and_alone flaky",
            "sometimes_notices flaky",
            "steady cannot-fail",
            "unrelated flaky"
        ]
    );
    assert_eq!(ran.guard("racy")["tests"][0]["rate"]["observed"], 0.5);
}

#[test]
fn a_failure_that_the_revert_did_not_cause_pins_nothing() {
    let project = with_counters(
        r#"
        #[test] fn poisoned() {
            let mess = format!("{OUTSIDE}/mess");
            if !guard!("a-tidy") { std::fs::write(&mess, "").unwrap(); }
            guard!("b-innocent");
            assert!(std::fs::metadata(mess).is_err());
        }
        #[test] fn never_asks() {
            assert!(std::env::var("MISFIRE_REVERT").is_err());
            guard!("unasked");
        }
        #[test] fn owns_a_temporary_name() {
            guard!("also-innocent");
            std::fs::create_dir(std::env::temp_dir().join("fixed")).unwrap();
        }
        "#,
    );
    let ran = project.prove(&["--runs", "5"]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "a-tidy inconclusive",
            "also-innocent unpinned",
            "b-innocent inconclusive",
            "unasked inconclusive"
        ]
    );
}

#[test]
fn a_file_that_another_tests_revert_leaves_pins_nothing_in_a_single_run() {
    // With enough other guards, their runs overlap and their controls share one process.
    let others =
        (0..9).map(|n| format!("#[test] fn other_{n}() {{ assert!(guard!(\"other-{n}\")) }}"));
    let project = with_counters(&format!(
        r#"{}
        fn shared() -> std::path::PathBuf {{ format!("{{OUTSIDE}}/shared").into() }}
        #[test] fn before() {{ guard!("nothing-before"); assert!(!shared().exists()) }}
        #[test] fn cleans_up() {{ if !guard!("cleanup") {{ std::fs::write(shared(), "").unwrap() }} }}
        #[test] fn later() {{ guard!("nothing-later"); assert!(!shared().exists()) }}"#,
        others.collect::<String>()
    ));
    let few = ["--guard", "cleanup,nothing-before,nothing-later"];
    for (selection, others) in [(&few[..], 0), (&[], 9)] {
        let _ = std::fs::remove_file(project.outside("shared"));
        let ran = project
            .prove(&[&["--runs", "1"], selection].concat())
            .exits(1);
        let mut pinned = ran.verdicts("guards");
        pinned.retain(|line| line.ends_with(" pinned"));
        assert_eq!(
            pinned,
            Vec::from_iter((0..others).map(|n| format!("other-{n} pinned"))),
            "{ran}"
        );
    }
}

#[test]
fn a_shared_file_that_is_gone_before_the_controls_pins_nothing() {
    // In its first reverted run, `reads` waits for the file of `writes`, so the two always conflict.
    let others =
        (0..9).map(|n| format!("#[test] fn other_{n}() {{ assert!(guard!(\"other-{n}\")) }}\n"));
    let project = with_counters("");
    project.write("data/deep/keep", "").write(
        "tests/shared.rs",
        format!(
            r#"use {{misfire_points::guard, sample::*, std::fs}};
        {}
        fn shared() -> String {{
            std::env::var("SHARED").unwrap().replace("TARGET_TMPDIR", env!("CARGO_TARGET_TMPDIR"))
        }}
        fn is_first(name: &str) -> bool {{ turn(&format!("{{name}}-{{}}", shared().replace('/', "-"))) == 0 }}
        #[test] fn reads() {{
            if !guard!("nothing") && is_first("reads") {{
                while fs::metadata(shared()).is_err() {{ std::thread::yield_now() }}
            }}
            assert!(fs::remove_file(shared()).is_err());
        }}
        #[test] fn writes() {{ if !guard!("cleanup") {{ fs::write(shared(), "").unwrap() }} }}"#,
            others.collect::<String>()
        ),
    );
    let temporary = project.outside("tmp").display().to_string();
    for (folder, logged) in [
        ("data/deep", "data/deep"),
        ("TARGET_TMPDIR", "target/tmp"),
        (&temporary, &temporary),
    ] {
        let args = ["prove", "--runs=1", "--jobs=2", "--json", "--verbose"];
        let mut prove = project.misfire_command(&args);
        let ran = Ran::of(prove.env("SHARED", format!("{folder}/shared"))).exits(1);
        assert_eq!(ran.guard("nothing")["verdict"], "unpinned", "{ran}");
        assert_eq!(ran.guard("other-0")["verdict"], "pinned", "{ran}");
        // Other programs also change /tmp, which would hide a folder that is not watched.
        ran.says(&format!("{logged}\")"));
    }
}

#[test]
fn a_file_that_a_later_revert_removes_pins_nothing() {
    let project = with_counters(
        r#"#[test] fn t() {
            let mess = format!("{OUTSIDE}/mess");
            let [tidy, _, keep] = [guard!("a-tidy"), guard!("b-innocent"), guard!("c-keep")];
            if !keep { let _ = std::fs::remove_file(&mess); }
            if !tidy { return std::fs::write(&mess, "").unwrap(); }
            assert!(std::fs::metadata(mess).is_err());
        }"#,
    );
    let ran = project
        .prove(&[])
        .exits(1)
        .says("just after the runs without a-tidy");
    assert_eq!(ran.guard("b-innocent")["verdict"], "inconclusive");
}

#[test]
fn no_run_leaves_a_record_for_the_next_to_replay() {
    // As proptest and the snapshot crates do, unless told not to.
    let project = with_counters(
        r#"#[test] fn t() {
            assert!(std::env::var("UPDATE_EXPECT").is_err() && std::env::var("INSTA_UPDATE").unwrap() == "no");
            let seed = format!("{OUTSIDE}/seed");
            if guard!("g") || (turn("run") > 0 && std::fs::metadata(&seed).is_err()) { return; }
            if std::env::var("PROPTEST_DISABLE_FAILURE_PERSISTENCE").is_err() { std::fs::write(seed, "").unwrap(); }
            panic!();
        }"#,
    );
    let mut command = project.misfire_command(&["prove", "--json", "--runs", "3"]);
    let ran = Ran::of(
        command
            .env("UPDATE_EXPECT", "1")
            .env("INSTA_UPDATE", "always"),
    );
    assert_eq!(ran.verdicts("guards"), ["g flaky"]);
}

#[test]
fn a_run_in_which_no_test_ended_is_never_a_pass() {
    let project = Project::guarded(
        r#"#[test] fn leaves_early() { if !misfire_points::guard!("g") { std::process::exit(0) } }"#,
    );
    assert_eq!(
        project.prove(&[]).exits(1).verdicts("guards"),
        ["g inconclusive"]
    );
    project
        .prove(&["--exact", "leaves_erly"])
        .exits(3)
        .says("no test is selected");
}

#[test]
fn a_hang_pins_and_only_a_seen_deadlock_is_called_one() {
    let project = Project::guarded(
        r#"use misfire_points::guard;
        use std::{sync::mpsc, thread, time::Duration};
        #[test] fn blocks() { let (_keep, never) = mpsc::channel::<()>(); if !guard!("deadlock") { never.recv().unwrap() } }
        #[test] fn polls() { while !guard!("timer") { thread::sleep(Duration::from_secs(1)) } }
        #[test] fn is_slow() { if !guard!("slow") { thread::sleep(Duration::from_millis(700)); panic!("late") } }
        "#,
    );
    let failure = |guard: &str, timeout: &str| {
        let ran = project
            .prove(&["--guard", guard, "--timeout", timeout, "--runs", "4"])
            .exits(0);
        let test = &ran.guard(guard)["tests"][0];
        assert_eq!(test["failed"], 4);
        (
            test["how"].as_str().unwrap().to_owned(),
            test["failure"]["deadlock"] == true,
        )
    };
    if sees_rest() {
        assert_eq!(failure("deadlock", "10m"), ("hang".into(), true));
    }
    assert_eq!(failure("timer", "3s"), ("hang".into(), false));
    assert_eq!(failure("slow", "10m"), ("assertion".into(), false));
}

#[test]
fn repeats_that_only_wait_do_so_together() {
    // After the first, a reverted run passes only once 12 are under way together.
    let project = with_counters(
        r#"#[test] fn waits() {
            if guard!("g") { return; }
            if turn("run") == 0 { std::thread::sleep(std::time::Duration::from_secs(2)); panic!() }
            while std::fs::metadata(format!("{OUTSIDE}/run-12")).is_err() {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        }"#,
    );
    let test = project
        .prove(&["--runs", "13", "--timeout", "60s"])
        .guard("g")["tests"][0]
        .clone();
    assert_eq!(
        (&test["runs"], &test["failed"]),
        (&13.into(), &1.into()),
        "{test}"
    );
}

#[test]
fn a_deadlock_that_also_shows_intact_is_checked() {
    // Nothing in the kernel's tables shows that a signal is on its way from outside.
    let project = with_counters(
        r#"extern "C" { fn alarm(seconds: u32) -> u32; }
        #[test] fn waits_for_an_alarm() {
            if std::env::var("WAITER").is_ok() { unsafe { alarm(1) }; loop { std::thread::park() } }
            guard!("untested");
            let mut waiter = std::process::Command::new(std::env::current_exe().unwrap());
            waiter.args(["--exact", "waits_for_an_alarm", "--test-threads=1"]).env("WAITER", "").output().unwrap();
        }
        #[test] fn deadlocks_once() { assert!(guard!("racy")); if turn("once") == 0 { loop { std::thread::park() } } }
        "#,
    );
    let ran = project.prove(&["--runs", "1", "waits"]).exits(1);
    assert_eq!(ran.guard("untested")["verdict"], "unpinned");
    if sees_rest() {
        assert_eq!(
            project.prove(&["once"]).exits(1).verdicts("tests"),
            ["deadlocks_once flaky"]
        );
    }
}

#[test]
fn code_for_another_platform_is_unreached_and_flags_stay() {
    let project = Project::guarded(
        r#"#![deny(warnings)]
        #[cfg(windows)] mod windows;
        #[test] fn flags() { assert!(cfg!(from_config) && misfire_points::guard!("here")); }"#,
    );
    project.write(
        "src/windows.rs",
        r#"fn f() { if misfire_points::guard!("there") {} }"#,
    );
    project.write(
        ".cargo/config.toml",
        r#"build.rustflags = ["--cfg", "from_config", "--check-cfg", "cfg(from_config)"]"#,
    );
    let ran = project
        .prove(&[])
        .exits(1)
        .says("not compiled here: it is for another platform");
    assert_eq!(ran.verdicts("guards"), ["here pinned", "there unreached"]);
}

const PINS: &str = r#"#[test] fn t() { assert!(misfire_points::guard!("g")); }"#;
const MISSES: &str = r#"#[test] fn t() { let _ = (misfire_points::guard!("g")); }"#;

#[test]
fn copies_that_share_a_target_folder_are_judged_apart() {
    let (older, newer) = (Project::guarded(MISSES), Project::guarded(PINS));
    let prove = |project: &Project| {
        let mut command = project.misfire_command(&["prove", "--json", "--runs", "1"]);
        Ran::of(command.env("CARGO_TARGET_DIR", newer.outside("target"))).verdicts("guards")
    };
    assert_eq!(prove(&newer), ["g pinned"]);
    assert_eq!(prove(&older), ["g unpinned"]);
    assert_eq!(prove(&newer), ["g pinned"]);
}

#[test]
fn an_older_file_moved_into_place_is_built() {
    let project = Project::guarded(PINS);
    project.write("backup", MISSES);
    project.prove(&[]).exits(0);
    std::fs::rename(
        project.root().join("backup"),
        project.root().join("src/lib.rs"),
    )
    .unwrap();
    assert_eq!(project.prove(&[]).verdicts("guards"), ["g unpinned"]);
}

#[test]
fn a_binary_that_is_rebuilt_meanwhile_proves_nothing() {
    let project = with_counters(
        r#"#[test] fn t() {
            if guard!("g") { return; }
            let (exe, rebuilt) = (std::env::current_exe().unwrap(), format!("{OUTSIDE}/rebuilt"));
            std::fs::write(&rebuilt, std::fs::read(&exe).unwrap()).unwrap();
            std::fs::rename(rebuilt, exe).unwrap();
            panic!();
        }"#,
    );
    project
        .prove(&["--runs", "1"])
        .exits(3)
        .says("was rebuilt while its tests ran");
}
