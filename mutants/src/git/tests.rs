use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::sample::{Sample, git_in};
use super::*;

fn change(sample: &Sample, revision: &str) -> Vec<FileChange> {
    let repo = Repo::discover(&sample.root).unwrap();
    repo.change(revision).unwrap().files
}

fn summary(files: &[FileChange]) -> Vec<String> {
    let side = |side: &Option<Version>| match side {
        Some(v) => format!(
            "{} {:?}",
            v.path.display(),
            String::from_utf8_lossy(&v.bytes)
        ),
        None => "none".into(),
    };
    files
        .iter()
        .map(|f| format!("{} -> {}", side(&f.old), side(&f.new)))
        .collect()
}

fn error_for(dir: &Path, revision: &str) -> String {
    let error = Repo::discover(dir).unwrap().change(revision).unwrap_err();
    error.to_string()
}

#[test]
fn the_change_runs_from_the_merge_base_to_the_working_tree() {
    let sample = Sample::new(&[
        ("committed", "1"),
        ("staged", "2"),
        ("edited", "3"),
        ("gone", "4"),
        ("same", "5"),
        (".gitignore", "*.log"),
    ]);
    sample.git(&["branch", "fix"]);
    sample.write("only on main", "x");
    sample.commit();
    sample.git(&["checkout", "-q", "fix"]);
    sample.write("committed", "a");
    sample.commit();
    sample.write("staged", "b");
    sample.git(&["add", "staged"]);
    for (path, text) in [
        ("edited", "c"),
        ("né w", "d"),
        ("same", "5"),
        ("x.log", "e"),
        ("target/CACHEDIR.TAG", ""),
        ("a/__pycache__/a.pyc", ""),
    ] {
        sample.write(path, text);
    }
    fs::remove_file(sample.root.join("gone")).unwrap();
    let state = || {
        (
            fs::read(sample.root.join(".git/index")).unwrap(),
            sample.git(&["count-objects"]),
        )
    };
    let before = state();

    assert_eq!(
        summary(&change(&sample, "main")),
        [
            r#"committed "1" -> committed "a""#,
            r#"edited "3" -> edited "c""#,
            r#"gone "4" -> none"#,
            r#"none -> né w "d""#,
            r#"staged "2" -> staged "b""#,
        ]
    );
    assert_eq!(state(), before);
}

#[test]
fn an_unstaged_move_is_a_rename() {
    let sample = Sample::new(&[("old.py", "one\ntwo\nthree\n")]);
    fs::remove_file(sample.root.join("old.py")).unwrap();
    sample.write("new.py", "one\ntwo\nthree\n4\n");
    sample.write("other.py", "one\n");
    let files = change(&sample, "HEAD");
    assert_eq!(
        files.iter().map(FileChange::is_rename).collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!(files[0].old.as_ref().unwrap().path, Path::new("old.py"));
}

#[test]
fn modes_and_symlinks_are_changes() {
    let sample = Sample::new(&[("run", "x")]);
    symlink("a", sample.root.join("link")).unwrap();
    sample.commit();
    fs::remove_file(sample.root.join("link")).unwrap();
    symlink("b", sample.root.join("link")).unwrap();
    fs::set_permissions(sample.root.join("run"), fs::Permissions::from_mode(0o755)).unwrap();
    let files = change(&sample, "HEAD");
    assert_eq!(
        summary(&files),
        [r#"link "a" -> link "b""#, r#"run "x" -> run "x""#]
    );
    let modes: Vec<_> = files.iter().map(|f| f.new.as_ref().unwrap().mode).collect();
    assert_eq!(modes, [Mode::Symlink, Mode::Executable]);
}

#[test]
fn line_endings_that_git_normalises_are_no_change() {
    let attributes = "auto* text\ndos text eol=crlf\nraw -text\n";
    let sample = Sample::new(&[
        (".gitattributes", attributes),
        ("auto", "a\nb\n"),
        ("auto same", "a\n"),
        ("dos", "a\r\nb\r\n"),
        ("raw", "a\n"),
    ]);
    for (path, text) in [
        ("auto", "a\r\nc\r\n"),
        ("auto same", "a\r\n"),
        ("dos", "a\r\nc\r\n"),
        ("raw", "a\r\n"),
    ] {
        sample.write(path, text);
    }
    assert_eq!(
        summary(&change(&sample, "HEAD")),
        [
            r#"auto "a\r\nb\r\n" -> auto "a\r\nc\r\n""#,
            r#"dos "a\r\nb\r\n" -> dos "a\r\nc\r\n""#,
            r#"raw "a\n" -> raw "a\r\n""#
        ]
    );
}

#[test]
fn files_in_a_submodule_are_part_of_the_change() {
    let library = Sample::new(&[("lib.c", "old")]);
    let sample = Sample::new(&[]);
    sample.git(&[
        "submodule",
        "add",
        "-q",
        library.root.to_str().unwrap(),
        "vendor",
    ]);
    sample.commit();
    sample.write("vendor/lib.c", "new");
    assert_eq!(
        summary(&change(&sample, "HEAD")),
        [r#"vendor/lib.c "old" -> vendor/lib.c "new""#]
    );
}

#[test]
fn an_unknown_revision_gets_the_nearest_name() {
    let sample = Sample::new(&[]);
    sample.git(&["update-ref", "refs/remotes/origin/release", "HEAD"]);
    for (typed, meant) in [
        ("mian", "main"),
        ("master", "main"),
        ("release", "origin/release"),
    ] {
        let expected =
            format!("error: unknown revision {typed:?}\nhelp: did you mean --base {meant}?");
        assert_eq!(error_for(&sample.root, typed), expected);
    }
    for typed in ["--all", "main..HEAD", "^main", ""] {
        assert!(error_for(&sample.root, typed).contains("unknown revision"));
    }
}

#[test]
fn the_error_for_a_shallow_clone_says_how_to_fetch_more() {
    let sample = Sample::new(&[]);
    sample.commit();
    let url = format!("file://{}", sample.root.display());
    git_in(
        &sample.outer,
        &["clone", "-q", "--depth=1", &url, "shallow"],
    );
    assert!(error_for(&sample.outer.join("shallow"), "HEAD~1").contains("git fetch --unshallow"));
}

#[test]
fn unrelated_histories_are_refused() {
    let sample = Sample::new(&[("a", "a")]);
    sample.git(&["checkout", "-q", "--orphan", "other"]);
    sample.write("b", "b");
    sample.commit();
    assert!(error_for(&sample.root, "main").contains("no commit in common"));
}
