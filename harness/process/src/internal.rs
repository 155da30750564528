//! What misfire's other crates share. It is not a public API, and any release may change it.

pub use crate::backend::has_fallen_back;
pub use crate::end::signal_number;
pub use crate::probe::{
    EndWatch, SchedTimes, cpu_time, has_ended, open_pipe, own_fd_path, own_thread_count,
};
pub use crate::rest::{
    SocketPeer, can_copy_descriptors, kernel_limits, lend_descriptors, tcp_has_unread,
};
pub use crate::sys::times::Times;
pub use crate::sys::{
    PollFd, allow_inspection_by, block_all_signals, find, inode, kill, own_alarm_is_set, pidfd,
    poll, poll_now, reserve_descriptors, set_nonblocking, unread_bytes, writer_has_closed,
};
pub use crate::text::{escape_controls, nearest, printable, printable_lines};
