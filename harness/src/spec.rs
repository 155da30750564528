//! What `#[misfire::test]` expands to.
//!
//! The test function runs twice. In libtest's process it is the *host*, which starts this binary
//! again below a warden, directs it, and reports the result. In that new process it is the *body*.

use std::fmt::Debug;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use misfire_engine::claim::Claim;
use misfire_engine::env;
use misfire_engine::schedule::Search;

use crate::body::{self, Body, BodyFuture};
use crate::host::{Host, PlanRunner};
use crate::settings::Settings;
use crate::stage::Stage;

/// A spec, as its attribute describes it.
pub struct Spec {
    settings: Settings,
    plans: Option<PlanRunner>,
}

#[expect(
    missing_docs,
    reason = "each stands for the attribute or option of its name"
)]
impl Spec {
    pub fn new(
        path: &'static str,
        file: &'static str,
        line: u32,
        has_debug_assertions: bool,
    ) -> Self {
        let settings = Settings {
            name: path.split_once("::").map_or(path, |(_crate, name)| name),
            file,
            line,
            has_debug_assertions,
            ..Settings::default()
        };
        Self {
            settings,
            plans: None,
        }
    }

    pub fn multi_thread(mut self, workers: usize) -> Self {
        self.settings.workers = Some(workers);
        self
    }

    pub fn virtual_clock(mut self) -> Self {
        self.settings.has_virtual_clock = true;
        self
    }

    pub fn clock_limit(mut self, limit: &'static str) -> Self {
        self.settings.clock_limit = Some(limit);
        self
    }

    pub fn timeout(mut self, timeout: &'static str) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    pub fn intercept(mut self) -> Self {
        self.settings.intercepts = true;
        self
    }

    pub fn horizon(mut self, horizon: &'static str) -> Self {
        self.settings.horizon = Some(horizon);
        self
    }

    pub fn max_sleep(mut self, max_sleep: &'static str) -> Self {
        self.settings.max_sleep = Some(max_sleep);
        self
    }

    pub fn explore(mut self, search: Search) -> Self {
        self.settings.search = Some(search);
        self
    }

    pub fn only(mut self, points: &'static [&'static str]) -> Self {
        self.settings.only = points;
        self
    }

    pub fn except(mut self, points: &'static [&'static str]) -> Self {
        self.settings.except = points;
        self
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    pub fn needs_rest(mut self) -> Self {
        self.settings.needs_rest = true;
        self
    }

    pub fn ignored(mut self) -> Self {
        self.settings.is_ignored = true;
        self
    }

    pub fn should_panic(mut self, expected: &'static str) -> Self {
        self.settings.should_panic = Some(expected);
        self
    }

    #[cfg(feature = "proptest")]
    pub fn plans<S>(mut self, strategy: S, cases: u64) -> Self
    where
        S: proptest::strategy::Strategy<Value = misfire_fixtures::Plan> + 'static,
    {
        self.plans = Some(Box::new(move |host| host.run_plans(&strategy, cases)));
        self
    }
}

impl Spec {
    /// Runs the spec of a plain function.
    pub fn run<R: Returned>(self, body: impl Fn(Stage) -> R) {
        self.enter(Body::Sync(&|stage| body(stage).into_result()));
    }

    /// Runs the spec of an async function.
    pub fn run_async<F: Future<Output: Returned> + 'static>(self, body: impl Fn(Stage) -> F) {
        self.enter(Body::Async(&|stage| -> BodyFuture {
            let future = body(stage);
            Box::pin(async { future.await.into_result() })
        }));
    }

    fn enter(&self, body: Body<'_>) {
        match std::env::var_os(env::BODY) {
            Some(dir) => body::run(&self.settings, dir.as_ref(), body),
            None => Host::new(&self.settings, self.plans.as_ref()).test(),
        }
    }

    /// Runs one `fails_without`.
    pub fn check(self, claim: Claim) {
        Host::new(&self.settings, self.plans.as_ref()).test_claim(&claim);
    }
}

/// Runs a plain function that was made `async` only so that test-case adds no `#[test]` to it.
pub fn without_runtime<T>(function: impl Future<Output = T>) -> T {
    match pin!(function).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(returned) => returned,
        Poll::Pending => panic!("a spec that uses `.await` must be an `async fn`"),
    }
}

/// What a spec may return.
#[diagnostic::on_unimplemented(
    message = "a spec returns `()`, or a `Result` whose error is `Debug`"
)]
pub trait Returned {
    /// The error's text, if it is one.
    fn into_result(self) -> Result<(), String>;
}

impl Returned for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<T: Returned, E: Debug> Returned for Result<T, E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| format!("Error: {error:?}"))?
            .into_result()
    }
}
