//! One `point!` or `fault!` in the source, and its fast path.

use std::string::String;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::vec::Vec;

use super::director::{COUNTED, Director, Kind, director, injector};
use super::point_future::PointFuture;
use super::scope::{Marker, Scope};

static IDLE_SITES: Mutex<Vec<&'static Site>> = Mutex::new(Vec::new());

/// One `point!`, `point_async!` or `fault!` in the source.
pub struct Site {
    kind: Kind,
    name: &'static str,
    /// It also keeps the text in the binary, for tools that look for it there.
    marker: Marker,
    idle: AtomicBool,
    counted: AtomicU32,
}

impl Site {
    /// A site that has not been reached yet.
    pub const fn new(kind: Kind, name: &'static str, marker: &'static str) -> Self {
        Self {
            kind,
            name,
            marker: Marker::new(marker),
            idle: AtomicBool::new(false),
            counted: AtomicU32::new(0),
        }
    }

    /// Whether anyone asked for this site.
    #[inline]
    pub fn is_wanted(&'static self) -> bool {
        !self.idle.load(Ordering::Relaxed) && self.ask()
    }

    #[cold]
    fn ask(&'static self) -> bool {
        let scope = self.marker.scope();
        let is_wanted_by = |director: &dyn Director| match scope {
            Scope::Own => director.wants(self.name),
            Scope::Dependency => director.names(self.name),
            Scope::Hidden => false,
        };
        if injector().mentions(self.name) && scope != Scope::Hidden {
            return true;
        }
        if let Some(director) = director() {
            if is_wanted_by(director) {
                return true;
            }
            // A search must find this static unchanged.
            if scope != Scope::Own && director.wants(self.name) {
                return false;
            }
            if scope != Scope::Hidden && self.counted.load(Ordering::Relaxed) < COUNTED {
                self.counted.fetch_add(1, Ordering::Relaxed);
                director.count(self.kind, self.name);
                return false;
            }
            if !director.rechecks_sites() {
                return false;
            }
        }
        // Asked again under the lock: a request is either seen here, or makes the site ask again afterwards.
        let mut idle_sites = IDLE_SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = director().is_some_and(is_wanted_by);
        if !wanted && !self.idle.swap(true, Ordering::Relaxed) {
            idle_sites.push(self);
        }
        wanted
    }

    /// Arrives at a blocking point.
    pub fn point(&self, key: Option<String>) {
        if let Some(director) = director() {
            director.point(self.name, key.as_deref());
        }
        inject(self.name, key.as_deref());
    }

    /// Gives the future that arrives at an async point when first polled.
    pub fn point_async(&self, key: Option<String>) -> PointFuture {
        PointFuture::new(self.name, key)
    }

    /// Arrives at a fault, and says whether it is on.
    pub fn fault(&self, key: Option<String>) -> bool {
        let by_stage = director().is_some_and(|stage| stage.fault(self.name, key.as_deref()));
        inject(self.name, key.as_deref()) | by_stage
    }
}

pub(super) fn inject(name: &str, key: Option<&str>) -> bool {
    injector().mentions(name) && injector().at_point(name, key)
}

/// Makes every site ask again whether it is wanted.
pub fn recheck_sites() {
    for site in IDLE_SITES
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .drain(..)
    {
        site.idle.store(false, Ordering::Relaxed);
    }
}
