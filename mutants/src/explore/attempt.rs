//! One way to disturb a program, and the `misfire run` command that does it.

use std::ffi::OsString;
use std::time::Duration;

use misfire_engine::recording::Fault;
use misfire_engine::schedule::DEFAULT_SEED;
use misfire_process::intercept::SystemPoint;

use super::subject::Subject;
use crate::report::Shard;

/// Any scheduler delays a thread for this long, so a timer that is as short is no timeout.
pub const SHORT_HORIZON: Duration = Duration::from_millis(5);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The options that every `misfire run` gets, such as `--wrap`.
    pub run_options: Vec<OsString>,
    /// The user's plan, on one line.
    pub plan: String,
    pub has_faults: bool,
    pub has_hooks: bool,
    pub has_check: bool,
    pub has_virtual_clock: bool,
    /// With `None`, no finding may need a timeout to expire.
    pub horizon: Option<Duration>,
    pub only: Vec<SystemPoint>,
    pub except: Vec<SystemPoint>,
    pub budget: u32,
    /// Whether one finding is enough.
    pub stops_early: bool,
    pub jobs: Option<u32>,
    pub seed: u64,
    pub timeout: Option<Duration>,
    pub shard: Option<Shard>,
}

impl Settings {
    pub const DEFAULT_BUDGET: u32 = 300;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            run_options: Vec::new(),
            plan: String::new(),
            has_faults: false,
            has_hooks: false,
            has_check: false,
            has_virtual_clock: false,
            horizon: None,
            only: Vec::new(),
            except: Vec::new(),
            budget: Self::DEFAULT_BUDGET,
            stops_early: false,
            jobs: None,
            seed: DEFAULT_SEED,
            timeout: None,
            shard: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// Each is held until nothing else can run. Of two that are held, the earlier goes on first.
    pub lasts: Vec<SystemPoint>,
    pub fault: Option<Fault>,
    pub seed: u64,
    pub has_virtual_clock: bool,
    pub horizon: Option<Duration>,
    pub timeout: Option<Duration>,
}

impl Attempt {
    pub fn undisturbed(settings: &Settings) -> Self {
        Self {
            lasts: Vec::new(),
            fault: None,
            seed: settings.seed,
            has_virtual_clock: settings.has_virtual_clock,
            // Nothing shows which virtual timers fired during a hold, so none that could be a timeout may.
            horizon: (settings.horizon).or(settings.has_virtual_clock.then_some(SHORT_HORIZON)),
            timeout: settings.timeout,
        }
    }

    pub fn with_lasts(&self, lasts: impl IntoIterator<Item = SystemPoint>) -> Self {
        let lasts = lasts.into_iter().collect();
        Self {
            lasts,
            ..self.clone()
        }
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        Self {
            seed,
            ..self.clone()
        }
    }

    pub fn with_fault(&self, fault: Fault) -> Self {
        Self {
            lasts: Vec::from_iter(fault.last.clone()),
            fault: Some(fault),
            ..self.clone()
        }
    }

    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    /// The points that it names.
    pub fn points(&self) -> impl Iterator<Item = &SystemPoint> {
        let fault = self.fault.iter().map(|fault| &fault.rule.point);
        fault.chain(&self.lasts)
    }

    /// Tells it from every other attempt, and is the same on every machine.
    pub fn name(&self) -> String {
        let rule = self.fault.iter().map(|fault| fault.rule.to_string());
        let lasts = self.lasts.iter().map(|point| format!("last {point}"));
        let seed = format!("seed {}", self.seed);
        Vec::from_iter(rule.chain(lasts).chain([seed])).join("; ")
    }

    /// The whole command, which starts with `misfire run`.
    pub fn command(&self, settings: &Settings, subject: &Subject) -> Vec<OsString> {
        let mut words = Vec::from(["misfire", "run"].map(OsString::from));
        let mut option = |name: &str, value: String| words.extend([name.into(), value.into()]);
        let rule = self.fault.iter().map(|fault| fault.rule.to_string());
        let plan = [settings.plan.clone()].into_iter().chain(rule);
        let plan = Vec::from_iter(plan.filter(|part| !part.is_empty()));
        if !plan.is_empty() {
            option("--plan", plan.join("; "));
        }
        (self.lasts.iter()).for_each(|point| option("--last", point.to_string()));
        // With no system point, it is the seed that turns interception on.
        if [self.seed, settings.seed] != [DEFAULT_SEED; 2] || self.points().next().is_none() {
            option("--seed", self.seed.to_string());
        }
        if self.has_virtual_clock {
            option("--clock", "virtual".to_owned());
        }
        for (name, time) in [("--horizon", self.horizon), ("--timeout", self.timeout)] {
            time.into_iter()
                .for_each(|time| option(name, humantime::format_duration(time).to_string()));
        }
        words.extend(settings.run_options.iter().cloned());
        words.extend(["--isolate", "--"].map(OsString::from));
        words.extend(subject.command.iter().cloned());
        words
    }
}
