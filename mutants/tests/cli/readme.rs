//! The README and the pages about specs, followed block by block in a crate outside the checkout.

use std::path::Path;

use crate::support::{Project, Ran, sees_rest};

const GIT_URL: &str = r#"git = "file:///path/to/misfire""#;

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let page = std::fs::read_to_string(Project::checkout().join(page)).unwrap();
    let block = |block: &str| {
        let (language, text) = block.split_once('\n').unwrap();
        (language.to_owned(), text.to_owned())
    };
    page.split("```").skip(1).step_by(2).map(block).collect()
}

/// The README's dependencies, by path.
fn manifest() -> String {
    let mut blocks = blocks("README.md").into_iter();
    let (_, dependencies) = blocks.find(|(language, _)| language == "toml").unwrap();
    let path = |folder| format!("path = {:?}", Project::checkout().join(folder));
    let dependencies = dependencies
        .replacen(GIT_URL, &path("harness/points"), 1)
        .replacen(GIT_URL, &path("harness"), 1);
    Project::manifest("sample", &dependencies)
}

fn shell(project: &Project, line: &str) -> Ran {
    let tools = Path::new(env!("CARGO_BIN_EXE_cargo-misfire"))
        .parent()
        .unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(
        [tools.to_owned()]
            .into_iter()
            .chain(std::env::split_paths(&path)),
    );
    Ran::of(
        project
            .command("sh")
            .args(["-c", line])
            .env("PATH", path.unwrap())
            .env("RUST_BACKTRACE", "0"),
    )
}

/// Runs each `$` line, and looks for the lines below it in its output. `…` stands for more.
fn run_session(project: &Project, session: &str) {
    for step in format!("\n{session}").split("\n$ ").skip(1) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        // `xtask verify git` installs, and `explore::orders` finds a late read in far less time.
        if line.starts_with("cargo install") || line.starts_with("misfire explore") {
            continue;
        }
        let code = match line.split_once("# exits ") {
            Some((_, code)) => code.parse().unwrap(),
            None if line.starts_with("MISFIRE_REVERT=") => 101,
            None => 0,
        };
        let ran = shell(project, line).exits(code);
        shown
            .lines()
            .filter(|line| line.trim() != "…")
            .fold(ran, Ran::says);
    }
}

/// A block goes to the end of the file that its first line names, or else of `tests/page.rs`.
fn follow(project: &Project, page: &str) {
    let _ = std::fs::remove_dir_all(project.root().join("tests"));
    project.write("src/lib.rs", "");
    for (language, text) in blocks(page) {
        match language.as_str() {
            "rust" => {
                let file = text
                    .lines()
                    .next()
                    .unwrap()
                    .strip_prefix("// ")
                    .unwrap_or("tests/page.rs");
                let so_far = std::fs::read_to_string(project.root().join(file)).unwrap_or_default();
                project.write(file, so_far + &text);
            }
            // The test `cases` of `misfire` has the same examples.
            "rust,ignore" if text.contains("rstest") => {}
            // `run::system_points` checks the other blocks of this page.
            _ if page == "docs/system-points.md" => {}
            "python" => {
                project.write(&text.lines().next().unwrap()[2..], &text);
            }
            "console" => run_session(project, &text),
            _ => assert!(
                text.contains(GIT_URL),
                "nothing checks this block of {page}: {text}"
            ),
        }
    }
    let ran = shell(project, "cargo test --tests").exits(0).says("... ok");
    assert!(!ran.stderr.contains("warning"), "{page}: {ran}");
}

const WRONG_SPECS: [(&str, &str); 7] = [
    (
        r#"(clock = "virtual", flavor = "multi_thread")] async fn a() {}"#,
        "tokio can pause only a current-thread runtime",
    ),
    (
        r#"(worker_threads = 2)] async fn b() {}"#,
        "`worker_threads` needs `flavor = \"multi_thread\"`",
    ),
    (
        r#"(clok = "virtual")] async fn c() {}"#,
        "`clok` is not an option",
    ),
    (
        r#"(fails_without("g", by = "luck"))] fn d() {}"#,
        r#"expected one of "assertion", "hang", "crash", "leak""#,
    ),
    (
        r#"(fails_without(saying = "x"))] fn e() {}"#,
        "must be the guard's name",
    ),
    (
        r#"(timeout = "1s", timeout = "2s")] fn f() {}"#,
        "`timeout` is given twice",
    ),
    (
        r#"] #[test] fn g() {}"#,
        "already makes this function a test",
    ),
];

/// One test, since its steps share a target folder.
#[test]
fn the_pages_are_correct_and_mistakes_are_explained() {
    let project = Project::with_specs("");
    project.write("Cargo.toml", manifest());
    if sees_rest() {
        for page in [
            "README.md",
            "docs/tutorial.md",
            "docs/scheduling.md",
            "docs/system-points.md",
        ] {
            follow(&project, page);
        }
    }
    follow(&project, "docs/specs.md");

    shell(
        &project,
        "cargo test --tests --config profile.dev.package.sample.debug-assertions=false",
    )
    .exits(101)
    .says("is inconclusive: points and guards do nothing without debug assertions");

    project.write(
        "tests/page.rs",
        WRONG_SPECS
            .map(|(spec, _)| format!("#[misfire::test{spec}\n"))
            .concat(),
    );
    let ran = shell(&project, "cargo test --test page").exits(101);
    WRONG_SPECS
        .map(|(_, words)| words)
        .into_iter()
        .fold(ran, Ran::says);
}
