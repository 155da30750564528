//! Chooses the knockouts that are in the code that a change touched.

use std::collections::HashSet;
use std::ops::Range;

use super::tree::{Node, Source};
use super::{Versions, bodies, knockouts};
use crate::lang::edit::{contains, overlaps, touches};
use crate::lang::hunks::LineDiff;
use crate::lang::{Knockout, KnockoutKind, Piece, Role};

/// The hashes of the old nodes on lines that the change removed. If one is in the new code, it was
/// only moved or indented.
pub fn removed_code(Versions { old, new, .. }: &Versions) -> Vec<u64> {
    let starts = old.text.match_indices('\n').map(|(at, _)| at + 1);
    let starts = Vec::from_iter([0].into_iter().chain(starts).chain([old.text.len()]));
    let hunks = LineDiff::new(old.text.as_bytes(), new.text.as_bytes()).hunks();
    let removed = Vec::from_iter(
        hunks
            .iter()
            .map(|it| starts[it.old.start]..starts[it.old.end]),
    );
    let is_removed = |node: &Node| removed.iter().any(|it| overlaps(it, &node.range));
    let nodes = old.root.walk(is_removed).filter(|it| is_removed(it));
    nodes.map(|it| it.hash).collect()
}

/// `pieces` are those of `source`, and `removed` is the [`removed_code`] of all files.
pub fn find(source: &Source, pieces: &[&Piece], removed: &HashSet<u64>) -> Vec<Knockout> {
    let mut edited = Vec::new();
    for piece in pieces
        .iter()
        .filter(|it| it.role != Role::Deleted && !it.is_import)
    {
        edited.extend(piece.edits.iter().map(|it| it.range.clone()));
        let is_new_file = piece.whole_file.iter().any(|it| it.change.old.is_none());
        edited.extend(is_new_file.then_some(0..source.text.len()));
    }
    let mut found = Vec::new();
    for (mut knockout, hash) in [knockouts::all(source), bodies::all(source)].concat() {
        let range = &knockout.range;
        let line_length = source.text[range.clone()].find('\n').unwrap_or(range.len());
        let first_line = range.start..range.start + line_length;
        let is_new = edited.iter().any(|edit| match knockout.kind {
            KnockoutKind::Body => touches(edit, range),
            KnockoutKind::Condition => overlaps(edit, range),
            _ => contains(edit, range),
        });
        // In Go, a statement's knockout is other text than its part, with the same effect.
        let is_part = knockout.edits[0].text.starts_with("if false")
            && pieces.iter().any(|it| only_deletes(source, it, range));
        let is_readable = !source.errors.iter().any(|it| touches(it, range));
        if is_readable && !is_part && (is_new || edited.iter().any(|it| overlaps(it, &first_line)))
        {
            knockout.is_old = !is_new || removed.contains(&hash);
            found.push(knockout);
        }
    }
    found.sort_by_key(|it| it.range.start);
    found
}

fn only_deletes(source: &Source, piece: &Piece, code: &Range<usize>) -> bool {
    piece.role == Role::Fix
        && matches!(&piece.edits[..], [edit] if edit.text.is_empty()
            && contains(&edit.range, code)
            && source.text[edit.range.clone()].trim().len() == code.len())
}
