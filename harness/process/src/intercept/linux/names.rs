//! Gives actors, streams and sockets the names that a point's key matches.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::decode::{PathArg, Subject};
use super::files::{End, OpenFile};
use super::state::State;
use super::thread::{Result, Thread};
use crate::intercept::{Actor, Key, Operation, StdStream};
use crate::procfs;

#[derive(Default)]
pub(super) struct Names {
    /// How many actors have had each name.
    pub counts: BTreeMap<String, u64>,
    /// The actor of each process that has ended.
    pub ended: BTreeMap<u32, Actor>,
    /// For each process, the far ends of the streams that it started with and can write to.
    pub outputs: BTreeMap<u32, Vec<End>>,
    /// For the far end of a stream, the actors that started with it, oldest first.
    far_ends: BTreeMap<End, Vec<(Actor, StdStream)>>,
    /// The other end of each socket of a pair.
    peers: BTreeMap<u64, u64>,
    /// The address that each socket was bound or connected to.
    addresses: BTreeMap<u64, Key>,
    pub listeners: BTreeSet<u64>,
}

impl Names {
    pub fn next_actor(&mut self, name: &str) -> Actor {
        let count = self.counts.entry(name.to_owned()).or_default();
        *count += 1;
        let (name, number) = (name.to_owned(), Some(*count));
        Actor { name, number }
    }

    /// One number for both sockets of a pair.
    pub fn pair_of(&self, inode: u64) -> u64 {
        self.peers
            .get(&inode)
            .map_or(inode, |&peer| peer.min(inode))
    }

    pub fn far_end(&self, end: End) -> Option<End> {
        match end {
            End::Socket(inode) => self.peers.get(&inode).copied().map(End::Socket),
            End::Terminal(index) => index.map(End::Master),
            End::Master(index) => Some(End::Terminal(Some(index))),
            pipe => Some(pipe),
        }
    }

    /// For an actor whose exec failed.
    pub fn forget_actor(&mut self, actor: &Actor) {
        let count = self.counts.get_mut(&actor.name);
        if let Some(count) = count.filter(|count| Some(**count) == actor.number) {
            *count -= 1;
        }
        for streams in self.far_ends.values_mut() {
            streams.retain(|(owner, _)| owner != actor);
        }
    }
}

impl State {
    /// The keys of an operation. `None` if it is no arrival, as on misfire's own files or an eventfd.
    pub fn keys(
        &self,
        thread: &Thread,
        operation: Operation,
        subject: Subject,
    ) -> Result<Option<Vec<Key>>> {
        let keys = match subject {
            Subject::Fd(fd) => {
                let file = OpenFile::of(thread.tid(), fd);
                return Ok(file.and_then(|file| self.file_keys(thread, operation, fd, &file)));
            }
            Subject::FdRange(first, last) => {
                let open =
                    procfs::numbered(&format!("/proc/{}/fd", thread.tid())).unwrap_or_default();
                let fds = open.into_iter().filter(|fd| (first..=last).contains(fd));
                let each = fds
                    .filter_map(|fd| self.keys(thread, operation, Subject::Fd(fd as i32)).ok()?);
                return Ok(each.reduce(|all, more| [all, more].concat()));
            }
            Subject::Path(path) if operation == Operation::Exec => {
                let program = self.existing_path(thread, path)?;
                return Ok(program.map(|program| vec![self.path_key(thread, program)]));
            }
            Subject::Path(path) => thread
                .path(path)?
                .map(|path| vec![self.path_key(thread, path)]),
            // The new name first: the old one is often temporary.
            Subject::TwoPaths(old, new) => [thread.path(new)?, thread.path(old)?]
                .into_iter()
                .map(|path| Some(self.path_key(thread, path?)))
                .collect(),
            Subject::Address {
                address, length, ..
            } => Some(Vec::from_iter(self.address_key(thread, address, length)?)),
            Subject::Bound(fd) => socket(thread, fd)
                .map(|inode| Vec::from_iter(self.names.addresses.get(&inode).cloned())),
            Subject::Signal(signal) => Some(vec![Key::Signal(signal)]),
            Subject::None
            | Subject::Children { .. }
            | Subject::CloneFlags(_)
            | Subject::CloneArgs(_) => Some(Vec::new()),
        };
        Ok(keys.filter(|keys| !keys.iter().any(|key| self.is_own(key))))
    }

    pub fn file_keys(
        &self,
        thread: &Thread,
        operation: Operation,
        fd: i32,
        file: &OpenFile,
    ) -> Option<Vec<Key>> {
        let has_streams = matches!(
            operation,
            Operation::Read | Operation::Write | Operation::Close
        );
        let path = match file.end {
            Some(End::Socket(inode)) if has_streams => {
                let address = self.names.addresses.get(&inode);
                address
                    .filter(|key| matches!(key, Key::Path { .. }))
                    .cloned()
            }
            Some(End::Pipe(_)) if has_streams => None,
            _ => Some(self.path_key(thread, file.path.clone()?)),
        };
        if path.as_ref().is_some_and(|path| self.is_own(path)) {
            return None;
        }
        let mut keys = Vec::new();
        let own = StdStream::ALL.get(fd as usize).filter(|_| has_streams);
        let own = own.map(|&stream| Key::Stream(None, stream));
        if let Some(streams) = file
            .end
            .and_then(|end| self.names.far_ends.get(&end))
            .filter(|_| has_streams)
        {
            let is_pipe = matches!(file.end, Some(End::Pipe(_) | End::Fifo { .. }));
            let is_far = |stream: StdStream| match operation {
                Operation::Close => !is_pipe || file.allows(stream == StdStream::Stdin),
                _ => (operation == Operation::Write) == (stream == StdStream::Stdin),
            };
            let far = streams.iter().filter(|(_, stream)| is_far(*stream));
            keys.extend(far.map(|(actor, stream)| Key::Stream(Some(actor.clone()), *stream)));
        }
        // Which of two programs in a pipeline starts first is a race, so one's own stream is the better name.
        let is_stream = file.end.is_some()
            || file
                .path
                .as_ref()
                .is_some_and(|path| path.starts_with("/dev"));
        keys.extend(path);
        keys.splice(
            if is_stream {
                0..0
            } else {
                keys.len()..keys.len()
            },
            own,
        );
        Some(keys)
    }

    fn is_own(&self, key: &Key) -> bool {
        matches!(key, Key::Path { path, .. } if self.config.own_paths.iter().any(|own| path.starts_with(own)))
    }

    pub fn path_key(&self, thread: &Thread, path: PathBuf) -> Key {
        let is_id = |id| {
            id == thread.tid() || self.threads.contains_key(&id) || self.processes.contains_key(&id)
        };
        Key::path(path, &is_id)
    }

    /// The program of an exec, unless there is no such file, as during a search of `PATH`.
    pub fn existing_path(&self, thread: &Thread, program: PathArg) -> Result<Option<PathBuf>> {
        // These mean something else in our own process, and a descriptor's file may have no name.
        let is_callers_own = |path: &Path| {
            path.starts_with("/proc")
                || path.starts_with("/dev/fd")
                || program.dir != libc::AT_FDCWD
        };
        // Through its root, in case it has mounts of its own.
        let root = PathBuf::from(format!("/proc/{}/root", thread.tid()));
        let exists = |path: &Path| {
            path.exists() || root.join(path.strip_prefix("/").unwrap_or(path)).exists()
        };
        Ok(thread
            .path(program)?
            .filter(|path| is_callers_own(path) || exists(path)))
    }

    fn address_key(&self, thread: &Thread, address: u64, length: u64) -> Result<Option<Key>> {
        let length = (length as usize).min(size_of::<libc::sockaddr_un>());
        let bytes = thread.tracee.read(address, length)?.unwrap_or_default();
        let Some((&family, rest)) = bytes.split_first_chunk() else {
            return Ok(None);
        };
        Ok(match (i32::from(u16::from_ne_bytes(family)), rest) {
            (libc::AF_INET | libc::AF_INET6, &[high, low, ..]) => {
                Some(Key::Port(u16::from_be_bytes([high, low])))
            }
            (libc::AF_UNIX, [1..=255, ..]) => {
                let name = rest.split(|&byte| byte == 0).next().unwrap_or_default();
                let name = Path::new(OsStr::from_bytes(name));
                // A path that is too long for an address is given through a descriptor of its folder.
                let through_fd = || {
                    let fd = name
                        .parent()?
                        .strip_prefix("/proc/self/fd")
                        .ok()?
                        .to_str()?;
                    thread.resolve(fd.parse().ok()?, Path::new(name.file_name()?))
                };
                let path = through_fd().or_else(|| thread.resolve(libc::AT_FDCWD, name));
                path.map(|path| self.path_key(thread, path))
            }
            _ => None,
        })
    }

    /// Records what a `bind`, `connect` or `listen` does to its socket.
    pub fn name_socket(
        &mut self,
        thread: &Thread,
        operation: Operation,
        subject: Subject,
    ) -> Result {
        match subject {
            Subject::Address {
                fd,
                address,
                length,
            } => {
                let key = self.address_key(thread, address, length)?;
                self.names.addresses.extend(socket(thread, fd).zip(key));
            }
            Subject::Bound(fd) if operation == Operation::Listen => {
                self.names.listeners.extend(socket(thread, fd))
            }
            _ => {}
        }
        Ok(())
    }

    pub fn name_socket_pair(&mut self, thread: &Thread) -> Result {
        let fds = thread
            .tracee
            .read(thread.call.entry.args[3], 8)?
            .unwrap_or_default();
        let inodes =
            (fds.as_chunks().0.iter()).filter_map(|&fd| socket(thread, i32::from_ne_bytes(fd)));
        if let [one, other] = Vec::from_iter(inodes)[..] {
            self.names.peers.extend([(one, other), (other, one)]);
        }
        Ok(())
    }

    /// Records the far ends of the standard streams of a process that is about to become `actor`.
    pub fn name_streams(&mut self, thread: &Thread, actor: &Actor) {
        for stream in StdStream::ALL {
            let end = OpenFile::of(thread.tid(), stream as i32).and_then(|file| file.end);
            if let Some(far) = end.and_then(|end| self.names.far_end(end)) {
                self.names
                    .far_ends
                    .entry(far)
                    .or_default()
                    .push((actor.clone(), stream));
            }
        }
    }
}

fn socket(thread: &Thread, fd: i32) -> Option<u64> {
    match OpenFile::of(thread.tid(), fd)?.end? {
        End::Socket(inode) => Some(inode),
        _ => None,
    }
}
