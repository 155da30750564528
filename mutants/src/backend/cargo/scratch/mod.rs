//! Reverts Rust source in a scratch copy: a change under `--base`, the safeguards of named code, and
//! the guards of `misfire.toml`.
//!
//! One [`switched`] build holds every mutant that can be turned on at run time. Each of the others
//! gets a [`separate`] build.

mod builder;
mod join;
mod overrides;
mod separate;
mod switched;
mod tests_of_change;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use index_vec::IndexVec;

use self::builder::{Builder, TestBuild};
use self::separate::SeparateBuild;
use self::switched::SwitchedBuild;
use super::{LIST_TESTS_HELP, NOT_COMPILED, run_requests, shared_files};
use crate::backend::common::restore_paths;
use crate::backend::{
    Activation, Backend, Buildable, MutantIndex, OmittedTests, Prepared, PreparedMutant, Record,
    Request, Session, TestIndex, Variant,
};
use crate::cargo::{TestCase, flag_values, shell_command};
use crate::discover::{self, DOCTEST_TARGET, MutantId, Plan};
use crate::error::{Error, Result};
use crate::git::{Change, Repo};
use crate::lang::rust::switch::{self, Level};
use crate::report::{Guard, GuardSource, GuardVerdict, NewCode, Report, RunResult};
use crate::scratch::Edit;

const NEEDS_FEATURES: &str = "a changed test needs";

pub struct ScratchBackend<'a> {
    session: &'a Session<'a>,
    builder: Builder<'a>,
    plan: Plan,
    /// With the top of its repository.
    change: Option<(Change, PathBuf)>,
    /// It has looked for added items that hide others.
    has_probed: bool,
    /// The most that the intact build may hold of a mutant. With `None` it holds nothing.
    max_level: Option<Level>,
    /// The build for intact runs and for switches.
    intact: SwitchedBuild,
    cases: IndexVec<TestIndex, TestCase>,
    mutants: IndexVec<MutantIndex, Selected>,
    /// The mutants that are left for after the verdict of the change, since they may need builds.
    deferred: Option<Vec<MutantId>>,
    /// The change, if the tests can run without it as they are.
    whole_change: Option<MutantId>,
}

struct Selected {
    id: MutantId,
    /// The edits of its separate build. `None` for a switch.
    edits: Option<Vec<Edit>>,
}

fn borrowed(change: &Option<(Change, PathBuf)>) -> Option<(&Change, &Path)> {
    change.as_ref().map(|(change, root)| (change, &**root))
}

impl<'a> ScratchBackend<'a> {
    pub fn open(session: &'a Session) -> Result<Self> {
        let project = builder::find_project(session.options)?;
        let change = match &session.options.base {
            Some(revision) => {
                let repo = Repo::discover(&project)?;
                Some((repo.change(revision)?, repo.root().to_owned()))
            }
            None => None,
        };
        let mut builder = Builder::open(session, &project)?;
        let plan = discover::plan(builder.layout(), session.options, borrowed(&change))?;
        builder.also_select(plan.packages_touched());
        Ok(Self {
            session,
            builder,
            plan,
            change,
            has_probed: false,
            max_level: Some(Level::Switch),
            intact: SwitchedBuild::default(),
            cases: IndexVec::new(),
            mutants: IndexVec::new(),
            deferred: None,
            whole_change: None,
        })
    }

    /// Plans again if some added items turn out to be fixes. False if none does.
    fn plan_overrides(&mut self) -> Result<bool> {
        let found = overrides::find(&mut self.builder, &self.plan)?;
        if !found.is_empty() {
            let (layout, options) = (self.builder.layout(), self.session.options);
            let plan =
                discover::plan_with_overrides(layout, options, borrowed(&self.change), &found)?;
            let notes = std::mem::replace(&mut self.plan, plan).notes.into_iter();
            (self.plan.notes).extend(notes.filter(|it| it.starts_with(NEEDS_FEATURES)));
        }
        Ok(!found.is_empty())
    }

    pub fn may_hold_guards(&self) -> bool {
        self.plan.layout.may_hold_guards
    }

    /// Finds out how to turn a mutant on, which may join it with other parts of the change.
    fn prepare_mutant(&mut self, id: MutantId) -> Result<(PreparedMutant, Selected)> {
        let mut selected = Selected { id, edits: None };
        let (mut ruled_out, mut omitted) = (None, None);
        if self.plan.mutants[id].not_run.is_some() {
            let guard = self.plan.describe(id);
            return Ok((PreparedMutant::new(guard, Activation::Impossible), selected));
        } else if !self.intact.is_compiled(&self.plan, id) {
            ruled_out = Some((GuardVerdict::Unreached, NOT_COMPILED.into()));
        } else if !self.intact.is_switched(id) || self.session.options.separate_builds {
            match separate::build(&mut self.builder, &mut self.plan, id)? {
                SeparateBuild::Failed { reason } => {
                    ruled_out = Some((GuardVerdict::Unbuildable, reason))
                }
                SeparateBuild::Built {
                    edits,
                    why_tests_omitted,
                } => {
                    selected.edits = Some(edits);
                    omitted = why_tests_omitted.map(|reason| self.omitted_tests(id, reason));
                }
            }
        }
        let activation = match (&ruled_out, &selected.edits) {
            (Some(_), _) => Activation::Impossible,
            (None, Some(_)) => Activation::Build,
            (None, None) => Activation::Switch,
        };
        let is_traced = self.intact.is_traced(&self.plan, id);
        let mut mutant = PreparedMutant {
            traced_as: is_traced.then(|| switch::name(id)),
            omitted,
            ..PreparedMutant::new(self.plan.describe(id), activation)
        };
        if let Some((verdict, reason)) = ruled_out {
            mutant.guard.mark_not_run(verdict, reason);
        }
        Ok((mutant, selected))
    }

    fn omitted_tests(&self, id: MutantId, reason: String) -> OmittedTests {
        let names: HashSet<_> = self.plan.omitted_test_names(id).collect();
        let is_omitted = |&test: &TestIndex| {
            let function = self.cases[test].id.name.rsplit("::").next();
            function.is_some_and(|function| names.contains(function))
        };
        OmittedTests {
            tests: self.cases.indices().filter(is_omitted).collect(),
            reason,
        }
    }

    /// Runs the tests of `build`, which must be the build in place.
    fn run_in(
        &self,
        build: &TestBuild,
        label: &str,
        requests: &[Request],
        record: Record<'_>,
    ) -> Result<()> {
        let command_for = |request: &Request| {
            let mut case = self.cases[request.test].clone();
            let mut binaries = build.binaries.iter();
            let binary =
                binaries.find(|it| it.package == case.id.package && it.target == case.id.target);
            case.binary = binary?.clone();
            let mut command = case.command(&case.id.name);
            command.env = self.builder.test_env();
            if let Variant::Reverted(mutant) = request.variant {
                let Selected { id, edits } = &self.mutants[mutant];
                command.revert = edits.is_none().then(|| switch::name(*id));
                command.rerun = Some(self.rerun_command(*id));
            } else if command.test.target == DOCTEST_TARGET {
                command.rerun = None;
            }
            Some(command)
        };
        let scratch = &self.builder.scratch;
        let mut failed = Vec::new();
        let keep = |at: usize, mut run| {
            restore_paths(scratch, &mut run);
            match (&requests[at].variant, &run.result) {
                (&Variant::Reverted(mutant), RunResult::Failed(..)) => {
                    failed.push((at, mutant, run))
                }
                _ => record(at, run.into()),
            }
        };
        run_requests(&self.session.runner, label, requests, command_for, keep)?;
        // The threads that run the tests cannot share the plan.
        for (at, mutant, mut run) in failed {
            (self.plan).mark_if_raised(self.mutants[mutant].id, &mut run.result, "");
            record(at, run.into());
        }
        Ok(())
    }

    fn rerun_command(&self, id: MutantId) -> String {
        let options = self.session.options;
        let mut flags = options.mutant_flags.clone();
        flags.extend(flag_values("--guard", [&self.plan.mutants[id].name]));
        flags.extend(options.cargo.all_flags());
        shell_command(&["cargo", "misfire", "prove"], &flags)
    }
}

impl Backend for ScratchBackend<'_> {
    fn prepare(&mut self) -> Result<Option<Prepared>> {
        let (options, plan) = (self.session.options, &mut self.plan);
        let names = plan.mutants.iter().map(|mutant| &mutant.name);
        // A piece that hides another is a part only once the compiler has shown that.
        let is_final = self.has_probed || overrides::suspects(plan).is_empty();
        if is_final && !names.clone().any(|name| options.allows_guard(name)) {
            names.for_each(|name| _ = self.session.select(name));
            return Ok(None);
        }
        self.intact = match self.max_level {
            Some(level) => SwitchedBuild::build(&mut self.builder, plan, level)?,
            None => SwitchedBuild::plain(&mut self.builder, plan)?,
        };
        let all = self.builder.list_tests(&self.intact.build)?;
        let features =
            tests_of_change::missing_features(&self.builder, plan, &options.filter, &all);
        if self.builder.add_features(&features) {
            let flag = format!("--features {}", Vec::from_iter(features).join(","));
            plan.notes
                .push(format!("{NEEDS_FEATURES} {flag}, so misfire added that"));
            return self.prepare().map_err(|error| Error {
                cause: format!("with {flag}, which a changed test needs: {}", error.cause),
                ..error
            });
        }
        if !std::mem::replace(&mut self.has_probed, true) && self.plan_overrides()? {
            return self.prepare();
        }
        let plan = &mut self.plan;
        let mut selected = tests_of_change::select(&self.builder, plan, &options.filter, all);
        // Every test that reaches a `[[guard]]` gets all its runs, so that must be known of each.
        if options.limits_repeats && !options.config.has_guards() {
            tests_of_change::allow_batches(&mut selected);
        }
        let tests;
        (self.cases, tests) = selected.into_iter().unzip();
        if self.cases.is_empty() {
            let help = match options.filter.names.is_empty() {
                true => {
                    "add a test that fails without the fix, or select more tests with -p, --workspace or --include-ignored"
                }
                false => LIST_TESTS_HELP,
            };
            return Err(
                Error::could_not_judge("there is nothing to judge: no test is selected").help(help),
            );
        }
        Ok(Some(Prepared {
            tests,
            change_lacks_tests: plan.lacks_tests,
        }))
    }

    fn reduce_instrumentation(&mut self, failing: &[Request]) -> Result<bool> {
        if self.intact.is_plain() {
            return Ok(false);
        }
        let plain = SwitchedBuild::plain(&mut self.builder, &mut self.plan)?;
        let mut passed = Vec::new();
        let record: Record = &mut |at, test_run| {
            passed.extend((test_run.run.result == RunResult::Passed).then_some(failing[at].test));
        };
        self.run_in(&plain.build, "Running intact", failing, record)?;
        let Some(&test) = passed.iter().min() else {
            return Ok(false);
        };
        let name = &self.cases[test].id.name;
        self.plan.notes.push(format!(
            "{name} fails in a build that holds switches, so every revert got a separate build"
        ));
        self.max_level = (self.max_level == Some(Level::Switch)).then_some(Level::Marker);
        Ok(true)
    }

    fn mutants(&mut self) -> Result<IndexVec<MutantIndex, PreparedMutant>> {
        let (session, options) = (self.session, self.session.options);
        let mut prepared = IndexVec::<MutantIndex, PreparedMutant>::new();
        let mut parts = HashSet::new();
        let ids = self.deferred.take().unwrap_or_else(|| {
            let decides_change = |id: &MutantId| {
                let mutant = &self.plan.mutants[*id];
                mutant.source == GuardSource::Change
                    || mutant.new_code == Some(NewCode::Standalone)
                        && options.allows_guard("change")
            };
            let (first, rest) = self.plan.mutants.indices().partition(decides_change);
            self.deferred = Some(rest);
            first
        });
        for id in ids {
            let name = self.plan.mutants[id].name.clone();
            // Joining decides which parts exist. All shards must agree on that, so each builds them all.
            let is_part = self.plan.mutants[id].source == GuardSource::Part;
            let is_needed = if is_part {
                options.allows_guard(&name)
            } else {
                session.select_mutant(&self.plan.mutants[id])
            };
            let found = is_needed.then(|| self.prepare_mutant(id)).transpose()?;
            let reverts = &self.plan.mutants[id].reverts;
            if is_part {
                let is_redundant =
                    options.guards.is_empty() && self.plan.only_binds_for_other_parts(id);
                if is_redundant || !parts.insert(reverts.clone()) || !session.select(&name) {
                    continue;
                }
            }
            let Some((mut mutant, selected)) = found else {
                continue;
            };
            // A part that is the whole fix needs no runs of its own. The change is always first.
            let can_run = mutant.activation != Activation::Impossible;
            let is_same = |change: MutantId| self.plan.mutants[change].reverts == *reverts;
            if is_part && can_run && self.whole_change.is_some_and(is_same) {
                mutant.same_as = Some(MutantIndex::new(0));
            } else if mutant.guard.source == GuardSource::Change
                && can_run
                && mutant.omitted.is_none()
            {
                self.whole_change = Some(id);
            }
            prepared.push(mutant);
            self.mutants.push(selected);
        }
        Ok(prepared)
    }

    fn deferred_guards(&self) -> Option<Vec<Guard>> {
        // Which of them belong to a shard depends on how their parts are joined.
        let options = self.session.options;
        let is_selected = |id: &&MutantId| {
            options.shard.is_none() && options.allows_guard(&self.plan.mutants[**id].name)
        };
        let selected = self.deferred.as_ref()?.iter().filter(is_selected);
        Some(selected.map(|&id| self.plan.describe(id)).collect())
    }

    fn run(&mut self, label: &str, requests: &[Request], record: Record<'_>) -> Result<Buildable> {
        let edits = requests.first().and_then(|request| match request.variant {
            Variant::Reverted(mutant) => self.mutants[mutant].edits.as_ref(),
            _ => None,
        });
        let build = self
            .builder
            .build_again(edits.unwrap_or(&self.intact.edits))?;
        self.run_in(&build, label, requests, record)?;
        Ok(Buildable::Yes)
    }

    fn shared_files_changed(&self, since: SystemTime) -> bool {
        let workspace = self.builder.scratch.path(&self.plan.layout.root);
        shared_files::changed_since(since, &workspace, &self.cases.raw)
    }

    fn finish(&mut self, report: &mut Report) -> Result<()> {
        tests_of_change::mark(&self.builder, &self.plan, &self.cases.raw, report);
        report.base = self.change.take().map(|(change, _)| change.base);
        report.set_root(&self.plan.layout.root);
        self.plan.notes.iter().for_each(|note| report.note(note));
        Ok(())
    }
}
