//! Why a search cannot claim to have run every order.

use std::fmt;

/// How many reasons a run or a search keeps. One is enough to withdraw the claim.
const MAX_REASONS: usize = 8;

/// One reason. Its text holds names, never a pid or a time, so that it is the same in every run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Incomplete {
    /// The body used a generator that follows the seed. It sorts first, so it is always kept.
    UsesSeed,
    SeedNotFixed,
    /// It used the seed beside the workers of a multi-thread runtime.
    SeedOnWorkers,
    RealRandomness,
    /// Several actors reached this mark between two rests, with the same key or none.
    Shared(String),
    /// A blocking point that could not be held.
    PassedOver(String),
    /// A run did not repeat the steps of an earlier one.
    Diverged,
    /// A choice was made while this wait, on a real timer or an outside peer, could still end.
    Pending(String),
    /// This wait's real timeout was left to expire before a choice, and never after it.
    TimerWentFirst(String),
    /// A sleep that led to no point was left to end before a choice, and never after it.
    SleepWentFirst,
    /// An order wrote this file or directory, and did not remove it.
    LeftFile(String),
}

/// Sorted, with no duplicates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reasons(pub(crate) Vec<Incomplete>);

impl Reasons {
    pub fn add(&mut self, reason: Incomplete) {
        // Each order may leave a file with a new name.
        let is_file = |reason: &Incomplete| matches!(reason, Incomplete::LeftFile(_));
        if is_file(&reason) && self.0.iter().any(is_file) {
            return;
        }
        if let Err(at) = self.0.binary_search(&reason) {
            self.0.insert(at, reason);
            self.0.truncate(MAX_REASONS);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|reason| self.add(reason.clone()));
    }

    pub fn uses_seed(&self) -> bool {
        self.0.first() == Some(&Incomplete::UsesSeed)
    }

    pub fn shared_marks(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter_map(|reason| match reason {
            Incomplete::Shared(mark) => Some(mark),
            _ => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending(wait) => write!(
                f,
                "it made a choice while a real timer or an outside peer could still wake a thread ({wait})"
            ),
            Self::TimerWentFirst(wait) => write!(
                f,
                "a real timer always fired before the held points ({wait}), and only the virtual clock can reorder timers"
            ),
            Self::SleepWentFirst => f.write_str(
                "the code after a sleep always ran before the held points: put a point after that sleep",
            ),
            Self::LeftFile(path) => write!(
                f,
                "an order left {path:?} behind, so later orders may start from another state: \
                 remove it before the spec ends, or use a temporary directory"
            ),
            Self::UsesSeed => f.write_str(
                "hash order or `select!` may matter, and their seeds can only be sampled",
            ),
            Self::SeedNotFixed => f.write_str(
                "this build cannot fix the seed, so hash order and `select!` are left to chance",
            ),
            Self::SeedOnWorkers => f.write_str(
                "a seed does not decide which worker runs a task, so a run may not repeat",
            ),
            Self::RealRandomness => {
                f.write_str("the body asked the system for random bytes, which no seed fixes")
            }
            Self::Shared(mark) => {
                write!(
                    f,
                    "several actors reached {mark:?} together: give each its own key"
                )
            }
            Self::PassedOver(name) => write!(
                f,
                "it passed over point!({name:?}), since holding it would block every task: \
                 use point_async!, or list it in `except`"
            ),
            Self::Diverged => f.write_str(
                "a run did not repeat the steps before it, so something other than points decides",
            ),
        }
    }
}

impl fmt::Display for Reasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Incomplete::to_string)).join("; "))
    }
}
