//! A `getrandom` that can choose the hash keys of the standard library.
//!
//! std gets each thread's keys through a weak reference to that function, and is the only common
//! caller that passes `GRND_INSECURE`. Every other call gets the kernel's bytes.

use std::sync::OnceLock;

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct RandomHooks {
    /// Gives the calling thread's hash keys.
    pub hash_keys: fn() -> [u8; 16],
    /// Called before the kernel's bytes are given out.
    pub on_real_bytes: fn(),
}

static HOOKS: OnceLock<RandomHooks> = OnceLock::new();

/// The hooks are never called if another `getrandom`, such as a sanitizer's, was linked first.
pub fn hook_getrandom(hooks: RandomHooks) {
    HOOKS.get_or_init(|| hooks);
    #[cfg(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(miri)
    ))]
    {
        // Weak, so that a program with a `getrandom` of its own still links.
        macro_rules! define {
            ($jump:literal) => {
                std::arch::global_asm!(
                    ".pushsection .text.misfire_getrandom,\"ax\",%progbits",
                    ".balign 4",
                    ".weak getrandom, misfire_getrandom",
                    ".hidden misfire_getrandom",
                    ".type getrandom, %function",
                    "getrandom:",
                    "misfire_getrandom:",
                    concat!($jump, " {}"),
                    ".popsection",
                    sym super::getrandom,
                );
            };
        }
        mod symbol {
            #[cfg(target_arch = "x86_64")]
            define!("jmp");
            #[cfg(target_arch = "aarch64")]
            define!("b");
        }
        unsafe extern "C" {
            fn misfire_getrandom();
        }
        // std's weak reference alone would not make the linker include the definition.
        std::hint::black_box(misfire_getrandom as unsafe extern "C" fn());
    }
}

/// # Safety
///
/// As for the C function: `buffer` must be writable for `length` bytes.
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "only some architectures define the symbol")]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, flags: libc::c_uint) -> isize {
    match HOOKS.get() {
        Some(hooks) if flags == libc::GRND_INSECURE && length == 16 => {
            // SAFETY: the caller gave 16 writable bytes, and a byte array needs no alignment.
            unsafe { buffer.cast::<[u8; 16]>().write((hooks.hash_keys)()) };
            return 16;
        }
        Some(hooks) if length > 0 => (hooks.on_real_bytes)(),
        _ => {}
    }
    // SAFETY: the kernel checks the buffer, and `syscall` sets errno as the C function would.
    unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) as isize }
}
