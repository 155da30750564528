//! Reverts each `guard!` at run time. No file is edited, so tests run in the user's own tree.

mod build;
mod claims;
mod guards;
mod sites;

use std::path::PathBuf;
use std::time::SystemTime;

use index_vec::{IndexVec, index_vec};
use misfire_engine::env;

use self::build::InPlaceBuild;
use super::{LIST_TESTS_HELP, as_test, run_requests, shared_files};
use crate::backend::common::command_as_test;
use crate::backend::{
    Backend, Buildable, MutantIndex, Prepared, PreparedMutant, Record, Request, Session, Test,
    TestIndex, Variant,
};
use crate::cargo::{self, TestCase, Workspace};
use crate::discover::guard_mutants;
use crate::error::{Error, Result};
use crate::exec::{Run, TestCommand};
use crate::report::Report;
use crate::text::shell_quote;

pub struct InPlaceBackend<'a> {
    session: &'a Session<'a>,
    root: PathBuf,
    tests: Tests,
    mutants: IndexVec<MutantIndex, PreparedMutant>,
}

enum Tests {
    Cargo(InPlaceBuild, IndexVec<TestIndex, TestCase>),
    /// The command after `--`, for example pytest driving an armed Rust program.
    Command,
}

impl<'a> InPlaceBackend<'a> {
    /// Uses cargo's tests. `None` if no package can hold a `guard!`.
    pub fn for_tests(session: &'a Session) -> Result<Option<Self>> {
        let Some(build) = InPlaceBuild::prepare(session.options, &session.runner)? else {
            return Ok(None);
        };
        let filter = &session.options.filter;
        let (mut cases, ignored): (Vec<_>, Vec<_>) = (build.tests(&session.runner)?.into_iter())
            .filter(|case| filter.allows(&case.id.name))
            .partition(|case| filter.include_ignored || !case.ignored);
        let mut mutants = guards::find_all(&build, ignored.len(), &session.options.guards);
        let all = Vec::from_iter(mutants.iter().map(|it| it.guard.name.clone()));
        mutants.retain(|it| session.select(&it.guard.name));
        claims::retain_selected(session.options, &mut cases, &all, &mutants);
        Ok(Some(Self {
            session,
            root: build.root.clone(),
            tests: Tests::Cargo(build, cases.into()),
            mutants: mutants.into(),
        }))
    }

    /// Uses the command after `--`. `None` if the project has no `guard!`.
    pub fn for_command(session: &'a Session) -> Result<Option<Self>> {
        let options = session.options;
        if cargo::find_manifest(&options.cwd, &options.cargo).is_none() {
            return Ok(None);
        }
        let workspace = Workspace::load(&session.runner, &options.cwd, &options.cargo)?;
        if !workspace.may_use("misfire-points") {
            return Ok(None);
        }
        let roots: Vec<_> = workspace.selected().flat_map(build::crate_roots).collect();
        let found = guard_mutants(&workspace.root, &roots);
        if found.is_empty() {
            return Ok(None);
        }
        if options.config.build.is_some() || options.config.junit.is_some() {
            return Err(Error::usage(
                "--build and --junit cannot be used with guard!, which needs no rebuild",
            )
            .help("build first, then run misfire without these options"));
        }
        let if_unreached = "the command runs no armed program that reaches it; build one with `cargo test` \
                            or `cargo build --features misfire-points/armed`";
        let selected = found.iter().filter(|mutant| session.select(&mutant.name));
        Ok(Some(Self {
            session,
            root: workspace.root,
            tests: Tests::Command,
            mutants: selected
                .map(|mutant| guards::prepare(mutant, if_unreached.into()))
                .collect(),
        }))
    }

    fn command_for(&self, request: &Request) -> TestCommand {
        let options = self.session.options;
        let mut command = match (&self.tests, &request.variant) {
            (Tests::Cargo(_, cases), Variant::Claim(name)) => cases[request.test].command(name),
            (Tests::Cargo(_, cases), _) => {
                cases[request.test].command(&cases[request.test].id.name)
            }
            (Tests::Command, _) => TestCommand {
                rerun: Some(command_as_test(options).id.name),
                ..TestCommand::new(&options.command[0], &options.command[1..], &options.cwd)
            },
        };
        if let Variant::Reverted(mutant) = request.variant {
            let guard = &self.mutants[mutant].guard.name;
            let with_revert = |rerun| format!("{}={} {rerun}", env::REVERT, shell_quote(guard));
            command.rerun = command.rerun.take().map(with_revert);
            command.revert = Some(guard.clone());
        }
        command
    }
}

impl Backend for InPlaceBackend<'_> {
    fn prepare(&mut self) -> Result<Option<Prepared>> {
        let options = self.session.options;
        let tests = match &self.tests {
            Tests::Command => index_vec![command_as_test(options)],
            Tests::Cargo(_, cases) => IndexVec::from_iter(cases.iter().map(|case| Test {
                claims: case.claims.clone(),
                ..as_test(case)
            })),
        };
        if self.mutants.is_empty() && tests.iter().all(|test| test.claims.is_empty()) {
            return Ok(None);
        } else if tests.is_empty() && !options.filter.names.is_empty() {
            return Err(
                Error::could_not_judge("there is nothing to judge: no test is selected")
                    .help(LIST_TESTS_HELP),
            );
        }
        Ok(Some(Prepared {
            tests,
            change_lacks_tests: false,
        }))
    }

    fn mutants(&mut self) -> Result<IndexVec<MutantIndex, PreparedMutant>> {
        Ok(self.mutants.clone())
    }

    fn run(&mut self, label: &str, requests: &[Request], record: Record<'_>) -> Result<Buildable> {
        let command_for = |request: &Request| Some(self.command_for(request));
        let record = |at, run: Run| record(at, run.into());
        run_requests(&self.session.runner, label, requests, command_for, record)?;
        if let Tests::Cargo(build, _) = &self.tests {
            build.programs.check_unchanged()?;
        }
        Ok(Buildable::Yes)
    }

    fn shared_files_changed(&self, since: SystemTime) -> bool {
        match &self.tests {
            Tests::Cargo(_, cases) => shared_files::changed_since(since, &self.root, &cases.raw),
            Tests::Command => true,
        }
    }

    fn finish(&mut self, report: &mut Report) -> Result<()> {
        report.set_root(&self.root);
        Ok(())
    }
}
