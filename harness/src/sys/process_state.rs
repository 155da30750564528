//! State outside this program's statics that one order could leave for the next.

/// The entries of the environment, by address. Setting a variable replaces its entry.
#[derive(PartialEq)]
pub struct Environment(Vec<usize>);

impl Environment {
    /// No other thread may be changing the environment.
    #[cfg(target_os = "linux")]
    pub fn now() -> Self {
        unsafe extern "C" {
            static mut environ: *const usize;
        }
        // SAFETY: `environ` is null, or a list of pointers that ends with a null one.
        unsafe {
            let (start, mut count) = (environ, 0);
            if start.is_null() {
                return Self(Vec::new());
            }
            while *start.add(count) != 0 {
                count += 1;
            }
            Self(std::slice::from_raw_parts(start, count).to_vec())
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn now() -> Self {
        Self(Vec::new())
    }
}

/// From now on the process exits just before this thread would create a file, or change its
/// directory or umask. Says whether that could be arranged.
///
/// A file that already exists is shared by orders in separate processes too, so it may be written.
#[cfg(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub fn exit_before_creating_files() -> bool {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};

    const ALWAYS: &[libc::c_long] = &[
        libc::SYS_bind,
        libc::SYS_chdir,
        libc::SYS_chroot,
        libc::SYS_fchdir,
        libc::SYS_linkat,
        libc::SYS_mkdirat,
        libc::SYS_mknodat,
        libc::SYS_openat2,
        libc::SYS_renameat,
        libc::SYS_renameat2,
        libc::SYS_symlinkat,
        libc::SYS_umask,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_link,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mknod,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_symlink,
    ];
    /// Each with the index of its flags.
    const OPENS: &[(libc::c_long, u32)] = &[
        (libc::SYS_openat, 2),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 1),
    ];

    extern "C" fn exit(_: libc::c_int) {
        // SAFETY: a signal handler may call this.
        unsafe { libc::_exit(0) }
    }

    // A test that fails skips `jf` instructions.
    let step = |code: u32, k: u32, jf: u8| {
        let (code, jt) = (code as u16, 0);
        libc::sock_filter { code, jt, jf, k }
    };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let is_call = |call: libc::c_long, skip| step(BPF_JMP | BPF_JEQ, call as u32, skip);
    let trap = step(BPF_RET, libc::SECCOMP_RET_TRAP, 0);
    let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0);
    let mut filter = vec![load(std::mem::offset_of!(libc::seccomp_data, nr))];
    filter.extend(ALWAYS.iter().flat_map(|&call| [is_call(call, 1), trap]));
    for &(call, index) in OPENS {
        let flags = load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index as usize);
        let creates = step(BPF_JMP | BPF_JSET, libc::O_CREAT as u32, 1);
        filter.extend([is_call(call, 4), flags, creates, trap, allow]);
    }
    filter.push(allow);
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the handler has the right type, and the kernel copies the filter during the call.
    unsafe {
        libc::signal(libc::SIGSYS, exit as *const () as libc::sighandler_t) != libc::SIG_ERR
            && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) == 0
    }
}

#[cfg(not(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub fn exit_before_creating_files() -> bool {
    false
}
