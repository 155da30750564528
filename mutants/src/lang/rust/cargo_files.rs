//! The files of a cargo project that are not Rust modules. `Cargo.toml` is split by its keys, and any
//! other file is one piece.

use super::manifest;
use crate::git::FileChange;
use crate::lang::hunks::changed_lines;
use crate::lang::{ChangedFile, FileId, Language, Piece, Role, WholeFile, bytes_of};

pub struct CargoFiles;

impl Language for CargoFiles {
    fn accepts(&self, _: &ChangedFile) -> bool {
        true
    }

    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)> {
        let mut found = Vec::new();
        for ChangedFile { id, change, .. } in fix {
            let pieces = manifest_pieces(change);
            let pieces = pieces.unwrap_or_else(|| vec![whole_file((*change).clone())]);
            found.extend(pieces.into_iter().map(|piece| (*id, piece)));
        }
        found
    }
}

fn manifest_pieces(change: &FileChange) -> Option<Vec<Piece>> {
    let (old, new) = (change.old.as_ref()?, change.new.as_ref()?);
    if !new.path.ends_with("Cargo.toml") {
        return None;
    }
    let new = std::str::from_utf8(&new.bytes).ok()?;
    let mut pieces = manifest::pieces(&String::from_utf8_lossy(&old.bytes), new).ok()?;
    if change.is_rename() {
        let (old, new) = (Some(old.clone()), None);
        pieces.push(whole_file(FileChange { old, new }));
    }
    Some(pieces)
}

/// Whether the change adds or deletes a file that cargo uses although no code names it.
pub(super) fn is_implicit_input(change: &FileChange) -> bool {
    let path = change.path();
    let is_build_script = path.ends_with("build.rs") && !path.iter().any(|name| name == "src");
    (change.old.is_none() || change.new.is_none())
        && (is_build_script || path.ends_with(".cargo/config.toml"))
}

/// The piece that reverts all of `change`. It defines the name of the file's module.
pub(super) fn whole_file(change: FileChange) -> Piece {
    let role = match (&change.old, &change.new) {
        _ if is_implicit_input(&change) => Role::Fix,
        (None, _) => Role::Added,
        (_, None) => Role::Deleted,
        // It was only renamed. The fix is then in the code that names it.
        (Some(old), Some(new)) if (&old.bytes, old.mode) == (&new.bytes, new.mode) => Role::Deleted,
        _ => Role::Fix,
    };
    let path = change.old.as_ref().map_or(change.path(), |old| &old.path);
    let module = path.parent().filter(|_| path.ends_with("mod.rs"));
    let module = module.unwrap_or(path).file_stem();
    let defines = module.map(|name| name.to_string_lossy().into());
    let piece = Piece::new(role, Vec::new(), defines);
    let lines = changed_lines(bytes_of(&change.old), bytes_of(&change.new));
    let whole_file = Some(WholeFile {
        keeps_new_name: change.is_rename(),
        ..WholeFile::new(change, lines)
    });
    Piece {
        whole_file,
        ..piece
    }
}
