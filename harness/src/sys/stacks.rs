//! Backtraces of other threads, and of a future that is suspended.

use std::backtrace::Backtrace;
use std::sync::{Condvar, Mutex};
use std::task::{RawWaker, RawWakerVTable, Waker};
use std::time::Duration;

use misfire_process::Watch;

/// A thread that blocks signals, or that was interrupted inside the allocator, never answers.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct ThreadStack {
    pub thread: u32,
    pub is_panicking: bool,
    pub backtrace: Backtrace,
}

static STACKS: Mutex<Vec<ThreadStack>> = Mutex::new(Vec::new());
static ADDED: Condvar = Condvar::new();
static RESUMES: Mutex<Option<u32>> = Mutex::new(None);

/// Interrupts these threads for their backtraces. All but `resumes` then stay stopped, so that an
/// interrupted call cannot make them go on.
///
/// The handler allocates and locks, so it may hang. Call this only in a process that is to be killed.
pub fn stop_threads(threads: &[u32], resumes: Option<u32>) -> Vec<ThreadStack> {
    *RESUMES.lock().unwrap() = resumes;
    let asked = threads.iter().filter(|&&thread| interrupt(thread)).count();
    let stacks = STACKS.lock().unwrap();
    let stacks = ADDED.wait_timeout_while(stacks, PATIENCE, |stacks| stacks.len() < asked);
    std::mem::take(&mut *stacks.unwrap().0)
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
extern "C" fn on_interrupt(_: i32) {
    let thread = Watch::current_thread();
    let stack = ThreadStack {
        thread,
        is_panicking: std::thread::panicking(),
        backtrace: Backtrace::force_capture(),
    };
    STACKS.lock().unwrap().push(stack);
    ADDED.notify_all();
    while *RESUMES.lock().unwrap() != Some(thread) {
        std::thread::sleep(Duration::from_secs(3600));
    }
}

#[cfg(target_os = "linux")]
fn interrupt(thread: u32) -> bool {
    // valgrind and qemu keep the highest ones for themselves.
    let signal = libc::SIGRTMIN() + 9;
    // SAFETY: the handler has the right type, and the signal goes to a thread of this process.
    unsafe {
        libc::signal(
            signal,
            on_interrupt as extern "C" fn(i32) as libc::sighandler_t,
        );
        libc::syscall(libc::SYS_tgkill, std::process::id(), thread, signal) == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn interrupt(_: u32) -> bool {
    false
}

/// Calls `poll` with a waker that wakes nothing, and gives the backtrace of each place that cloned
/// it. A future does that where it is about to return `Pending`.
pub fn clones_of_waker(poll: impl FnOnce(&Waker)) -> Vec<Backtrace> {
    static CLONES: Mutex<Vec<Backtrace>> = Mutex::new(Vec::new());
    static CALLS: RawWakerVTable = RawWakerVTable::new(clone, drop, drop, drop);
    fn clone(data: *const ()) -> RawWaker {
        CLONES.lock().unwrap().push(Backtrace::force_capture());
        RawWaker::new(data, &CALLS)
    }
    // SAFETY: none of the functions uses the pointer, and all may be called from any thread.
    poll(&unsafe { Waker::new(std::ptr::null(), &CALLS) });
    std::mem::take(&mut CLONES.lock().unwrap())
}
