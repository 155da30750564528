//! Calls to the operating system.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

/// Runs before `main`, so that a fixture never starts the program that it is a link to.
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

/// Detects that a fixture was run. A fixture that is killed at once cannot record that itself.
#[cfg(feature = "gauntlet")]
pub(crate) struct OpenedFiles(Option<File>);

#[cfg(feature = "gauntlet")]
impl OpenedFiles {
    /// Watches the fixture's directory, since every fixture is a link to the same file.
    #[cfg(target_os = "linux")]
    pub fn beside(fixture: &Path) -> Self {
        use std::os::fd::FromRawFd;
        let watch = || {
            let dir =
                std::ffi::CString::new(fixture.parent()?.as_os_str().as_encoded_bytes()).ok()?;
            // SAFETY: the descriptor is new and checked before it is owned, and `dir` ends in NUL.
            unsafe {
                let fd = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
                let queue = (fd >= 0).then(|| File::from_raw_fd(fd))?;
                libc::inotify_add_watch(queue.as_raw_fd(), dir.as_ptr(), libc::IN_OPEN);
                Some(queue)
            }
        };
        Self(watch())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn beside(_: &Path) -> Self {
        Self(None)
    }

    /// Whether a file of this name was among the first to be opened.
    pub fn include(self, name: &str) -> bool {
        let mut events = [0; 4096];
        let read = |mut queue: File| io::Read::read(&mut queue, &mut events).ok();
        let length = self.0.and_then(read).unwrap_or(0);
        // The kernel pads each name with NULs, and the length field before it ends in one.
        let mut names = events[..length].split(|&byte| byte == 0);
        names.any(|found| found == name.as_bytes())
    }
}
