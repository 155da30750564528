//! Hides a descriptor in an epoll set, and brings it back.
//!
//! A hidden entry that is level-triggered would end every wait at once, so it is muted. When its gate
//! opens, each entry is modified again. That makes the kernel report it anew, even if it is
//! edge-triggered or one-shot. The program's own threads make these calls.

use std::mem::offset_of;

use super::entry::Progress;
use super::files::OpenFile;
use super::gate::GateKey;
use super::sets::{INPUT, OUTPUT, READABLE, Ready, without_input};
use super::state::State;
use super::thread::{Purpose, Result, Thread};
use crate::procfs;

const EVENT_SIZE: usize = size_of::<libc::epoll_event>();
const DATA_AT: usize = offset_of!(libc::epoll_event, u64);
const EDGE: u32 = libc::EPOLLET as u32;
/// Marks an entry as muted by us. The kernel keeps this bit, and never reports it.
const MUTED: u32 = libc::EPOLLMSG as u32;
/// The kernel adds these to every entry that is armed.
const ALWAYS: u32 = (libc::EPOLLERR | libc::EPOLLHUP) as u32;

/// A change of an entry's events. If the program has changed them meanwhile, they stay as they are.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    set: i32,
    fd: i32,
    from: u32,
    to: u32,
}

/// An entry of an epoll set.
#[derive(Clone, Copy)]
struct Member {
    fd: i32,
    events: u32,
    data: u64,
    inode: u64,
}

impl Member {
    /// A one-shot entry that has fired keeps only its flags.
    fn is_armed(self) -> bool {
        self.events & ALWAYS != 0
    }
}

fn members(tid: u32, set: i32) -> Vec<Member> {
    let parse = |line: &str| {
        let value = |key| line.split_once(key)?.1.split_ascii_whitespace().next();
        let hex = |key| u64::from_str_radix(value(key)?, 16).ok();
        Some(Member {
            fd: value("tfd:")?.parse().ok()?,
            events: hex("events:")? as u32,
            data: hex("data:")?,
            inode: hex("ino:")?,
        })
    };
    let info = procfs::text(&format!("/proc/{tid}/fdinfo/{set}")).unwrap_or_default();
    info.lines().filter_map(parse).collect()
}

/// Whether the descriptor is in an epoll set, which will report its data.
pub(super) fn is_watched(tid: u32, fd: i32) -> bool {
    let sets = procfs::numbered(&format!("/proc/{tid}/fd")).unwrap_or_default();
    (sets.into_iter()).any(|set| members(tid, set.cast_signed()).iter().any(|it| it.fd == fd))
}

/// The events and data of each result of a finished wait.
fn results(thread: &Thread) -> Result<Vec<(u32, u64)>> {
    let length = thread.call.result as usize * EVENT_SIZE;
    let bytes = thread
        .tracee
        .read(thread.call.entry.args[1], length)?
        .unwrap_or_default();
    let parse = |event: &[u8]| {
        let (events, data) = (event.first_chunk()?, event[DATA_AT..].first_chunk()?);
        Some((u32::from_ne_bytes(*events), u64::from_ne_bytes(*data)))
    };
    Ok(bytes.chunks(EVENT_SIZE).filter_map(parse).collect())
}

fn encode((events, data): (u32, u64)) -> [u8; EVENT_SIZE] {
    let mut event = [0; EVENT_SIZE];
    event[..4].copy_from_slice(&events.to_ne_bytes());
    event[DATA_AT..].copy_from_slice(&data.to_ne_bytes());
    event
}

/// The entry that reported input with this data. A result holds no descriptor, so it must be the only one.
fn reader(members: &[Member], data: u64) -> Option<Member> {
    let reads = |member: &&Member| member.events & (INPUT | MUTED) != 0 || !member.is_armed();
    let mut readers = members
        .iter()
        .filter(|member| member.data == data)
        .filter(reads);
    readers.next().copied().filter(|_| readers.next().is_none())
}

/// The slot, the descriptor and the events of each result that reports input.
pub(super) fn readable(thread: &Thread) -> Result<Vec<(usize, i32, u32)>> {
    let members = members(thread.tid(), thread.call.entry.args[0] as i32);
    let fd = |(slot, (events, data)): (usize, (u32, u64))| {
        let member = reader(&members, data).filter(|_| events & READABLE != 0)?;
        // An entry stays after its descriptor is closed, if a copy is open elsewhere.
        (OpenFile::of(thread.tid(), member.fd)?.inode()? == member.inode)
            .then_some((slot, member.fd, events))
    };
    Ok(results(thread)?
        .into_iter()
        .enumerate()
        .filter_map(fd)
        .collect())
}

impl State {
    /// Removes input from a wait's results, and returns how many of them became empty.
    pub fn hide_epoll_events(&mut self, thread: &Thread, hidden: &[Ready]) -> Result<usize> {
        let set = thread.call.entry.args[0] as i32;
        let (members, mut results) = (members(thread.tid(), set), results(thread)?);
        let process = self.process(thread.pid)?;
        for ready in hidden {
            let Some((events, data)) = results.get_mut(ready.slot) else {
                continue;
            };
            let reported = std::mem::replace(events, without_input(*events));
            let (Some(member), Some(gate)) =
                (reader(&members, *data), process.gates.get_mut(&ready.key))
            else {
                continue;
            };
            let (fd, now) = (member.fd, member.events);
            let restores = gate.muted.get_or_insert_default();
            if !member.is_armed() {
                restores.push(Edit {
                    set,
                    fd,
                    from: now,
                    to: now | reported | libc::EPOLLIN as u32,
                });
            } else if now & (EDGE | MUTED) == 0 {
                // A hang-up cannot be muted, but an edge-triggered entry reports it only once.
                let muted = now & !INPUT | MUTED | if now & OUTPUT == 0 { EDGE } else { 0 };
                process.epoll_edits.push_back(Edit {
                    set,
                    fd,
                    from: now,
                    to: muted,
                });
                restores.push(Edit {
                    set,
                    fd,
                    from: muted,
                    to: now,
                });
            }
        }
        let count = results.len();
        results.retain(|&(events, _)| events != 0);
        let bytes = Vec::from_iter(results.iter().copied().map(encode));
        thread
            .tracee
            .write(thread.call.entry.args[1], bytes.as_flattened())?;
        Ok(count - results.len())
    }

    /// Queues an edit for each entry of a gate that no longer hides, in every epoll set of its process.
    ///
    /// `current` is the thread whose stop is being handled, which is not in `threads`.
    pub fn rearm_epoll(&mut self, pid: u32, current: Option<u32>, key: GateKey, muted: &[Edit]) {
        let mut edits = muted.to_vec();
        let threads = self.threads.values().filter(|thread| thread.pid == pid);
        let tids = current
            .into_iter()
            .chain(threads.map(|thread| thread.tid()));
        let fds_of = |tid| procfs::numbered(&format!("/proc/{tid}/fd")).unwrap_or_default();
        let mut tables = tids.map(|tid| (tid, fds_of(tid)));
        // A first thread that has ended shows no descriptors.
        let (tid, fds) = tables.find(|(_, fds)| !fds.is_empty()).unwrap_or_default();
        for set in fds.into_iter().map(u32::cast_signed) {
            for Member { fd, events, .. } in members(tid, set) {
                let is_gated =
                    || OpenFile::of(tid, fd).and_then(|file| GateKey::of(&file)) == Some(key);
                if events & (EDGE | MUTED) == EDGE && events & INPUT != 0 && is_gated() {
                    edits.push(Edit {
                        set,
                        fd,
                        from: events,
                        to: events,
                    });
                }
            }
        }
        if let Ok(process) = self.process(pid) {
            process.epoll_edits.extend(edits);
        }
    }

    /// Uses this entry for the next edit of the thread's process, if there is one.
    pub fn edit_epoll(&mut self, thread: &mut Thread) -> Result<Progress> {
        let process = self.process(thread.pid)?;
        while let (None, Some(&Edit { set, fd, from, to })) =
            (process.epoll_editor, process.epoll_edits.front())
        {
            let mut members = members(thread.tid(), set).into_iter();
            let member = members.find(|member| (member.fd, member.events) == (fd, from));
            let event = member
                .map(|member| thread.scratch(&encode((to, member.data))))
                .transpose()?;
            process.epoll_edits.pop_front();
            if let Some(event) = event {
                process.epoll_editor = Some(thread.tid());
                let args = [set as u64, libc::EPOLL_CTL_MOD as u64, fd as u64, event];
                thread.inject(Purpose::EditEpoll, libc::SYS_epoll_ctl, &args)?;
                return Ok(Progress::Diverted);
            }
        }
        Ok(Progress::Passed)
    }
}
