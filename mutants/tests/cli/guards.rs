//! `prove` on `guard!`: what it finds, what it runs, and what it says.

use serde_json::json;

use crate::support::Project;

#[test]
fn every_verdict_has_its_place_and_its_evidence() {
    let project = Project::guarded(
        r#"use misfire_points::guard;
pub fn clamp(mut n: i32) -> i32 {
    if guard!("no-negatives") {
        n = n.max(0);
    }
    if guard!("no-giants") { n.min(100) } else { n }
}
// guard!("in-a-comment")
pub fn unused() -> (bool, &'static str) { (guard!("uncalled"), "guard!(\"in-a-string\")") }
macro_rules! wrapped { ($name:literal) => { guard!($name) } }
pub fn twice() -> [bool; 3] { [guard!("shared"), wrapped!("from-a-macro"), other::again()] }
mod other;

#[test] fn negative() { assert_eq!(clamp(-1), 0, "went below zero"); }
#[test] fn small() { assert_eq!(clamp(5), 5); }
#[test] fn elsewhere() {}
#[test] fn both_sites() { let [a, b, c] = twice(); assert!((a || c) && b); }
"#,
    );
    project.write(
        "src/other.rs",
        r#"pub fn again() -> bool { misfire_points::guard!("shared") }"#,
    );
    project.write("src/stray.rs", r#"fn in_no_crate() { guard!("stray"); }"#);

    let ran = project.misfire(&["prove", "--json"]).exits(1);
    assert_eq!(
        ran.stderr, "",
        "there is no terminal, so there is no progress"
    );
    assert_eq!(
        ran.verdicts("guards"),
        [
            "from-a-macro pinned",
            "no-giants unpinned",
            "no-negatives pinned",
            "shared pinned",
            "uncalled unreached"
        ]
    );
    assert_eq!(
        ran.verdicts("tests"),
        [
            "both_sites can-fail",
            "negative can-fail",
            "small cannot-fail"
        ]
    );

    let guard = ran.guard("no-negatives");
    assert_eq!(
        json!([guard["source"], guard["file"], guard["lines"]]),
        json!(["code", "src/lib.rs", [3, 5]])
    );
    let test = &guard["tests"][0];
    let fields = ["name", "package", "target", "runs", "failed", "how"].map(|field| &test[field]);
    assert_eq!(
        json!(fields),
        json!(["negative", "sample", "sample", 20, 20, "assertion"])
    );
    assert!(
        test["failure"]["message"]
            .as_str()
            .unwrap()
            .contains("went below zero"),
        "{test}"
    );
    assert_eq!(ran.test("negative")["intact"]["runs"], 20);
    assert_eq!(
        ran.guard("shared")["other_sites"][0]["file"],
        "src/other.rs"
    );

    let mut by_hand = project.command("sh");
    by_hand
        .arg("-c")
        .arg(test["failure"]["rerun"].as_str().unwrap());
    crate::support::Ran::of(&mut by_hand)
        .exits(101)
        .says("went below zero");

    let table = project
        .misfire(&[
            "prove",
            "--runs",
            "2",
            "--guard",
            "no-negatives,no-giants,uncalled",
        ])
        .exits(1);
    assert_eq!(
        table.stdout,
        r#"guard         verdict    test      fails intact  fails reverted  how
no-negatives  pinned     negative  0/2           2/2             assertion
                         small     0/2           0/2
no-giants     unpinned   negative  0/2           0/2
                         small     0/2           0/2
uncalled      unreached

test   verdict
small  cannot-fail

no-giants is unpinned
  at src/lib.rs:6
  2 tests ran with it reverted, and no reliable test failed
    @@ -6,1 +6,1 @@
    -    if guard!("no-giants") { n.min(100) } else { n }
    +    if false { n.min(100) } else { n }

uncalled is unreached
  at src/lib.rs:9
  it is compiled, but no selected test runs it
    @@ -9,1 +9,1 @@
    -pub fn unused() -> (bool, &'static str) { (guard!("uncalled"), "guard!(\"in-a-string\")") }
    +pub fn unused() -> (bool, &'static str) { (false, "guard!(\"in-a-string\")") }

1 of 3 guards pinned, 2 runs each: 2 findings
"#
    );

    project.prove(&["--guard", "no-negatives"]).exits(0);
    project
        .prove(&["--guard", "no-negative"])
        .exits(2)
        .says("did you mean \"no-negatives\"?");
    let mut reverted_in_the_shell = project.misfire_command(&["prove", "--guard", "no-negatives"]);
    crate::support::Ran::of(reverted_in_the_shell.env("MISFIRE_REVERT", "no-negatives")).exits(0);
}

#[test]
fn every_kind_of_test_can_pin() {
    let project = Project::guarded(
        r#"use misfire_points::guard;
#[test] #[should_panic(expected = "refused")] fn refuses() { if guard!("should-panic") { panic!("refused") } }
#[test] #[ignore] fn slow() { assert!(guard!("ignored")); }
#[test] fn returns() -> Result<(), String> { if guard!("result") { Ok(()) } else { Err("bad".into()) } }
#[test] fn aborts() { if !guard!("crash") { std::process::abort() } }
#[test] fn fails_without_a_spec() { assert!(guard!("named-like-a-claim")); }
#[test] fn grows() {
    let mut held = Vec::new();
    while !guard!("memory") && held.len() < 4096 { held.push(vec![1u8; 1 << 20]); }
}
"#,
    );
    project.append("Cargo.toml", "[[test]]\nname = \"plain\"\nharness = false\n[[test]]\nname = \"mimic\"\nharness = false\n");
    project.write(
        "tests/plain.rs",
        r#"fn main() { assert!(misfire_points::guard!("no-harness")); }"#,
    );
    project.write(
        "tests/mimic.rs",
        r#"fn main() {
            let has = |word| std::env::args().any(|arg| arg == word);
            if has("--list") { return if !has("--ignored") { println!("case one: test") }; }
            assert!(has("case one") && misfire_points::guard!("own-harness"));
            assert!(!has("--test-threads=1"), "an unknown flag");
        }"#,
    );
    project.write(
        "src/main.rs",
        r#"fn main() { print!("{}", misfire_points::guard!("in-a-child")); }"#,
    );
    project.write(
        "tests/child.rs",
        r#"#[test] fn child() {
            assert_eq!(std::process::Command::new(env!("CARGO_BIN_EXE_sample")).output().unwrap().stdout, b"true");
        }"#,
    );

    let ran = project
        .prove(&["--runs", "1", "--memory", "128MiB"])
        .exits(1);
    let pinned_by = |guard: &str| {
        let guard = ran.guard(guard);
        assert_eq!(guard["verdict"], "pinned", "{guard}");
        let test = &guard["tests"][0];
        ["target", "name", "how"]
            .map(|field| test[field].as_str().unwrap())
            .join(" ")
    };
    assert_eq!(pinned_by("should-panic"), "sample refuses assertion");
    assert_eq!(pinned_by("result"), "sample returns assertion");
    assert_eq!(pinned_by("crash"), "sample aborts crash");
    assert_eq!(
        pinned_by("named-like-a-claim"),
        "sample fails_without_a_spec assertion"
    );
    assert_eq!(pinned_by("no-harness"), "plain plain assertion");
    assert_eq!(pinned_by("own-harness"), "mimic case one assertion");
    assert_eq!(pinned_by("in-a-child"), "child child assertion");
    if crate::support::sees_rest() {
        assert_eq!(pinned_by("memory"), "sample grows crash");
        assert_eq!(
            ran.guard("memory")["tests"][0]["failure"]["memory_cap"],
            true
        );
    }
    assert_eq!(ran.guard("ignored")["verdict"], "unreached");
    ran.says("--include-ignored would add 1 test");
    project
        .prove(&["--include-ignored", "--guard", "ignored"])
        .exits(0);
}

#[test]
fn a_test_sees_what_cargo_test_would_show_it() {
    let project = Project::empty();
    project.seed_points(&project.root().join("target"));
    let dependency = Project::points_dependency();
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = [\"member\"]\nresolver = \"2\"\n",
    );
    project.write(
        "member/Cargo.toml",
        Project::manifest(
            "member",
            &format!("authors = [\"A\", \"B\"]\ndescription = \"é\"\n{dependency}"),
        ),
    );
    project.write(
        "member/build.rs",
        r#"fn main() { println!("cargo:rustc-env=SEEN_SCRIPT=yes"); }"#,
    );
    project.write("member/src/main.rs", "fn main() {}");
    project.write(".cargo/config.toml", "[env]\nSEEN_DATA = { value = \"data\", relative = true }\nSEEN_SHELL = \"config\"\n[target.'cfg(unix)']\nrunner = \"env SEEN_RUNNER=yes\"\n");
    project.write(
        "member/tests/sees.rs",
        r#"#[test] fn sees() {
            let wanted = |name: &str| ["CARGO_PKG", "CARGO_MANIFEST", "CARGO_BIN", "OUT_DIR", "SEEN"].iter().any(|it| name.starts_with(it));
            let mut seen: Vec<_> = std::env::vars().filter(|(name, _)| wanted(name)).map(|(name, value)| format!("{name}={value}")).collect();
            seen.sort();
            seen.push(format!("{:?} {}", std::env::current_dir(), std::env::var("CARGO").is_ok()));
            std::fs::write(std::env::var("RECORD").unwrap(), seen.join("\n")).unwrap();
            assert!(misfire_points::guard!("g"));
        }"#,
    );
    let seen_by = |mut command: std::process::Command| {
        let record = project.outside("seen");
        command
            .env("RECORD", &record)
            .env("SEEN_SHELL", "shell")
            .env_remove("CARGO_TARGET_DIR");
        crate::support::Ran::of(&mut command).exits(0);
        std::fs::read_to_string(record).unwrap()
    };
    let mut cargo = project.command("cargo");
    cargo.arg("test");
    let (by_cargo, by_misfire) = (
        seen_by(cargo),
        seen_by(project.misfire_command(&["prove", "--runs", "1"])),
    );
    // Older cargos do not name the package's programs at run time.
    let comparable =
        |line: &&str| by_cargo.contains("CARGO_BIN_EXE") || !line.starts_with("CARGO_BIN_EXE");
    assert_eq!(
        by_misfire.lines().filter(comparable).collect::<Vec<_>>(),
        by_cargo.lines().collect::<Vec<_>>()
    );
    assert!(by_misfire.contains("SEEN_RUNNER=yes"));
}

#[test]
fn packages_targets_features_and_tests_are_chosen_as_for_cargo() {
    let project = Project::named("a folder é");
    project.seed_points(&project.outside("target"));
    let dependency = Project::points_dependency();
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = [\"app\", \"base\"]\nresolver = \"2\"\n",
    );
    project.write("base/Cargo.toml", Project::manifest("base", &dependency));
    project.write(
        "base/src/lib.rs",
        r#"pub fn used() -> bool { misfire_points::guard!("base-used") }
        pub fn own() -> bool { misfire_points::guard!("base-own") }
        #[test] fn same_name() { assert!(own()); }"#,
    );
    project.write(
        "app/Cargo.toml",
        Project::manifest(
            "app",
            &format!(
                "{dependency}[dependencies.base]\npath = \"../base\"\n[features]\nextra = []\n"
            ),
        ),
    );
    project.write(
        "app/src/lib.rs",
        r#"#[test] fn same_name() { assert!(misfire_points::guard!("app")); }
        #[cfg(feature = "extra")] #[test] fn extra() { assert!(misfire_points::guard!("extra")); }"#,
    );
    project.write(
        "app/tests/outer.rs",
        "#[test] fn outer() { assert!(base::used()); }",
    );
    let guards = |args: &[&str]| {
        project
            .prove(&[&["--runs", "1"], args].concat())
            .verdicts("guards")
            .join(", ")
    };

    assert_eq!(
        guards(&[]),
        "app pinned, base-own pinned, base-used pinned, extra unreached"
    );
    assert_eq!(
        guards(&["-p", "base"]),
        "base-own pinned, base-used unreached"
    );
    assert_eq!(
        guards(&["--workspace", "--exclude", "a*"]),
        "base-own pinned, base-used unreached"
    );
    assert_eq!(
        guards(&["--manifest-path", "base/Cargo.toml"]),
        "base-own pinned, base-used unreached"
    );
    assert_eq!(
        guards(&["-p", "app", "-F", "extra"]),
        "app pinned, base-used pinned, extra pinned"
    );
    assert_eq!(
        guards(&["-p", "app", "--test", "outer"]),
        "app unreached, base-used pinned, extra unreached"
    );
    assert_eq!(
        guards(&["same", "--skip", "outer"]),
        "app pinned, base-own pinned, base-used unreached, extra unreached"
    );
    project
        .misfire(&["prove", "--runs", "1"])
        .says("same_name (base base)");

    project
        .prove(&["-p", "bsae"])
        .exits(2)
        .says("did you mean \"base\"?");
    project
        .prove(&["--test", "missing"])
        .exits(2)
        .says("no test target named");
    project
        .prove(&["-p", "app", "--features", "missing"])
        .exits(2)
        .says("missing");
}

#[test]
fn what_cannot_be_judged_is_exit_code_3() {
    Project::cargo("#[test] fn fine() {}")
        .prove(&[])
        .exits(3)
        .says("nothing to judge");

    let project = Project::guarded("pub fn f() -> bool { misfire_points::guard!(\"g\") + }");
    let ran = project
        .prove(&[])
        .exits(3)
        .says("does not build")
        .says("src/lib.rs:1");
    assert_eq!(
        ran.json()["error"]["cause"],
        "the code does not build with nothing reverted"
    );

    let lib = r#"#[test] fn good() { assert!(misfire_points::guard!("g")); }
        #[test] fn bad() { misfire_points::guard!("h"); panic!("\x1b[2Jalways"); }"#;
    project.write("src/lib.rs", lib);
    let ran = project.prove(&[]).exits(3);
    assert_eq!(ran.verdicts("guards"), ["g pinned", "h inconclusive"]);
    assert_eq!(ran.verdicts("tests"), ["bad broken", "good can-fail"]);
    project
        .misfire(&["prove", "--guard", "g"])
        .exits(3)
        .says("bad is broken")
        .says(r"\u{1b}[2Jalways");
}

#[test]
fn guards_that_are_not_armed_say_how_to_arm_them() {
    let project = Project::guarded(r#"#[test] fn t() { assert!(misfire_points::guard!("g")); }"#);
    project.append(
        "Cargo.toml",
        "[profile.dev.package.sample]\ndebug-assertions = false\n",
    );
    project.prove(&[]).exits(1).says("arm-release");
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml").replace("\"armed\"", ""),
    );
    project
        .prove(&[])
        .exits(1)
        .says("add misfire to [dev-dependencies]");
}

#[test]
fn a_command_can_be_the_test() {
    let project =
        Project::guarded(r#"pub fn unused() -> bool { misfire_points::guard!("unused") }"#);
    project.write(
        "src/main.rs",
        r#"fn main() { use misfire_points::guard; print!("{} {}", guard!("checked"), guard!("unchecked")); }"#,
    );
    let build = ["build", "--features", "misfire-points/armed"];
    crate::support::Ran::of(project.command("cargo").args(build)).exits(0);
    let script = r#""$CARGO_TARGET_DIR"/debug/sample | grep ^true"#;
    let ran = project.prove(&["--", "sh", "-c", script]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        ["checked pinned", "unchecked unpinned", "unused unreached"]
    );
}

#[test]
fn a_test_that_links_the_standard_library_dynamically_finds_it() {
    let project = Project::guarded(r#"#[test] fn t() { assert!(misfire_points::guard!("g")); }"#);
    project.append("Cargo.toml", "[lib]\nproc-macro = true\n");
    project.prove(&[]).exits(0);
}
