//! Zero-context hunks between two versions of a file, and the diffs that reports show.

use std::ops::Range;
use std::path::Path;

use similar::{Algorithm, DiffTag, TextDiff};

use super::syntax;

/// Lines of the old version that became lines of the new one. Both count from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub struct Versions<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
}

impl<'a> Versions<'a> {
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let lines = |text: &'a [u8]| text.split_inclusive(|&byte| byte == b'\n').collect();
        Self {
            old: lines(old),
            new: lines(new),
        }
    }

    pub fn hunks(&self) -> Vec<Hunk> {
        let mut hunks: Vec<Hunk> = Vec::new();
        // Counted here, since an insertion's place on the other side is not always kept exact.
        let (mut old, mut new) = (0, 0);
        for op in similar::capture_diff_slices(Algorithm::Myers, &self.old, &self.new) {
            let hunk = Hunk {
                old: old..old + op.old_range().len(),
                new: new..new + op.new_range().len(),
            };
            (old, new) = (hunk.old.end, hunk.new.end);
            match hunks.last_mut() {
                _ if op.tag() == DiffTag::Equal => {}
                Some(last) if last.new.end == hunk.new.start => {
                    (last.old.end, last.new.end) = (old, new)
                }
                _ => hunks.push(hunk),
            }
        }
        hunks
    }

    /// The new version with these hunks, which are in order, taken back.
    pub fn without(&self, hunks: &[Hunk]) -> Vec<u8> {
        let (mut lines, mut next) = (Vec::new(), 0);
        for hunk in hunks {
            lines.extend_from_slice(&self.new[next..hunk.new.start]);
            lines.extend_from_slice(&self.old[hunk.old.clone()]);
            next = hunk.new.end;
        }
        lines.extend_from_slice(&self.new[next..]);
        lines.concat()
    }

    /// The hunks that change code. One that leaves a bracket open is joined with those that follow,
    /// up to the one that closes it.
    pub fn parts(&self, path: &Path) -> Vec<Vec<Hunk>> {
        let code = |hunks: &[Hunk]| syntax::code(path, &self.without(hunks));
        let (intact, mut hunks) = (code(&[]), self.hunks());
        if code(&hunks) == intact {
            return Vec::new();
        }
        hunks.retain(|hunk| code(std::slice::from_ref(hunk)) != intact);
        let mut parts = Vec::new();
        let mut rest = &hunks[..];
        while !rest.is_empty() {
            // A diff may also cut a new comment in two.
            let is_whole = |length: &usize| code(&rest[..*length]).balance == intact.balance;
            let is_comment = rest.get(..2).is_some_and(|pair| code(pair) == intact);
            let length = if is_comment {
                2
            } else {
                (1..=rest.len()).find(is_whole).unwrap_or(1)
            };
            let (part, after) = rest.split_at(length);
            if code(part) != intact {
                parts.push(part.to_vec());
            }
            rest = after;
        }
        parts
    }

    /// The old code, with the new comments and docstrings wherever those are hunks of their own.
    pub fn without_code(&self, path: &Path) -> Vec<u8> {
        let (kept, old) = (self.without(&self.parts(path).concat()), self.old.concat());
        if syntax::code(path, &kept) == syntax::code(path, &old) {
            kept
        } else {
            old
        }
    }

    /// As [`Versions::lines`], less the comments and blank lines at either end.
    pub fn lines_of_code(&self, path: &Path, hunks: &[Hunk]) -> [u32; 2] {
        let code = |hunks: &[Hunk]| syntax::code(path, &self.without(hunks));
        let intact = code(&[]);
        let is_idle = |line: u32| {
            code(&[Hunk {
                old: 0..0,
                new: line as usize - 1..line as usize,
            }]) == intact
        };
        let [mut first, mut last] = self.lines(hunks);
        while first < last && is_idle(first) {
            first += 1;
        }
        while first < last && is_idle(last) {
            last -= 1;
        }
        [first, last]
    }

    /// Where hunks are in the new version, from 1. A deletion is at the line that followed it.
    pub fn lines(&self, hunks: &[Hunk]) -> [u32; 2] {
        let within = |line: usize| line.clamp(1, self.new.len().max(1)) as u32;
        let first = hunks.first().map_or(1, |hunk| hunk.new.start + 1);
        let last = hunks
            .last()
            .map_or(1, |hunk| hunk.new.end.max(hunk.new.start + 1));
        [within(first), within(last)]
    }
}

/// A unified diff from one file to another, each a name and its content. `None` does not exist.
pub fn unified(from: Option<(&str, &[u8])>, to: Option<(&str, &[u8])>) -> String {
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
    let hunks = TextDiff::from_lines(&from, &to).unified_diff().to_string();
    format!("--- {from_name}\n+++ {to_name}\n{hunks}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of each part, and the file without it.
    fn parts(name: &str, old: &str, new: &str) -> Vec<([u32; 2], String)> {
        let versions = Versions::new(old.as_bytes(), new.as_bytes());
        let describe = |part: &Vec<Hunk>| {
            (
                versions.lines(part),
                String::from_utf8(versions.without(part)).unwrap(),
            )
        };
        versions.parts(name.as_ref()).iter().map(describe).collect()
    }

    #[test]
    fn one_unchanged_line_keeps_two_parts_apart() {
        assert_eq!(
            parts("a.py", "a\r\nb\r\nc\r\nd", "A\r\nb\r\nd"),
            [
                ([1, 1], "a\r\nb\r\nd".into()),
                ([3, 3], "A\r\nb\r\nc\r\nd".into())
            ]
        );
    }

    #[test]
    fn comments_and_blank_lines_are_no_part() {
        assert_eq!(
            parts("a.py", "a\nb\nc\n", "# why\na\n\nb\nC\n"),
            [([5, 5], "# why\na\n\nb\nc\n".into())]
        );
    }

    #[test]
    fn commenting_code_out_is_a_part() {
        assert!(!parts("a.c", "a;\nb;\nc;\n", "a;\n/*\nb;\n*/\nc;\n").is_empty());
    }

    #[test]
    fn the_two_ends_of_a_block_are_one_part() {
        let (old, new) = ("a;\nb;\nc;\n", "if (x) {\na;\n}\nb;\nC;\n");
        assert_eq!(parts("a.c", old, new)[0], ([1, 3], "a;\nb;\nC;\n".into()));
    }

    #[test]
    fn taking_every_hunk_back_gives_the_old_file() {
        let text = |seed: usize| {
            (0..5)
                .map(|at| ["", "a\n", "b\n"][seed / 3_usize.pow(at) % 3])
                .collect::<String>()
        };
        for (old, new) in (0..243 * 243)
            .step_by(7)
            .map(|n| (text(n / 243), text(n % 243)))
        {
            let versions = Versions::new(old.as_bytes(), new.as_bytes());
            assert_eq!(
                versions.without(&versions.hunks()),
                old.as_bytes(),
                "{new:?}"
            );
        }
    }
}
