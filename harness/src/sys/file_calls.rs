//! Reports the files that this process opens or creates through the C library.
//!
//! Each function here stands in front of the library's, and passes every call on unchanged.

use std::path::Path;
use std::sync::OnceLock;

/// What a call that succeeded did to a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(dead_code, reason = "only some platforms report calls")]
pub enum FileUse {
    Read,
    Append,
    Write,
}

static HOOK: OnceLock<fn(FileUse, &Path)> = OnceLock::new();

/// The hook is never called if another definition was linked first.
pub fn hook_file_calls(hook: fn(FileUse, &Path)) {
    HOOK.get_or_init(|| hook);
    calls::link();
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(miri)
)))]
mod calls {
    pub fn link() {}
}

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(miri)
))]
pub(super) mod calls {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    use libc::{AT_FDCWD, SYS_mkdirat, SYS_openat, SYS_renameat2};

    use super::{FileUse, HOOK};

    /// A static program has no next definition to look up, and musl may have no `open64`.
    const HAS_NEXT: bool = cfg!(all(target_env = "gnu", not(target_feature = "crt-static")));

    fn use_of(flags: c_int) -> FileUse {
        match flags & libc::O_ACCMODE {
            libc::O_RDONLY if flags & libc::O_CREAT == 0 => FileUse::Read,
            libc::O_WRONLY if flags & libc::O_APPEND != 0 => FileUse::Append,
            // The path is only the directory of a file with no name.
            _ if flags & libc::O_TMPFILE == libc::O_TMPFILE => FileUse::Read,
            _ => FileUse::Write,
        }
    }

    /// The C library's function. This takes no lock, so that a forked child can call it.
    pub fn next(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
        if HAS_NEXT && cache.load(Relaxed).is_null() {
            // SAFETY: `name` ends with a zero byte.
            let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
            cache.store(found, Relaxed);
        }
        cache.load(Relaxed)
    }

    macro_rules! define {
        ($($name:ident($($argument:ident: $type:ty),*) => $used:expr, $path:ident, $system:tt;)*) => {
            $(mod $name {
                use super::*;

                pub static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
                pub const NAME: &str = concat!(stringify!($name), "\0");

                // A cancelled thread unwinds out of `open`.
                pub unsafe extern "C-unwind" fn call($($argument: $type),*) -> c_int {
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> c_int;
                    // SAFETY: glibc has this function. On these targets a variadic integer is
                    // passed like any other. `syscall` sets errno as the C function would.
                    let result = unsafe {
                        match HAS_NEXT {
                            true => std::mem::transmute::<*mut c_void, Function>(next(&NEXT, NAME))($($argument),*),
                            false => libc::syscall $system as c_int,
                        }
                    };
                    if let Some(hook) = HOOK.get().filter(|_| result >= 0) {
                        // SAFETY: the call succeeded, so this is a C string.
                        let path = unsafe { CStr::from_ptr($path) };
                        hook($used, OsStr::from_bytes(path.to_bytes()).as_ref());
                    }
                    result
                }

                // Weak, so that a program with a definition of its own still links.
                std::arch::global_asm!(
                    ".pushsection .text.misfire_file_calls,\"ax\",%progbits",
                    ".balign 4",
                    concat!(".weak ", stringify!($name)),
                    concat!(".type ", stringify!($name), ", %function"),
                    concat!(stringify!($name), ":"),
                    concat!(jump!(), " {}"),
                    ".popsection",
                    sym call,
                );
            })*

            /// Also fills the caches, so that no order of a search changes them.
            pub fn link() {
                $(next(&$name::NEXT, $name::NAME);)*
                $(std::hint::black_box($name::call as *const ());)*
            }
        };
    }

    #[cfg(target_arch = "x86_64")]
    macro_rules! jump {
        () => {
            "jmp"
        };
    }
    #[cfg(target_arch = "aarch64")]
    macro_rules! jump {
        () => {
            "b"
        };
    }

    define! {
        open(path: *const c_char, flags: c_int, mode: c_uint) => use_of(flags), path,
            (SYS_openat, AT_FDCWD, path, flags, mode);
        open64(path: *const c_char, flags: c_int, mode: c_uint) => use_of(flags), path,
            (SYS_openat, AT_FDCWD, path, flags, mode);
        mkdir(path: *const c_char, mode: c_uint) => FileUse::Write, path,
            (SYS_mkdirat, AT_FDCWD, path, mode);
        rename(from: *const c_char, to: *const c_char) => FileUse::Write, to,
            (SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
    }
}
