//! The gauntlet as named tests, for `cargo test` and cargo-nextest.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use misfire_points::armed::trace;

use super::{
    CONTROL, Catalog, Control, Course, Policy, Protocol, Refusal, Ruling, Scenario, Verdict,
};

/// With this argument and a path, the test binary is the driver.
const DRIVE: &str = "--misfire-drive";

/// Runs a driver against every scenario, each as a test of its own.
///
/// It is the `main` of a test target that has `harness = false`. Scenarios that `misfire.toml`
/// skips are ignored tests, and one that is inconclusive fails.
///
/// ```no_run
/// use misfire::{Gauntlet, Protocol};
/// # struct Client;
/// # impl Client {
/// #     async fn connect(_: &std::path::Path) -> std::io::Result<Self> { Ok(Self) }
/// #     async fn close(self) -> std::io::Result<()> { Ok(()) }
/// # }
///
/// Gauntlet::new()
///     .speak(Protocol::Mcp)
///     .fails_without("ignores-term", "escalate-to-kill")
///     .run_async(async |child| Client::connect(&child).await?.close().await)
/// ```
#[derive(Debug, Default)]
#[must_use = "no test runs until `run_async` or `run_command` is called"]
pub struct Gauntlet {
    protocol: Option<Protocol>,
    paths: Vec<PathBuf>,
    timeout: Option<Duration>,
    claims: Vec<Claim>,
}

#[derive(Clone, Debug)]
struct Claim {
    scenario: String,
    guard: String,
    saying: String,
}

/// What the tests of one process share.
struct Shared {
    course: Course,
    catalog: Catalog,
    policy: Policy,
    control: OnceLock<io::Result<Control>>,
}

impl Gauntlet {
    /// The built-in scenarios, with a child that speaks no protocol.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the child answer this protocol.
    pub fn speak(mut self, protocol: Protocol) -> Self {
        self.protocol = Some(protocol);
        self
    }

    /// Adds a scenario file, or a folder of them. Cargo runs tests in their package's folder.
    pub fn scenarios(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Sets when one run of the driver is given up: after 30 s unless told.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds a test that passes only if `scenario` fails with `guard` reverted in the driver.
    pub fn fails_without(mut self, scenario: &str, guard: &str) -> Self {
        self.claims.push(Claim {
            scenario: scenario.to_owned(),
            guard: guard.to_owned(),
            saying: String::new(),
        });
        self
    }

    /// Requires these words in the reason for the failure of the last [`fails_without`].
    ///
    /// [`fails_without`]: Self::fails_without
    ///
    /// # Panics
    ///
    /// If there is none.
    #[track_caller]
    pub fn saying(mut self, words: &str) -> Self {
        let claim = self.claims.last_mut();
        claim.expect("`saying` follows a `fails_without`").saying = words.to_owned();
        self
    }

    /// Runs the tests against a command, in which `{}` is the child's path, and exits.
    pub fn run_command(self, command: impl IntoIterator<Item = impl Into<OsString>>) -> ! {
        let mut arguments = Arguments::from_args();
        arguments.test_threads.get_or_insert_with(Course::jobs);
        match self.tests(command.into_iter().map(Into::into).collect()) {
            Ok(tests) => libtest_mimic::run(&arguments, tests).exit(),
            Err(refusal) => {
                eprintln!("{refusal}");
                std::process::exit(2)
            }
        }
    }

    /// Runs the tests against a closure, which is given the child's path, and exits.
    ///
    /// Each call has a process and a multi-thread tokio runtime of its own, so `main` runs again up
    /// to here. An `Err` is printed as the driver's error, and a panic is a crash.
    pub fn run_async<F, E>(self, driver: impl FnOnce(PathBuf) -> F) -> !
    where
        F: Future<Output = Result<(), E>>,
        E: Display,
    {
        let mut args = std::env::args_os().skip(1);
        let (Some(DRIVE), Some(child)) =
            (args.next().as_ref().and_then(|a| a.to_str()), args.next())
        else {
            let program = std::env::current_exe().expect("a test binary can find itself");
            self.run_command([program.into_os_string(), DRIVE.into(), "{}".into()])
        };
        let runtime = tokio::runtime::Runtime::new().expect("tokio can start a runtime");
        let result = runtime.block_on(async { driver(child.into()).await });
        if let Err(error) = &result {
            eprintln!("error: {error:#}");
        }
        drop(runtime);
        std::process::exit(result.is_err().into())
    }

    /// All that decides a test's name, or that it is ignored, is settled here. nextest lists the
    /// tests in one process and runs each in another, and takes any exit with 0 for a pass.
    fn tests(self, command: Vec<OsString>) -> Result<Vec<Trial>, Refusal> {
        let shared = Arc::new(Shared {
            course: Course {
                command,
                protocol: self.protocol,
                timeout: self.timeout.unwrap_or(Course::TIMEOUT),
                cancel: None,
                revert: None,
            },
            catalog: Catalog::load(&self.paths)?,
            policy: Policy::find(&std::env::current_dir().unwrap_or_default())?,
            control: OnceLock::new(),
        });
        for stray in shared.policy.strays(&shared.catalog) {
            eprintln!("note: {}", misfire_process::printable(&stray));
        }
        let mut tests = Vec::new();
        for scenario in shared.catalog.scenarios() {
            let is_skipped = shared.policy.skips(&scenario.name).is_some();
            let (shared, scenario) = (Arc::clone(&shared), scenario.clone());
            let test = Trial::test(scenario.name.clone(), move || shared.test(&scenario));
            tests.push(test.with_ignored_flag(is_skipped));
        }
        for claim in self.claims {
            let scenario = shared.catalog.find(&claim.scenario)?.clone();
            let guard = claim.guard.replace(|c: char| !c.is_alphanumeric(), "_");
            let name = format!("{}::fails_without_{guard}", scenario.name);
            let objection = if shared.policy.expects_failure(&scenario.name).is_some() {
                Some("misfire.toml expects that scenario to fail anyway")
            } else {
                (tests.iter().any(|test| test.name() == name)).then_some("it is there twice")
            };
            if let Some(objection) = objection {
                let cause = format!("cannot make the test {name}: {objection}");
                return Err(Refusal::new(cause, "take that `fails_without` out"));
            }
            let is_skipped = shared.policy.skips(&scenario.name).is_some();
            let shared = Arc::clone(&shared);
            let test = Trial::ignorable_test(name, move || shared.test_claim(&scenario, &claim));
            tests.push(test.with_ignored_flag(is_skipped));
        }
        Ok(tests)
    }
}

impl Shared {
    fn test(&self, scenario: &Scenario) -> Result<(), Failed> {
        let control = || self.course.control(self.catalog.control());
        let control = self.control.get_or_init(control).as_ref()?;
        let ruling = self.rule(&self.course, scenario, control)?;
        let ruling = ruling.expecting(self.policy.expects_failure(&scenario.name));
        match ruling.is_finding() || ruling.verdict == Verdict::Inconclusive {
            true => Err(ruling.into()),
            false => Ok(()),
        }
    }

    fn test_claim(&self, scenario: &Scenario, claim: &Claim) -> Result<Completion, Failed> {
        let Claim { guard, saying, .. } = claim;
        let course = Course {
            revert: Some(guard.clone()),
            ..self.course.clone()
        };
        let ruling = self.rule(&course, scenario, &course.control(self.catalog.control())?)?;
        let (word, objection) = match ruling.verdict {
            Verdict::Fail if ruling.why.contains(saying) => {
                trace::append(&trace::line(["claim", guard, "holds", &ruling.why]));
                return Ok(Completion::Completed);
            }
            // The portable back end cannot judge a leak.
            Verdict::Inconclusive
                if misfire_process::Backend::current().require_rest().is_err() =>
            {
                trace::append(&trace::line(["claim", guard, "inconclusive", &ruling.why]));
                return Ok(Completion::ignored_with(&ruling.why));
            }
            Verdict::Fail => ("false", format!("it was to fail saying {saying:?}")),
            Verdict::Pass => ("false", "it was to fail: is that guard reached?".to_owned()),
            _ => ("inconclusive", "nothing was learnt".to_owned()),
        };
        let objection = format!("with {guard:?} reverted, {objection}");
        trace::append(&trace::line(["claim", guard, word, &objection]));
        Err(format!("{objection}\n{ruling}").into())
    }

    fn rule(&self, course: &Course, scenario: &Scenario, control: &Control) -> io::Result<Ruling> {
        let is_vouched_for =
            control.ruling.verdict == Verdict::Pass || self.policy.skips(CONTROL).is_some();
        if is_vouched_for || scenario.name == CONTROL {
            return course.run(scenario, control);
        }
        // Under a filter, or under nextest, the control's own test may not be there to say why.
        let mut ruling = Ruling::unjudged(scenario);
        ruling.why += &format!(": {}", control.ruling.why);
        Ok(ruling)
    }
}
