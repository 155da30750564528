//! Python, JavaScript, TypeScript and Go, read with tree-sitter.
//!
//! No compiler says which pieces belong together, so [`join`] decides that from their names.

mod bodies;
mod changed_knockouts;
mod declared_tests;
mod diff;
mod files;
mod imports;
mod join;
mod knockouts;
mod layout;
mod mentions;
mod names;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use self::join::Located;
pub use self::join::Names;
use self::mentions::Mentions;
use self::tree::{Grammar, Source};
use super::edit::overlaps;
use super::hunks::LineDiff;
use super::{
    ChangedFile, DeclaredTest, Exemption, FileId, Knockout, Language, Piece, Role, SyntaxError,
    TestName, bytes_of,
};
use crate::git::{FileChange, Mode};

#[derive(Default)]
pub struct TreeSitter {
    files: BTreeMap<FileId, Versions>,
    /// The old and new text of every changed file that is not documentation.
    texts: BTreeMap<FileId, [String; 2]>,
}

/// A version that does not exist is empty.
struct Versions {
    path: PathBuf,
    old: Source,
    new: Source,
}

/// Whether `path` is in one of these languages.
pub fn is_source(path: &Path, text: &[u8]) -> bool {
    Grammar::of(path, text).is_some()
}

/// The names that a JavaScript or TypeScript file exports. Empty for another language.
pub fn exports(path: &Path, text: &str) -> BTreeSet<String> {
    let grammar = Grammar::of(path, text.as_bytes()).filter(|it| it.is_script());
    let source = grammar.map(|it| Source::parse(it, text));
    let names = source.iter().flat_map(Source::exports);
    names.map(Into::into).collect()
}

/// What the change did to each of `tests` that `file` declares. `None` for another language.
pub fn declared_tests<'a>(
    file: &FileChange,
    tests: &[&'a TestName],
) -> Option<Vec<(&'a TestName, DeclaredTest)>> {
    let Versions { path, old, new } = Versions::parse(file)?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    Some(declared_tests::find(&old, &new, &stem, tests))
}

impl Versions {
    /// `None` unless both are UTF-8 files of one mode, in one of the languages.
    fn parse(change: &FileChange) -> Option<Self> {
        let versions = Vec::from_iter([&change.new, &change.old].into_iter().flatten());
        let mode = versions[0].mode;
        if mode == Mode::Symlink || versions.iter().any(|it| it.mode != mode) {
            return None;
        }
        let grammar = Grammar::of(change.path(), &versions[0].bytes)?;
        let parse = |it| {
            Some(Source::parse(
                grammar,
                std::str::from_utf8(bytes_of(it)).ok()?,
            ))
        };
        Some(Self {
            path: change.path().into(),
            old: parse(&change.old)?,
            new: parse(&change.new)?,
        })
    }
}

impl TreeSitter {
    /// Takes every changed file that can mention a name, whatever its language.
    pub fn add(&mut self, file: &ChangedFile) {
        let versions = [&file.change.old, &file.change.new];
        let texts = versions.map(|it| String::from_utf8_lossy(bytes_of(it)).into());
        self.texts.insert(file.id, texts);
        (self.files).extend(Versions::parse(file.change).map(|it| (file.id, it)));
    }

    fn mentions(&self, fix: &[ChangedFile]) -> Mentions {
        let mut mentions = Mentions::default();
        for (id, [old, new]) in &self.texts {
            mentions.add(fix.iter().any(|it| it.id == *id), [old, new]);
        }
        let declared = |is_new| -> HashSet<String> {
            let versions = fix.iter().map(|it| &self.files[&it.id]);
            let sources = versions.map(|it| if is_new { &it.new } else { &it.old });
            let names = sources.flat_map(|source| {
                let nodes = source
                    .root
                    .all()
                    .filter(|it| it.is("type_spec field_declaration"));
                nodes
                    .filter_map(|it| source.definition(it))
                    .flat_map(|it| it.names)
            });
            names.map(Into::into).collect()
        };
        mentions.one_sided = &declared(false) ^ &declared(true);
        mentions
    }

    fn locate<'a>(&'a self, file: FileId, piece: &'a Piece) -> Located<'a> {
        let versions = &self.files[&file];
        Located {
            file,
            path: &versions.path,
            source: &versions.new,
            piece,
        }
    }
}

impl Language for TreeSitter {
    fn accepts(&self, file: &ChangedFile) -> bool {
        self.files.contains_key(&file.id)
    }

    /// An error matters only where the change is. Elsewhere it may be syntax that the grammar lacks.
    fn check(&self, file: &ChangedFile) -> Result<(), SyntaxError> {
        let Versions { old, new, .. } = &self.files[&file.id];
        let hunks = LineDiff::new(old.text.as_bytes(), new.text.as_bytes()).hunks();
        for (source, is_old) in [(new, false), (old, true)] {
            // A file that was added or deleted is never split for a revert.
            for error in source
                .errors
                .iter()
                .filter(|_| !old.text.is_empty() && !new.text.is_empty())
            {
                let line = source.line_of(error.start) as usize;
                let lines = line - 1..source.line_of(error.end) as usize;
                let mut changed = hunks
                    .iter()
                    .map(|it| if is_old { &it.old } else { &it.new });
                if changed.any(|it| overlaps(it, &lines)) || old.errors.is_empty() {
                    let version = if is_old { " at the base" } else { "" };
                    let message = format!(
                        "it is not {} that misfire can read{version}",
                        source.grammar.name()
                    );
                    return Err(SyntaxError { line, message });
                }
            }
        }
        Ok(())
    }

    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)> {
        let (mentions, mut found) = (self.mentions(fix), Vec::new());
        for file in fix {
            let pieces = files::pieces(file.change, &self.files[&file.id], &mentions);
            found.extend(pieces.into_iter().map(|piece| (file.id, piece)));
        }
        // A name that is deleted in one place and added in another may now mean something else.
        let all = Vec::from_iter(found.iter().map(|(file, piece)| self.locate(*file, piece)));
        let is_redefined = |old: &Located| {
            let is_copy = |new: &Located| {
                !new.piece.is_import
                    && new.piece.names.new.statements == old.piece.names.old.statements
                    && old.source.grammar == Grammar::Go
            };
            old.piece.role == Role::Deleted
                && all.iter().any(|new| new.redefines(old) && !is_copy(new))
        };
        let redefined = Vec::from_iter(all.iter().map(is_redefined));
        for ((_, piece), _) in found.iter_mut().zip(redefined).filter(|it| it.1) {
            piece.role = Role::Fix;
        }
        found
    }

    fn join(&self, pieces: &[(FileId, &Piece)], chosen: &mut BTreeSet<usize>) {
        let all = Vec::from_iter(pieces.iter().map(|(file, piece)| self.locate(*file, piece)));
        join::join(&all, chosen);
    }

    fn knockouts(&self, fix: &[ChangedFile]) -> Vec<(FileId, Knockout)> {
        let pieces = self.pieces(fix);
        let versions = fix.iter().map(|it| &self.files[&it.id]);
        let removed = HashSet::from_iter(versions.flat_map(changed_knockouts::removed_code));
        let mut found = Vec::new();
        for ChangedFile { id, .. } in fix {
            let own = Vec::from_iter(pieces.iter().filter(|it| it.0 == *id).map(|it| &it.1));
            let knockouts = changed_knockouts::find(&self.files[id].new, &own, &removed);
            found.extend(knockouts.into_iter().map(|it| (*id, it)));
        }
        found
    }

    fn exemptions(&self, file: &ChangedFile) -> Result<Vec<Exemption>, SyntaxError> {
        let source = &self.files[&file.id].new;
        let mut found = Vec::new();
        for comment in &source.comments {
            let line = source.line_of(comment.start);
            let text = source.text[comment.clone()].trim_start_matches(['#', '/', ' ', '\t']);
            let Some(reason) = text
                .strip_prefix("misfire:")
                .and_then(|it| Exemption::reason(it, line))
            else {
                continue;
            };
            let next =
                source.top().all().skip(1).find(|it| {
                    it.range.start >= comment.end && !it.is_list() && it.kind != "block"
                });
            let covers = match next.filter(|_| source.starts_line(comment.start)) {
                Some(next) => source.line_of(next.range.start)..=source.line_of(next.range.end),
                None => line..=line,
            };
            found.push(Exemption {
                line,
                covers,
                reason: reason?,
            });
        }
        Ok(found)
    }
}
