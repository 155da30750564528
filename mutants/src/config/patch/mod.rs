//! Applies the `patch` of a `[[guard]]`. A hunk may have moved, but it must match one place exactly.
//! A guess could revert different code than the user meant.

mod parse;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use misfire_fixtures::text::decode;

use super::guard::Rewrite;
use crate::error::{Error, Result};
use parse::{PatchHunk, parse, without_line_ending};

/// The cause of each error continues a sentence that starts with the name of the patch.
pub(super) fn apply(patch: &[u8], find_file: impl Fn(&Path) -> PathBuf) -> Result<Vec<Rewrite>> {
    // A patch that does not decode has bytes of a source file in another encoding. They must stay.
    let mut patch = decode(patch).map_or_else(|_| patch.into(), String::into_bytes);
    if !patch.contains(&b'\n') {
        let line_ends = patch.iter_mut().filter(|byte| **byte == b'\r');
        line_ends.for_each(|byte| *byte = b'\n');
    }
    let mut rewrites: Vec<Rewrite> = Vec::new();
    for file in parse(&patch)? {
        let Some(written) = file.to.as_ref().or(file.from.as_ref()) else {
            continue;
        };
        let name = written.display().to_string();
        // `diff -u a.orig a` names two files. Use the one that exists.
        let mut paths = file.to.iter().chain(&file.from).map(|it| find_file(it));
        let path = paths.find(|path| path.exists());
        let path = path.unwrap_or_else(|| find_file(written));
        let earlier = rewrites.iter().position(|rewrite| rewrite.path == path);
        let (intact, current) = match earlier.map(|at| rewrites.remove(at)) {
            Some(earlier) => (earlier.intact, earlier.reverted),
            None => (std::fs::read(&path).ok(), std::fs::read(&path).ok()),
        };
        let current = match (current, &file.from) {
            (Some(_), None) => return Err(invalid(format!("is stale: {name} already exists"))),
            (None, Some(_)) => return Err(invalid(format!("is stale: {name} cannot be read"))),
            (current, _) => current.unwrap_or_default(),
        };
        let patched =
            apply_hunks(&name, &current, &file.hunks, Direction::Forward).map_err(|error| {
                match apply_hunks(&name, &current, &file.hunks, Direction::Reverse) {
                    Ok(_) => Error::usage(format!(
                        "is stale or reversed: {name} already has its changes"
                    ))
                    .help("the patch must remove the fix: make it with `git diff -R`"),
                    Err(_) => error,
                }
            })?;
        if file.to.is_none() && !patched.is_empty() {
            let cause = format!("is stale: it deletes {name}, which has gained more lines");
            return Err(invalid(cause));
        }
        let reverted = file.to.is_some().then_some(patched);
        rewrites.push(Rewrite {
            path,
            intact,
            reverted,
        });
    }
    rewrites.retain(|rewrite| rewrite.intact != rewrite.reverted);
    if rewrites.is_empty() {
        return Err(invalid("changes nothing, or is not a unified diff".into()));
    }
    Ok(rewrites)
}

fn invalid(cause: String) -> Error {
    Error::usage(cause)
        .help("remove the fix by hand, save `git diff` as the patch, then restore the fix")
}

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Reverse,
}

fn apply_hunks(
    name: &str,
    text: &[u8],
    hunks: &[PatchHunk],
    direction: Direction,
) -> Result<Vec<u8>> {
    let (side, added) = match direction {
        Direction::Forward => (0, b'+'),
        Direction::Reverse => (1, b'-'),
    };
    let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
    let is_crlf = lines.first().is_some_and(|line| line.ends_with(b"\r\n"));
    let ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
    // Editors add or remove white space at the ends of a patch's lines, so it is not compared.
    let trimmed: Vec<&[u8]> = lines.iter().map(|line| line.trim_ascii_end()).collect();
    let (mut patched, mut next) = (Vec::new(), 0);
    for hunk in hunks {
        let old = hunk.lines.iter().filter(|(sign, _)| *sign != added);
        let old: Vec<&[u8]> = old.map(|(_, text)| text.trim_ascii_end()).collect();
        let matches = (next..=lines.len()).filter(|&at| trimmed[at..].starts_with(&old));
        let stale = |why| {
            let line = hunk.header_line;
            invalid(format!("is stale: the hunk at line {line} {why} {name}"))
        };
        let at = match &matches.collect::<Vec<_>>()[..] {
            [] => return Err(stale("does not apply to")),
            [only] => *only,
            many if many.contains(&hunk.starts[side]) => hunk.starts[side],
            _ => return Err(stale("matches more than one place in")),
        };
        patched.extend(lines[next..at].concat());
        next = at;
        for &(sign, text) in &hunk.lines {
            if sign == added {
                patched.extend([text, ending].concat());
            } else if sign == b' ' {
                patched.extend(lines[next]);
            }
            next += usize::from(sign != added);
        }
        if hunk.no_final_newline && next == lines.len() {
            patched.truncate(without_line_ending(&patched).len());
        }
    }
    patched.extend(lines[next..].concat());
    Ok(patched)
}
