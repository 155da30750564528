//! One build for all mutants: it holds the reverted form of each that can be switched at run time,
//! and tells of the others whether they are compiled and which tests reach them.
//!
//! A switch that the compiler refuses is joined with what it lacks, or else taken out again.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::builder::{Builder, TestBuild};
use super::join::{Complaint, is_missing_name};
use crate::base::doctests;
use crate::cargo::{BuildFailure, CompileError};
use crate::discover::plan::{Cut, Plan};
use crate::error::Result;
use crate::lang::rust::diff::Role;
use crate::lang::rust::edit::Edit;
use crate::lang::rust::switch::{self, Blame, Form, Switched, Wanted};
use crate::report::GuardSource;
use crate::scratch;

/// After this many failed builds, all switches are given up.
const MOST_ROUNDS: usize = 16;

pub struct SwitchedBuild {
    pub edits: Vec<scratch::Edit>,
    pub suite: Rc<TestBuild>,
    /// For each mutant, what the build holds of it and for which cuts. Empty if it holds nothing.
    woven: Vec<(Form, BTreeSet<usize>)>,
}

/// A woven file, and the cuts that it restores.
type Woven = BTreeMap<usize, (Switched, Vec<usize>)>;

impl SwitchedBuild {
    /// No mutant goes into it with more than the form `most`.
    pub fn build(builder: &mut Builder, plan: &mut Plan, most: Form) -> Result<Self> {
        let mut limits = vec![most; plan.mutants.len()];
        let mut plain_builds = false;
        for round in 0.. {
            let forms: Vec<_> = limits
                .iter()
                .enumerate()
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
                    let cuts = plan.mutants.iter().map(|mutant| mutant.cuts.clone());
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
                    Some(Form::Switch) => limits.fill(Form::Probe),
                    Some(Form::Probe) => limits.fill(Form::Marker),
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
                        woven: Vec::new(),
                    });
                }
                Err(failure) if drop_doctests(builder, plan, &failure) => {}
                // Examples may also clash in ways that no place in them shows, as when linking.
                Err(failure) if !edits.is_empty() && failure.output.contains(doctests::TARGET) => {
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

    pub fn is_switched(&self, id: usize) -> bool {
        self.woven
            .get(id)
            .is_some_and(|(form, _)| *form == Form::Switch)
    }

    /// Whether an intact run tells if it reaches the mutant, as that is now.
    pub fn is_traced(&self, plan: &Plan, id: usize) -> bool {
        self.woven.get(id).is_some_and(|(form, cuts)| {
            let mut joined = plan.mutants[id].cuts.difference(cuts);
            *form != Form::Marker && joined.all(|cut| plan.cuts[*cut].piece.role == Role::Deleted)
        })
    }

    /// False only if it is known that none of the mutant's code is compiled.
    pub fn is_compiled(&self, plan: &Plan, id: usize) -> bool {
        let (Some((_, cuts)), Some(variables)) = (self.woven.get(id), &self.suite.variables) else {
            return true;
        };
        cuts.is_empty()
            || !cuts.iter().all(|cut| is_rust(plan, &plan.cuts[*cut]))
            || variables.contains(&switch::marker(id))
    }
}

fn is_rust(plan: &Plan, cut: &Cut) -> bool {
    cut.whole.is_none() && plan.files[cut.file].source.is_some()
}

/// A deleted item that reverted code needs. Intact code does not name it, so it can always be there.
fn is_restored(plan: &Plan, cut: &Cut) -> bool {
    cut.of_change && cut.piece.role == Role::Deleted && is_rust(plan, cut)
}

fn best_form(plan: &Plan, id: usize) -> Form {
    let cuts = plan.mutants[id].cuts.iter().map(|cut| &plan.cuts[*cut]);
    let forms =
        cuts.filter(|cut| !is_restored(plan, cut))
            .map(|cut| match &plan.files[cut.file].source {
                Some(source) if cut.piece.is_in_body() && plan.can_switch(cut.file) => {
                    switch::best_form(source, &cut.piece.edits)
                }
                _ => Form::Marker,
            });
    forms.max().unwrap_or(Form::Marker)
}

fn weave(plan: &Plan, forms: &[Form]) -> Woven {
    let mut by_file = BTreeMap::<usize, (Vec<Wanted>, BTreeSet<usize>)>::new();
    for (id, (mutant, &form)) in plan.mutants.iter().zip(forms).enumerate() {
        for &index in &mutant.cuts {
            let cut = &plan.cuts[index];
            if !is_rust(plan, cut) {
                continue;
            }
            let (wanted, restored) = by_file.entry(cut.file).or_default();
            if is_restored(plan, cut) && form != Form::Marker {
                restored.extend((form == Form::Switch).then_some(index));
            } else if let Some(last) = wanted.last_mut().filter(|last| last.id == id) {
                last.edits.extend(&cut.piece.edits);
            } else {
                wanted.push(Wanted {
                    id,
                    form,
                    edits: cut.piece.edits.iter().collect(),
                });
            }
        }
    }
    let weave_file = |(file, (wanted, restored)): (usize, (Vec<Wanted>, BTreeSet<usize>))| {
        let items: Vec<&Edit> = restored
            .iter()
            .map(|cut| &plan.cuts[*cut].piece.edits[0])
            .collect();
        let switched = switch::weave(plan.files[file].source.as_ref()?, file, &wanted, &items);
        Some((file, (switched, Vec::from_iter(restored))))
    };
    by_file.into_iter().filter_map(weave_file).collect()
}

/// Joins or lowers each mutant that is to blame for `failure`. False if none is.
fn mend(
    builder: &Builder,
    plan: &mut Plan,
    woven: &Woven,
    forms: &[Form],
    failure: &BuildFailure,
    limits: &mut [Form],
) -> bool {
    let mut joins = BTreeMap::<usize, Vec<usize>>::new();
    let mut refused = BTreeSet::new();
    for error in &failure.errors {
        let Some((file, blame)) = blame(builder, plan, woven, error) else {
            continue;
        };
        let (ids, at) = match blame {
            Blame::Reverted(id, place) => (vec![id], Some(place)),
            Blame::Restored(index) => {
                let cut = woven[&file].1[index];
                let users = (0..forms.len()).filter(|id| {
                    forms[*id] == Form::Switch && plan.mutants[*id].cuts.contains(&cut)
                });
                (users.collect(), Some(plan.cuts[cut].piece.edits[0].place()))
            }
            Blame::Switch(id) => (vec![id], None),
            Blame::Near(ids) => (ids, None),
        };
        for id in ids.into_iter().filter(|id| forms[*id] != Form::Marker) {
            let mutant = &plan.mutants[id];
            let may_join = matches!(mutant.source, GuardSource::Change | GuardSource::Part)
                && is_missing_name(error);
            let complaint = at.filter(|_| may_join).map(|place| Complaint {
                error,
                at: vec![(file, place)],
                also: Vec::new(),
            });
            match complaint.and_then(|complaint| complaint.asks_for(plan, &mutant.cuts)) {
                Some(cuts) => joins.entry(id).or_default().extend(cuts),
                None => _ = refused.insert(id),
            }
        }
    }
    let is_mended = !joins.is_empty() || !refused.is_empty();
    // The other errors of a mutant that lacked a name may only follow from that.
    for id in refused.into_iter().filter(|id| !joins.contains_key(id)) {
        limits[id] = if forms[id] == Form::Switch {
            Form::Probe
        } else {
            Form::Marker
        };
    }
    for (id, cuts) in joins {
        plan.mutants[id].cuts.extend(cuts);
    }
    is_mended
}

fn blame(
    builder: &Builder,
    plan: &Plan,
    woven: &Woven,
    error: &CompileError,
) -> Option<(usize, Blame)> {
    let blames = error.spans.iter().filter_map(|span| {
        let file = plan.find_file(&builder.original(&span.file))?;
        Some((file, woven.get(&file)?.0.blame(&span.bytes), span.primary))
    });
    let rank = |(_, blame, primary): &(usize, Blame, bool)| match blame {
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
        .filter_map(|(file, at)| plan.cut_test_code(file, at))
        .collect();
    for (file, edited) in plan.edit(&BTreeSet::from_iter(cuts.iter().copied())) {
        plan.files[file].source = crate::lang::rust::syntax::Source::parse(&edited.text)
            .ok()
            .map(Rc::new);
        plan.files[file].text = edited.text;
    }
    !cuts.is_empty()
}
