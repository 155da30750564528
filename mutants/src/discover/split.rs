//! Splits a change into tests, which stay, and a fix, which becomes mutants.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use super::plan::{Cut, Mutant, Plan, Whole, is_rust};
use super::{describe, sides};
use crate::config::Side;
use crate::error::{Error, Result};
use crate::git::{Change, FileChange, Mode, Version};
use crate::lang::rust::changed_tests::{self, changed_tests};
use crate::lang::rust::diff::{self, Piece, Role};
use crate::lang::rust::syntax::Source;
use crate::lang::rust::{doctests, knockouts, manifest};
use crate::lang::text::hunks::{Versions, unified};
use crate::prove::Session;
use crate::report;
use crate::scratch::Edit;

/// A changed file, and its index in the plan.
struct Changed<'a> {
    change: &'a FileChange,
    file: usize,
    side: Option<Side>,
    /// Both versions, if it is Rust. One that does not exist is empty.
    syntax: Option<(Source, Rc<Source>)>,
}

/// `root` is the top of the repository.
pub fn add_change(plan: &mut Plan, session: &Session, change: &Change, root: &Path) -> Result<()> {
    if change.files.is_empty() {
        return Err(Error::could_not_judge(format!(
            "nothing has changed since {:.12}",
            change.base
        ))
        .help("--base names the commit or branch before the fix, such as HEAD~1 or origin/main"));
    }
    let mut files: Vec<_> = change
        .files
        .iter()
        .map(|change| read(plan, change, root))
        .collect();
    plan.locate_files();
    for changed in &mut files {
        changed.side = sides::of(&plan.files[changed.file], &plan.layout, &session.config);
    }
    spare_new_helpers(plan, session, &mut files);
    for changed in &files {
        plan.files[changed.file].is_test = changed.side == Some(Side::Test);
    }
    find_tests(plan, &files);

    let fix: Vec<_> = files
        .iter()
        .filter(|changed| changed.side == Some(Side::Fix))
        .collect();
    let pieces = cut(plan, &fix, root);
    let whole = whole_fix(plan).ok_or_else(|| {
        let names = change.files.iter().take(20).map(|file| format!("{}\n", file.path().display()));
        Error::could_not_judge("the change has no fix: it changes only tests, comments and docs")
            .evidence(names.collect::<String>())
            .help("if one of these files is the fix, name it with --fix-path; if the fix is older, choose an earlier --base")
    })?;
    if whole
        .iter()
        .all(|cut| plan.cuts[*cut].piece.role == Role::Added)
    {
        plan.notes.push("the change only adds code, so it has no older behaviour to go back to; its knockouts show what the tests need of it".into());
    }
    plan.mutants.push(Mutant::new(
        "change".into(),
        report::GuardSource::Change,
        whole,
    ));

    let rust = || fix.iter().filter_map(|changed| changed.syntax.as_ref());
    let departed: HashSet<_> = rust()
        .flat_map(|(old, new)| knockouts::departed(old, new))
        .collect();
    for (changed, pieces) in fix.iter().zip(&pieces) {
        let exempt = plan.exemptions(changed.file)?;
        for cut in 0..plan.cuts.len() {
            let Cut {
                file,
                piece,
                of_change,
                ..
            } = &plan.cuts[cut];
            if *file == changed.file && *of_change && piece.role == Role::Fix {
                let site = describe::site(plan, &plan.cuts[cut]);
                let part = Mutant::new(
                    format!("{}:{}", site.file, site.lines[0]),
                    report::GuardSource::Part,
                    [cut],
                );
                plan.add_mutant(
                    Mutant {
                        seed: Some(cut),
                        ..part
                    },
                    &site,
                    &exempt,
                );
            }
        }
        if let Some((old, new)) = changed
            .syntax
            .as_ref()
            .filter(|_| !session.args.rust.no_knockouts)
        {
            let added = knockouts::added(old, new, pieces, |name| departed.contains(name));
            plan.add_knockouts(changed.file, added, &exempt);
        }
    }
    Ok(())
}

fn read<'a>(plan: &mut Plan, change: &'a FileChange, root: &Path) -> Changed<'a> {
    let file = plan.add_file(&root.join(change.path()), bytes(&change.new));
    let is_link = [&change.old, &change.new]
        .into_iter()
        .flatten()
        .any(|version| version.mode == Mode::Symlink);
    if is_link {
        plan.files[file].source = None;
    }
    let old = || Source::parse(std::str::from_utf8(bytes(&change.old)).ok()?).ok();
    let syntax = plan.files[file]
        .source
        .clone()
        .and_then(|new| Some((old()?, new)));
    if change.new.is_none() {
        plan.files[file].source = None;
    }
    Changed {
        change,
        file,
        side: None,
        syntax,
    }
}

fn bytes(version: &Option<Version>) -> &[u8] {
    version.as_ref().map_or(&[], |version| &version.bytes)
}

/// A new program that a changed test starts is that test's helper, unless it is all the change has.
fn spare_new_helpers(plan: &Plan, session: &Session, files: &mut [Changed]) {
    let texts: Vec<_> = files
        .iter()
        .map(|changed| &plan.files[changed.file])
        .collect();
    let test_code = files
        .iter()
        .zip(&texts)
        .filter(|(changed, file)| changed.side == Some(Side::Test) || file.text.contains("test]"));
    let test_code: Vec<_> = test_code.map(|(_, file)| file.text.as_str()).collect();
    let (helpers, rest): (Vec<_>, Vec<_>) = files
        .iter_mut()
        .filter(|changed| changed.side == Some(Side::Fix))
        .partition(|changed| {
            let file = &plan.files[changed.file];
            changed.change.old.is_none()
                && session.config.side(&file.path).is_none()
                && sides::is_started_by(file, &plan.layout, &test_code)
        });
    if rest.iter().any(|changed| changed.syntax.is_some()) {
        helpers
            .into_iter()
            .for_each(|helper| helper.side = Some(Side::Test));
    }
}

fn find_tests(plan: &mut Plan, files: &[Changed]) {
    let rust = || {
        files
            .iter()
            .filter_map(|changed| Some((changed.file, changed.syntax.as_ref()?)))
    };
    let known: HashSet<_> = rust()
        .flat_map(|(_, (old, new))| changed_tests::departed(old, new))
        .collect();
    for (file, (old, new)) in rust() {
        let found = changed_tests(old, new, plan.files[file].is_test, &known);
        plan.changed_tests
            .extend(found.into_iter().map(|test| (file, test)));
        plan.changed_examples.extend(
            doctests::changed(old, new)
                .iter()
                .map(|example| (file, example.line)),
        );
    }
    plan.lacks_tests = plan.changed_tests.is_empty()
        && plan.changed_examples.is_empty()
        && files.iter().all(|changed| changed.side != Some(Side::Test));
}

/// Adds the cuts of the fix to the plan, and gives the pieces of each Rust file.
fn cut(plan: &mut Plan, fix: &[&Changed], root: &Path) -> Vec<Vec<Piece>> {
    let empty = Source::empty();
    let versions = fix.iter().map(|changed| {
        changed
            .syntax
            .as_ref()
            .map_or((&empty, &empty), |(old, new)| (old, &**new))
    });
    let versions: Vec<_> = versions.collect();
    let mut pieces: Vec<_> = versions
        .iter()
        .map(|(old, new)| diff::pieces(old, new))
        .collect();
    let moved = diff::pieces_of_moved_functions(
        &versions,
        &Vec::from_iter(pieces.iter().map(Vec::as_slice)),
    );
    for (index, piece) in moved {
        pieces[index].push(piece);
    }
    diff::demote_followers(
        &mut pieces,
        &Vec::from_iter(versions.iter().map(|(_, new)| *new)),
    );

    for (changed, pieces) in fix.iter().zip(&pieces) {
        let Changed { change, file, .. } = **changed;
        let own = match (&change.old, &change.new) {
            (_, None) => None,
            _ if changed.syntax.is_some() && !acts_by_existing(change) => Some(pieces.clone()),
            (Some(old), _) if change.path().ends_with("Cargo.toml") => {
                manifest::pieces(&String::from_utf8_lossy(&old.bytes), &plan.files[file].text).ok()
            }
            _ => None,
        };
        let Some(own) = own else {
            add_whole(plan, file, change, root);
            continue;
        };
        own.into_iter()
            .for_each(|piece| _ = plan.add_cut(file, piece, true));
        if change.is_rename() {
            add_whole(
                plan,
                file,
                &FileChange {
                    old: change.old.clone(),
                    new: None,
                },
                root,
            );
        }
    }
    pieces
}

/// Cargo runs a build script, and reads its own settings, without being told to.
fn acts_by_existing(change: &FileChange) -> bool {
    let path = change.path();
    let comes_or_goes = change.old.is_none() || change.new.is_none();
    comes_or_goes
        && (path.ends_with("build.rs") && !path.iter().any(|it| it == "src")
            || path.ends_with(".cargo/config.toml"))
}

fn add_whole(plan: &mut Plan, file: usize, change: &FileChange, root: &Path) {
    let role = match (&change.old, &change.new) {
        _ if acts_by_existing(change) => Role::Fix,
        (None, _) => Role::Added,
        (_, None) => Role::Deleted,
        // Only its name changed, which the code that names it shows.
        (Some(old), Some(new)) if (&old.bytes, old.mode) == (&new.bytes, new.mode) => Role::Deleted,
        _ => Role::Fix,
    };
    if role == Role::Fix && is_rust(change.path()) && change.old.is_some() && change.new.is_some() {
        let name = &plan.files[file].name;
        plan.notes.push(format!(
            "{name} could not be read as a Rust module, so it is reverted as a whole"
        ));
    }
    let mut edits = Edit::reverting(change);
    if let (Some(old), Some(new), true) = (&change.old, &change.new, change.is_rename()) {
        // Code may ask for it by either name.
        edits = vec![
            Edit::Put(old.clone()),
            Edit::Put(Version {
                path: new.path.clone(),
                ..old.clone()
            }),
        ];
    }
    let path = &change.old.as_ref().map_or(change.path(), |old| &old.path);
    let module = if path.ends_with("mod.rs") {
        path.parent().unwrap_or(path)
    } else {
        path
    };
    let names = [&change.new, &change.old].map(|version| {
        version
            .as_ref()
            .map(|it| plan.layout.name(&root.join(&it.path)))
    });
    let versions = Versions::new(bytes(&change.old), bytes(&change.new));
    plan.cuts.push(Cut {
        file,
        piece: Piece::new(
            role,
            Vec::new(),
            module
                .file_stem()
                .map(|stem| stem.to_string_lossy().into_owned()),
        ),
        whole: Some(Whole {
            edits,
            diff: unified(
                names[0].as_deref().map(|name| (name, bytes(&change.new))),
                names[1].as_deref().map(|name| (name, bytes(&change.old))),
            ),
            lines: versions.lines(&versions.hunks()),
        }),
        of_change: true,
    });
}

/// All that changes behaviour. Where the change only adds or deletes code, it is all of that.
fn whole_fix(plan: &Plan) -> Option<Vec<usize>> {
    let those = |wanted: &dyn Fn(&Cut) -> bool| {
        Vec::from_iter((0..plan.cuts.len()).filter(|cut| wanted(&plan.cuts[*cut])))
    };
    let fix = those(&|cut| cut.piece.role == Role::Fix);
    if !fix.is_empty() {
        // A data file may be looked for at run time, where no compiler misses it.
        let deleted = those(&|cut| {
            cut.piece.role == Role::Deleted
                && cut.whole.is_some()
                && !is_rust(&plan.files[cut.file].path)
        });
        return Some([fix, deleted].concat());
    }
    let is_code = |cut: &Cut| {
        let file = &plan.files[cut.file];
        let is_old_name = cut.whole.is_some() && file.source.is_some();
        is_rust(&file.path) && !is_old_name
    };
    let has_code = plan
        .cuts
        .iter()
        .any(|cut| is_code(cut) && !cut.piece.is_import);
    has_code.then(|| {
        those(&|cut| is_code(cut) && !(cut.piece.is_import && cut.piece.role == Role::Added))
    })
}
