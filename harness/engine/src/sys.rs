//! Calls to the operating system.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use nix::errno::Errno;

/// Runs before `main`, so that a fixture never starts the program that it is a link to.
#[cfg(not(miri))]
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static TAKE_OVER_IF_FIXTURE: extern "C" fn() = {
    extern "C" fn take_over() {
        misfire_fixtures::take_over(misfire_points::armed::HOOKS);
    }
    take_over
};

/// Whether `dir` is on a file system that is mounted `noexec`.
#[cfg(target_os = "linux")]
pub(crate) fn is_noexec(dir: &Path) -> bool {
    use nix::sys::statvfs::{FsFlags, statvfs};
    statvfs(dir).is_ok_and(|facts| facts.flags().contains(FsFlags::ST_NOEXEC))
}

/// Only Linux reports it. Elsewhere, starting the fixture fails with the reason.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_noexec(_: &Path) -> bool {
    false
}

/// Numbers in a file that several processes map.
#[derive(Debug)]
pub struct SharedNumbers<const N: usize>(NonNull<[AtomicU64; N]>);

// SAFETY: the mapping is only used through atomics, and only `drop` unmaps it.
unsafe impl<const N: usize> Send for SharedNumbers<N> {}
// SAFETY: as for `Send`.
unsafe impl<const N: usize> Sync for SharedNumbers<N> {}

impl<const N: usize> SharedNumbers<N> {
    const SIZE: usize = size_of::<[AtomicU64; N]>();

    /// Creates the file, with zeros, if it does not exist.
    pub fn open(path: &Path) -> io::Result<Self> {
        match File::create_new(path) {
            // Real bytes, so that a full disk is an error here and not a SIGBUS later.
            Ok(mut file) => io::Write::write_all(&mut file, &vec![0; Self::SIZE])?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        let file = File::options().read(true).write(true).open(path)?;
        let (anywhere, access) = (std::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
        let fd = file.as_raw_fd();
        // SAFETY: a new mapping at an address that the kernel picks touches no existing memory.
        let start = unsafe { libc::mmap(anywhere, Self::SIZE, access, libc::MAP_SHARED, fd, 0) };
        let start = NonNull::new(start).filter(|_| start != libc::MAP_FAILED);
        Ok(Self(start.ok_or_else(io::Error::last_os_error)?.cast()))
    }

    pub fn get(&self) -> &[AtomicU64; N] {
        // SAFETY: the mapping is page-aligned, large enough, and lives as long as `self`.
        unsafe { self.0.as_ref() }
    }
}

impl<const N: usize> Drop for SharedNumbers<N> {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `open`, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), Self::SIZE) };
    }
}

/// An inotify instance that reports when files are opened.
pub(crate) struct OpenEvents(File);

#[cfg(target_os = "linux")]
impl OpenEvents {
    pub fn new() -> io::Result<Self> {
        // SAFETY: it takes no pointers, and the descriptor is new and checked before it is owned.
        unsafe {
            let fd = Errno::result(libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK))?;
            Ok(Self(std::os::fd::FromRawFd::from_raw_fd(fd)))
        }
    }

    /// Starts to watch the files in `dir`, until it is removed, and gives the watch's number.
    pub fn watch(&self, dir: &Path) -> io::Result<i32> {
        let dir = std::ffi::CString::new(dir.as_os_str().as_encoded_bytes())?;
        // The kernel merges equal events in a row, and the closes keep two opens apart.
        let mask = libc::IN_OPEN | libc::IN_CLOSE_NOWRITE;
        // SAFETY: `dir` ends in a NUL.
        let watch = unsafe { libc::inotify_add_watch(self.0.as_raw_fd(), dir.as_ptr(), mask) };
        Ok(Errno::result(watch)?)
    }

    /// Gives the watch and the file's name of each open since the last call.
    pub fn read(&self, mut opened: impl FnMut(i32, &[u8])) {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = io::Read::read(&mut &self.0, &mut buffer) {
            let mut events = &buffer[..length];
            // An event is its watch, mask, cookie and the length of its name, then the padded name.
            while let Some((header, rest)) = events.split_first_chunk::<16>() {
                let field = |at: usize| u32::from_ne_bytes(header.as_chunks().0[at]);
                let (name, rest) = rest.split_at(field(3) as usize);
                if field(1) & libc::IN_OPEN != 0 {
                    let name = name.split(|&byte| byte == 0).next();
                    opened(field(0).cast_signed(), name.unwrap_or_default());
                }
                events = rest;
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl OpenEvents {
    pub fn new() -> io::Result<Self> {
        Err(Errno::ENOSYS.into())
    }

    pub fn watch(&self, _: &Path) -> io::Result<i32> {
        Ok(self.0.as_raw_fd())
    }

    pub fn read(&self, _: impl FnMut(i32, &[u8])) {}
}
