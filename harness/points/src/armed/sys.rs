//! Calls to the operating system.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

static IS_FORK: AtomicBool = AtomicBool::new(false);

/// Makes [`is_fork`] work from now on.
pub fn watch_forks() {
    extern "C" fn in_child() {
        IS_FORK.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether this process is a fork of a spec's body. Comparing pids would cost a system call at each point.
pub fn is_fork() -> bool {
    IS_FORK.load(Relaxed)
}

/// Maps the first `len` bytes of a file that another process writes. Only load from the result.
pub fn map_flags(file: &File, len: usize) -> io::Result<&'static [AtomicU8]> {
    if file.metadata()?.len() < len as u64 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let (anywhere, fd) = (std::ptr::null_mut(), file.as_raw_fd());
    // SAFETY: a new mapping at an address that the kernel picks touches no existing memory.
    let start = unsafe { libc::mmap(anywhere, len, libc::PROT_READ, libc::MAP_SHARED, fd, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is `len` bytes long and never unmapped, and the stage never shrinks the
    // file. Relaxed one-byte loads are allowed on read-only memory, whoever else writes it.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), len) })
}

/// The read-only segment of the program that holds `text`, and with it all other string literals.
#[cfg(target_os = "linux")]
pub fn constants_around(text: &'static str) -> &'static [u8] {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        found: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid object with its headers, and the pointer given below.
        let (base, headers, found) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr, headers, &mut *found.cast::<&[u8]>())
        };
        for header in headers {
            let start = base.wrapping_add(header.p_vaddr) as usize;
            let length = header.p_filesz as usize;
            let is_constant = header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0;
            if is_constant && (start..start + length).contains(&found.as_ptr().addr()) {
                let start = std::ptr::with_exposed_provenance(start);
                // SAFETY: nothing writes the segment, and it stays mapped as long as `text` does.
                *found = unsafe { std::slice::from_raw_parts(start, length) };
                return 1;
            }
        }
        0
    }
    let mut found = text.as_bytes();
    // SAFETY: `visit` uses the pointer only during the call, and as the type that it has here.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_mut(&mut found).cast()) };
    found
}

/// Other systems give only `text` itself.
#[cfg(not(target_os = "linux"))]
pub fn constants_around(text: &'static str) -> &'static [u8] {
    text.as_bytes()
}
