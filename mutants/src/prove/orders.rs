//! `--explore`: searches for the order under which a flaky catch is certain.

use itertools::Itertools;

use super::Pipeline;
use super::mutant::MutantState;
use crate::backend::{MutantIndex, TestIndex, Variant};
use crate::error::{Error, Result};
use crate::explore::{Launcher, Session, Settings, Subject, explore};
use crate::report::{Order, Report};
use crate::text::shell_quote;

/// The search is for this many of the tests that sometimes catch a mutant.
const TESTS_TRIED: usize = 3;

impl Pipeline<'_> {
    pub(super) fn explore_flaky_catches(&mut self, report: &mut Report) -> Result<()> {
        let Some(launcher) = self.options.explore else {
            return Ok(());
        };
        for mutant in self.mutants.indices() {
            for test in self.flaky_catchers(&self.mutants[mutant]) {
                let order = self.find_order(mutant, test, launcher)?;
                let name = &self.tests[test].test.id.name;
                let guard = &mut self.mutants[mutant].mutant.guard;
                match order {
                    Err(why) => {
                        report.note(format!("no order makes {name} pin {}: {why}", guard.name))
                    }
                    Ok(order) => {
                        let options = order.options.iter().map(|word| shell_quote(word)).join(" ");
                        report.note(format!(
                            "{} is pinned under the order `misfire run {options}`: there {name} failed \
                             {1}/{1} runs reverted and 0/{1} intact",
                            guard.name, order.runs
                        ));
                        guard.order = Some(order);
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The reliable tests that failed only sometimes, most often first. None, if another pins it.
    fn flaky_catchers(&self, mutant: &MutantState) -> Vec<TestIndex> {
        let reliable = mutant
            .results
            .iter()
            .map(|(&test, results)| (test, &results.tally));
        let reliable = reliable.filter(|&(test, _)| self.tests[test].intact.tally.always_passed());
        let is_pinned = reliable.clone().any(|(_, tally)| tally.always_failed());
        (reliable.filter(|(_, tally)| !is_pinned && tally.failed > 0 && tally.passed() > 0))
            .sorted_by_key(|(_, tally)| tally.passed())
            .map(|(test, _)| test)
            .take(TESTS_TRIED)
            .collect()
    }

    /// The inner error says why there is none.
    fn find_order(
        &mut self,
        mutant: MutantIndex,
        test: TestIndex,
        launcher: Launcher,
    ) -> Result<Result<Order, &'static str>> {
        if self.tests[test].is_spec {
            return Ok(Err(
                "it is a spec, so give it the options `intercept` and `explore`",
            ));
        }
        let settings = Settings {
            stops_early: true,
            jobs: self.options.jobs,
            timeout: self.options.timeout,
            ..Settings::default()
        };
        let Some(reverted) = self.put_in_place(test, Variant::Reverted(mutant))? else {
            return Ok(Err("the reverted code did not run"));
        };
        let (result, findings) = explore(&settings, &reverted, launcher)?;
        if result.interrupted {
            return Err(Error::interrupted());
        }
        // `prove` does not count a leak as a failure.
        let finding = findings.into_iter().find(|it| it.outcome != "leak");
        let Some((attempt, finding)) = finding.and_then(|it| Some((it.attempt.clone()?, it)))
        else {
            return Ok(Err("the search found none that fails every time"));
        };
        let Some(intact) = self.put_in_place(test, Variant::Intact)? else {
            return Ok(Err("the intact code did not run"));
        };
        if !Session::new(&settings, &intact, launcher)?.always_passes(&attempt, finding.replays)? {
            return Ok(Err("the order that was found also breaks the intact code"));
        }
        let options = finding.rerun.into_iter().skip(2);
        Ok(Ok(Order {
            test: self.tests[test].test.id.clone(),
            options: options.take_while(|word| word != "--").collect(),
            runs: finding.replays,
        }))
    }

    /// One ordinary run makes the backend build this code, and shows the command that tests it.
    fn put_in_place(&mut self, test: TestIndex, variant: Variant) -> Result<Option<Subject>> {
        let (request, mut command) = (self.request(test, variant, 1), None);
        let mut keep = |_, ran: crate::backend::TestRun| command = ran.run.command;
        self.backend
            .run("Preparing to explore", &[request], &mut keep)?;
        let name = self.tests[test].test.id.name.clone();
        Ok(command.map(|command| Subject::of_test(name, &command, &[], &self.options.cwd)))
    }
}
