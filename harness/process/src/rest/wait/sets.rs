//! The descriptors that `epoll`, `poll` and `select` wait on. `None` means that we cannot tell.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::rest::descriptors::Descriptor;
use crate::rest::thread_files::ThreadId;

const READABLE: u32 = 0x1;
const WRITABLE: u32 = 0x4;
const MAX_DESCRIPTORS: u32 = 1 << 16;

/// A descriptor in a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::rest) struct Member {
    pub fd: u32,
    /// Whether the thread waits only to write to it.
    pub writing: bool,
}

impl Member {
    fn new(fd: u32, events: u32) -> Self {
        Self {
            fd,
            writing: events & (READABLE | WRITABLE) == WRITABLE,
        }
    }
}

pub(super) fn epoll(set: Descriptor) -> Option<Vec<Member>> {
    let mut members = Vec::new();
    for line in set.info()?.lines().filter(|line| line.starts_with("tfd:")) {
        let value = |key| line.split_once(key)?.1.split_ascii_whitespace().next();
        let fd = value("tfd:")?.parse().ok()?;
        let events = u32::from_str_radix(value("events:")?, 16).ok()?;
        // A one-shot entry that has fired keeps only its flags, in the high bits.
        if events & 0xFFFF == 0 {
            continue;
        }
        // An entry stays after its descriptor is closed, if a copy is open elsewhere.
        let inode = fs::metadata(Descriptor { fd, ..set }.link()).ok()?.ino();
        if u64::from_str_radix(value("ino:")?, 16) != Ok(inode) {
            return None;
        }
        members.push(Member::new(fd, events));
    }
    members.sort_by_key(|member| member.fd);
    Some(members)
}

pub(in crate::rest) fn poll(owner: ThreadId, list: u64, count: u32) -> Option<Vec<Member>> {
    let count = (count <= MAX_DESCRIPTORS).then_some(count)?;
    let entries = read_memory(owner, list, count as usize * 8)?;
    let member = |&[a, b, c, d, low, high, ..]: &[u8; 8]| {
        let fd = u32::try_from(i32::from_ne_bytes([a, b, c, d])).ok()?;
        Some(Member::new(fd, u16::from_ne_bytes([low, high]).into()))
    };
    Some(entries.as_chunks().0.iter().filter_map(member).collect())
}

pub(in crate::rest) fn select(owner: ThreadId, count: u32, sets: [u64; 3]) -> Option<Vec<Member>> {
    let mut members = Vec::new();
    let sets = sets.into_iter().zip([READABLE, WRITABLE, READABLE]);
    for (address, events) in sets.filter(|&(address, _)| address != 0) {
        let count = (count <= MAX_DESCRIPTORS).then_some(count)?;
        let bits = read_memory(owner, address, count.div_ceil(64) as usize * 8)?;
        let is_set = |&fd: &u32| {
            u64::from_ne_bytes(bits.as_chunks().0[fd as usize / 64]) >> (fd % 64) & 1 == 1
        };
        members.extend((0..count).filter(is_set).map(|fd| Member::new(fd, events)));
    }
    Some(members)
}

pub(super) fn read_memory(owner: ThreadId, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    let file = File::open(format!("/proc/{}/mem", owner.tid)).ok()?;
    file.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}
