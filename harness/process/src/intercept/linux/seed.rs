//! Random bytes from a seed.
//!
//! Each thread has a generator that depends only on which thread started it, and as which of its
//! children. So the bytes do not depend on how threads and processes interleave.

use super::decode::PathArg;
use super::files::OpenFile;
use super::filter::Stops;
use super::state::State;
use super::thread::{Result, Thread, error};
use crate::intercept::Operation;
use crate::procfs;

/// The most bytes for one call, as in older kernels.
const MAX_LENGTH: u64 = (1 << 25) - 1;
/// The size of the key that the vDSO's `getrandom` asks the kernel for.
const VDSO_KEY_SIZE: u64 = 32;

/// SplitMix64.
pub(super) struct Generator {
    bytes: u64,
    children: u64,
    /// Whether the thread's last `getrandom` was the vDSO's request for a key.
    has_refused_key: bool,
}

fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}

impl Generator {
    pub fn new(mut seed: u64) -> Self {
        Self {
            bytes: next(&mut seed),
            children: next(&mut seed),
            has_refused_key: false,
        }
    }

    /// The generator of the thread's next child.
    pub fn split(&mut self) -> Self {
        Self::new(next(&mut self.children))
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let words = std::iter::repeat_with(|| next(&mut self.bytes));
        words.flat_map(u64::to_le_bytes).take(length).collect()
    }
}

impl Thread {
    /// Replaces the 16 bytes that the kernel gives each program. Go seeds its maps from them.
    pub fn seed_new_program(&mut self) -> Result {
        if let Some(address) = self.auxiliary_value(libc::AT_RANDOM) {
            self.tracee.write(address, &self.random.take(16))?;
        }
        Ok(())
    }

    pub fn answer_getrandom(&mut self) -> Result {
        let [address, length, flags, ..] = self.call.entry.args;
        // The vDSO would expand a key by itself, and ask for another at any time. If it gets none,
        // it makes the program's call as a system call.
        let may_be_for_key = !std::mem::take(&mut self.random.has_refused_key);
        if may_be_for_key && (length, flags as u32) == (VDSO_KEY_SIZE, 0) && self.is_in_vdso() {
            self.random.has_refused_key = true;
            return self.answer(error(libc::EINTR));
        }
        let known = libc::GRND_NONBLOCK | libc::GRND_RANDOM | libc::GRND_INSECURE;
        match flags as u32 & !known {
            0 => self.answer_with_random(&[[address, length]]),
            // The kernel refuses it.
            _ => Ok(()),
        }
    }

    pub fn answer_random_read(&mut self) -> Result {
        match self.call.decoded.operations.len() {
            1 => self.answer_with_random(&self.buffers()?),
            // `splice` and its like have no memory to fill. After this error, programs use `read`.
            _ => self.answer(error(libc::EINVAL)),
        }
    }

    fn answer_with_random(&mut self, buffers: &[[u64; 2]]) -> Result {
        let mut total = 0;
        for &[address, length] in buffers {
            let length = length.min(MAX_LENGTH - total);
            if !self
                .tracee
                .write(address, &self.random.take(length as usize))?
            {
                return self.answer(error(libc::EFAULT));
            }
            total += length;
        }
        self.answer(total.cast_signed())
    }

    fn is_in_vdso(&self) -> bool {
        let maps = procfs::text(&format!("/proc/{}/maps", self.tid())).unwrap_or_default();
        let range = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        let vdso = maps.lines().find(|line| line.ends_with("[vdso]"));
        vdso.and_then(range)
            .is_some_and(|vdso| vdso.contains(&self.call.entry.instruction))
    }
}

fn is_random_device(path: &std::path::Path) -> bool {
    path.as_os_str() == "/dev/urandom" || path.as_os_str() == "/dev/random"
}

impl State {
    /// Stopping at every read is slow, so only a process that opens the device does, and its children.
    pub fn notice_random_device(&mut self, thread: &Thread, path: PathArg) -> Result {
        if thread
            .path(path)?
            .is_some_and(|path| is_random_device(&path))
        {
            self.process(thread.pid)?.stops = Stops::of(Operation::Read);
            self.interrupt_outdated_threads();
        }
        Ok(())
    }

    pub fn reads_seeded(&self, thread: &Thread, fd: i32) -> bool {
        let path = || OpenFile::of(thread.tid(), fd)?.path;
        self.config.seed.is_some() && path().is_some_and(|path| is_random_device(&path))
    }
}
