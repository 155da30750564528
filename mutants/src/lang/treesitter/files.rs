//! The pieces of one file, which the change may have added, deleted or renamed.

use super::join::{Names, Side};
use super::mentions::{Mentions, word_of};
use super::tree::{Grammar, Source};
use super::{Versions, diff};
use crate::git::FileChange;
use crate::lang::hunks::changed_lines;
use crate::lang::{Piece, Role, WholeFile, bytes_of, words_in};

pub fn pieces(change: &FileChange, versions: &Versions, mentions: &Mentions) -> Vec<Piece> {
    let Versions { old, new, .. } = versions;
    let is_go = new.grammar == Grammar::Go;
    let (Some(old_file), Some(new_file)) = (&change.old, &change.new) else {
        return match change.old.is_none() {
            true if is_go => with_go_imports(new, diff::pieces(old, new, mentions, false)),
            true => vec![whole_file(change.clone(), new, mentions)],
            false => vec![whole_file(change.clone(), old, mentions)],
        };
    };
    let is_moved = old_file.path.parent() != new_file.path.parent();
    let mut pieces = diff::pieces(old, new, mentions, is_moved && !is_go);
    // The file stays under its new name, which tests may use. Go code does not name files.
    if change.is_rename() && (is_moved || !is_go) {
        let under_old_name = FileChange {
            old: change.old.clone(),
            new: None,
        };
        let mut piece = whole_file(under_old_name, old, mentions);
        piece.names.old.identities.clear();
        piece
            .names
            .old
            .globals
            .retain(|it| it == module_name(&old_file.path, is_go));
        pieces.push(piece);
    }
    match is_go {
        true => with_go_imports(new, pieces),
        false => pieces,
    }
}

/// Adds a piece for each import that has none. It is reverted if nothing else uses the package.
fn with_go_imports(source: &Source, mut pieces: Vec<Piece>) -> Vec<Piece> {
    let list = source.top();
    for (at, statement) in list.children.iter().enumerate() {
        for import in source.imports(statement) {
            let edits = vec![source.import_removal(list, at, &import)];
            if !pieces.iter().any(|it| it.edits == edits) {
                let mut piece = Piece::new(Role::Added, edits, []);
                piece.is_import = true;
                piece.names.new.globals.insert(import.name.into());
                pieces.push(piece);
            }
        }
    }
    pieces
}

/// The piece for a file that exists in only one version, which is `source`.
fn whole_file(change: FileChange, source: &Source, mentions: &Mentions) -> Piece {
    let is_new = change.old.is_none();
    let code = source
        .top()
        .children
        .iter()
        .filter(|it| source.imports(it).is_empty());
    let nodes = Vec::from_iter(code.flat_map(|it| it.all()));
    let mut side = Side::of(source, &nodes, source, None, "");
    for import in source.root.all().flat_map(|it| source.imports(it)) {
        side.uses.extend(words_in(&import.alone).map(Into::into));
    }
    let is_go = source.grammar == Grammar::Go;
    side.globals
        .insert(module_name(change.path(), is_go).into());

    // A file that no changed code names can matter only if something finds it by itself.
    let is_used = (side.globals.iter()).any(|name| mentions.is_used(is_new, name, &source.text));
    let role = match is_new {
        _ if !is_used && !nodes.is_empty() => Role::Fix,
        true => Role::Added,
        false => Role::Deleted,
    };
    let names = match is_new {
        true => Names::new(Side::default(), side),
        false => Names::new(side, Side::default()),
    };
    let lines = changed_lines(b"", bytes_of(&change.new));
    Piece {
        is_unused: is_new && role == Role::Fix,
        whole_file: Some(WholeFile::new(change, lines)),
        ..names.into_piece(role, Vec::new())
    }
}

/// The word by which an import names the file.
fn module_name(path: &std::path::Path, is_go: bool) -> &str {
    let stem = path
        .file_stem()
        .and_then(|it| it.to_str())
        .unwrap_or_default();
    let folder = path.parent().and_then(|it| it.file_name()?.to_str());
    match folder {
        Some(folder) if is_go || matches!(stem, "__init__" | "index") => word_of(folder),
        _ => word_of(stem),
    }
}
