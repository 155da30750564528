//! Runs tests under mutants, and checks that the revert caused their failures.
//!
//! **The control rule.** A failure under a revert counts only if the test passes again with nothing
//! reverted, before it runs under another revert. That extra intact run is the *control*. A file that
//! an earlier run left behind, or a service that went down, makes the control fail too.
//!
//! Mutants are tried one at a time, so that none can disturb the runs of another. [`Shortcuts`] keep
//! large projects fast, and `--jobs 1` turns them off. If any control fails under a shortcut, the round
//! is discarded and repeated without shortcuts.
//!
//! In a shared round, a test can fail on a file that another test leaves at the same moment and then
//! removes in its own control. So each catch is confirmed once alone. That would slow down
//! `--runs 1`, which therefore confirms only after a sign that tests disturbed each other. It does so
//! in later rounds too, since a test that removes an earlier round's file as it fails passes its control.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use tracing::debug;

use super::Pipeline;
use super::baseline::{TestState, add_hint};
use super::cases::{CaseSet, CaseSetIndex};
use super::results::Results;
use crate::backend::{Activation, Buildable, MutantIndex, Request, TestIndex, Variant};
use crate::error::Result;
use crate::report::{GuardVerdict, RunResult, Tally};

/// The shortcuts are used only for more mutants, or more controls, than this.
const SHORTCUT_THRESHOLD: usize = 8;
/// A slower test gains little from sharing a process.
const QUICK_TEST: Duration = Duration::from_millis(100);
/// Few enough that quick tests finish within the timeout of one.
const CONTROLS_PER_PROCESS: usize = 128;

#[derive(Clone, Copy, Default)]
struct Shortcuts {
    /// Several mutants run at the same time, in different tests.
    share_rounds: bool,
    /// The controls of quick tests run in one process.
    share_process: bool,
    /// Other tests skip their control if a test that had one pins the same mutant.
    skip_controls: bool,
}

/// Some runs of one test under one mutant.
#[derive(Clone, Copy)]
pub struct Task {
    pub mutant: MutantIndex,
    pub test: TestIndex,
    /// The part of a suite whose results count.
    pub cases: Option<CaseSetIndex>,
    pub runs: u32,
}

/// The task of each test in a round, with its results.
type Done = BTreeMap<TestIndex, (Task, Results)>;

struct FailedControl {
    test: TestIndex,
    results: Results,
}

impl Pipeline<'_> {
    /// The tasks of each mutant must be next to each other.
    pub(super) fn run_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        let (is_parallel, is_one_run) = (self.options.jobs != Some(1), self.options.runs == 1);
        let share_rounds = is_parallel && by_mutant(tasks).len() > SHORTCUT_THRESHOLD;
        let shortcuts = Shortcuts {
            share_rounds,
            share_process: is_parallel && is_one_run,
            skip_controls: share_rounds && is_one_run,
        };
        self.run_rounds(tasks, shortcuts)?;

        // If the test that had the control has turned out to be flaky, the others need theirs after all.
        let mut repeat = Vec::new();
        for mutant in self.mutants.indices() {
            if !self.mutants[mutant].uncontrolled.is_empty() && !self.has_controlled_catch(mutant) {
                let state = &mut self.mutants[mutant];
                for test in std::mem::take(&mut state.uncontrolled) {
                    let (results, runs) = (self.tests[test].intact.empty_like(), 1);
                    state.results.insert(test, results);
                    repeat.push(Task {
                        mutant,
                        test,
                        cases: None,
                        runs,
                    });
                }
            }
        }
        self.run_rounds(&repeat, Shortcuts::default())
    }

    fn has_controlled_catch(&self, mutant: MutantIndex) -> bool {
        let state = &self.mutants[mutant];
        let mut results = state.results.iter();
        results.any(|(test, results)| {
            !state.uncontrolled.contains(test) && results.catches(&self.tests[*test].intact)
        })
    }

    fn has_reverted_before(&self) -> bool {
        let mut results = self.mutants.iter().flat_map(|it| it.results.values());
        results.any(|it| it.tally.runs > 0)
    }

    fn run_rounds(&mut self, tasks: &[Task], shortcuts: Shortcuts) -> Result<()> {
        let split = if shortcuts.share_rounds {
            shared_rounds
        } else {
            by_mutant
        };
        for round in split(tasks) {
            let (is_shared, start) = (has_several_mutants(&round), self.backend.file_time());
            let mut done = self.run_round(round, shortcuts)?;
            if done.values().any(|(_, it)| it.tally.failed > 0) {
                let is_one_run = self.options.runs == 1;
                // The note must not depend on what other programs do in the temporary folder.
                self.may_have_unconfirmed_catch |= is_shared && is_one_run;
                let needs_confirmation = match is_one_run {
                    true if !is_shared && !self.has_reverted_before() => false,
                    true => {
                        mutants_fail_at_same_place(&done)
                            || self.backend.shared_files_changed(start)
                    }
                    false => is_shared,
                };
                if needs_confirmation {
                    debug!("confirming each catch alone");
                    self.confirm_alone(&mut done)?;
                }
            }
            for (task, results) in done.into_values() {
                let total = self.mutants[task.mutant].results.get_mut(&task.test);
                total.expect("`run_up_to` added it").add(results, |_| true);
            }
        }
        Ok(())
    }

    /// Repeats one run of each task that would pin its mutant, with no other mutant running. If that
    /// run does not fail, the results of the task are replaced by as many runs made in the same way.
    fn confirm_alone(&mut self, done: &mut Done) -> Result<()> {
        let pins = done.values().filter(|(task, results)| {
            let earlier = &self.mutants[task.mutant].results[&task.test].tally;
            let mut evidence = results.evidence(&self.tests[task.test].intact);
            // Without `--runs`, a first run may be the only one.
            (earlier.failed + task.runs == self.options.runs || self.options.limits_repeats)
                && evidence.any(Tally::always_failed)
        });
        let once = Vec::from_iter(pins.map(|&(task, _)| Task { runs: 1, ..task }));
        for (test, (_, results)) in self.run_each_alone(once)? {
            if !results.tally.always_failed() {
                debug!(test = %self.tests[test].test.id.name, "a catch did not repeat alone");
                let task = done[&test].0;
                match task.runs {
                    1 => _ = done.insert(test, (task, results)),
                    _ => done.extend(self.run_each_alone(vec![task])?),
                }
            }
        }
        Ok(())
    }

    fn run_each_alone(&mut self, mut tasks: Vec<Task>) -> Result<Done> {
        tasks.sort_by_key(|task| task.mutant);
        let mut done = Done::new();
        for round in by_mutant(&tasks) {
            done.extend(self.run_round(round, Shortcuts::default())?);
        }
        Ok(done)
    }

    /// Each test is in `round` at most once. Returns nothing for a mutant that does not build.
    fn run_round(&mut self, mut round: Vec<Task>, shortcuts: Shortcuts) -> Result<Done> {
        // Controls run in the opposite order. So if one test leaves a file that fails a later test,
        // the control of the later test runs before that of the first can remove the file.
        round.sort_by_key(|task| std::cmp::Reverse(task.test));
        let Some(mut results) = self.run_reverted(&round)? else {
            return Ok(Done::new());
        };
        let tasks = round.iter().zip(&results).rev();
        let checked = tasks.filter(|(task, results)| self.needs_control(task, results));
        let checked = Vec::from_iter(checked);
        let mut checked = Vec::from_iter(
            checked
                .into_iter()
                .map(|(&task, results)| self.control_of(task, results)),
        );
        let skipped = match shortcuts.skip_controls {
            true => self.controls_to_skip(checked.clone()),
            false => Vec::new(),
        };
        checked.retain(|task| skipped.iter().all(|it| it.test != task.test));
        let share_process = shortcuts.share_process && checked.len() > SHORTCUT_THRESHOLD;
        let failed = self.run_controls(&checked, share_process)?;

        if let ([task], [control]) = (&checked[..], &failed[..])
            && self.widen_if_needed(task.test, task.cases, &control.results)?
        {
            return self.run_round(round, shortcuts);
        }

        if failed.is_empty() {
            for task in skipped {
                debug!(test = %self.tests[task.test].test.id.name, "skipped a control: another test pins the guard");
                self.mutants[task.mutant].uncontrolled.push(task.test);
            }
        } else if share_process || !skipped.is_empty() || has_several_mutants(&round) {
            debug!("a control failed, so repeating the round one guard at a time");
            // A shared process does not tell which of its tests failed.
            if !share_process {
                self.count_as_intact(failed);
            }
            return self.run_each_alone(round);
        } else if self.backend.reset()? {
            debug!("a control failed, so repeating the runs in clean copies");
            match self.repeat_in_clean_copies(&round, &checked, results)? {
                Some(repeated) => results = repeated,
                None => return Ok(Done::new()),
            }
        } else {
            self.count_as_intact(failed);
        }

        let done = round.into_iter().zip(results);
        Ok(done
            .map(|(task, results)| (task.test, (task, results)))
            .collect())
    }

    /// Repeated passes get a control too if that needs no build, since they can also leave something
    /// behind. A failure of a test that already fails intact needs none, since it does not count.
    fn needs_control(&self, task: &Task, results: &Results) -> bool {
        let is_switch = self.mutants[task.mutant].mutant.activation == Activation::Switch;
        results.catches(&self.tests[task.test].intact) || is_switch && task.runs > 1
    }

    /// A control runs the same cases. But after a whole suite, it runs only those that failed.
    fn control_of(&mut self, task: Task, results: &Results) -> Task {
        if task.cases.is_none_or(|set| !self.case_sets[set].is_most) {
            return task;
        }
        let failed = results.named_evidence(&self.tests[task.test].intact);
        let cases = failed.filter_map(|(case, tally)| case.filter(|_| tally.failed > 0));
        let (cases, is_most) = (cases.cloned().collect(), false);
        let cases = Some(self.case_sets.push(CaseSet { cases, is_most }));
        Task { cases, ..task }
    }

    /// A test that the change added or edited never skips it, since its own verdict can be a finding.
    fn controls_to_skip(&self, mut catches: Vec<Task>) -> Vec<Task> {
        catches.sort_by_key(|task| self.tests[task.test].slowest);
        let mut has_control = HashSet::new();
        catches.retain(|task| {
            let state = &self.tests[task.test];
            let is_covered = !has_control.insert(task.mutant);
            !is_quick(state)
                && state.test.change.is_none()
                && (is_covered || self.has_controlled_catch(task.mutant))
        });
        catches
    }

    /// A control has the timeout of the runs that it checks.
    fn request_for(&self, task: &Task, variant: Variant, runs: u32, peers: usize) -> Request {
        let request = Request {
            only: self.only(task.test, task.cases),
            ..self.request(task.test, variant, runs)
        };
        self.limit(request, self.mutants[task.mutant].effort, peers)
    }

    /// The cases of a task, or all of them if the whole suite runs.
    fn counted_cases(&self, task: &Task) -> Results {
        let cases = task.cases.filter(|&set| !self.case_sets[set].is_most);
        self.empty_results(task.test, cases)
    }

    /// The results of each task, or `None` if the mutant does not build.
    fn run_reverted(&mut self, tasks: &[Task]) -> Result<Option<Vec<Results>>> {
        let request = |task: &Task| {
            self.request_for(task, Variant::Reverted(task.mutant), task.runs, tasks.len())
        };
        let requests: Vec<_> = tasks.iter().map(request).collect();
        let mut results = Vec::from_iter(tasks.iter().map(|task| self.counted_cases(task)));
        let label = match tasks.iter().map(|task| task.mutant).all_equal_value() {
            Ok(only) => format!("Reverting {}", self.mutants[only].mutant.guard.name),
            Err(_) => "Reverting".into(),
        };
        let buildable = self
            .backend
            .run(&label, &requests, &mut |at, mut test_run| {
                let (mutant, run) = (&self.mutants[tasks[at].mutant].mutant, &mut test_run.run);
                // A switch cannot cause a failure before the test reaches it.
                if let (Activation::Switch, Some(name)) = (mutant.activation, &mutant.traced_as)
                    && let RunResult::Failed(_, failure) = &run.result
                    && !run.reached.contains(name)
                {
                    let reason =
                        format!("it failed without reaching the guard: {}", failure.message);
                    run.result = RunResult::Inconclusive(reason);
                }
                results[at].record(test_run);
            })?;
        if let Buildable::No(reason) = buildable {
            self.mutants[tasks[0].mutant].rule_out(GuardVerdict::Unbuildable, reason);
            return Ok(None);
        }
        for (task, Results { tally, cases, .. }) in tasks.iter().zip(&mut results) {
            // A case that had passed without the rest of the suite may fail with it.
            if let Some(set) = task.cases {
                let earlier = &self.mutants[task.mutant].results[&task.test].cases;
                cases.retain(|case, tally| {
                    self.case_sets[set].cases.contains(case)
                        || tally.failed > 0 && earlier.get(case).is_some_and(Tally::always_passed)
                });
            }
            debug!(
                guard = %self.mutants[task.mutant].mutant.guard.name,
                test = %self.tests[task.test].test.id.name,
                runs = tally.runs,
                failed = tally.failed,
                inconclusive = tally.inconclusive,
                first_failure = tally.failure.as_ref().map(|it| &it.message).or(tally.reason.as_ref()),
                "ran a test with the guard reverted"
            );
        }
        Ok(Some(results))
    }

    fn run_controls(&mut self, tasks: &[Task], share_process: bool) -> Result<Vec<FailedControl>> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let request = |task: &Task| Request {
            tests_per_process: match share_process && is_quick(&self.tests[task.test]) {
                true => CONTROLS_PER_PROCESS,
                false => 1,
            },
            ..self.request_for(task, Variant::Intact, 1, 1)
        };
        let requests: Vec<_> = tasks.iter().map(request).collect();
        let empty = |task: &Task| self.empty_results(task.test, task.cases);
        let mut results = Vec::from_iter(tasks.iter().map(empty));
        // If the intact code no longer builds, there is no run, and the control fails.
        self.backend.run("Running controls", &requests, &mut |at, mut test_run| {
            let guard = &self.mutants[tasks[at].mutant].mutant.guard.name;
            let hint = format!("this intact run came just after the runs without {guard}; an earlier run may have left something behind");
            add_hint(&mut test_run.run.result, &hint);
            results[at].record(test_run);
        })?;

        let mut failed = Vec::new();
        for (&Task { test, mutant, .. }, results) in tasks.iter().zip(results) {
            let state = &self.tests[test];
            let passed = results.evidence(&state.intact).all(Tally::always_passed);
            let guard = &self.mutants[mutant].mutant.guard.name;
            debug!(%guard, test = %state.test.id.name, passed, share_process, "ran a control");
            failed.extend((!passed).then_some(FailedControl { test, results }));
        }
        Ok(failed)
    }

    /// A test that fails even one intact run is no evidence for any guard.
    fn count_as_intact(&mut self, failed: Vec<FailedControl>) {
        for FailedControl { test, results } in failed {
            self.tests[test]
                .intact
                .add(results, |tally| !tally.always_passed());
        }
    }

    /// Call it after a reset. If the controls pass now, the earlier runs may have failed only because
    /// of files in the copy. So each run is repeated in a clean copy, and its new result counts.
    fn repeat_in_clean_copies(
        &mut self,
        round: &[Task],
        checked: &[Task],
        mut results: Vec<Results>,
    ) -> Result<Option<Vec<Results>>> {
        let failed = self.run_controls(checked, false)?;
        self.count_as_intact(failed);
        let mut tasks = round.iter().zip(&results);
        if !tasks.any(|(task, results)| results.catches(&self.tests[task.test].intact)) {
            return Ok(Some(results));
        }
        for (&task, total) in round.iter().zip(&mut results) {
            let runs = total.tally.runs;
            *total = total.empty_like();
            for _ in 0..runs {
                self.backend.reset()?;
                let Some(mut one) = self.run_reverted(&[Task { runs: 1, ..task }])? else {
                    return Ok(None);
                };
                total.add(one.remove(0), |_| true);
            }
        }
        self.backend.reset()?;
        let failed = self.run_controls(checked, false)?;
        self.count_as_intact(failed);
        self.backend.reset()?;
        Ok(Some(results))
    }
}

/// A spec always starts processes of its own.
fn is_quick(test: &TestState) -> bool {
    !test.is_spec && test.slowest < QUICK_TEST
}

fn has_several_mutants(round: &[Task]) -> bool {
    !round.iter().map(|task| task.mutant).all_equal()
}

/// Such failures may have one cause, for example a helper that binds a fixed port.
fn mutants_fail_at_same_place(done: &Done) -> bool {
    let places = done
        .values()
        .filter_map(|(task, it)| Some((it.tally.failure.as_ref()?.place()?, task.mutant)));
    !places.unique().map(|(place, _)| place).all_unique()
}

fn by_mutant(tasks: &[Task]) -> Vec<Vec<Task>> {
    let chunks = tasks.chunk_by(|a, b| a.mutant == b.mutant);
    chunks.map(Into::into).collect()
}

/// Round N holds the Nth task of each test.
fn shared_rounds(tasks: &[Task]) -> Vec<Vec<Task>> {
    let (mut rounds, mut next_round) = (Vec::<Vec<Task>>::new(), HashMap::new());
    for &task in tasks {
        let round: &mut usize = next_round.entry(task.test).or_default();
        rounds.resize_with(rounds.len().max(*round + 1), Vec::new);
        rounds[*round].push(task);
        *round += 1;
    }
    rounds
}
