//! Makes hash order and tokio's `select!` follow the run's seed, and detects whether they were used.
//!
//! Each comes from a thread-local generator: std's keys go up by one for each `RandomState`, and
//! tokio draws once for each poll of a `select!`. On the body's thread both are set directly, since
//! orders that share a process must start alike, and tokio mixes a counter into its seed. Other
//! threads get their keys from `getrandom`.
//!
//! Other randomness stays real. Temporary names, UUIDs and keys must differ between specs that run
//! together with one seed.

use std::cell::Cell;
use std::hash::RandomState;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, OnceLock};

use misfire_engine::protocol::Command;
use misfire_engine::schedule::{Incomplete, mix};
use tokio::runtime::Builder;

use crate::client::{Client, lock, thread_number};
use crate::sys::{self, LocalCell, RandomHooks, Snapshot};

/// Where the generators are. Each is `None` if it was not found.
struct Generators {
    hash: Option<LocalCell<16>>,
    select: Option<LocalCell<8>>,
    /// Whether the body's thread and all others can be seeded.
    are_fixed: bool,
    /// The last thread that was started before the spec's own.
    last_own_thread: u64,
}

static GENERATORS: OnceLock<Generators> = OnceLock::new();
static SEED: AtomicU64 = AtomicU64::new(0);
static USED_SEED: AtomicBool = AtomicBool::new(false);
static USED_REAL_BYTES: AtomicBool = AtomicBool::new(false);
/// The generators of each worker of a multi-thread runtime, from before the body began.
static WORKERS: Mutex<Vec<Vec<Snapshot>>> = Mutex::new(Vec::new());
static WORKER_ADDED: Condvar = Condvar::new();

/// Call it on the body's thread, after misfire's own threads have started, and before the runtime.
pub(super) fn install(seed: u64, is_async: bool) {
    sys::hook_getrandom(RandomHooks {
        hash_keys,
        on_real_bytes: || USED_REAL_BYTES.store(true, SeqCst),
    });
    let probe = std::thread::Builder::new().spawn(|| {
        let _ = RandomState::new();
        thread_number()
    });
    let last_own_thread = probe.ok().and_then(|probe| probe.join().ok());
    let is_hooked = USED_SEED.swap(false, SeqCst);
    let (hash, select) = (find_hash_keys(), is_async.then(find_select_state).flatten());
    GENERATORS.get_or_init(|| Generators {
        are_fixed: is_hooked && hash.is_some() && (select.is_some() || !is_async),
        hash,
        select,
        last_own_thread: last_own_thread.unwrap_or(0),
    });
    set_seed(seed);
}

/// Threads differ in their keys, as they do without misfire. A thread's number is set when it is
/// spawned, so it does not matter which one runs first.
fn hash_keys() -> [u8; 16] {
    USED_SEED.store(true, SeqCst);
    let thread = |all: &Generators| thread_number().wrapping_sub(all.last_own_thread);
    keys_of_thread(GENERATORS.get().map_or(0, thread))
}

fn keys_of_thread(thread: u64) -> [u8; 16] {
    let first = mix(SEED.load(SeqCst), thread);
    (u128::from(first) | u128::from(mix(first, 1)) << 64).to_le_bytes()
}

fn set_seed(seed: u64) {
    SEED.store(seed, SeqCst);
    if let Some(hash) = GENERATORS.get().and_then(|all| all.hash) {
        hash.set(keys_of_thread(0));
    }
}

fn find_hash_keys() -> Option<LocalCell<16>> {
    // SAFETY: a `RandomState` is two `u64`s. This does not compile if its size changes.
    let [first, second]: [u64; 2] = unsafe { std::mem::transmute(RandomState::new()) };
    let next = [first.wrapping_add(1), second].map(u64::to_ne_bytes);
    // SAFETY: only std's `Cell` of keys holds these 128 random bits, and any keys are valid.
    unsafe { LocalCell::holding(next.as_flattened()) }
}

fn find_select_state() -> Option<LocalCell<8>> {
    let runtime = Builder::new_current_thread().build().ok()?;
    // SAFETY: entering a runtime gives its generator, two `u32`s in a `Cell`, a new state. Nothing
    // else differs between two entries, and the generator only does wrapping arithmetic.
    unsafe { LocalCell::differing(|look| runtime.block_on(async { look() })) }
}

fn snapshot() -> Vec<Snapshot> {
    let Some(Generators { hash, select, .. }) = GENERATORS.get() else {
        return Vec::new();
    };
    let hash = hash.iter().map(LocalCell::snapshot);
    hash.chain(select.iter().map(LocalCell::snapshot)).collect()
}

/// For the park hook of a multi-thread runtime.
pub(super) fn watch_worker() {
    thread_local!(static IS_WATCHED: Cell<bool> = const { Cell::new(false) });
    if !IS_WATCHED.replace(true) {
        lock(&WORKERS).push(snapshot());
        WORKER_ADDED.notify_all();
    }
}

/// Returns once that many workers have parked.
pub(super) fn await_workers(count: usize) {
    drop(WORKER_ADDED.wait_while(lock(&WORKERS), |workers| workers.len() < count));
}

/// Lives as long as the spec's function runs. For an async one it must be inside `block_on`.
pub(super) struct Seeded {
    generators: Vec<Snapshot>,
}

impl Seeded {
    pub fn begin(seed: u64) -> Self {
        set_seed(seed);
        if let Some(select) = GENERATORS.get().and_then(|all| all.select) {
            // A state of zero would never change.
            select.set((mix(seed, u64::MAX) | 1).to_le_bytes());
        }
        USED_SEED.store(false, SeqCst);
        USED_REAL_BYTES.store(false, SeqCst);
        let generators = snapshot();
        Self { generators }
    }
}

impl Drop for Seeded {
    fn drop(&mut self) {
        let workers = lock(&WORKERS);
        let mut all = self.generators.iter().chain(workers.iter().flatten());
        // SAFETY: this thread is running, and the threads of its runtime end only with the runtime.
        if all.any(|generator| unsafe { generator.has_changed() }) {
            USED_SEED.store(true, SeqCst);
        }
    }
}

pub(super) async fn seeded<F: Future>(seed: u64, body: F) -> F::Output {
    let _seeded = Seeded::begin(seed);
    body.await
}

/// Tells the director how the function that has just run depended on chance.
pub(super) fn report_use(client: &Client, has_workers: bool) {
    let used_seed = USED_SEED.swap(false, SeqCst);
    let are_fixed = GENERATORS.get().is_some_and(|all| all.are_fixed);
    let reasons = [
        used_seed.then_some(Incomplete::UsesSeed),
        (!are_fixed).then_some(Incomplete::SeedNotFixed),
        (used_seed && has_workers).then_some(Incomplete::SeedOnWorkers),
        (USED_REAL_BYTES.swap(false, SeqCst)).then_some(Incomplete::RealRandomness),
    ];
    for reason in reasons.into_iter().flatten() {
        client.send(Command::Incomplete(reason));
    }
}
