//! Runs one driver against scenarios.

use std::ffi::OsString;
use std::io;
use std::sync::RwLock;
use std::time::Duration;

use misfire_fixtures::Plan;
use misfire_process::{Cancel, intercept};

use super::judge::{Case, Judgement, judge};
use super::monitors::{BufferGrowthMonitor, SpinDetector, StarvationMonitor};
use super::observation::{CHILD, Observation};
use super::{CONTROL, Evidence, Protocol, Scenario, ScenarioResult, Verdict};
use crate::director::{Director, Interception};
use crate::env;
use crate::failure::Failure;
use crate::outcome::Outcome;
use crate::run::{Run, launch_with_fixture};
use crate::text::shell_quote;

/// How much of the end of each of the driver's streams is searched.
const TAIL: usize = 1 << 20;
/// The memory that the control may use.
const CONTROL_CAP: u64 = 4 << 30;
/// What any other run may use on top of twice what the control did.
const HEADROOM: u64 = 512 << 20;

/// Runs hold this for reading, and a run that needs the machine to itself holds it for writing.
static MACHINE: RwLock<()> = RwLock::new(());

/// A driver, and how to run it.
#[derive(Clone, Debug)]
pub struct ScenarioRunner {
    /// `{}` stands for the child's path.
    pub command: Vec<OsString>,
    pub protocol: Option<Protocol>,
    /// The time limit for each run.
    pub timeout: Duration,
    /// Whether the driver runs on the virtual clock, to which the time limit then applies too.
    pub has_virtual_clock: bool,
    pub cancel: Option<Cancel>,
    /// A guard to revert in the driver.
    pub revert: Option<String>,
}

/// What the driver does when its child behaves.
#[derive(Debug)]
pub struct Control {
    pub result: ScenarioResult,
    observation: Observation,
    plan: Plan,
}

impl ScenarioRunner {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// How many scenarios run at once by default. They spend most of their time waiting.
    pub fn default_jobs() -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (cores * 2).clamp(4, 12)
    }

    /// Runs the control, which every other scenario is compared with.
    pub fn control(&self, scenario: &Scenario) -> io::Result<Control> {
        let plan = self.with_protocol(&scenario.variant(self.protocol).plans[0]);
        let (observation, outcome) = self.observe(&plan, CONTROL_CAP, None)?;
        let judgement = self.judge(scenario, &plan, &observation, None);
        let result = self.result(scenario, &plan, judgement, outcome);
        Ok(Control {
            result,
            observation,
            plan,
        })
    }

    /// Runs each of a scenario's plans, until one fails.
    pub fn run(&self, scenario: &Scenario, control: &Control) -> io::Result<ScenarioResult> {
        if scenario.name == CONTROL {
            return Ok(control.result.clone());
        }
        if let Some(why) = scenario.skips(self.protocol) {
            return Ok(ScenarioResult::new(scenario, Verdict::Skipped, why));
        }
        let plans = &scenario.variant(self.protocol).plans;
        if plans.iter().any(|plan| !plan.call_rules().is_empty())
            && let Err(why) = intercept::check()
        {
            let why = format!("cannot intercept system calls: {why}");
            return Ok(ScenarioResult::new(scenario, Verdict::Inconclusive, why));
        }
        let (mut baseline, buffers) = (control.observation.clone(), scenario.expect.buffers);
        if buffers.is_some() {
            // The first run may have compiled the driver, and its peak would hide a growing buffer.
            baseline.peak_memory = self
                .observe(&control.plan, CONTROL_CAP, None)?
                .0
                .peak_memory;
        }
        let allowed = [baseline.peak_memory, buffers].into_iter().flatten();
        let cap = allowed.fold(HEADROOM, |cap, bytes| {
            cap.saturating_add(bytes.saturating_mul(2))
        });
        let mut results = Vec::new();
        for plan in plans {
            let plan = self.with_protocol(plan);
            let attempt = || -> io::Result<(Judgement, Outcome)> {
                let (run, outcome) = self.observe(&plan, cap, buffers.and(baseline.peak_memory))?;
                Ok((self.judge(scenario, &plan, &run, Some(&baseline)), outcome))
            };
            let shared = MACHINE.read();
            let (mut judgement, mut outcome) = attempt()?;
            drop(shared);
            // That run gave no verdict. A failure is never repeated.
            if judgement.was_starved {
                let _exclusive = MACHINE.write();
                (judgement, outcome) = attempt()?;
            }
            let result = self.result(scenario, &plan, judgement, outcome);
            if result.verdict == Verdict::Fail {
                return Ok(result);
            }
            results.push(result);
        }
        let unsure = results.iter().position(|one| one.verdict != Verdict::Pass);
        Ok(results.swap_remove(unsure.unwrap_or(0)))
    }

    /// A plan's own `speak` takes precedence.
    fn with_protocol(&self, plan: &Plan) -> Plan {
        let speak = self.protocol.map(|protocol| format!("speak {protocol}"));
        let speak = speak.unwrap_or_default().parse();
        plan.clone().then(speak.expect("plans know every protocol"))
    }

    /// With `control_memory`, the run is stopped if its memory keeps growing above that.
    fn observe(
        &self,
        plan: &Plan,
        memory_cap: u64,
        control_memory: Option<u64>,
    ) -> io::Result<(Observation, Outcome)> {
        let mut run = Run::new()?;
        if self.has_virtual_clock {
            let settings = Interception {
                has_virtual_clock: true,
                clock_limit: Some(self.timeout),
                ..Interception::default()
            };
            let impossible =
                |failure: Failure| io::Error::new(io::ErrorKind::Unsupported, failure.message);
            run.intercept(settings).map_err(impossible)?;
        }
        let child = run.fixture(CHILD, plan, &[])?;
        let mut launch = launch_with_fixture(&self.command, &child);
        launch.tail(TAIL).memory_cap(memory_cap);
        if let Some(cancel) = &self.cancel {
            launch.cancel(cancel);
        }
        if let Some(guard) = &self.revert {
            run.trace_guards(launch.env(env::REVERT, guard));
        }
        let (mut spin, mut starvation) = (
            SpinDetector::default(),
            StarvationMonitor::new(self.timeout),
        );
        let mut growth =
            control_memory.map(|bytes| BufferGrowthMonitor::new(run.dir().clone(), bytes));
        let mut monitor = |director: &mut Director, tree: &_| {
            starvation.check(tree);
            spin.check(director, tree);
            (growth.iter_mut()).for_each(|growth| growth.check(director, tree));
        };
        let outcome = run.execute_with(&mut launch, self.timeout, Some(&mut monitor))?;
        let observation = Observation {
            was_stopped_early: growth.is_some_and(|growth| growth.has_stopped_the_run),
            was_starved: starvation.was_starved,
            ..Observation::of(&outcome, self.timeout)
        };
        Ok((observation, outcome))
    }

    fn judge(
        &self,
        scenario: &Scenario,
        plan: &Plan,
        run: &Observation,
        control: Option<&Observation>,
    ) -> Judgement {
        judge(&Case {
            expect: &scenario.expect,
            fault: &scenario.variant(self.protocol).fault,
            has_rules: !plan.rules().is_empty() || !plan.call_rules().is_empty(),
            run,
            control,
        })
    }

    fn result(
        &self,
        scenario: &Scenario,
        plan: &Plan,
        Judgement {
            verdict,
            why,
            symptom,
            ..
        }: Judgement,
        mut outcome: Outcome,
    ) -> ScenarioResult {
        let shows_fix = verdict == Verdict::Fail || scenario.name == CONTROL;
        ScenarioResult {
            guards: std::mem::take(&mut outcome.guards),
            evidence: (verdict != Verdict::Pass).then(|| Evidence {
                fix: scenario.fix(symptom).cloned().filter(|_| shows_fix),
                rerun: self.rerun(plan),
                ..Evidence::of(outcome)
            }),
            ..ScenarioResult::new(scenario, verdict, why)
        }
    }

    fn rerun(&self, plan: &Plan) -> String {
        let revert = |guard: &String| format!("{}={}", env::REVERT, shell_quote(guard));
        let mut words: Vec<String> = self.revert.iter().map(revert).collect();
        words.push(format!(
            "misfire run --plan {}",
            shell_quote(&plan.to_string())
        ));
        let timeout = humantime::format_duration(self.timeout).to_string();
        let timeout = timeout.replace(' ', "");
        if self.timeout != Self::DEFAULT_TIMEOUT {
            words.push(format!("--timeout {timeout}"));
        }
        if self.has_virtual_clock {
            words.push(format!("--clock virtual --clock-limit {timeout}"));
        }
        words.push("--".to_owned());
        words.extend(self.command.iter().map(|word| match word == "{}" {
            true => "{}".to_owned(),
            false => shell_quote(&word.to_string_lossy()).into_owned(),
        }));
        words.join(" ")
    }
}
