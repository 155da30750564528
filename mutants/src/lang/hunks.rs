//! Hunks with no context between two sequences, such as the lines of two versions of a file.

use std::hash::Hash;
use std::ops::Range;

use similar::udiff::UnifiedDiffHunk;
use similar::{Algorithm, DiffOp, DiffTag, TextDiff};

/// Elements of the old sequence that were replaced by elements of the new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The hunks in order. At least one equal element lies between any two.
pub fn hunks<T: Ord + Hash>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    for op in with_exact_positions(similar::capture_diff_slices(Algorithm::Myers, old, new)) {
        let (tag, old, new) = op.as_tag_tuple();
        match hunks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if last.new.end == new.start => {
                (last.old.end, last.new.end) = (old.end, new.end)
            }
            _ => hunks.push(Hunk { old, new }),
        }
    }
    hunks
}

/// `similar` 2 can give a wrong position for the empty side of an insertion or a deletion.
fn with_exact_positions(mut ops: Vec<DiffOp>) -> Vec<DiffOp> {
    let (mut old_at, mut new_at) = (0, 0);
    for op in &mut ops {
        match op {
            DiffOp::Insert { old_index, .. } => *old_index = old_at,
            DiffOp::Delete { new_index, .. } => *new_index = new_at,
            DiffOp::Equal { .. } | DiffOp::Replace { .. } => {}
        }
        (old_at, new_at) = (op.old_range().end, op.new_range().end);
    }
    ops
}

/// The lines of two versions of a file, in any encoding.
pub struct LineDiff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
}

impl<'a> LineDiff<'a> {
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let lines = |text: &'a [u8]| text.split_inclusive(|&byte| byte == b'\n').collect();
        Self {
            old: lines(old),
            new: lines(new),
        }
    }

    pub fn hunks(&self) -> Vec<Hunk> {
        hunks(&self.old, &self.new)
    }

    /// The new version with these hunks reverted. They must be in order.
    pub fn revert(&self, hunks: &[Hunk]) -> Vec<u8> {
        let (mut lines, mut next) = (Vec::new(), 0);
        for hunk in hunks {
            lines.extend_from_slice(&self.new[next..hunk.new.start]);
            lines.extend_from_slice(&self.old[hunk.old.clone()]);
            next = hunk.new.end;
        }
        lines.extend_from_slice(&self.new[next..]);
        lines.concat()
    }

    /// The first and last line of `hunks` in the new version, counted from 1. A deletion is at the
    /// line that followed it.
    pub fn lines(&self, hunks: &[Hunk]) -> [u32; 2] {
        let first = hunks.first().map_or(1, |hunk| hunk.new.start + 1);
        let last = hunks
            .last()
            .map_or(1, |hunk| hunk.new.end.max(hunk.new.start + 1));
        [first, last].map(|line| line.min(self.new.len().max(1)) as u32)
    }
}

/// The first and last line of `new` that differ from `old`.
pub fn changed_lines(old: &[u8], new: &[u8]) -> [u32; 2] {
    let diff = LineDiff::new(old, new);
    diff.lines(&diff.hunks())
}

/// A unified diff between two files, each a name and its content. `None` does not exist.
pub fn unified_diff(from: Option<(&str, &[u8])>, to: Option<(&str, &[u8])>) -> String {
    let side = |prefix: &str, file: Option<(&str, &[u8])>| match file {
        Some((name, bytes)) => (
            format!("{prefix}/{name}"),
            String::from_utf8_lossy(bytes).into_owned(),
        ),
        None => ("/dev/null".into(), String::new()),
    };
    let ((from_name, from), (to_name, to)) = (side("a", from), side("b", to));
    if from.contains('\0') || to.contains('\0') {
        return format!("Binary files {from_name} and {to_name} differ\n");
    }
    let diff = TextDiff::from_lines(&from, &to);
    let groups = similar::group_diff_ops(with_exact_positions(diff.ops().into()), 3);
    let hunk = |ops| UnifiedDiffHunk::new(ops, &diff, true).to_string();
    let hunks = String::from_iter(groups.into_iter().map(hunk));
    format!("--- {from_name}\n+++ {to_name}\n{hunks}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Few distinct lines, so that two files share many. One byte is not UTF-8.
    fn file() -> impl Strategy<Value = Vec<u8>> {
        proptest::collection::vec(proptest::sample::select(&b"ab\xe9\r\n\n\n\n"[..]), 0..40)
    }

    proptest! {
        #[test]
        fn reverting_all_hunks_gives_the_old_file_and_none_gives_the_new(old in file(), new in file()) {
            let diff = LineDiff::new(&old, &new);
            prop_assert_eq!(&diff.revert(&diff.hunks()), &old);
            prop_assert_eq!(&diff.revert(&[]), &new);
        }

        #[test]
        fn each_header_of_a_unified_diff_names_the_lines_below_it(from in "([abx]\n){0,30}", to in "([abx]\n){0,30}") {
            let diff = unified_diff(Some(("f", from.as_bytes())), Some(("f", to.as_bytes())));
            for hunk in diff.split("@@ -").skip(1) {
                let (header, body) = hunk.split_once(" @@\n").unwrap();
                let (old, new) = header.split_once(" +").unwrap();
                for (range, text, other_side) in [(old, &from, '+'), (new, &to, '-')] {
                    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
                    let [first, count] = [first, count].map(|it| it.parse::<usize>().unwrap());
                    let named = text.lines().skip(first.saturating_sub(1)).take(count);
                    let shown = body.lines().filter(|it| !it.starts_with(other_side)).map(|it| &it[1..]);
                    prop_assert!(named.eq(shown), "{diff}");
                }
            }
        }

        #[test]
        fn hunks_do_not_touch_and_their_lines_exist(old in file(), new in file()) {
            let diff = LineDiff::new(&old, &new);
            let hunks = diff.hunks();
            prop_assert!(hunks.windows(2).all(|pair| pair[0].new.end < pair[1].new.start));
            for hunk in hunks {
                let [first, last] = diff.lines(&[hunk]);
                prop_assert!(1 <= first && first <= last && last as usize <= diff.new.len().max(1));
            }
        }
    }
}
