//! Generated crates in which every tool finds the same mutants.

use crate::bench::context::{Context, Project};
use crate::task::{self, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each check is behind a `guard!`.
    Guarded,
    /// For the peers, which turn each check's `==` into `!=`.
    Plain,
    /// Like `Plain`, but the checks and their tests are not committed.
    Changed,
}

impl Shape {
    fn condition(self, n: usize) -> String {
        match self {
            Self::Guarded => format!("misfire_points::guard!(\"check-{n}\") && id == {n}"),
            Self::Plain | Self::Changed => format!("id == {n}"),
        }
    }
}

/// A tokio crate with `count` functions, each with one check and one test that needs it.
pub fn checks(context: &Context, shape: Shape, count: usize) -> Result<Project> {
    let function = |n: usize, check: &str| {
        format!("pub async fn admit_{n}(id: u32) -> Option<u32> {{\n{check}    Some(id)\n}}\n\n")
    };
    let fixed = (0..count).map(|n| {
        let check = format!("    if {} {{\n        return None;\n    }}\n", shape.condition(n));
        let test = format!("#[tokio::test]\nasync fn refuses_{n}() {{\n    assert!(admit_{n}({n}).await.is_none());\n}}\n\n");
        function(n, &check) + &test
    });
    let before: String = (0..count).map(|n| function(n, "")).collect();
    library(context, shape, &before, &fixed.collect::<String>())
}

/// Without its one check, the test waits for a message that is never sent.
pub fn deadlock(context: &Context, shape: Shape) -> Result<Project> {
    let condition = shape.condition(0);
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
    library(context, shape, "", &lib)
}

fn library(context: &Context, shape: Shape, committed: &str, lib: &str) -> Result<Project> {
    // No doctests, because cargo-mutants would run rustdoc for every mutant.
    let mut tables = "[lib]\ndoctest = false\n\
        [dev-dependencies]\ntokio = { version = \"1\", features = [\"macros\", \"rt\"] }\n"
        .to_owned();
    if shape == Shape::Guarded {
        let points = context.path_to("harness/points");
        tables += &format!("misfire-points = {{ {points}, features = [\"armed\"] }}\n");
        tables += &format!("[dependencies]\nmisfire-points = {{ {points} }}\n");
    }
    let name = match shape {
        Shape::Guarded => "guarded",
        Shape::Plain => "plain",
        Shape::Changed => "changed",
    };
    let project = context.project(name, &tables)?;
    if shape == Shape::Changed {
        project.write("src/lib.rs", committed)?;
        task::output(project.command("cargo").arg("generate-lockfile"))?;
        task::commit_all(|| project.command("git"))?;
    }
    project.write("src/lib.rs", lib)?;
    Ok(project)
}

/// A program that times an armed point. With its feature `fail`, it also times that crate's point.
pub fn points(context: &Context) -> Result<Project> {
    let dependencies = format!(
        "[dependencies]\nfail = {{ version = \"0.5\", features = [\"failpoints\"], optional = true }}\n\
         misfire-points = {{ {}, features = [\"armed\", \"arm-release\"] }}\n",
        context.path_to("harness/points")
    );
    let project = context.project("points", &dependencies)?;
    project.write("src/main.rs", include_str!("points.rs.in"))?;
    Ok(project)
}
