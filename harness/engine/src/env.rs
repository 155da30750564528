//! The environment variables that configure a spec or a run.

pub use misfire_points::armed::REVERT_VARIABLE as REVERT;
pub use misfire_points::armed::trace::VARIABLE as TRACE;

/// Tells a test function that it is the body of a spec, and names the run's directory.
pub const BODY: &str = "MISFIRE_BODY";
/// The number of orders that `explore` tries before it samples.
pub const BUDGET: &str = "MISFIRE_BUDGET";
/// The one plan to run, for a spec with generated plans.
pub const CASE: &str = "MISFIRE_CASE";
/// The fixture's path, for the command of `misfire run`.
pub const FIXTURE: &str = "MISFIRE_FIXTURE";
/// The longest sleep that every spec waits for, before an order yields or `explore` chooses.
pub const MAX_SLEEP: &str = "MISFIRE_MAX_SLEEP";
/// A replay token.
pub const REPLAY: &str = "MISFIRE_REPLAY";
/// With `off`, cargo's `runner` is not applied to a spec's body.
pub const RUNNER: &str = "MISFIRE_RUNNER";
/// The seed of hash order, `select!`, sampled orders and generated plans.
pub const SEED: &str = "MISFIRE_SEED";
/// An upper limit on the timeout of every spec.
pub const TIMEOUT: &str = "MISFIRE_TIMEOUT";

/// A variable's value. An empty value counts as not set.
pub fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// A variable's value as a whole number, or `default` if it is not set.
pub fn number(name: &str, default: u64) -> Result<u64, String> {
    let Some(text) = text(name) else {
        return Ok(default);
    };
    let number = text.trim().parse();
    number.map_err(|_| format!("{name} is {text:?}: set it to a whole number"))
}
