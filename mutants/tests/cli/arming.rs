//! No release binary is armed by accident, however cargo unifies features.

use crate::support::{Project, Ran};

const MAIN: &str = r#"use misfire_points::{fault, guard, point, point_async};

fn key() -> &'static str {
    println!("evaluated");
    ""
}

fn main() {
    point!("marked-point", key());
    drop(point_async!("marked-task", key()));
    println!("{} {}", guard!("marked-guard"), fault!("marked-fault", key()));
}
"#;

/// Builds, and gives what the program then prints and whether it holds any trace of misfire.
fn observe(project: &Project, cargo: &str, profile: &str) -> (String, bool) {
    // Only the crate that holds the marks needs optimising.
    let quick = ["--config", "profile.release.package.'*'.opt-level=0"];
    Ran::of(project.command("cargo").args(cargo.split(' ')).args(quick)).exits(0);
    let program = project.outside("target").join(profile).join("sample");
    let hostile = [
        ("MISFIRE_REVERT", "marked-guard"),
        ("MISFIRE_PLAN", "on point marked-point: mark here"),
    ];
    let said = Ran::of(project.command(&program).envs(hostile))
        .exits(0)
        .stdout;
    let bytes = String::from_utf8_lossy(&std::fs::read(program).unwrap()).to_lowercase();
    (said, bytes.contains("misfire") || bytes.contains("marked-"))
}

#[test]
fn a_release_binary_holds_nothing_of_misfire() {
    let project = Project::empty();
    let with_resolver = |resolver| {
        let rest = format!(
            "resolver = \"{resolver}\"\n{}",
            Project::points_dependency()
        );
        project.write("Cargo.toml", Project::manifest("sample", &rest));
    };
    // With an integration test, `cargo test` builds the program too.
    project.write("src/main.rs", MAIN).write("tests/any.rs", "");
    let inert = ("true false\n".to_owned(), false);

    for resolver in [1, 2] {
        with_resolver(resolver);
        for cargo in [
            "build --release",
            "build --release --all-targets",
            "test --release",
        ] {
            assert_eq!(
                observe(&project, cargo, "release"),
                inert,
                "resolver {resolver}: {cargo}"
            );
        }
    }

    let tree = Ran::of(
        project
            .command("cargo")
            .args(["tree", "--edges=normal,build"]),
    )
    .exits(0);
    assert_eq!(tree.stdout.lines().count(), 2, "{tree}");

    let armed = ("evaluated\nfalse false\n".to_owned(), true);
    assert_eq!(
        observe(
            &project,
            "test --release --features misfire-points/arm-release",
            "release"
        ),
        armed
    );
}
