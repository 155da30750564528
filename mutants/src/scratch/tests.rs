use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::*;
use crate::git::sample::{Sample, git_in};

fn open(sample: &Sample) -> Scratch {
    let home = Some(sample.outer.with_file_name("copies"));
    Scratch::open(
        &sample.root,
        &ScratchOptions {
            home,
            ..ScratchOptions::default()
        },
    )
    .unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn modified(path: impl AsRef<Path>) -> SystemTime {
    fs::metadata(path).unwrap().modified().unwrap()
}

fn write(path: &str, text: &str) -> Edit {
    Edit::Write(path.into(), text.into())
}

/// What the project's program prints, and whether cargo had to build it.
fn cargo_run(scratch: &Scratch) -> (String, bool) {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, value) in scratch.env() {
        match value {
            Some(value) => cargo.env(name, value),
            None => cargo.env_remove(name),
        };
    }
    cargo
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    let output = cargo
        .args(["run", "--offline"])
        .current_dir(scratch.root())
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    (
        String::from_utf8(output.stdout).unwrap(),
        stderr.contains("Compiling"),
    )
}

#[test]
fn cargo_builds_the_copy_as_it_would_the_original_and_never_runs_a_stale_binary() {
    let main = |word: &str| {
        format!("fn main() {{ print!(\"{word} {{}} {{}}\", library::N, cfg!(above)) }}")
    };
    let sample = Sample::new(&[
        (
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nlibrary.path = '../others/library'",
        ),
        ("src/main.rs", &main("one")),
        (
            "../others/Cargo.toml",
            "[workspace]\nmembers = ['library']\npackage.edition = '2021'",
        ),
        (
            "../others/library/Cargo.toml",
            "[package]\nname = 'library'\nedition.workspace = true",
        ),
        ("../others/library/src/lib.rs", "pub const N: u8 = 7;"),
        (
            "../.cargo/config.toml",
            "build.rustflags = ['--cfg', 'above']",
        ),
    ]);
    assert_eq!(cargo_run(&open(&sample)), ("one 7 true".into(), true));

    let mut scratch = open(&sample);
    assert_eq!(cargo_run(&scratch), ("one 7 true".into(), false));
    scratch
        .apply(&[write("src/main.rs", &main("two"))])
        .unwrap();
    assert_eq!(cargo_run(&scratch).0, "two 7 true");
    drop(scratch);
    assert_eq!(cargo_run(&open(&sample)).0, "one 7 true");

    // As after unpacking an archive: new content of the same length, with an old time.
    sample.write("src/main.rs", &main("six"));
    let long_ago = SystemTime::now() - Duration::from_secs(9999);
    files::set_modified(&sample.root.join("src/main.rs"), long_ago).unwrap();
    assert_eq!(cargo_run(&open(&sample)).0, "six 7 true");
    assert_eq!(sample.git(&["status", "--short"]), " M src/main.rs\n");
}

#[test]
fn edits_replace_each_other_and_restore_undoes_them() {
    let sample = Sample::new(&[("a", "a\r\n"), ("b", "b"), ("pkg/c.py", "c")]);
    let mut scratch = open(&sample);
    let root = scratch.root().to_owned();
    let first = [
        write("a", "1"),
        write("new/d", "d"),
        Edit::Remove("pkg/c.py".into()),
    ];
    scratch.apply(&first).unwrap();
    assert_eq!(
        (read(root.join("a")), read(root.join("new/d"))),
        ("1".into(), "d".into())
    );
    assert!(!root.join("pkg").exists());

    let written = modified(root.join("a"));
    scratch.apply(&[write("a", "1"), write("b", "2")]).unwrap();
    assert_eq!(modified(root.join("a")), written);
    assert!(!root.join("new").exists());

    scratch.restore().unwrap();
    assert_eq!(
        ["a", "b", "pkg/c.py"].map(|name| read(root.join(name))),
        ["a\r\n", "b", "c"]
    );
    assert_eq!(sample.git(&["status", "--short"]), "");
}

#[test]
fn each_version_of_a_python_file_gets_a_later_second() {
    let sample = Sample::new(&[("a.py", "n = 0")]);
    let mut scratch = open(&sample);
    let file = scratch.root().join("a.py");
    for text in ["n = 1", "n = 2", "n = 3"] {
        let before = modified(&file);
        scratch.apply(&[write("a.py", text)]).unwrap();
        assert!(modified(&file) >= before + Duration::from_secs(1));
    }
}

#[test]
fn a_sync_removes_what_was_deleted_or_left_behind() {
    let sample = Sample::new(&[("gone", ""), ("turns/file", ""), ("kept", "kept")]);
    let root = open(&sample).root().to_owned();
    fs::write(root.join("litter"), "").unwrap();
    fs::write(root.join("kept"), "hurt").unwrap();
    fs::remove_file(sample.root.join("gone")).unwrap();
    fs::remove_dir_all(sample.root.join("turns")).unwrap();
    sample.write("turns", "a file");
    assert_eq!(open(&sample).root(), root);
    assert!(!root.join("litter").exists() && !root.join("gone").exists());
    assert_eq!(
        [read(root.join("turns")), read(root.join("kept"))],
        ["a file", "kept"]
    );
}

#[test]
fn two_runs_at_once_get_a_copy_each() {
    let sample = Sample::new(&[("a", "a")]);
    let (mut first, second) = (open(&sample), open(&sample));
    first.apply(&[write("a", "edited")]).unwrap();
    assert_eq!(read(second.root().join("a")), "a");
    assert_ne!(first.target_dir(), second.target_dir());
}

#[test]
fn no_write_reaches_the_users_files_through_a_symlink() {
    let sample = Sample::new(&[
        ("src/real", "real"),
        ("../beside/file", "beside"),
        ("../far/file", "far"),
    ]);
    let link = |target: &Path, name: &str| symlink(target, sample.root.join(name)).unwrap();
    link(&sample.root.join("src"), "absolute");
    link(Path::new("../a project é/src"), "around");
    link(&sample.outer, "up");
    link(Path::new("../beside"), "beside");
    link(&sample.outer.join("far"), "far");
    link(&sample.root.join("src"), "../back");
    link(&sample.outer.join("back"), "bounced");
    link(&sample.root.join("missing"), "dangling");
    let mut scratch = open(&sample);
    for path in [
        "absolute/real",
        "around/real",
        "up/a project é/src/real",
        "bounced/real",
        "beside/file",
        "dangling",
    ] {
        fs::write(scratch.root().join(path), "by a test").unwrap();
        scratch.apply(&[write(path, "by an edit")]).unwrap();
        assert_eq!(read(scratch.root().join(path)), "by an edit");
    }
    assert_eq!(read(scratch.root().join("far/file")), "far");
    let error = scratch.apply(&[write("far/file", "")]).unwrap_err();
    assert_eq!(error.cause, "far/file points outside the scratch copy");
    assert_eq!(
        ["src/real", "beside/file", "far/file"].map(|p| read(sample.root.join(p))),
        ["real", "beside", "far"]
    );
    assert!(!sample.root.join("missing").exists());
}

#[test]
fn installed_packages_are_copied_and_point_at_the_copy() {
    let sample = Sample::new(&[(".gitignore", "node_modules\n.venv\ntarget\nbuild\n")]);
    let root = sample.root.display().to_string();
    let pointers = [
        ".venv/lib/site-packages/app.pth",
        ".venv/lib/site-packages/__editable___app_finder.py",
        ".venv/bin/pytest",
        "build/CMakeCache.txt",
    ];
    for path in pointers.iter().chain(&[
        "node_modules/a/index.js",
        ".venv/pyvenv.cfg",
        ".venv/CACHEDIR.TAG",
        "target/CACHEDIR.TAG",
    ]) {
        sample.write(path, &root);
    }
    let scratch = open(&sample);
    for path in pointers {
        assert_eq!(
            Path::new(&read(scratch.root().join(path))),
            scratch.root(),
            "{path}"
        );
    }
    assert_eq!(read(scratch.root().join("node_modules/a/index.js")), root);
    assert!(!scratch.root().join("target").exists());
}

#[test]
fn an_outdated_build_output_stays_outdated() {
    let sample = Sample::new(&[(".gitignore", "*.o"), ("a.c", "new"), ("a.o", "old")]);
    files::set_modified(
        &sample.root.join("a.o"),
        SystemTime::UNIX_EPOCH + Duration::from_secs(9),
    )
    .unwrap();
    for _ in 0..2 {
        let root = open(&sample).root().to_owned();
        assert!(modified(root.join("a.o")) < modified(root.join("a.c")));
        fs::write(root.join("a.o"), "rebuilt").unwrap();
    }
}

#[test]
fn git_works_in_the_copy_and_writes_only_there() {
    let library = Sample::new(&[("lib.c", "lib")]);
    let sample = Sample::new(&[("a", "a")]);
    sample.git(&[
        "submodule",
        "add",
        "-q",
        library.root.to_str().unwrap(),
        "vendor",
    ]);
    sample.commit();
    sample.git(&["tag", "-am", "release", "v1"]);
    let scratch = open(&sample);
    assert_eq!(read(scratch.root().join("vendor/lib.c")), "lib");
    assert_eq!(git_in(scratch.root(), &["describe", "--dirty"]), "v1\n");
    git_in(
        scratch.root(),
        &["commit", "-q", "--allow-empty", "-m", "by a test"],
    );
    assert_eq!(sample.git(&["describe", "--dirty"]), "v1\n");
}

#[test]
fn the_copy_of_a_project_that_is_gone_is_removed() {
    let (gone, other) = (Sample::new(&[]), Sample::new(&[]));
    let options = ScratchOptions {
        home: Some(other.outer.join("copies")),
        ..ScratchOptions::default()
    };
    let copy = Scratch::open(&gone.root, &options)
        .unwrap()
        .root()
        .to_owned();
    drop(gone);
    Scratch::open(&other.root, &options).unwrap();
    assert!(!copy.exists());
}
