//! Any file, split by lines. Each hunk that changes code is one piece.

pub mod changed_tests;
mod lexer;

use std::path::Path;

pub use lexer::is_source;

use super::hunks::{Hunk, LineDiff, changed_lines};
use super::{ChangedFile, FileId, Language, Piece, WholeFile};
use crate::git::{FileChange, Mode, Version};

pub struct Text;

impl Language for Text {
    fn accepts(&self, _: &ChangedFile) -> bool {
        true
    }

    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)> {
        let of_file = |file: &ChangedFile| {
            let id = file.id;
            parts(file.change)
                .into_iter()
                .map(move |part| (id, part.into()))
        };
        fix.iter().flat_map(of_file).collect()
    }

    /// Keeps the new comments, because one may hold the test of the fix.
    fn combined_piece(&self, file: &ChangedFile) -> Option<Piece> {
        let mut change = file.change.clone();
        if let (Some(old), Some(new)) = (&mut change.old, &change.new)
            && is_text(old)
            && is_text(new)
        {
            let diff = CodeDiff::new(old, new);
            let with_new_comments = diff.lines.revert(&diff.parts().concat());
            if lexer::code(&new.path, &with_new_comments) == lexer::code(&new.path, &old.bytes) {
                old.bytes = with_new_comments;
            }
        }
        Some(WholeFile::new(change, [1, 1]).into())
    }
}

fn is_text(version: &Version) -> bool {
    version.mode != Mode::Symlink && !version.bytes.contains(&0)
}

fn parts(change: &FileChange) -> Vec<WholeFile> {
    let (old, new) = match (&change.old, &change.new) {
        (Some(old), Some(new)) if is_text(old) && is_text(new) => (old, new),
        (_, new) => {
            let text = new.as_ref().filter(|new| is_text(new));
            let lines = changed_lines(b"", text.map_or(b"", |new| &new.bytes));
            return vec![WholeFile::new(change.clone(), lines)];
        }
    };
    let mut parts = Vec::new();
    let mut add = |label, lines, path: &Path, mode, bytes| {
        let change = FileChange {
            old: Some(Version::new(path, mode, bytes)),
            new: Some(new.clone()),
        };
        parts.push(WholeFile {
            label,
            ..WholeFile::new(change, lines)
        });
    };
    if old.mode != new.mode {
        add(Some("mode"), [1, 1], &new.path, old.mode, new.bytes.clone());
    }
    if change.is_rename() {
        let bytes = new.bytes.clone();
        add(Some("rename"), [1, 1], &old.path, new.mode, bytes);
    }
    let diff = CodeDiff::new(old, new);
    for hunks in diff.parts() {
        let (lines, reverted) = (diff.lines_of_code(&hunks), diff.lines.revert(&hunks));
        add(None, lines, &new.path, new.mode, reverted);
    }
    parts
}

/// A line diff that can tell changes of code from changes of comments and layout.
struct CodeDiff<'a> {
    path: &'a Path,
    lines: LineDiff<'a>,
    intact: lexer::Code,
}

impl<'a> CodeDiff<'a> {
    fn new(old: &'a Version, new: &'a Version) -> Self {
        Self {
            path: &new.path,
            lines: LineDiff::new(&old.bytes, &new.bytes),
            intact: lexer::code(&new.path, &new.bytes),
        }
    }

    fn code_without(&self, hunks: &[Hunk]) -> lexer::Code {
        lexer::code(self.path, &self.lines.revert(hunks))
    }

    fn changes_code(&self, hunks: &[Hunk]) -> bool {
        self.code_without(hunks) != self.intact
    }

    /// The hunks that change code, in groups. A hunk that leaves a bracket open is joined with those
    /// that follow, up to the one that closes it.
    fn parts(&self) -> Vec<Vec<Hunk>> {
        let mut hunks = self.lines.hunks();
        if !self.changes_code(&hunks) {
            return Vec::new();
        }
        hunks.retain(|hunk| self.changes_code(std::slice::from_ref(hunk)));
        let mut parts = Vec::new();
        let mut rest = &hunks[..];
        while !rest.is_empty() {
            let is_balanced =
                |length: &usize| self.code_without(&rest[..*length]).balance == self.intact.balance;
            let length = match rest.get(..2) {
                // The diff has cut one new comment in two.
                Some(pair) if !self.changes_code(pair) => 2,
                _ => (1..=rest.len()).find(is_balanced).unwrap_or(1),
            };
            let (part, after) = rest.split_at(length);
            if self.changes_code(part) {
                parts.push(part.to_vec());
            }
            rest = after;
        }
        parts
    }

    /// The lines of `hunks`, without the comments and blank lines at either end.
    fn lines_of_code(&self, hunks: &[Hunk]) -> [u32; 2] {
        let is_code = |line: u32| {
            let new = line as usize - 1..line as usize;
            self.changes_code(&[Hunk { old: 0..0, new }])
        };
        let [mut first, mut last] = self.lines.lines(hunks);
        while first < last && !is_code(first) {
            first += 1;
        }
        while first < last && !is_code(last) {
            last -= 1;
        }
        [first, last]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lang::bytes_of;

    pub fn change(path: &str, old: &str, new: &str) -> FileChange {
        let [old, new] = [old, new].map(|text| {
            Some(Version {
                path: path.into(),
                mode: Mode::File,
                bytes: text.into(),
            })
        });
        FileChange { old, new }
    }

    fn reverted(part: &WholeFile) -> String {
        String::from_utf8(bytes_of(&part.change.old).into()).unwrap()
    }

    /// The lines of each part, and the file with that part reverted.
    fn split(path: &str, old: &str, new: &str) -> Vec<([u32; 2], String)> {
        let parts = parts(&change(path, old, new));
        Vec::from_iter(parts.iter().map(|part| (part.lines, reverted(part))))
    }

    #[test]
    fn one_unchanged_line_separates_two_parts() {
        assert_eq!(
            split("a.sh", "a\r\nb\r\nc\r\nd", "A\r\nb\r\nd"),
            [
                ([1, 1], "a\r\nb\r\nd".into()),
                ([3, 3], "A\r\nb\r\nc\r\nd".into())
            ]
        );
    }

    #[test]
    fn comments_and_blank_lines_are_not_parts() {
        assert_eq!(
            split("a.sh", "a\nb\nc\n", "# why\na\n\nb\nC\n"),
            [([5, 5], "# why\na\n\nb\nc\n".into())]
        );
    }

    #[test]
    fn commenting_code_out_is_a_part() {
        assert!(!split("a.c", "a;\nb;\nc;\n", "a;\n/*\nb;\n*/\nc;\n").is_empty());
    }

    #[test]
    fn the_two_ends_of_a_block_are_one_part() {
        let (old, new) = ("a;\nb;\nc;\n", "if (x) {\na;\n}\nb;\nC;\n");
        assert_eq!(split("a.c", old, new)[0], ([1, 3], "a;\nb;\nC;\n".into()));
    }

    fn c_file() -> impl Strategy<Value = String> {
        let lines = [
            "a;\n",
            "b;\n",
            "if (x) {\n",
            "}\n",
            "// why\n",
            "/*\n",
            "*/\n",
            "\n",
        ];
        proptest::collection::vec(proptest::sample::select(lines.to_vec()), 0..10)
            .prop_map(|lines| lines.concat())
    }

    proptest! {
        #[test]
        fn the_whole_fix_gives_the_old_code_and_each_part_changes_code(old in c_file(), new in c_file()) {
            let code = |text: &str| lexer::code("a.c".as_ref(), text.as_bytes());
            let change = &change("a.c", &old, &new);
            let file = ChangedFile { id: FileId::new(0), change, is_test: false };
            let whole = Text.combined_piece(&file).unwrap().whole_file.unwrap();
            prop_assert_eq!(code(&reverted(&whole)), code(&old));
            for part in parts(change) {
                prop_assert_ne!(code(&reverted(&part)), code(&new));
            }
        }
    }
}
