//! The one call that the routes need and the standard library lacks.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

/// A new terminal: the side that types, and the side that a program reads.
pub fn terminal() -> io::Result<(File, File)> {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: it writes two new descriptors, and the other arguments may be null.
    unsafe {
        if libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((File::from_raw_fd(master), File::from_raw_fd(slave)))
    }
}
