//! Splits a change into tests, which stay, and a fix, which becomes mutants.

use std::collections::BTreeSet;
use std::path::Path;

use super::{FileId, Mutant, Options, Plan, Revert, RevertId, sides};
use crate::config::Side;
use crate::error::{Error, Result};
use crate::git::{Change, Mode};
use crate::lang::rust::{CargoFiles, Rust, is_rust};
use crate::lang::text::{Text, is_source};
use crate::lang::{ChangedFile, Language, Role, bytes_of};
use crate::report::GuardSource;
use crate::scratch::Edit;

/// In order of preference. The last one accepts every file.
struct Languages(Vec<Box<dyn Language>>);

impl Languages {
    fn new(plan: &mut Plan, files: &[ChangedFile]) -> Self {
        if !plan.layout.is_cargo() {
            return Self(vec![Box::new(Text)]);
        }
        let mut rust = Rust::default();
        for file in files {
            let syntax = &mut plan.files[file.id].syntax;
            let mut versions = [&file.change.old, &file.change.new].into_iter().flatten();
            let is_link = versions.any(|version| version.mode == Mode::Symlink);
            if let Some(new) = syntax.take().filter(|_| !is_link) {
                rust.add(file, new.clone());
                *syntax = file.change.new.is_some().then_some(new);
            }
        }
        Self(vec![Box::new(rust), Box::new(CargoFiles)])
    }

    fn of(&self, file: &ChangedFile) -> &dyn Language {
        let language = self.0.iter().find(|language| language.accepts(file));
        &**language.expect("the last language accepts every file")
    }

    /// Calls `find` on each language with its own files, and returns the results in order of file.
    fn find<T>(
        &self,
        files: &[ChangedFile],
        find: impl Fn(&dyn Language, &[ChangedFile]) -> Vec<(FileId, T)>,
    ) -> Vec<(FileId, T)> {
        let (mut rest, mut found) = (files.to_vec(), Vec::new());
        for language in &self.0 {
            let own = Vec::from_iter(rest.extract_if(.., |file| language.accepts(file)));
            found.extend(find(&**language, &own));
        }
        found.sort_by_key(|(file, _)| *file);
        found
    }
}

/// Adds the whole fix, then the parts and knockouts of each file.
pub fn add_mutants(
    plan: &mut Plan,
    options: &Options,
    change: &Change,
    repository: &Path,
) -> Result<()> {
    if change.files.is_empty() {
        let cause = format!("nothing has changed since {:.12}", change.base);
        return Err(Error::could_not_judge(cause).help(
            "set --base to the commit or branch before the fix, such as HEAD~1 or origin/main",
        ));
    }
    plan.repository = repository.into();
    let mut files = Vec::from_iter(change.files.iter().map(|change| ChangedFile {
        id: plan.add_file(&repository.join(change.path()), bytes_of(&change.new)),
        change,
        is_test: false,
    }));
    let languages = Languages::new(plan, &files);
    plan.find_memberships();

    let has_pieces = |file: &ChangedFile| !languages.of(file).pieces(&[*file]).is_empty();
    let sides = sides::of_change(plan, options, &files, has_pieces);
    let mut fix = Vec::new();
    for (file, side) in files.iter_mut().zip(sides) {
        file.is_test = side == Some(Side::Test);
        plan.files[file.id].is_test = file.is_test;
        plan.changed_test_files
            .extend(file.is_test.then(|| file.change.clone()));
        fix.extend((side == Some(Side::Fix)).then_some(*file));
    }
    plan.changed_tests = languages.find(&files, |it, files| it.changed_tests(files));
    let examples = languages.find(&files, |it, files| it.changed_examples(files));
    plan.lacks_tests =
        plan.changed_tests.is_empty() && examples.is_empty() && plan.changed_test_files.is_empty();
    plan.changed_examples.extend(examples);

    for (file, piece) in languages.find(&fix, |it, fix| it.pieces(fix)) {
        plan.add_revert(file, piece, true);
    }
    add_whole_fix(plan, &languages, &fix).ok_or_else(|| no_fix(change))?;

    let mut knockouts = match options.knockouts {
        true => languages.find(&fix, |it, fix| it.knockouts(fix)),
        false => Vec::new(),
    };
    for file in &fix {
        let exemptions = languages.of(file).exemptions(file);
        let exemptions = exemptions.map_err(|error| plan.files[file.id].bad_exemption(error))?;
        for part in plan.reverts_where(|it| it.file == file.id && it.piece.role == Role::Fix) {
            note_unparsed_file(plan, part);
            plan.add_part(part, &exemptions);
        }
        for (_, knockout) in knockouts.extract_if(.., |(id, _)| *id == file.id) {
            plan.add_knockout(file.id, knockout, &exemptions);
        }
    }
    Ok(())
}

/// Adds the mutant `change`. Returns `None` if no code changed.
fn add_whole_fix(plan: &mut Plan, languages: &Languages, fix: &[ChangedFile]) -> Option<()> {
    let mut mutant = Mutant::new("change", GuardSource::Change);
    mutant.reverts = reverts_of_whole_fix(plan)?;
    if (mutant.reverts.iter()).all(|id| plan.reverts[*id].piece.role == Role::Added) {
        let note = "the change only adds code, so there is no older behaviour to revert to; \
                    its knockouts show which of the new code the tests need";
        plan.notes.push(note.into());
    }
    let mut sites = Vec::from_iter(mutant.reverts.iter().map(|id| plan.site(*id)));
    // The report shows the change at its first site, which should be code and not a version number.
    sites.sort_by_key(|site| !is_source(site.file.as_ref(), b""));
    sites.dedup();

    let mut has_combined_piece = false;
    for file in fix {
        let own = plan.reverts_where(|it| it.file == file.id);
        if own.is_empty() {
            let file = &plan.files[file.id].name;
            tracing::debug!(%file, "nothing to revert: only comments, formatting or test code changed");
            continue;
        }
        plan.edits_to_base.extend(Edit::reverting(file.change));
        if let Some(piece) = languages.of(file).combined_piece(file) {
            let combined = plan.add_revert(file.id, piece, false);
            mutant.reverts = &mutant.reverts - &own;
            mutant.reverts.insert(combined);
            has_combined_piece = true;
        }
    }
    if has_combined_piece {
        mutant.sites = sites;
    }
    let tests = plan.changed_test_files.iter();
    plan.edits_to_base.extend(tests.flat_map(Edit::reverting));
    plan.mutants.push(mutant);
    Some(())
}

/// The pieces that change behaviour. If the change only adds or deletes code, all of that code.
fn reverts_of_whole_fix(plan: &Plan) -> Option<BTreeSet<RevertId>> {
    let in_rust = |revert: &Revert| is_rust(&plan.files[revert.file].path);
    let fix = plan.reverts_where(|it| it.piece.role == Role::Fix);
    if !fix.is_empty() {
        // Old code may open a deleted data file at run time, and no compile error would show that.
        let deleted_data = plan.reverts_where(|it| {
            it.piece.role == Role::Deleted && it.piece.whole_file.is_some() && !in_rust(it)
        });
        return Some(&fix | &deleted_data);
    }
    let is_code = |it: &Revert| {
        let is_old_name = it.piece.whole_file.is_some() && plan.files[it.file].syntax.is_some();
        in_rust(it) && !is_old_name
    };
    let is_new_import = |it: &Revert| it.piece.is_import && it.piece.role == Role::Added;
    let mut reverts = plan.reverts.iter();
    let has_code = reverts.any(|it| is_code(it) && !it.piece.is_import);
    has_code.then(|| plan.reverts_where(|it| is_code(it) && !is_new_import(it)))
}

fn note_unparsed_file(plan: &mut Plan, part: RevertId) {
    let Revert { file, piece, .. } = &plan.reverts[part];
    let file = &plan.files[*file];
    let is_replaced = (piece.whole_file.as_ref())
        .is_some_and(|it| it.change.old.is_some() && it.change.new.is_some());
    if is_replaced && is_rust(&file.path) && plan.layout.is_cargo() {
        let name = &file.name;
        let note =
            format!("{name} could not be parsed as a Rust module, so it is reverted as a whole");
        plan.notes.push(note);
    }
}

fn no_fix(change: &Change) -> Error {
    let files = change.files.iter().take(20);
    Error::could_not_judge("the change has no fix: it changes only tests, comments, docs or lock files")
        .evidence(String::from_iter(files.map(|file| format!("{}\n", file.path().display()))))
        .help("if one of these files is the fix, name it with --fix-path; if the fix is older, choose an earlier --base")
}
