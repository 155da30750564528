//! The gauntlet as named tests, for `cargo test` and cargo-nextest.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use misfire_engine::claim::Claim;
use misfire_engine::gauntlet::{
    CONTROL, Catalog, Control, Policy, Protocol, Scenario, ScenarioResult, ScenarioRunner, Verdict,
};
use misfire_engine::toml_file::ConfigError;
use misfire_process::Backend;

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
    is_extended: bool,
    paths: Vec<PathBuf>,
    timeout: Option<Duration>,
    /// Each with the name of its scenario.
    claims: Vec<(String, Claim)>,
}

/// What the tests of one process share.
struct Suite {
    runner: ScenarioRunner,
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

    /// Adds the extended set: signals to the driver, spawns that fail, and harder framing.
    pub fn extended(mut self) -> Self {
        self.is_extended = true;
        self
    }

    /// Adds a scenario file, or a folder of them. Cargo runs tests in their package's folder.
    pub fn scenarios(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Sets the time limit for each run of the driver. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds a test that passes only if `scenario` reaches `guard` in the driver, and fails with
    /// it reverted.
    pub fn fails_without(mut self, scenario: &str, guard: &str) -> Self {
        self.claims.push((scenario.to_owned(), Claim::new(guard)));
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
        let (scenario, claim) = self
            .claims
            .pop()
            .expect("`saying` follows a `fails_without`");
        self.claims.push((scenario, claim.saying(words)));
        self
    }

    /// Runs the tests against a command, in which `{}` is the child's path, and exits.
    pub fn run_command(self, command: impl IntoIterator<Item = impl Into<OsString>>) -> ! {
        let mut arguments = Arguments::from_args();
        if cfg!(miri) {
            // Miri cannot start processes.
            let all = Trial::test("gauntlet", || Err("it cannot run under Miri".into()));
            libtest_mimic::run(&arguments, vec![all.with_ignored_flag(true)]).exit();
        }
        arguments
            .test_threads
            .get_or_insert_with(ScenarioRunner::default_jobs);
        match self.tests(command.into_iter().map(Into::into).collect()) {
            Ok(tests) => libtest_mimic::run(&arguments, tests).exit(),
            Err(error) => {
                eprintln!("{error}");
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

    /// Every test's name, and whether it is ignored, is decided here. nextest lists the
    /// tests in one process and runs each in another, and counts any exit with 0 as a pass.
    fn tests(self, command: Vec<OsString>) -> Result<Vec<Trial>, ConfigError> {
        let suite = Arc::new(Suite {
            runner: ScenarioRunner {
                command,
                protocol: self.protocol,
                timeout: self.timeout.unwrap_or(ScenarioRunner::DEFAULT_TIMEOUT),
                has_virtual_clock: false,
                cancel: None,
                revert: None,
            },
            catalog: Catalog::load(&self.paths)?,
            policy: Policy::find(&std::env::current_dir().unwrap_or_default())?,
            control: OnceLock::new(),
        });
        for unknown in suite.policy.unknown_names(&suite.catalog) {
            eprintln!("note: {}", misfire_process::internal::printable(&unknown));
        }
        let mut tests = Vec::new();
        for scenario in suite.catalog.scenarios(self.is_extended) {
            let is_skipped = suite.skips(scenario);
            let (suite, scenario) = (Arc::clone(&suite), scenario.clone());
            let test = Trial::test(scenario.name().to_owned(), move || suite.test(&scenario));
            tests.push(test.with_ignored_flag(is_skipped));
        }
        for (scenario, claim) in self.claims {
            let scenario = suite.catalog.find(&scenario)?.clone();
            let guard = claim.guard.replace(|c: char| !c.is_alphanumeric(), "_");
            let name = format!("{}::fails_without_{guard}", scenario.name());
            let problem = if suite.policy.expects_failure(scenario.name()).is_some() {
                Some("misfire.toml expects that scenario to fail anyway")
            } else if !tests.iter().any(|test| test.name() == scenario.name()) {
                Some("that scenario runs only with `extended`")
            } else {
                (tests.iter().any(|test| test.name() == name)).then_some("it is declared twice")
            };
            if let Some(problem) = problem {
                let cause = format!("cannot make the test {name}: {problem}");
                return Err(ConfigError::new(cause, "remove that `fails_without`"));
            }
            let is_skipped = suite.skips(&scenario);
            let suite = Arc::clone(&suite);
            let test = Trial::ignorable_test(name, move || suite.test_claim(&scenario, &claim));
            tests.push(test.with_ignored_flag(is_skipped));
        }
        Ok(tests)
    }
}

impl Suite {
    fn skips(&self, scenario: &Scenario) -> bool {
        let own = scenario.skips(self.runner.protocol);
        own.or(self.policy.skips(scenario.name())).is_some()
    }

    fn test(&self, scenario: &Scenario) -> Result<(), Failed> {
        let control = || self.runner.control(self.catalog.control());
        let control = self.control.get_or_init(control).as_ref()?;
        let result = self.run(&self.runner, scenario, control)?;
        let result = result.expecting(self.policy.expects_failure(scenario.name()));
        match result.is_finding()
            || matches!(result.verdict, Verdict::Inconclusive | Verdict::Skipped)
        {
            true => Err(result.into()),
            false => Ok(()),
        }
    }

    fn test_claim(&self, scenario: &Scenario, claim: &Claim) -> Result<Completion, Failed> {
        let runner = ScenarioRunner {
            revert: Some(claim.guard.clone()),
            ..self.runner.clone()
        };
        let result = self.run(&runner, scenario, &runner.control(self.catalog.control())?)?;
        match claim.check(result.failure(), &result.guards) {
            Ok(_) => Ok(Completion::Completed),
            // The portable back end cannot detect a leak.
            Err(why) if !why.kind.is_conclusive() && Backend::current().require_rest().is_err() => {
                Ok(Completion::ignored_with(why.message))
            }
            Err(why) => {
                Err(format!("with {:?} reverted: {}\n{result}", claim.guard, why.message).into())
            }
        }
    }

    fn run(
        &self,
        runner: &ScenarioRunner,
        scenario: &Scenario,
        control: &Control,
    ) -> io::Result<ScenarioResult> {
        let control_is_good =
            control.result.verdict == Verdict::Pass || self.policy.skips(CONTROL).is_some();
        if control_is_good || scenario.name() == CONTROL {
            return runner.run(scenario, control);
        }
        // Under a filter, or under nextest, the control's own test may not be there to say why.
        let mut result = ScenarioResult::not_judged(scenario);
        result.why += &format!(": {}", control.result.why);
        Ok(result)
    }
}
