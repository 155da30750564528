//! Parses a unified diff, including one that was edited by hand or saved by an editor.
//!
//! A library is not used because each one rejects patches that users have stored, or silently
//! applies only a part. For example, diffy drops every hunk after a blank line, and both diffy and
//! `git apply` drop lines that a hunk's header does not count. Either would revert the wrong code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::invalid;
use crate::error::{Error, Result};

pub(super) struct FilePatch<'a> {
    /// `None` is `/dev/null`.
    pub from: Option<PathBuf>,
    pub to: Option<PathBuf>,
    pub hunks: Vec<PatchHunk<'a>>,
}

pub(super) struct PatchHunk<'a> {
    /// The line number of its `@@` header in the patch.
    pub header_line: usize,
    /// How many lines come before it, in the old file and in the new.
    pub starts: [usize; 2],
    /// Each line's sign (space, `-` or `+`), and its text without the line ending.
    pub lines: Vec<(u8, &'a [u8])>,
    /// The new file ends in this hunk, with no final line break.
    pub no_final_newline: bool,
}

const UNSUPPORTED_HEADERS: [&[u8]; 5] = [
    b"rename from ",
    b"copy from ",
    b"old mode ",
    b"GIT binary patch",
    b"Binary files ",
];

pub(super) fn parse(patch: &[u8]) -> Result<Vec<FilePatch<'_>>> {
    let mut files: Vec<FilePatch> = Vec::new();
    let lines = patch.split_inclusive(|&byte| byte == b'\n');
    let mut lines = (1..).zip(lines.map(without_line_ending)).peekable();
    while let Some((number, line)) = lines.next() {
        if UNSUPPORTED_HEADERS.iter().any(|it| line.starts_with(it)) {
            let cause = format!("has a rename, a mode change or a binary file at line {number}");
            let help = "a guard's patch can only change text: make it with `git diff --no-renames`";
            return Err(Error::usage(cause).help(help));
        } else if let Some(from) = line.strip_prefix(b"--- ")
            && let Some((_, to)) = lines.next_if(|(_, next)| next.starts_with(b"+++ "))
        {
            let ([from, to], hunks) = (file_names([from, &to[4..]]), Vec::new());
            files.push(FilePatch { from, to, hunks });
        } else if line.starts_with(b"@@ ") {
            let damaged = |why| invalid(format!("is damaged: the hunk at line {number} {why}"));
            let miscounted = || damaged("does not have the lines that its @@ header counts");
            let (starts, mut remaining) =
                parse_header(line).ok_or_else(|| damaged("has an invalid @@ header"))?;
            let mut hunk = PatchHunk {
                header_line: number,
                starts,
                lines: Vec::new(),
                no_final_newline: false,
            };
            while remaining != [0, 0] {
                let (_, line) = lines.next().ok_or_else(miscounted)?;
                // An empty line of context is a single space, which editors remove.
                let (&sign, text) = line.split_first().unwrap_or((&b' ', &[]));
                remaining = match (sign, remaining) {
                    (b' ', [old @ (1..), new @ (1..)]) => [old - 1, new - 1],
                    (b'-', [old @ (1..), new]) => [old - 1, new],
                    (b'+', [old, new @ (1..)]) => [old, new - 1],
                    _ => return Err(miscounted()),
                };
                hunk.lines.push((sign, text));
                let no_newline = lines.next_if(|(_, next)| next.starts_with(b"\\"));
                hunk.no_final_newline |= no_newline.is_some() && sign != b'-';
            }
            if let Some((_, next @ [b'+' | b'-', ..])) = lines.peek()
                && !next.starts_with(b"--")
            {
                return Err(miscounted());
            }
            let file = files.last_mut();
            let file = file.ok_or_else(|| damaged("has no --- and +++ lines before it"))?;
            file.hunks.push(hunk);
        }
    }
    Ok(files)
}

/// Parses `@@ -1,2 +3 @@` into the number of lines before each side, and the length of each side.
fn parse_header(line: &[u8]) -> Option<([usize; 2], [usize; 2])> {
    let line = String::from_utf8_lossy(line);
    let mut sides = line.split(' ').skip(1).map(|side| {
        let side = side.get(1..)?;
        let (first, count) = side.split_once(',').unwrap_or((side, "1"));
        let (first, count) = (first.parse::<usize>().ok()?, count.parse::<usize>().ok()?);
        Some((first.saturating_sub(count.min(1)), count))
    });
    let (old, new) = (sides.next()??, sides.next()??);
    Some(([old.0, new.0], [old.1, new.1]))
}

fn file_names(headers: [&[u8]; 2]) -> [Option<PathBuf>; 2] {
    let names = headers.map(|header| {
        let before_timestamp = header.split(|&byte| byte == b'\t').next();
        unquote(before_timestamp.unwrap_or(header).trim_ascii_end())
    });
    let prefixes = names.each_ref().map(|name| match name[..] {
        [letter @ (b'a' | b'b' | b'c' | b'i' | b'w'), b'/', ..] => Some(letter),
        _ => None,
    });
    [0, 1].map(|side| {
        // Git's two prefixes always differ. Equal ones are a real folder, such as `a`.
        let has_prefix = prefixes[side].is_some() && prefixes[0] != prefixes[1];
        let name = &names[side][if has_prefix { 2 } else { 0 }..];
        (name != b"/dev/null").then(|| OsStr::from_bytes(name).into())
    })
}

/// Git writes a name with unusual characters as a C string.
fn unquote(name: &[u8]) -> Vec<u8> {
    let [b'"', quoted @ .., b'"'] = name else {
        return name.into();
    };
    let (mut rest, mut bytes) = (quoted, Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return bytes,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', other, ..] => (other, 2),
            [other, ..] => (other, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub(super) fn without_line_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
