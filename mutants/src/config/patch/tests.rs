//! The patches come from `git diff`, as users' patches do.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::apply;

/// Applies `patch` to a file that contains `text`.
fn patched(text: &str, patch: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let rewrites = apply(patch.as_bytes(), |_| file.path().into()).map_err(|error| error.cause)?;
    let reverted = rewrites[0].reverted.clone().unwrap_or_default();
    Ok(String::from_utf8_lossy(&reverted).into())
}

fn diff(old: &str, new: &str, context: usize) -> String {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("old"), old).unwrap();
    std::fs::write(dir.path().join("new"), new).unwrap();
    let mut git = std::process::Command::new("git");
    git.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    git.args(["diff", "--no-index", &format!("-U{context}"), "old", "new"]);
    let output = git.current_dir(&dir).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Lines that often repeat, and some that look like a patch's own syntax.
fn file() -> impl Strategy<Value = String> {
    let line = select(&["a", "b", "é", "", "-- a/f", "++ b/f", "@@ -1 +1 @@", "\\ x"][..]);
    (vec(line, 0..16), select(&["\n", ""][..])).prop_map(|(lines, end)| lines.join("\n") + end)
}

fn two_files() -> impl Strategy<Value = (String, String)> {
    (file(), file()).prop_filter("they must differ", |(old, new)| old != new)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_patch_turns_the_old_file_into_the_new((old, new) in two_files(), context in 0..4_usize) {
        prop_assert_eq!(patched(&old, &diff(&old, &new, context)), Ok(new));
    }

    #[test]
    fn saving_a_patch_in_an_editor_changes_nothing((old, new) in two_files(), context in 0..4_usize) {
        let patch = diff(&old, &new, context);
        for saved in [
            format!("\u{feff}{}", patch.replace('\n', "\r\n")),
            patch.replace(" \n", "\n"),
            patch.replace("\n@@", "\n\n@@"),
            patch.strip_suffix('\n').filter(|rest| !rest.ends_with('\n')).unwrap().into(),
        ] {
            prop_assert_eq!(patched(&old, &saved), Ok(new.clone()), "{:?}", saved);
        }
    }

    #[test]
    fn a_moved_hunk_is_found_if_its_lines_are_unique(
        keep in vec(any::<bool>(), 1..30),
        moved_by in 1..10_usize,
    ) {
        let line = |number: usize| format!("line {number}\n");
        let old: String = (0..=keep.len()).map(line).collect();
        let new: String = (0..keep.len()).filter(|&number| keep[number]).map(line).collect();
        let above = "added later\n".repeat(moved_by);
        let result = patched(&(above.clone() + &old), &diff(&old, &new, 1));
        prop_assert_eq!(result, Ok(above + &new));
    }

    #[test]
    fn a_patch_that_lost_a_line_of_its_only_hunk_is_refused(
        (old, new) in two_files(),
        lost in any::<prop::sample::Index>(),
    ) {
        let patch = diff(&old, &new, 99);
        let mut lines: Vec<&str> = patch.split_inclusive('\n').collect();
        let body: Vec<_> = (5..lines.len()).filter(|&at| !lines[at].starts_with('\\')).collect();
        lines.remove(*lost.get(&body));
        let error = patched(&old, &lines.concat()).unwrap_err();
        prop_assert!(error.starts_with("is damaged: the hunk at line 5"), "{}", error);
    }
}

#[test]
fn hand_written_line_numbers_may_be_wrong() {
    let patch = "--- f\n+++ f\n@@ -1 +1 @@\n-a\n+A\n@@ -1 +1 @@\n-c\n+C\n";
    assert_eq!(patched("a\nb\nc\n", patch).unwrap(), "A\nb\nC\n");
}
