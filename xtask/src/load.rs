//! Keeping the cores busy.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use crate::task::Result;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` this many times, on `jobs` threads.
pub fn repeat<T: Send>(
    times: usize,
    jobs: usize,
    work: impl Fn() -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let taken = AtomicUsize::new(0);
    let share = || -> Vec<_> {
        let next = || (taken.fetch_add(1, Ordering::Relaxed) < times).then(&work);
        std::iter::from_fn(next).collect()
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(times)).map(|_| scope.spawn(share)).collect();
        let or_panicked = |_| vec![Err("a worker panicked".into())];
        let shares = workers.into_iter().map(|worker| worker.join());
        shares
            .flat_map(|share| share.unwrap_or_else(or_panicked))
            .collect()
    })
}

/// Runs `work` while this many threads use the CPU.
pub fn with_busy_threads<T>(threads: usize, work: impl FnOnce() -> T) -> T {
    /// Stops the threads even after a panic, which would otherwise wait for them forever.
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        for _ in 0..threads {
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        work()
    })
}
