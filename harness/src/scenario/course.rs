//! Runs one driver against scenarios.

use std::ffi::OsString;
use std::io;
use std::sync::RwLock;
use std::time::Duration;

use misfire_fixtures::Plan;
use misfire_process::Cancel;

use super::hoard::Hoard;
use super::judge::{Case, STARVED, judge};
use super::patience::Patience;
use super::seen::{CHILD, Seen};
use super::starvation::Starvation;
use super::sys::Openings;
use super::{CONTROL, Evidence, Protocol, Ruling, Scenario, Verdict};
use crate::report::shell_word;
use crate::run::{Outcome, Run};

/// How much of the end of each of the driver's streams is searched.
const TAIL: usize = 1 << 20;
/// The memory that the control may use.
const CONTROL_CAP: u64 = 4 << 30;
/// What any other run may use on top of twice what the control did.
const HEADROOM: u64 = 512 << 20;

/// Shared by the runs of this process, but for one that needs to be alone.
static MACHINE: RwLock<()> = RwLock::new(());

/// A driver, and how to run it.
#[derive(Clone, Debug)]
pub struct Course {
    /// `{}` stands for the child's path.
    pub command: Vec<OsString>,
    /// What it speaks to its child.
    pub protocol: Option<Protocol>,
    /// When to give one run up.
    pub timeout: Duration,
    /// Stops every run.
    pub cancel: Option<Cancel>,
    /// A guard to revert in the driver.
    pub revert: Option<String>,
}

/// What the driver does when its child behaves.
#[derive(Debug)]
pub struct Control {
    /// The verdict on that.
    pub ruling: Ruling,
    seen: Seen,
    plan: Plan,
}

impl Course {
    /// The timeout, unless told.
    pub const TIMEOUT: Duration = Duration::from_secs(30);

    /// How many scenarios run at once, unless told. They spend most of their time waiting.
    pub fn jobs() -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (cores * 2).clamp(4, 12)
    }

    /// Runs the control, which comes before all else.
    pub fn control(&self, scenario: &Scenario) -> io::Result<Control> {
        let plan = self.speaking(&scenario.form(self.protocol).plans[0]);
        let (seen, outcome) = self.observe(&plan, CONTROL_CAP, None)?;
        let ruling = self.rule(scenario, &plan, &seen, None, outcome);
        Ok(Control { ruling, seen, plan })
    }

    /// Runs each of a scenario's plans, until one fails.
    pub fn run(&self, scenario: &Scenario, control: &Control) -> io::Result<Ruling> {
        if scenario.name == CONTROL {
            return Ok(control.ruling.clone());
        }
        let mut usual = control.seen.clone();
        if scenario.expect.buffers.is_some() {
            // The first run may have compiled the driver, and its peak would hide a growing buffer.
            usual.peak_memory = self
                .observe(&control.plan, CONTROL_CAP, None)?
                .0
                .peak_memory;
        }
        let allowed = [usual.peak_memory, scenario.expect.buffers];
        let cap = (allowed.into_iter().flatten()).fold(HEADROOM, |cap, bytes| {
            cap.saturating_add(bytes.saturating_mul(2))
        });
        let mut rulings = Vec::new();
        for plan in &scenario.form(self.protocol).plans {
            let plan = self.speaking(plan);
            let attempt = || -> io::Result<Ruling> {
                let hoard = (scenario.expect.buffers.and(usual.peak_memory)).map(Hoard::above);
                let (seen, outcome) = self.observe(&plan, cap, hoard)?;
                Ok(self.rule(scenario, &plan, &seen, Some(&usual), outcome))
            };
            let among_others = MACHINE.read();
            let mut ruling = attempt()?;
            drop(among_others);
            // That run judged nothing. A failure is never tried again.
            if ruling.why.starts_with(STARVED) {
                let _alone = MACHINE.write();
                ruling = attempt()?;
            }
            if ruling.verdict == Verdict::Fail {
                return Ok(ruling);
            }
            rulings.push(ruling);
        }
        let doubt = rulings.iter().position(|one| one.verdict != Verdict::Pass);
        Ok(rulings.swap_remove(doubt.unwrap_or(0)))
    }

    /// A plan's own `speak` comes first.
    fn speaking(&self, plan: &Plan) -> Plan {
        let speak = self.protocol.map(|protocol| format!("speak {protocol}"));
        let speak = speak.unwrap_or_default().parse();
        plan.clone().then(speak.expect("plans know every protocol"))
    }

    fn observe(
        &self,
        plan: &Plan,
        memory_cap: u64,
        mut hoard: Option<Hoard>,
    ) -> io::Result<(Seen, Outcome)> {
        let run = Run::new()?;
        let child = run.fixture(CHILD, plan, &[] as &[OsString])?;
        let mut launch = Run::launch(&self.command, &child);
        launch.tail(TAIL).memory_cap(memory_cap);
        if let Some(cancel) = &self.cancel {
            launch.cancel(cancel);
        }
        if let Some(guard) = &self.revert {
            launch.env("MISFIRE_REVERT", guard);
        }
        let (openings, mut patience) = (Openings::of(&child), Patience::default());
        let mut starvation = Starvation::within(self.timeout);
        let mut minder = |director: &_, tree: &_| {
            starvation.check(tree);
            patience.check(director, tree);
            if let Some(hoard) = &mut hoard {
                hoard.check(director, tree);
            }
        };
        let outcome = run.execute_minded(&mut launch, self.timeout, Some(&mut minder))?;
        let seen = Seen {
            was_cut_short: hoard.is_some_and(|hoard| hoard.was_cut_short),
            was_starved: starvation.was_seen,
            ..Seen::of(&outcome, openings.include(CHILD), self.timeout)
        };
        Ok((seen, outcome))
    }

    fn rule(
        &self,
        scenario: &Scenario,
        plan: &Plan,
        seen: &Seen,
        usual: Option<&Seen>,
        outcome: Outcome,
    ) -> Ruling {
        let (verdict, why) = judge(&Case {
            expect: &scenario.expect,
            fault: &scenario.form(self.protocol).fault,
            has_rules: !plan.rules().is_empty(),
            seen,
            usual,
        });
        let deserves_fix = verdict == Verdict::Fail || usual.is_none();
        let evidence = (verdict != Verdict::Pass).then(|| Evidence {
            fix: scenario.fix.clone().filter(|_| deserves_fix),
            rerun: self.rerun(plan),
            ..Evidence::of(outcome)
        });
        Ruling {
            evidence,
            ..Ruling::new(scenario, verdict, why)
        }
    }

    fn rerun(&self, plan: &Plan) -> String {
        let revert = self.revert.iter();
        let revert = revert.map(|guard| format!("MISFIRE_REVERT={}", shell_word(guard)));
        let mut words: Vec<String> = revert.collect();
        words.push(format!(
            "misfire run --plan {}",
            shell_word(&plan.to_string())
        ));
        if self.timeout != Self::TIMEOUT {
            let timeout = humantime::format_duration(self.timeout).to_string();
            words.push(format!("--timeout {}", timeout.replace(' ', "")));
        }
        words.push("--".to_owned());
        words.extend(self.command.iter().map(|word| match word == "{}" {
            true => "{}".to_owned(),
            false => shell_word(&word.to_string_lossy()),
        }));
        words.join(" ")
    }
}
