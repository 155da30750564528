//! Lets an idle runtime skip its timeout with no stop for the tracer, when the tracer allows that.
//!
//! Each function here stands in front of the C library's, and otherwise passes every call on unchanged.

/// It has no effect in a static build, or if another definition was linked first.
#[allow(unused_variables, reason = "only some platforms have the hook")]
pub fn hook_epoll(has_tree_clock: bool) {
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        target_arch = "x86_64",
        not(any(miri, target_feature = "crt-static"))
    ))]
    glibc::link(has_tree_clock);
}

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_arch = "x86_64",
    not(any(miri, target_feature = "crt-static"))
))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;
    use std::sync::atomic::AtomicPtr;

    use libc::epoll_event;
    use misfire_process::internal::Times;

    use crate::sys::file_calls::calls::next;

    static TIMES: OnceLock<&Times> = OnceLock::new();
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

    // Weak, so that a program with definitions of its own still links.
    std::arch::global_asm!(
        ".pushsection .text.misfire_epoll,\"ax\",%progbits",
        ".weak epoll_wait, epoll_ctl, misfire_epoll_wait, misfire_epoll_ctl",
        ".hidden misfire_epoll_wait, misfire_epoll_ctl",
        ".type epoll_wait, %function",
        ".type epoll_ctl, %function",
        "epoll_wait:",
        "misfire_epoll_wait:",
        "jmp {}",
        "epoll_ctl:",
        "misfire_epoll_ctl:",
        "jmp {}",
        ".popsection",
        sym wait,
        sym control,
    );

    pub fn link(has_tree_clock: bool) {
        unsafe extern "C" {
            fn misfire_epoll_ctl();
        }
        // Filled now, so that no order of a search changes it.
        next(&NEXT, "epoll_wait\0");
        // A skip is safe only if this module also sees each change of a set.
        let ours = std::hint::black_box(misfire_epoll_ctl as *const ());
        let is_linked = ours == std::hint::black_box(libc::epoll_ctl as *const ());
        if let Some(times) = (has_tree_clock && is_linked)
            .then(Times::of_this_process)
            .flatten()
        {
            TIMES.get_or_init(|| times);
        }
    }

    /// # Safety
    ///
    /// As for `epoll_wait`.
    unsafe extern "C-unwind" fn wait(
        set: c_int,
        events: *mut epoll_event,
        most: c_int,
        millis: c_int,
    ) -> c_int {
        type Wait = unsafe extern "C-unwind" fn(c_int, *mut epoll_event, c_int, c_int) -> c_int;
        // SAFETY: glibc has this function, with this type, and the caller's arguments suit it.
        let wait = |millis| unsafe {
            std::mem::transmute::<*mut c_void, Wait>(next(&NEXT, "epoll_wait\0"))(
                set, events, most, millis,
            )
        };
        match TIMES
            .get()
            .filter(|times| millis > 0 && times.may_skip(set))
        {
            Some(times) => match wait(0) {
                0 if !times.skip(millis.cast_unsigned()) => wait(millis),
                result => result,
            },
            None => wait(millis),
        }
    }

    /// # Safety
    ///
    /// As for `epoll_ctl`.
    unsafe extern "C" fn control(
        set: c_int,
        change: c_int,
        fd: c_int,
        event: *mut epoll_event,
    ) -> c_int {
        TIMES
            .get()
            .into_iter()
            .for_each(|times| times.end_own_skips());
        // SAFETY: the kernel checks the event, and `syscall` sets errno as the C function would.
        unsafe { libc::syscall(libc::SYS_epoll_ctl, set, change, fd, event) as c_int }
    }
}
