//! Applies a unified diff. A hunk may have moved, but its lines must match: a guess could revert
//! other code than the user meant.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::guard::{Problem, Rewrite};
use misfire_fixtures::text::decode;

struct FilePatch<'a> {
    /// `None` is `/dev/null`.
    from: Option<PathBuf>,
    to: Option<PathBuf>,
    hunks: Vec<Hunk<'a>>,
}

#[derive(Clone, Default)]
struct Hunk<'a> {
    /// The line of the patch that starts it.
    number: usize,
    /// How many lines come before it, in the old file and in the new.
    starts: [usize; 2],
    /// Each with its sign: space, `-` or `+`.
    lines: Vec<(u8, &'a [u8])>,
    /// The new file ends here, with no line break.
    ends_bare: bool,
}

const REMAKE: &str =
    "take the fix out by hand, save `git diff` as the patch, then put the fix back";

pub(super) fn apply(
    patch: &[u8],
    locate: impl Fn(&Path) -> PathBuf,
) -> Result<Vec<Rewrite>, Problem> {
    // PowerShell's `>` writes UTF-16. A patch to a file in a legacy encoding stays as it is.
    let decoded = decode(patch).map(String::into_bytes);
    let mut patch = decoded.unwrap_or_else(|_| patch.into());
    if !patch.contains(&b'\n') {
        patch
            .iter_mut()
            .filter(|byte| **byte == b'\r')
            .for_each(|byte| *byte = b'\n');
    }
    let mut rewrites: Vec<Rewrite> = Vec::new();
    for file in parse(&patch)? {
        let (from, to) = (
            file.from.as_deref().map(&locate),
            file.to.as_deref().map(&locate),
        );
        // `diff -u a.orig a` names two files, and means the one that is there.
        let Some(path) = to
            .iter()
            .chain(&from)
            .find(|path| path.exists())
            .or(to.as_ref())
            .or(from.as_ref())
        else {
            continue;
        };
        let name = file
            .to
            .as_ref()
            .or(file.from.as_ref())
            .unwrap_or(path)
            .display();
        let earlier = rewrites.iter().position(|rewrite| rewrite.path == *path);
        let (intact, current) = match earlier.map(|at| rewrites.remove(at)) {
            Some(earlier) => (earlier.intact, earlier.reverted),
            None => (std::fs::read(path).ok(), std::fs::read(path).ok()),
        };
        if current.is_some() != from.is_some() {
            let state = if current.is_some() {
                "already exists"
            } else {
                "cannot be read"
            };
            return Err((format!("is stale: {name} {state}"), REMAKE.into()));
        }
        let current = current.unwrap_or_default();
        let patched = patch_text(&current, &file.hunks).map_err(|number| {
            let reversed: Vec<Hunk> = file.hunks.iter().map(Hunk::reversed).collect();
            match patch_text(&current, &reversed) {
                Ok(_) => (
                    format!("is stale or the wrong way round: {name} already has what it adds"),
                    "the patch must take the fix out: make it with `git diff -R`".into(),
                ),
                Err(_) => (
                    format!("is stale: the hunk on its line {number} fits no one place in {name}"),
                    REMAKE.into(),
                ),
            }
        })?;
        if to.is_none() && !patched.is_empty() {
            return Err((
                format!("is stale: {name} has more lines than it deletes"),
                REMAKE.into(),
            ));
        }
        rewrites.push(Rewrite {
            path: path.clone(),
            intact,
            reverted: to.is_some().then_some(patched),
        });
    }
    rewrites.retain(|rewrite| rewrite.intact != rewrite.reverted);
    if rewrites.is_empty() {
        return Err((
            "changes nothing, or is not a unified diff".into(),
            REMAKE.into(),
        ));
    }
    Ok(rewrites)
}

fn parse(patch: &[u8]) -> Result<Vec<FilePatch<'_>>, Problem> {
    let mut files: Vec<FilePatch> = Vec::new();
    let mut lines = (1..)
        .zip(
            patch
                .split_inclusive(|&byte| byte == b'\n')
                .map(without_ending),
        )
        .peekable();
    while let Some((number, line)) = lines.next() {
        let damaged = || {
            (
                format!("is damaged: the hunk on its line {number} does not add up"),
                REMAKE.into(),
            )
        };
        let unsupported = [
            "rename from ",
            "copy from ",
            "old mode ",
            "GIT binary patch",
            "Binary files ",
        ];
        if unsupported
            .iter()
            .any(|start| line.starts_with(start.as_bytes()))
        {
            let cause = format!("has a rename, a mode or a binary file on its line {number}");
            return Err((
                cause,
                "a guard's patch changes text: make it with `git diff --no-renames`".into(),
            ));
        } else if let Some(from) = line.strip_prefix(b"--- ")
            && let Some((_, to)) = lines.next_if(|(_, next)| next.starts_with(b"+++ "))
        {
            let [from, to] = file_names(from, &to[4..]);
            files.push(FilePatch {
                from,
                to,
                hunks: Vec::new(),
            });
        } else if line.starts_with(b"@@ ") {
            let (starts, mut left) = header(line).ok_or_else(damaged)?;
            let mut hunk = Hunk {
                number,
                starts,
                ..Hunk::default()
            };
            while left != [0, 0] {
                // Editors strip the lone space that stands for an empty line of context.
                let (_, line) = lines.next().ok_or_else(damaged)?;
                let (&sign, text) = line.split_first().unwrap_or((&b' ', &[]));
                for (left, signs) in left.iter_mut().zip([b" -", b" +"]) {
                    *left = left
                        .checked_sub(signs.contains(&sign).into())
                        .ok_or_else(damaged)?;
                }
                if !b" -+".contains(&sign) {
                    return Err(damaged());
                }
                hunk.lines.push((sign, text));
                hunk.ends_bare |=
                    lines.next_if(|(_, next)| next.starts_with(b"\\")).is_some() && sign != b'-';
            }
            let goes_on =
                |line: &[u8]| matches!(line, [b'+' | b'-', ..]) && !line.starts_with(b"--");
            if lines.peek().is_some_and(|(_, next)| goes_on(next)) {
                return Err(damaged());
            }
            files.last_mut().ok_or_else(damaged)?.hunks.push(hunk);
        }
    }
    Ok(files)
}

/// From `@@ -1,2 +3 @@`: how many lines come before each side, and how many it has.
fn header(line: &[u8]) -> Option<([usize; 2], [usize; 2])> {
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

fn file_names(from: &[u8], to: &[u8]) -> [Option<PathBuf>; 2] {
    let names = [from, to].map(|name| {
        unquote(
            name.split(|&byte| byte == b'\t')
                .next()
                .unwrap_or(name)
                .trim_ascii_end(),
        )
    });
    let prefixes = names.each_ref().map(|name| match name[..] {
        [letter @ (b'a' | b'b' | b'c' | b'i' | b'w'), b'/', ..] => Some(letter),
        _ => None,
    });
    // Git's two prefixes always differ, which tells them from a folder named `a`.
    let strips = prefixes[0] != prefixes[1];
    [0, 1].map(|side| {
        let name = &names[side][if strips && prefixes[side].is_some() {
            2
        } else {
            0
        }..];
        (name != b"/dev/null").then(|| OsStr::from_bytes(name).into())
    })
}

/// Git writes an unusual name as a C string.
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

/// Fails with the number of the first hunk that does not fit.
fn patch_text(text: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, usize> {
    let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
    let is_crlf = lines.first().is_some_and(|line| line.ends_with(b"\r\n"));
    let ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
    let (mut patched, mut next) = (Vec::new(), 0);
    for hunk in hunks {
        let old: Vec<&[u8]> = hunk
            .lines
            .iter()
            .filter(|line| line.0 != b'+')
            // Editors strip white space from the ends of a patch's lines, or add it.
            .map(|line| line.1.trim_ascii_end())
            .collect();
        let fits = |at: &usize| {
            let found = lines.get(*at..).and_then(|rest| rest.get(..old.len()));
            *at >= next
                && found.is_some_and(|found| {
                    found
                        .iter()
                        .map(|line| line.trim_ascii_end())
                        .eq(old.iter().copied())
                })
        };
        let at = match (0..=lines.len()).filter(fits).collect::<Vec<_>>()[..] {
            _ if fits(&hunk.starts[0]) => hunk.starts[0],
            [only] => only,
            _ => return Err(hunk.number),
        };
        patched.extend(lines[next..at].concat());
        next = at;
        for (sign, text) in &hunk.lines {
            match sign {
                b'+' => patched.extend([text, ending].concat()),
                b' ' => patched.extend(lines[next]),
                _ => {}
            }
            next += usize::from(*sign != b'+');
        }
        if hunk.ends_bare && next == lines.len() {
            patched.truncate(without_ending(&patched).len());
        }
    }
    patched.extend(lines[next..].concat());
    Ok(patched)
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

impl Hunk<'_> {
    fn reversed(&self) -> Self {
        let mut hunk = self.clone();
        hunk.starts.reverse();
        for (sign, _) in &mut hunk.lines {
            *sign = match *sign {
                b'+' => b'-',
                b'-' => b'+',
                context => context,
            };
        }
        hunk
    }
}
