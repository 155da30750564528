//! One build for all mutants: it holds the reverted form of each that can be switched at run time,
//! and tells of the others whether they are compiled and which tests reach them.
//!
//! A switch that the compiler refuses is joined with what it lacks, or else taken out again.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::builder::{Builder, TestBuild};
use super::join::{Complaint, is_missing_name};
use crate::cargo::{BuildFailure, CompileError};
use crate::discover::{DOCTEST_TARGET, FileId, MutantId, Plan, Revert, RevertId};
use crate::error::Result;
use crate::lang::Role;
use crate::lang::edit::TextEdit;
use crate::lang::rust::switch::{self, Blame, Instrumented, Level, SwitchRequest};
use crate::report::GuardSource;
use crate::scratch;

/// After this many failed builds, all switches are given up.
const MOST_ROUNDS: usize = 16;

pub struct SwitchedBuild {
    pub edits: Vec<scratch::Edit>,
    pub suite: Rc<TestBuild>,
    /// For each mutant, what the build holds of it and for which cuts. Empty if it holds nothing.
    woven: IndexVec<MutantId, (Level, BTreeSet<RevertId>)>,
}

/// A woven file, and the cuts that it restores.
type Woven = BTreeMap<FileId, (Instrumented, Vec<RevertId>)>;

type Levels = IndexVec<MutantId, Level>;

impl SwitchedBuild {
    /// No mutant goes into it with more than the form `most`.
    pub fn build(builder: &mut Builder, plan: &mut Plan, most: Level) -> Result<Self> {
        let mut limits: Levels = index_vec![most; plan.mutants.len()];
        let mut plain_builds = false;
        for round in 0.. {
            let forms: Levels = limits
                .iter_enumerated()
                .map(|(id, limit)| best_form(plan, id).max(*limit))
                .collect();
            let woven = weave(plan, &forms);
            let edits = plan.writes(
                woven
                    .iter()
                    .map(|(file, (switched, _))| (*file, switched.text.as_str())),
            );
            let failure = match builder.build(&edits)? {
                Ok(suite) => {
                    let cuts = plan.mutants.iter().map(|mutant| mutant.reverts.clone());
                    return Ok(Self {
                        edits,
                        suite,
                        woven: forms.into_iter().zip(cuts).collect(),
                    });
                }
                Err(failure) => failure,
            };
            if drop_doctests(builder, plan, &failure) {
                continue;
            }
            // An error outside all reverted code may be the user's own, and then this is the end.
            let is_in_intact_code = |error| {
                matches!(
                    blame(builder, plan, &woven, error),
                    None | Some((_, Blame::Near(_)))
                )
            };
            let is_suspect =
                failure.errors.is_empty() || failure.errors.iter().any(is_in_intact_code);
            if is_suspect && !std::mem::replace(&mut plain_builds, true) {
                let examples = plan.writes([]);
                if Self::plain(builder, plan)?.edits != examples {
                    continue;
                }
            }
            if round >= MOST_ROUNDS || !mend(builder, plan, &woven, &forms, &failure, &mut limits) {
                match forms.iter().min() {
                    Some(Level::Switch) => limits.raw.fill(Level::Probe),
                    Some(Level::Probe) => limits.raw.fill(Level::Marker),
                    _ => return Self::plain(builder, plan),
                }
                limits
                    .iter_mut()
                    .zip(forms)
                    .for_each(|(limit, form)| *limit = form.max(*limit));
            }
        }
        unreachable!("each round past the last lowers every form")
    }

    /// The user's tree, with nothing woven in.
    pub fn plain(builder: &mut Builder, plan: &mut Plan) -> Result<Self> {
        loop {
            let edits = plan.writes([]);
            match builder.build(&edits)? {
                Ok(suite) => {
                    return Ok(Self {
                        edits,
                        suite,
                        woven: IndexVec::new(),
                    });
                }
                Err(failure) if drop_doctests(builder, plan, &failure) => {}
                // Examples may also clash in ways that no place in them shows, as when linking.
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
        self.woven.is_empty()
    }

    pub fn is_switched(&self, id: MutantId) -> bool {
        self.woven
            .get(id)
            .is_some_and(|(form, _)| *form == Level::Switch)
    }

    /// Whether an intact run tells if it reaches the mutant, as that is now.
    pub fn is_traced(&self, plan: &Plan, id: MutantId) -> bool {
        self.woven.get(id).is_some_and(|(form, cuts)| {
            let mut joined = plan.mutants[id].reverts.difference(cuts);
            *form != Level::Marker
                && joined.all(|cut| plan.reverts[*cut].piece.role == Role::Deleted)
        })
    }

    /// False only if it is known that none of the mutant's code is compiled.
    pub fn is_compiled(&self, plan: &Plan, id: MutantId) -> bool {
        let (Some((_, cuts)), Some(variables)) = (self.woven.get(id), &self.suite.variables) else {
            return true;
        };
        cuts.is_empty()
            || !cuts.iter().all(|cut| is_rust(plan, &plan.reverts[*cut]))
            || variables.contains(&switch::marker(id))
    }
}

fn is_rust(plan: &Plan, cut: &Revert) -> bool {
    cut.piece.whole_file.is_none() && plan.files[cut.file].syntax.is_some()
}

/// A deleted item that reverted code needs. Intact code does not name it, so it can always be there.
fn is_restored(plan: &Plan, cut: &Revert) -> bool {
    cut.in_change && cut.piece.role == Role::Deleted && is_rust(plan, cut)
}

fn best_form(plan: &Plan, id: MutantId) -> Level {
    let cuts = plan.mutants[id]
        .reverts
        .iter()
        .map(|cut| &plan.reverts[*cut]);
    let forms =
        cuts.filter(|cut| !is_restored(plan, cut))
            .map(|cut| match &plan.files[cut.file].syntax {
                Some(source) if cut.piece.is_in_body() && plan.can_switch(cut.file) => {
                    switch::best_level(source, &cut.piece.edits)
                }
                _ => Level::Marker,
            });
    forms.max().unwrap_or(Level::Marker)
}

fn weave(plan: &Plan, forms: &Levels) -> Woven {
    let mut by_file = BTreeMap::<FileId, (Vec<SwitchRequest>, BTreeSet<RevertId>)>::new();
    for ((id, mutant), &form) in plan.mutants.iter_enumerated().zip(forms) {
        for &index in &mutant.reverts {
            let cut = &plan.reverts[index];
            if !is_rust(plan, cut) {
                continue;
            }
            let (wanted, restored) = by_file.entry(cut.file).or_default();
            if is_restored(plan, cut) && form != Level::Marker {
                restored.extend((form == Level::Switch).then_some(index));
            } else if let Some(last) = wanted.last_mut().filter(|last| last.id == id) {
                last.edits.extend(&cut.piece.edits);
            } else {
                wanted.push(SwitchRequest {
                    id,
                    level: form,
                    edits: cut.piece.edits.iter().collect(),
                });
            }
        }
    }
    let weave_file =
        |(file, (wanted, restored)): (FileId, (Vec<SwitchRequest>, BTreeSet<RevertId>))| {
            let items: Vec<&TextEdit> = restored
                .iter()
                .map(|cut| &plan.reverts[*cut].piece.edits[0])
                .collect();
            let switched =
                switch::instrument(plan.files[file].syntax.as_ref()?, file, &wanted, &items);
            Some((file, (switched, Vec::from_iter(restored))))
        };
    by_file.into_iter().filter_map(weave_file).collect()
}

/// Joins or lowers each mutant that is to blame for `failure`. False if none is.
fn mend(
    builder: &Builder,
    plan: &mut Plan,
    woven: &Woven,
    forms: &Levels,
    failure: &BuildFailure,
    limits: &mut Levels,
) -> bool {
    let mut joins = BTreeMap::<MutantId, Vec<RevertId>>::new();
    let mut refused = BTreeSet::new();
    for error in &failure.errors {
        let Some((file, blame)) = blame(builder, plan, woven, error) else {
            continue;
        };
        let (ids, at) = match blame {
            Blame::Reverted(id, place) => (vec![id], Some(place)),
            Blame::Restored(index) => {
                let cut = woven[&file].1[index];
                let users = forms.indices().filter(|id| {
                    forms[*id] == Level::Switch && plan.mutants[*id].reverts.contains(&cut)
                });
                (
                    users.collect(),
                    Some(plan.reverts[cut].piece.edits[0].original_span()),
                )
            }
            Blame::Switch(id) => (vec![id], None),
            Blame::Near(ids) => (ids, None),
        };
        for id in ids.into_iter().filter(|id| forms[*id] != Level::Marker) {
            let mutant = &plan.mutants[id];
            let may_join = matches!(mutant.source, GuardSource::Change | GuardSource::Part)
                && is_missing_name(error);
            let complaint = at.filter(|_| may_join).map(|place| Complaint {
                error,
                at: vec![(file, place)],
                also: Vec::new(),
            });
            match complaint.and_then(|complaint| complaint.asks_for(plan, &mutant.reverts)) {
                Some(cuts) => joins.entry(id).or_default().extend(cuts),
                None => _ = refused.insert(id),
            }
        }
    }
    let is_mended = !joins.is_empty() || !refused.is_empty();
    // The other errors of a mutant that lacked a name may only follow from that.
    for id in refused.into_iter().filter(|id| !joins.contains_key(id)) {
        limits[id] = if forms[id] == Level::Switch {
            Level::Probe
        } else {
            Level::Marker
        };
    }
    for (id, cuts) in joins {
        plan.mutants[id].reverts.extend(cuts);
    }
    is_mended
}

fn blame(
    builder: &Builder,
    plan: &Plan,
    woven: &Woven,
    error: &CompileError,
) -> Option<(FileId, Blame)> {
    let blames = error.spans.iter().filter_map(|span| {
        let file = plan.find_file(&builder.original(&span.file))?;
        Some((file, woven.get(&file)?.0.blame(&span.bytes), span.primary))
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

/// Takes out the doc examples that do not compile as ordinary tests. False if there are none.
fn drop_doctests(builder: &Builder, plan: &mut Plan, failure: &BuildFailure) -> bool {
    let spans = failure
        .errors
        .iter()
        .flat_map(|error| &error.spans)
        .filter(|span| span.primary);
    let places = spans.filter_map(|span| {
        Some((
            plan.find_file(&builder.original(&span.file))?,
            span.bytes.start,
        ))
    });
    let places: Vec<_> = places
        .filter(|(file, _)| plan.files[*file].is_generated)
        .collect();
    let cuts: Vec<_> = places
        .into_iter()
        .filter_map(|(file, at)| plan.remove_test_item(file, at))
        .collect();
    for (file, edited) in plan.edited_files(&BTreeSet::from_iter(cuts.iter().copied())) {
        plan.files[file].syntax = crate::lang::rust::syntax::RustFile::parse(&edited.text)
            .ok()
            .map(Rc::new);
        plan.files[file].text = edited.text;
    }
    !cuts.is_empty()
}
