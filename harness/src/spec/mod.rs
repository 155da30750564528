//! What `#[misfire::test]` expands to.
//!
//! The test function runs twice. In libtest's process it is the *host*, which starts this binary
//! again below a warden and reports what came of that. There it is the *body*.

mod body;
mod claim;
mod host;
mod output;
#[cfg(feature = "proptest")]
mod plans;
mod runtime;
mod tree;
mod wire;

use std::fmt::Debug;

pub(crate) use self::body::{Body, BodyFuture, conclude};
pub use self::claim::Claim;
pub(crate) use self::host::{Host, Verdict};
pub(crate) use self::runtime::catch_failure;
pub(crate) use self::tree::Trial;
pub(crate) use self::wire::{Ending, Mode};
use crate::Stage;
use crate::explore::Search;

type Generator = Box<dyn Fn(&Host<'_>) -> Verdict>;

/// A spec, as its attribute describes it.
pub struct Spec {
    /// libtest's name for it.
    name: &'static str,
    file: &'static str,
    line: u32,
    has_debug_assertions: bool,
    /// For the multi-thread flavour. 0 is tokio's default.
    workers: Option<usize>,
    has_virtual_clock: bool,
    timeout: Option<&'static str>,
    search: Option<Search>,
    /// For a spec that takes a plan: runs it with each generated one.
    generator: Option<Generator>,
    is_ignored: bool,
    should_panic: Option<&'static str>,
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
        Self {
            name: path.split_once("::").map_or(path, |(_crate, name)| name),
            file,
            line,
            has_debug_assertions,
            workers: None,
            has_virtual_clock: false,
            timeout: None,
            search: None,
            generator: None,
            is_ignored: false,
            should_panic: None,
        }
    }

    pub fn multi_thread(self, workers: usize) -> Self {
        Self {
            workers: Some(workers),
            ..self
        }
    }

    pub fn virtual_clock(self) -> Self {
        Self {
            has_virtual_clock: true,
            ..self
        }
    }

    pub fn timeout(self, timeout: &'static str) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    pub fn explore(self, search: Search) -> Self {
        Self {
            search: Some(search),
            ..self
        }
    }

    pub fn ignored(self) -> Self {
        Self {
            is_ignored: true,
            ..self
        }
    }

    pub fn should_panic(self, expected: &'static str) -> Self {
        Self {
            should_panic: Some(expected),
            ..self
        }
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
        match std::env::var_os(wire::BODY_VARIABLE) {
            Some(folder) => body::perform(self, folder.as_ref(), body),
            None => host::judge(self),
        }
    }

    /// Runs one `fails_without`.
    pub fn check(self, claim: Claim) {
        claim::judge(&self, &claim);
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
