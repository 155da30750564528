//! Makes a rare failure happen every time, then proves that the test for it can fail.
//!
//! misfire is for code that starts child processes, shuts down, and races. It runs that code as it
//! is, on real tokio, threads and processes.
//!
//! ```no_run
//! use misfire::Stage;
//! # struct Transport;
//! # impl Transport { async fn connect(_: &std::path::Path) -> std::io::Result<()> { Ok(()) } }
//!
//! #[misfire::test(fails_without("drain-before-reap", saying = "bad token"))]
//! async fn keeps_last_words(stage: Stage) {
//!     let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
//!     stage.last("drain");
//!
//!     let error = Transport::connect(server.path()).await.unwrap_err().to_string();
//!
//!     assert!(error.contains("bad token"), "expected bad token in {error:?}");
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | write a spec | [`#[misfire::test]`](macro@test) |
//! | make a child misbehave | [`Stage::fixture`], [`Stage::wrap`] |
//! | build one side of a race | [`Stage::last`], [`Stage::order`], [`Stage::hold`] |
//! | do that, or make a system call fail, in code with no marks | the option `intercept`, [`Stage::inject`] |
//! | search for the race | the option `explore`, [`Stage::each_cancellation`] |
//! | run a client against every built-in scenario | `Gauntlet`, with the feature `gauntlet` |
//! | mark points and guards in product code | the crate `misfire-points` |
//! | show that the spec can fail | the option `fails_without`, or `cargo misfire prove` |

mod body;
mod client;
#[cfg(feature = "gauntlet")]
mod gauntlet;
mod host;
mod settings;
mod spec;
mod stage;
mod sys;

#[cfg(feature = "gauntlet")]
pub use gauntlet::Gauntlet;
#[cfg(feature = "gauntlet")]
#[doc(inline)]
pub use misfire_engine::gauntlet::Protocol;
#[doc(inline)]
pub use misfire_engine::timeline::{Event, Timeline};
#[cfg(feature = "proptest")]
pub use misfire_fixtures::Plans;
pub use misfire_fixtures::{Plan, PlanError};
///
/// It goes on a `fn` or an `async fn` that returns `()` or a `Result`, and makes an ordinary libtest
/// test. The spec fails by assertion, hang, crash or leak. It is *inconclusive*, which fails the test
/// but never counts as catching a guard, when a fixture broke, or when it passed but a point that it
/// named was never reached or some fixture was not killed and fired no rule.
///
/// | Option | Effect |
/// |---|---|
/// | `fails_without("guard")` | adds a test that passes only if the spec reaches that guard and fails with it reverted; repeatable |
/// | `fails_without("guard", saying = "words")` | and the spec's own failure message holds these words |
/// | `fails_without("guard", by = "hang")` | and it fails this way: `"assertion"`, `"hang"`, `"crash"` or `"leak"` |
/// | `flavor = "multi_thread"`, `worker_threads = N` | as in `#[tokio::test]` |
/// | `clock = "virtual"` | the time of the spec's runtime, and of a plan's `sleep`, skips ahead at rest; with `intercept`, that of every thread and process |
/// | `clock_limit = "2h"` | with both of those: the virtual time at which the spec counts as hung |
/// | `timeout = "30s"` | the real-time limit for one run of the body; the default is 60 s |
/// | `intercept` | traces the spec's processes, so that it can name system points such as `@read[child.stderr]` |
/// | `horizon = "50ms"` | with `intercept`: timers of up to this length fire before a held call goes on |
/// | `max_sleep = "1s"` | the longest real sleep to wait for before an order yields or `explore` chooses |
/// | `seed = 1` | the seed of hash order and `select!`, and the first one that `explore` tries |
/// | `explore` | runs the body under many orders of its points, faults and timers |
/// | `explore(budget = 1000, samples = 500, seeds = 16, faults = 2, timers = 2)` | the same, with the default settings |
/// | `explore(only = ["a", "b"], except = "c")` | holds only the selected points |
/// | `explore(require_complete)` | is inconclusive unless it met a choice and ran every order |
/// | `plans = STRATEGY`, `cases = 64` | with the feature `proptest`: runs the body for each generated plan, given as `plan: Plan` |
/// | `needs_rest` | skips the spec where rest cannot be seen, if the attribute cannot tell by itself |
///
/// With rstest or test-case, put this attribute first. Each case is then a spec.
///
/// tokio can pause only a current-thread runtime, so this needs `intercept`:
///
/// ```compile_fail
/// #[misfire::test(clock = "virtual", flavor = "multi_thread")]
/// async fn spec() {}
/// ```
pub use misfire_macros::test;
pub use misfire_process::Stream;
pub use stage::{Cancellation, FaultRound, Fixture, Hold, Spawn, SpawnState, Stage, Wait};

#[cfg(feature = "proptest")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_plans {
    ($spec:expr, $strategy:expr, $cases:expr) => {
        $spec.plans($strategy, $cases)
    };
}

#[cfg(not(feature = "proptest"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_plans {
    ($($any:tt)*) => {
        ::core::compile_error!("`plans` needs misfire's feature `proptest`: add it in Cargo.toml")
    };
}

/// For the attribute's expansion. It is not a public API.
#[doc(hidden)]
pub mod __private {
    pub use misfire_engine::claim::Claim;
    pub use misfire_engine::schedule::Search;

    pub use crate::body::stage;
    pub use crate::spec::{Returned, Spec, without_runtime};
}
