//! Who decides what happens at this process's points: a stage, a plan, both or nobody.

use std::boxed::Box;
use std::future::Future;
use std::pin::Pin;
use std::sync::OnceLock;

use misfire_fixtures::Injector;

use super::HOOKS;
use super::remote::Remote;

/// How many arrivals at a site are counted before anyone asks for it. Counting lets a spec name
/// `point#2` after the first arrival; the bound keeps a hot point at one atomic load.
pub const COUNTED: u32 = 1000;

/// Whether a site is a `point!` or a `fault!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A `point!` or a `point_async!`.
    Point,
    /// A `fault!`.
    Fault,
}

/// Ready when a held task may go on. Dropping it stops the wait.
pub type Held = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// A stage, as the sites see it.
pub trait Director: Sync {
    /// Whether arrivals at this name must be reported in full.
    fn wants(&self, name: &str) -> bool;
    /// Whether the spec has named it. A search also wants all other names.
    fn names(&self, name: &str) -> bool;
    /// Whether [`recheck_sites`](super::recheck_sites) is called whenever `wants` changes its answer.
    fn rechecks_sites(&self) -> bool;
    /// Counts an arrival that nobody asked for.
    fn count(&self, kind: Kind, name: &str);
    /// Returns when the thread may go on.
    fn point(&self, name: &str, key: Option<&str>);
    /// Gives what the task must wait for, if anything.
    fn point_async(&self, name: &str, key: Option<&str>) -> Option<Held>;
    /// Whether the fault is on.
    fn fault(&self, name: &str, key: Option<&str>) -> bool;
    /// Takes a guard's line of the trace, and says whether it did.
    fn reach_guard(&self, _line: &str) -> bool {
        false
    }
}

/// The client of a spec's body.
static LOCAL: OnceLock<&'static dyn Director> = OnceLock::new();

/// Gives this process's marks to the client of a spec's body.
pub fn direct(director: &'static dyn Director) {
    super::sys::watch_forks();
    LOCAL.get_or_init(|| director);
    super::recheck_sites();
}

/// A fork of the body has none of the client's threads, so it calls as any other process does.
pub(super) fn local() -> Option<&'static dyn Director> {
    LOCAL.get().copied().filter(|_| !super::sys::is_fork())
}

pub(super) fn director() -> Option<&'static dyn Director> {
    static REMOTE: OnceLock<Option<Remote>> = OnceLock::new();
    local().or_else(|| {
        let remote = REMOTE.get_or_init(|| Remote::from_env(LOCAL.get().is_some()));
        Some(remote.as_ref()? as &dyn Director)
    })
}

pub(super) fn injector() -> &'static Injector {
    static INJECTOR: OnceLock<Injector> = OnceLock::new();
    super::orphan::keep_constructor();
    INJECTOR.get_or_init(|| match Injector::from_env() {
        Ok(injector) if LOCAL.get().is_some() => injector.actor("spec").hooks(HOOKS),
        Ok(injector) => injector.hooks(HOOKS),
        // Going on would test nothing while seeming to.
        Err(error) => {
            std::eprintln!("misfire: {error}");
            std::process::exit(2)
        }
    })
}
