//! When nothing changed, cargo is not asked; when anything did, it is.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Project, Ran};

struct Watched(Project);

impl Watched {
    /// The verdicts, and whether cargo ran for them.
    fn prove(&self, env: &[(&str, &str)]) -> (String, bool) {
        let mut command = self.0.misfire_command(&["prove", "--json", "--runs", "1"]);
        let ran = Ran::of(
            command
                .env("CARGO", self.0.outside("cargo"))
                .envs(env.iter().copied()),
        );
        (
            ran.verdicts("guards").join(", "),
            std::fs::remove_file(self.0.outside("cargo.ran")).is_ok(),
        )
    }

    /// A build is remembered only once its files are older than the file system's clock tick.
    fn warm_up(&self) {
        assert!(
            (0..200).any(|_| !self.prove(&[]).1),
            "cargo is asked every time"
        );
    }
}

#[test]
fn cargo_is_asked_again_after_any_change() {
    let project = Project::guarded(
        r#"pub fn g() -> bool { misfire_points::guard!("g") }
        #[test] fn t() { assert!(g() || !(include_str!("../strict") == "y" || option_env!("STRICT").is_some() || cfg!(strict))); }"#,
    );
    project.write("strict", "n").append(
        "Cargo.toml",
        "[workspace]\nmembers = [\"more/*\"]\ndefault-members = [\".\", \"more/*\"]\n",
    );
    project
        .write("more/a/Cargo.toml", Project::manifest("a", ""))
        .write("more/a/src/lib.rs", "");
    let spy = project.outside("cargo");
    std::fs::write(
        project.outside("script"),
        format!(
            "#!/bin/sh\n: >\"$0.ran\"\nexec '{}' \"$@\"\n",
            env!("CARGO")
        ),
    )
    .unwrap();
    // Copied by another process, since a file that any thread here had open for writing may be busy.
    Ran::of(
        project
            .command("cp")
            .arg(project.outside("script"))
            .arg(&spy),
    )
    .exits(0);
    std::fs::set_permissions(&spy, PermissionsExt::from_mode(0o755)).unwrap();
    let watched = Watched(project);
    let project = &watched.0;

    watched.warm_up();
    assert_eq!(watched.prove(&[]), ("g unpinned".into(), false));
    assert_eq!(watched.prove(&[("STRICT", "1")]), ("g pinned".into(), true));

    for (file, content) in [
        ("strict", "y"),
        ("tests/new.rs", "#[test] fn new() { assert!(sample::g()) }"),
        (
            "build.rs",
            r#"fn main() { println!("cargo:rustc-cfg=strict") }"#,
        ),
        (".cargo/config.toml", "env.STRICT = \"1\""),
    ] {
        watched.warm_up();
        project.write(file, content);
        assert_eq!(
            watched.prove(&[]),
            ("g pinned".into(), true),
            "after writing {file}"
        );
        std::fs::remove_file(project.root().join(file)).unwrap();
        project.write("strict", "n");
    }

    watched.warm_up();
    project.write(
        "more/b/Cargo.toml",
        Project::manifest("b", "[dependencies]\nsample.path = \"../..\"\n"),
    );
    project.write(
        "more/b/src/lib.rs",
        "#[test] fn b() { assert!(sample::g()) }",
    );
    assert_eq!(
        watched.prove(&[]),
        ("g pinned".into(), true),
        "after adding a member"
    );
}
