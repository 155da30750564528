//! Code that the compiler requires because a declaration was added or deleted. It is not a fix.
//!
//! A new variant needs an arm in every `match`, and a new field needs a value in every constructor.
//! Reverting those would also remove the declaration, and break every test that names it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Piece, Role};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{List, RustFile};

/// Gives each such piece the role of its declaration.
pub fn inherit_roles(files: &mut [Vec<Piece>], versions: &[(&RustFile, &RustFile)]) {
    inherit_from_traits(files);
    for role in [Role::Added, Role::DeletedMember] {
        inherit_from_members(files, role);
    }
    for (pieces, (_, source)) in files.iter_mut().zip(versions) {
        inherit_from_field_values(pieces, source);
    }
}

fn inherit_from_traits(files: &mut [Vec<Piece>]) {
    let key = |piece: &Piece| (piece.of_trait.clone(), piece.defines.clone());
    let all = files.iter().flatten();
    let members = all.filter(|piece| piece.of_trait.is_some() && piece.role != Role::Fix);
    let declared: BTreeMap<_, _> = members.map(|piece| (key(piece), piece.role)).collect();
    for piece in files.iter_mut().flatten() {
        piece.role = *declared.get(&key(piece)).unwrap_or(&piece.role);
    }
}

fn inherit_from_members(files: &mut [Vec<Piece>], role: Role) {
    let all = files.iter().flatten();
    let declarations = all.filter(|piece| piece.owner.is_some() && piece.role == role);
    // Nothing reads a field such as `_guard`. Storing its value is the fix.
    let declared: BTreeSet<_> = declarations
        .flat_map(|piece| piece.defines.clone())
        .filter(|name| !name.starts_with('_'))
        .collect();
    for piece in files.iter_mut().flatten() {
        let entries = if role == Role::Added {
            &piece.added_entries
        } else {
            &piece.removed_entries
        };
        if !entries.is_empty() && entries.iter().all(|names| !declared.is_disjoint(names)) {
            piece.role = role;
        }
    }
}

/// A new `let` that gives a new field its value.
fn inherit_from_field_values(pieces: &mut [Piece], source: &RustFile) {
    let mut used = HashSet::new();
    let adds_entries = |it: &&Piece| it.role == Role::Added && !it.added_entries.is_empty();
    for piece in pieces.iter().filter(adds_entries) {
        let words = source.words(&piece.edits[0].range);
        used.extend(words.map(|word| (piece.function.clone(), word)));
    }
    for piece in pieces.iter_mut().filter(|piece| piece.is_in_body()) {
        let is_used = |name| name != "mut" && used.contains(&(piece.function.clone(), name));
        let gives_value = |edit: &TextEdit| {
            let tokens = source.code_tokens(&edit.range).into_iter();
            let mut pattern = tokens.take_while(|it| !matches!(*it, "=" | ":"));
            edit.text.is_empty() && pattern.next() == Some("let") && pattern.any(is_used)
        };
        if piece.edits.iter().all(gives_value) {
            piece.role = Role::Added;
        }
    }
}

/// For an arm, the tokens of each alternative of its pattern. For a field, its name.
pub(super) fn alternatives<'a>(tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    let (mut found, mut depth) = (vec![Vec::new()], 0);
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(matches!(*token, "(" | "[" | "{"))
            - i32::from(matches!(*token, ")" | "]" | "}"));
        match tokens[at..] {
            ["=", ">", ..] if depth == 0 => return found,
            ["|", ..] if depth == 0 => found.push(Vec::new()),
            _ => found.last_mut().expect("it starts with one").push(*token),
        }
    }
    vec![tokens.iter().take(1).copied().collect()]
}

/// Whether `entries` would still compile with one removed, so that none of them is required.
pub(super) fn has_catch_all(source: &RustFile, entries: &List) -> bool {
    let is_binding = |token: &str| token.starts_with(|c: char| c == '_' || c.is_lowercase());
    let last = entries.nodes.last().map(|it| source.code_tokens(&it.range));
    source.text[entries.range.end..].starts_with("..")
        || last.is_some_and(|tokens| matches!(tokens[..], [name, "=", ">", ..] if is_binding(name)))
}

/// The variants that an alternative may name, or the field.
pub(super) fn names(alternative: &[&str]) -> BTreeSet<String> {
    let is_field = alternative.len() == 1;
    let names = alternative
        .iter()
        .take_while(|token| **token != "if")
        .filter(|token| is_field || token.starts_with(char::is_uppercase));
    names.map(|name| name.to_string()).collect()
}
