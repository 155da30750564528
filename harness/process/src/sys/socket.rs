//! What a Unix socket tells about itself, for a kernel without `unix_diag`.

use std::os::fd::RawFd;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct UnixSocketInfo {
    pub is_listener: bool,
    pub is_datagram: bool,
    /// The process that made the pair, connected or listened. It is 0 if there is no peer.
    pub peer_pid: u32,
    /// Its address, or nothing if it is not bound.
    pub name: Vec<u8>,
    pub peer_name: Vec<u8>,
}

impl UnixSocketInfo {
    #[cfg(target_os = "linux")]
    pub fn of(socket: RawFd) -> Option<Self> {
        type GetName = unsafe extern "C" fn(i32, *mut libc::sockaddr, *mut libc::socklen_t) -> i32;
        // The first number of the option. `SO_PEERCRED` has three, and begins with the pid.
        let option = |name| {
            let mut value = [0i32; 3];
            let (start, mut length) = (value.as_mut_ptr().cast(), size_of_val(&value) as _);
            // SAFETY: the pointer and the length come from one array.
            let result =
                unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, start, &mut length) };
            (result == 0).then_some(value[0])
        };
        let address = |get: GetName| {
            let mut bytes = [0u8; size_of::<libc::sockaddr_un>()];
            let mut length = bytes.len() as _;
            // SAFETY: the pointer and the length come from one array, which only the kernel writes.
            let result = unsafe { get(socket, bytes.as_mut_ptr().cast(), &mut length) };
            let path = bytes
                .iter()
                .take(length as usize)
                .skip(size_of::<libc::sa_family_t>());
            path.copied().filter(|_| result == 0).collect()
        };
        Some(Self {
            is_listener: option(libc::SO_ACCEPTCONN)? != 0,
            is_datagram: option(libc::SO_TYPE)? == libc::SOCK_DGRAM,
            peer_pid: option(libc::SO_PEERCRED)?.cast_unsigned(),
            name: address(libc::getsockname),
            peer_name: address(libc::getpeername),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_: RawFd) -> Option<Self> {
        None
    }
}
