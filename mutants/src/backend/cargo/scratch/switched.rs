//! One build for all mutants. It holds the reverted code of each mutant that can be switched at run
//! time. For the others, it shows whether they are compiled and which tests reach them.
//!
//! If a switch does not compile, its mutant is joined with the reverts that it needs. If that does not
//! help, the switch is removed.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::builder::{Builder, TestBuild};
use super::join::{LocatedError, is_missing_name};
use crate::cargo::{BuildFailure, CompileError};
use crate::discover::{DOCTEST_TARGET, FileId, MutantId, Plan, Revert, RevertId};
use crate::error::Result;
use crate::lang::Role;
use crate::lang::rust::switch::{self, Blame, Instrumented, Level, SwitchRequest};
use crate::lang::rust::syntax::RustFile;
use crate::report::GuardSource;
use crate::scratch;

/// After this many failed builds, all switches are removed.
const MAX_ROUNDS: usize = 16;

#[derive(Default)]
pub struct SwitchedBuild {
    pub edits: Vec<scratch::Edit>,
    pub build: Rc<TestBuild>,
    /// Each mutant's level in this build, and the reverts that it had then. Empty for a plain build.
    levels: IndexVec<MutantId, (Level, BTreeSet<RevertId>)>,
}

/// Each instrumented file, and the reverts whose deleted items it restores.
type InstrumentedFiles = BTreeMap<FileId, (Instrumented, Vec<RevertId>)>;

type Levels = IndexVec<MutantId, Level>;

impl SwitchedBuild {
    /// No mutant gets more instrumentation than `max_level`.
    pub fn build(builder: &mut Builder, plan: &mut Plan, max_level: Level) -> Result<Self> {
        let mut limits: Levels = index_vec![max_level; plan.mutants.len()];
        let mut tried_plain = false;
        for round in 0.. {
            let level = |id| best_level(plan, id).max(limits[id]);
            let levels: Levels = limits.indices().map(level).collect();
            let files = instrument(plan, &levels);
            let edits = plan.writes(files.iter().map(|(file, (it, _))| (*file, &*it.text)));
            let failure = match builder.build(&edits)? {
                Ok(build) => {
                    let reverts = plan.mutants.iter().map(|mutant| mutant.reverts.clone());
                    return Ok(Self {
                        edits,
                        build,
                        levels: levels.into_iter().zip(reverts).collect(),
                    });
                }
                Err(failure) => failure,
            };
            if drop_doctests(builder, plan, &failure) {
                continue;
            }
            // An error outside all reverted code may be the user's own. A plain build then reports it.
            let mut blames = failure
                .errors
                .iter()
                .map(|it| blame(builder, plan, &files, it));
            let is_suspect = failure.errors.is_empty()
                || blames.any(|it| matches!(it, None | Some((_, Blame::Near(_)))));
            if is_suspect && !std::mem::replace(&mut tried_plain, true) {
                let examples = plan.writes([]);
                if Self::plain(builder, plan)?.edits != examples {
                    continue;
                }
            }
            if round >= MAX_ROUNDS
                || !fix_errors(builder, plan, &files, &levels, &failure, &mut limits)
            {
                let limit = match levels.iter().min() {
                    Some(Level::Switch) => Level::Probe,
                    Some(Level::Probe) => Level::Marker,
                    _ => return Self::plain(builder, plan),
                };
                limits = levels.iter().map(|level| limit.max(*level)).collect();
            }
        }
        unreachable!("each round past the last lowers every level")
    }

    /// The user's code, with no instrumentation.
    pub fn plain(builder: &mut Builder, plan: &mut Plan) -> Result<Self> {
        loop {
            let edits = plan.writes([]);
            match builder.build(&edits)? {
                Ok(build) => {
                    return Ok(Self {
                        edits,
                        build,
                        levels: IndexVec::new(),
                    });
                }
                Err(failure) if drop_doctests(builder, plan, &failure) => {}
                // Examples can also fail with an error that has no location, such as a linker error.
                Err(failure) if !edits.is_empty() && failure.output.contains(DOCTEST_TARGET) => {
                    plan.files
                        .iter_mut()
                        .for_each(|file| file.is_generated = false);
                }
                Err(failure) => {
                    return Err(builder.explain(BuildFailure::clone(&failure).into_error()));
                }
            }
        }
    }

    pub fn is_plain(&self) -> bool {
        self.levels.is_empty()
    }

    pub fn is_switched(&self, id: MutantId) -> bool {
        matches!(self.levels.get(id), Some((Level::Switch, _)))
    }

    /// Whether the trace of an intact run shows if it reaches the mutant, with its current reverts.
    pub fn is_traced(&self, plan: &Plan, id: MutantId) -> bool {
        self.levels.get(id).is_some_and(|(level, reverts)| {
            let mut joined = plan.mutants[id].reverts.difference(reverts);
            *level != Level::Marker
                && joined.all(|revert| plan.reverts[*revert].piece.role == Role::Deleted)
        })
    }

    /// False only if it is known that none of the mutant's code is compiled.
    pub fn is_compiled(&self, plan: &Plan, id: MutantId) -> bool {
        let (Some((_, reverts)), Some(variables)) = (self.levels.get(id), &self.build.variables)
        else {
            return true;
        };
        reverts.is_empty()
            || !reverts.iter().all(|it| is_rust(plan, &plan.reverts[*it]))
            || variables.contains(&switch::marker(id))
    }
}

fn is_rust(plan: &Plan, revert: &Revert) -> bool {
    revert.piece.whole_file.is_none() && plan.files[revert.file].syntax.is_some()
}

/// A deleted item that reverted code needs. Intact code does not name it, so it can always be there.
fn is_restored(plan: &Plan, revert: &Revert) -> bool {
    revert.in_change && revert.piece.role == Role::Deleted && is_rust(plan, revert)
}

fn best_level(plan: &Plan, id: MutantId) -> Level {
    let reverts = plan.reverts_of(id).filter(|it| !is_restored(plan, it));
    let levels = reverts.map(|revert| match &plan.files[revert.file].syntax {
        Some(source) if revert.piece.is_in_body() && plan.can_switch(revert.file) => {
            switch::best_level(source, &revert.piece.edits)
        }
        _ => Level::Marker,
    });
    levels.max().unwrap_or(Level::Marker)
}

fn instrument(plan: &Plan, levels: &Levels) -> InstrumentedFiles {
    let mut by_file = BTreeMap::<FileId, (Vec<SwitchRequest>, BTreeSet<RevertId>)>::new();
    for ((id, mutant), &level) in plan.mutants.iter_enumerated().zip(levels) {
        for &index in &mutant.reverts {
            let revert = &plan.reverts[index];
            if !is_rust(plan, revert) {
                continue;
            }
            let (wanted, restored) = by_file.entry(revert.file).or_default();
            if is_restored(plan, revert) && level != Level::Marker {
                restored.extend((level == Level::Switch).then_some(index));
            } else if let Some(last) = wanted.last_mut().filter(|last| last.id == id) {
                last.edits.extend(&revert.piece.edits);
            } else {
                wanted.push(SwitchRequest {
                    id,
                    level,
                    edits: revert.piece.edits.iter().collect(),
                });
            }
        }
    }
    let mut files = InstrumentedFiles::new();
    for (file, (wanted, restored)) in by_file {
        let items = Vec::from_iter(restored.iter().map(|it| &plan.reverts[*it].piece.edits[0]));
        let source = plan.files[file].syntax.as_ref().expect("it is Rust");
        let switched = switch::instrument(source, file, &wanted, &items);
        files.insert(file, (switched, Vec::from_iter(restored)));
    }
    files
}

/// Joins each mutant that caused `failure`, or lowers its level. False if no mutant caused it.
fn fix_errors(
    builder: &Builder,
    plan: &mut Plan,
    files: &InstrumentedFiles,
    levels: &Levels,
    failure: &BuildFailure,
    limits: &mut Levels,
) -> bool {
    let mut joins = BTreeMap::<MutantId, Vec<RevertId>>::new();
    let mut rejected = BTreeSet::new();
    for error in &failure.errors {
        let Some((file, blame)) = blame(builder, plan, files, error) else {
            continue;
        };
        let (ids, at) = match blame {
            Blame::Reverted(id, place) => (vec![id], Some(place)),
            Blame::Restored(index) => {
                let revert = files[&file].1[index];
                let users = levels.indices().filter(|id| {
                    levels[*id] == Level::Switch && plan.mutants[*id].reverts.contains(&revert)
                });
                let place = plan.reverts[revert].piece.edits[0].original_span();
                (users.collect(), Some(place))
            }
            Blame::Switch(id) => (vec![id], None),
            Blame::Near(ids) => (ids, None),
        };
        for id in ids.into_iter().filter(|id| levels[*id] != Level::Marker) {
            let mutant = &plan.mutants[id];
            let may_join = matches!(mutant.source, GuardSource::Change | GuardSource::Part)
                && is_missing_name(error);
            let located = at.filter(|_| may_join).map(|place| LocatedError {
                error,
                at: vec![(file, place)],
                also: Vec::new(),
            });
            match located.and_then(|located| located.required_reverts(plan, &mutant.reverts)) {
                Some(reverts) => joins.entry(id).or_default().extend(reverts),
                None => _ = rejected.insert(id),
            }
        }
    }
    let made_progress = !joins.is_empty() || !rejected.is_empty();
    // The other errors of a mutant with a missing name may be caused by that name.
    for id in rejected.into_iter().filter(|id| !joins.contains_key(id)) {
        limits[id] = match levels[id] {
            Level::Switch => Level::Probe,
            _ => Level::Marker,
        };
    }
    for (id, reverts) in joins {
        plan.mutants[id].reverts.extend(reverts);
    }
    made_progress
}

fn blame(
    builder: &Builder,
    plan: &Plan,
    files: &InstrumentedFiles,
    error: &CompileError,
) -> Option<(FileId, Blame)> {
    let blames = error.spans.iter().filter_map(|span| {
        let file = plan.find_file(&builder.original(&span.file))?;
        Some((file, files.get(&file)?.0.blame(&span.bytes), span.primary))
    });
    let rank = |(_, blame, primary): &(FileId, Blame, bool)| match blame {
        Blame::Reverted(..) | Blame::Restored(_) => (0, !primary),
        Blame::Switch(_) => (1, !primary),
        Blame::Near(ids) => (2 + u8::from(ids.is_empty()), !primary),
    };
    blames
        .min_by_key(rank)
        .map(|(file, blame, _)| (file, blame))
}

/// Removes the doc examples that do not compile as ordinary tests. False if there are none.
fn drop_doctests(builder: &Builder, plan: &mut Plan, failure: &BuildFailure) -> bool {
    let spans = failure.errors.iter().flat_map(|error| &error.spans);
    let mut reverts = BTreeSet::new();
    for span in spans.filter(|span| span.primary) {
        if let Some(file) = plan.find_file(&builder.original(&span.file))
            && plan.files[file].is_generated
        {
            reverts.extend(plan.remove_test_item(file, span.bytes.start));
        }
    }
    for (file, edited) in plan.edited_files(&reverts) {
        plan.files[file].syntax = RustFile::parse(&edited.text).ok().map(Rc::new);
        plan.files[file].text = edited.text;
    }
    !reverts.is_empty()
}
