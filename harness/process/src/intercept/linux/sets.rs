//! Leaves the descriptors of closed gates out of `epoll`, `poll` and `select`.

use super::decode::WaitSet;
use super::epoll;
use super::files::OpenFile;
use super::filter::Stops;
use super::gate::{GateKey, Position};
use super::state::State;
use super::thread::{Hold, Phase, Result, Thread};
use crate::intercept::Operation;

// `poll` and `epoll` use the same bits.
/// What a reader asks for.
pub(super) const INPUT: u32 = (libc::EPOLLIN | libc::EPOLLRDNORM | libc::EPOLLRDHUP) as u32;
/// What tells a reader that it should read.
pub(super) const READABLE: u32 = INPUT | libc::EPOLLHUP as u32;
pub(super) const OUTPUT: u32 = (libc::EPOLLOUT | libc::EPOLLWRNORM) as u32;

const HUNG_UP: u32 = (libc::EPOLLHUP | libc::EPOLLRDHUP) as u32;
const POLLFD_SIZE: usize = 8;
/// The kernel's usual limit on descriptors.
const MAX_DESCRIPTORS: u64 = 1 << 20;

/// A pidfd, or a descriptor with a gate, in a wait's result.
#[derive(Clone, Copy)]
pub(super) struct Ready {
    /// Its index in the result. For `select`, that is the descriptor.
    pub slot: usize,
    pub key: GateKey,
    is_hung_up: bool,
}

/// What is left of a descriptor's events when its input is hidden.
pub(super) fn without_input(events: u32) -> u32 {
    if events & OUTPUT != 0 {
        events & !READABLE
    } else {
        0
    }
}

/// The descriptor, the wanted events and the returned events.
fn poll_entry(bytes: &[u8]) -> (i32, u32, u32) {
    let short = |at: usize| u16::from_ne_bytes([bytes[at], bytes[at + 1]]).into();
    (
        i32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        short(4),
        short(6),
    )
}

fn select_members(set: &[u8], count: u64) -> impl Iterator<Item = usize> {
    (0..(count as u32 as usize).min(set.len() * 8)).filter(|fd| set[fd / 8] >> (fd % 8) & 1 == 1)
}

impl Thread {
    fn poll_list(&self) -> Result<Vec<u8>> {
        let [list, count, ..] = self.call.entry.args;
        let length = (count & 0xFFFF_FFFF).min(MAX_DESCRIPTORS) as usize * POLLFD_SIZE;
        Ok(self.tracee.read(list, length)?.unwrap_or_default())
    }

    /// The set at this index of a `select`'s arguments.
    fn select_set(&self, index: usize) -> Result<Vec<u8>> {
        let args = self.call.entry.args;
        let length = (args[0] & 0xFFFF_FFFF).min(MAX_DESCRIPTORS).div_ceil(64) as usize * 8;
        match args[index] {
            0 => Ok(Vec::new()),
            address => Ok(self.tracee.read(address, length)?.unwrap_or_default()),
        }
    }

    /// Whether it is in a `poll` or a `select` from which a descriptor was left out.
    pub fn waits_for_hidden(&self) -> bool {
        self.call.decoded.set.is_some() && !self.call.patches.is_empty()
    }

    /// Puts back the memory that was changed for the call.
    pub fn undo_patches(&mut self, result: i64) -> Result {
        let patches = std::mem::take(&mut self.call.patches);
        // A `select` that succeeds has replaced its sets with its result.
        if self.call.decoded.set != Some(WaitSet::Select) || result < 0 {
            for (address, bytes) in patches {
                self.tracee.write(address, &bytes)?;
            }
        }
        Ok(())
    }

    /// The slot, the descriptor and the events of each that a finished wait reports as readable.
    fn readable(&self, set: WaitSet) -> Result<Vec<(usize, i32, u32)>> {
        Ok(match set {
            WaitSet::Epoll => epoll::readable(self)?,
            WaitSet::Poll => (self
                .poll_list()?
                .chunks(POLLFD_SIZE)
                .map(poll_entry)
                .enumerate())
            .filter(|(_, (_, wanted, returned))| wanted & INPUT != 0 && returned & READABLE != 0)
            .map(|(slot, (fd, _, returned))| (slot, fd, returned))
            .collect(),
            WaitSet::Select => select_members(&self.select_set(1)?, self.call.entry.args[0])
                .map(|fd| (fd, fd as i32, INPUT & !HUNG_UP))
                .collect(),
        })
    }

    /// Removes input from a `poll`'s result, and returns how many entries became empty.
    fn hide_polled(&self, hidden: &[Ready]) -> Result<usize> {
        let (list, mut emptied) = (self.poll_list()?, 0);
        for at in hidden.iter().map(|ready| ready.slot * POLLFD_SIZE) {
            let left = list
                .get(at..)
                .map_or(0, |entry| without_input(poll_entry(entry).2));
            self.tracee.write(
                self.call.entry.args[0] + at as u64 + 6,
                &(left as u16).to_ne_bytes(),
            )?;
            emptied += usize::from(left == 0);
        }
        Ok(emptied)
    }
}

impl State {
    fn is_left_out(&self, thread: &Thread, fd: i32) -> bool {
        let key = OpenFile::of(thread.tid(), fd).and_then(|file| GateKey::of(&file));
        key.is_some_and(|key| self.is_hidden(thread, key, false))
    }

    /// At the entry of a wait: the kernel must not end it for a descriptor that is hidden.
    pub fn prepare_wait(&mut self, thread: &mut Thread) -> Result {
        let args = thread.call.entry.args;
        let has_gates = !self.process(thread.pid)?.gates.is_empty();
        match thread.call.decoded.set {
            Some(WaitSet::Poll) if has_gates => {
                for (slot, entry) in thread.poll_list()?.chunks(POLLFD_SIZE).enumerate() {
                    let (fd, wanted, _) = poll_entry(entry);
                    if wanted & INPUT != 0 && self.is_left_out(thread, fd) {
                        // A hang-up is reported unasked, except for a negative descriptor.
                        let (fd, wanted) =
                            (if wanted & OUTPUT != 0 { fd } else { -1 }, wanted & !INPUT);
                        let new = [&fd.to_ne_bytes()[..], &(wanted as u16).to_ne_bytes()].concat();
                        thread.patch(args[0] + (slot * POLLFD_SIZE) as u64, &entry[..6], &new)?;
                    }
                }
            }
            Some(WaitSet::Select) => {
                let sets = (1..4).map(|index| Ok((args[index], thread.select_set(index)?)));
                thread.call.select_sets = sets.collect::<Result<_>>()?;
                let old = thread.call.select_sets[0].1.clone();
                let mut new = old.clone();
                for fd in select_members(&old, args[0])
                    .filter(|&fd| has_gates && self.is_left_out(thread, fd as i32))
                {
                    new[fd / 8] &= !(1 << (fd % 8));
                }
                if new != old {
                    thread.patch(args[1], &old, &new)?;
                }
            }
            _ => {}
        }
        if thread.waits_for_hidden() {
            self.denied.remove(&thread.tid());
        }
        Ok(())
    }

    /// At the exit of a wait: each descriptor that it reports as readable may be an arrival.
    pub fn after_wait(&mut self, thread: &mut Thread) -> Result {
        let may_arrive = self.stops.has(Stops::WAIT_SETS)
            && [Operation::Read, Operation::Wait]
                .into_iter()
                .any(|operation| self.may_want(thread, operation, false));
        let Some(set) = thread
            .call
            .decoded
            .set
            .filter(|_| may_arrive && thread.call.result > 0)
        else {
            return Ok(());
        };
        for (slot, fd, events) in thread.readable(set)? {
            let Some((file, key)) = OpenFile::of(thread.tid(), fd)
                .and_then(|file| GateKey::of(&file).map(|key| (file, key)))
            else {
                continue;
            };
            if self.position(thread.pid, key).is_none() {
                let call = self.describe_ready(thread, fd, &file, key);
                match call.filter(|call| self.is_wanted(call) && file.allows(false)) {
                    Some(call) => self.arrive_at_gate(thread, call, key, Some(fd))?,
                    None if matches!(key, GateKey::Child(_)) => {}
                    None => continue,
                }
            }
            let is_hung_up = events & HUNG_UP != 0;
            thread.call.ready.push(Ready {
                slot,
                key,
                is_hung_up,
            });
        }
        self.finish_wait(thread)
    }

    /// Lets a wait return once the director has decided on its arrivals. If nothing is left, it is made again.
    pub fn finish_wait(&mut self, thread: &mut Thread) -> Result {
        let is_at =
            |ready: &Ready, position| self.position(thread.pid, ready.key) == Some(position);
        if thread
            .call
            .ready
            .iter()
            .any(|ready| is_at(ready, Position::Undecided))
        {
            thread.phase = Phase::Held(Hold::Results);
            return Ok(());
        }
        let uses_epoll = thread.call.decoded.set == Some(WaitSet::Epoll);
        let (hidden, shown): (Vec<_>, Vec<_>) = std::mem::take(&mut thread.call.ready)
            .into_iter()
            .partition(|ready| self.is_hidden(thread, ready.key, uses_epoll));
        for ready in &shown {
            if let GateKey::Child(child) = ready.key {
                self.learn_of_end(thread, child)?;
            }
        }
        let hung_up = shown.iter().filter(|ready| ready.is_hung_up);
        (self.process(thread.pid)?.hung_up).extend(hung_up.map(|ready| ready.key));
        thread.phase = Phase::Free;
        let removed = match thread.call.decoded.set {
            _ if hidden.is_empty() => return Ok(()),
            Some(WaitSet::Poll) => thread.hide_polled(&hidden)?,
            Some(WaitSet::Select) => {
                let mut set = thread.select_set(1)?;
                for (byte, ready) in hidden.iter().map(|ready| (ready.slot / 8, ready)) {
                    set.get_mut(byte)
                        .into_iter()
                        .for_each(|bits| *bits &= !(1 << (ready.slot % 8)));
                }
                thread.tracee.write(thread.call.entry.args[1], &set)?;
                hidden.len()
            }
            _ => self.hide_epoll_events(thread, &hidden)?,
        };
        match thread.call.result - removed as i64 {
            left @ 1.. => thread.finish(left),
            _ => {
                for (address, set) in std::mem::take(&mut thread.call.select_sets) {
                    thread.tracee.write(address, &set)?;
                }
                thread.rewind_unnoticed()
            }
        }
    }
}
