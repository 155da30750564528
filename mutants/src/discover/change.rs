//! Splits a change into tests, which stay, and a fix, which becomes mutants.

use std::collections::BTreeSet;
use std::path::Path;

use super::file_names::{is_documentation, is_lock_file};
use super::new_code::NewCodeMap;
use super::{FileId, Mutant, Options, Plan, Revert, RevertId, sides};
use crate::config::Side;
use crate::error::{Error, Result};
use crate::git::{Change, Mode};
use crate::lang::rust::syntax::RustFile;
use crate::lang::rust::{CargoFiles, Rust, is_rust};
use crate::lang::text::{Text, is_source};
use crate::lang::treesitter::TreeSitter;
use crate::lang::{ChangedFile, KnockoutKind, Language, Role, SyntaxError, bytes_of};
use crate::report::{GuardSource, NewCode};
use crate::scratch::Edit;

/// In order of preference. The last one accepts every file.
struct Languages(Vec<Box<dyn Language>>);

impl Languages {
    fn new(plan: &mut Plan, files: &[ChangedFile]) -> Self {
        if !plan.layout.is_cargo() {
            let mut parsed = TreeSitter::default();
            for file in files {
                let name = &plan.files[file.id].name;
                let is_code = is_source(file.change.path(), b"");
                if is_code || !(is_documentation(name) || is_lock_file(name)) {
                    parsed.add(file);
                }
            }
            return Self(vec![Box::new(parsed), Box::new(Text)]);
        }
        let mut rust = Rust::default();
        for file in files {
            let syntax = &mut plan.files[file.id].syntax;
            let mut versions = [&file.change.old, &file.change.new].into_iter().flatten();
            let is_link = versions.any(|version| version.mode == Mode::Symlink);
            if let Some(new) = syntax.take().filter(|_| !is_link) {
                rust.add(file, new.clone());
                *syntax = (file.change.new.is_some() && rust.accepts(file)).then_some(new);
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

    /// `reverts`, with those that their languages say must be reverted with them.
    fn join(
        &self,
        plan: &Plan,
        fix: &[ChangedFile],
        reverts: &BTreeSet<RevertId>,
    ) -> BTreeSet<RevertId> {
        let mut joined = BTreeSet::new();
        let mut rest = fix.to_vec();
        for language in &self.0 {
            let own = Vec::from_iter(
                rest.extract_if(.., |it| language.accepts(it))
                    .map(|it| it.id),
            );
            let ids = Vec::from_iter(plan.reverts_where(|it| own.contains(&it.file)));
            let pieces = ids
                .iter()
                .map(|id| (plan.reverts[*id].file, &plan.reverts[*id].piece));
            let mut chosen = (0..ids.len())
                .filter(|at| reverts.contains(&ids[*at]))
                .collect();
            language.join(&Vec::from_iter(pieces), &mut chosen);
            joined.extend(chosen.into_iter().map(|at| ids[at]));
        }
        joined
    }
}

/// Adds the whole fix, then the parts and knockouts of each file.
pub fn add_mutants(
    plan: &mut Plan,
    options: &Options,
    change: &Change,
    repository: &Path,
    overrides: &BTreeSet<RevertId>,
) -> Result<()> {
    if change.files.is_empty() {
        let cause = format!("nothing has changed since {:.12}", change.base);
        return Err(Error::could_not_judge(cause).help(
            "set --base to the commit or branch before the fix, such as HEAD~1 or origin/main",
        ));
    }
    plan.repository = repository.into();
    if let [first, rest @ ..] = &change.not_checked_out[..] {
        let more =
            String::from_iter((!rest.is_empty()).then(|| format!(" and {} more", rest.len())));
        let first = first.display();
        plan.notes.push(format!(
            "changed outside the sparse checkout, and not judged: {first}{more}"
        ));
    }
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
        let parsed = match side {
            Some(Side::Fix) => languages.of(file).check(file),
            _ => Ok(()),
        };
        (parsed.and_then(|()| side.map_or(Ok(()), |_| check_rust_module(plan, file))))
            .map_err(|error| unparsed(&plan.files[file.id].name, error))?;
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
    for &id in overrides {
        plan.reverts[id].piece.role = Role::Fix;
    }
    let new_code = NewCodeMap::find(plan, &files);
    plan.new_code.clone_from(&new_code.ranges);
    let mut knockouts = Vec::new();
    for (file, knockout) in languages.find(&fix, |it, fix| it.knockouts(fix)) {
        let kind = new_code.of(file, &knockout);
        let is_body = knockout.kind == KnockoutKind::Body;
        // A change with no tests may be a refactor, whose parts no test can notice.
        let is_wanted = match kind {
            _ if !new_code.is_tested(knockout.only_if_tested.as_deref()) => false,
            Some(_) => is_body || options.knockouts,
            None => options.knockouts && (plan.lacks_tests || !is_body && !knockout.is_old),
        };
        knockouts.extend(is_wanted.then_some((file, knockout, kind)));
    }
    let is_feature = knockouts.iter().any(|it| it.2 == Some(NewCode::Standalone));
    add_whole_fix(plan, &languages, &fix, is_feature).ok_or_else(|| no_fix(change))?;

    let mut parts = BTreeSet::new();
    for file in &fix {
        let exemptions = languages.of(file).exemptions(file);
        let exemptions = exemptions.map_err(|error| plan.files[file.id].bad_exemption(error))?;
        for part in plan.reverts_where(|it| it.file == file.id && it.piece.role == Role::Fix) {
            if plan.reverts[part].piece.is_type_only {
                continue;
            }
            note_unparsed_file(plan, part);
            let joined = languages.join(plan, &fix, &[part].into());
            // A new variable is judged through the parts that use it.
            let is_other_fix =
                |id: &RevertId| *id != part && plan.reverts[*id].piece.role == Role::Fix;
            let only_declares = plan.reverts[part].piece.names.only_declares();
            if !(only_declares && joined.iter().any(is_other_fix)) && parts.insert(joined.clone()) {
                plan.add_part(part, joined, &exemptions);
            }
        }
        for (_, knockout, kind) in knockouts.extract_if(.., |it| it.0 == file.id) {
            plan.add_knockout(file.id, knockout, kind, &exemptions);
        }
    }
    Ok(())
}

/// A module holds tests and fix together, so one that does not parse cannot be split.
fn check_rust_module(plan: &Plan, file: &ChangedFile) -> Result<(), SyntaxError> {
    let planned = &plan.files[file.id];
    if planned.syntax.is_some() || planned.memberships.is_empty() {
        return Ok(());
    }
    for (version, when) in [(&file.change.new, ""), (&file.change.old, ", at the base")] {
        let version = version.as_ref().filter(|it| it.mode != Mode::Symlink);
        if let Some(Err(error)) =
            version.map(|it| RustFile::parse(&String::from_utf8_lossy(&it.bytes)))
        {
            let message = format!("{}{when}", error.message);
            return Err(SyntaxError { message, ..error });
        }
    }
    Ok(())
}

fn unparsed(file: &str, SyntaxError { line, message }: SyntaxError) -> Error {
    Error::could_not_judge(format!("could not parse {file}:{line}: {message}")).help(
        "fix the syntax; if it is valid, list the fix as a [[guard]] in misfire.toml and run without --base",
    )
}

/// Adds the mutant `change`. Returns `None` if no code changed.
fn add_whole_fix(
    plan: &mut Plan,
    languages: &Languages,
    fix: &[ChangedFile],
    is_feature: bool,
) -> Option<()> {
    let mut mutant = Mutant::new("change", GuardSource::Change);
    mutant.reverts = reverts_of_whole_fix(plan, is_feature)?;
    if (mutant.reverts.iter()).all(|id| plan.reverts[*id].piece.role == Role::Added) {
        let reason = "the change only adds code, so there is no older behaviour to revert to";
        // Only a compiler can tell for certain that a test needs a name that is gone.
        match is_feature || !plan.layout.is_cargo() {
            true => mutant.not_run = Some(reason),
            false => (plan.notes).push(format!(
                "{reason}; its knockouts show which of the new code the tests need"
            )),
        }
    } else {
        mutant.reverts = languages.join(plan, fix, &mutant.reverts);
    }
    let is_fix = |id: &&RevertId| plan.reverts[**id].piece.role == Role::Fix;
    let mut sites = Vec::from_iter(
        mutant
            .reverts
            .iter()
            .filter(is_fix)
            .map(|id| plan.site(*id)),
    );
    // The report shows the change at its first site, which should be code and not a version number.
    sites.sort_by_key(|site| !is_source(site.file.as_ref(), b""));
    sites.dedup();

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
        }
    }
    if !plan.layout.is_cargo() {
        mutant.sites = sites;
    }
    let tests = plan.changed_test_files.iter();
    plan.edits_to_base.extend(tests.flat_map(Edit::reverting));
    plan.mutants.push(mutant);
    Some(())
}

/// The pieces that change behaviour. If the change only adds or deletes code, all of that code.
fn reverts_of_whole_fix(plan: &Plan, is_feature: bool) -> Option<BTreeSet<RevertId>> {
    let in_rust = |revert: &Revert| is_rust(&plan.files[revert.file].path);
    let fix = plan.reverts_where(|it| it.piece.role == Role::Fix);
    let added = plan.reverts_where(|it| it.piece.role == Role::Added && !it.piece.is_import);
    if fix.is_empty() && is_feature {
        return Some(added);
    } else if !plan.layout.is_cargo() {
        // Old code may find a deleted definition by a name that it computes.
        let deleted =
            plan.reverts_where(|it| it.piece.role == Role::Deleted && !it.piece.is_import);
        let added =
            plan.reverts_where(|it| it.piece.role == Role::Added && !it.piece.defines.is_empty());
        return [&fix | &deleted, added]
            .into_iter()
            .find(|it| !it.is_empty());
    } else if !fix.is_empty() {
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
