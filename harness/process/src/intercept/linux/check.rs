//! Whether this process may trace its descendants.

use crate::backend::Backend;
use crate::procfs;
use crate::sys::{self, Sleeper};
use crate::without;

/// Fails with the reason why interception is impossible here, and what to change.
pub fn check() -> Result<(), String> {
    let attempt = || {
        sys::block_all_signals();
        traced_sleeper().map(drop)
    };
    let thread = std::thread::Builder::new().spawn(attempt);
    let thread = thread.map_err(|error| format!("cannot start the tracer: {error}"))?;
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts a sleeper and traces it, which shows that the rest will work too.
pub(super) fn traced_sleeper() -> Result<Sleeper, String> {
    if let Backend::Portable { reason } = Backend::current() {
        return Err(format!("interception needs Linux's /proc, but {reason}"));
    }
    let release = procfs::text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version = Vec::from_iter(
        release
            .split('.')
            .map_while(|part| part.parse::<u32>().ok()),
    );
    if version.len() >= 2 && version < vec![5, 4] {
        return Err(format!(
            "interception needs Linux 5.4 or later, and this is {}",
            release.trim()
        ));
    }
    sys::check_seccomp().map_err(|errno| {
        format!("interception needs seccomp filters, which are not available ({errno}): use a kernel with CONFIG_SECCOMP_FILTER, and allow the seccomp call in the container's profile")
    })?;
    let sleeper = Sleeper::start().map_err(|errno| format!("cannot start the tracer: {errno}"))?;
    let seized = match without::is_disabled("ptrace") {
        true => Err(nix::errno::Errno::EPERM),
        false => sleeper.tracee.seize(),
    };
    seized.map(|()| sleeper).map_err(why_forbidden)
}

pub(super) fn why_forbidden(errno: nix::errno::Errno) -> String {
    let status = procfs::text("/proc/thread-self/status").unwrap_or_default();
    let tracer = procfs::field(&status, "TracerPid").filter(|&pid| pid != "0");
    let why = match (tracer, procfs::ptrace_scope()) {
        (Some(pid), _) => {
            let name = procfs::text(&format!("/proc/{pid}/comm")).unwrap_or_default();
            format!("this process is already traced by `{}`: run it outside the debugger, or outside the other misfire's interception", crate::text::printable(name.trim()))
        }
        (_, 2) => "Yama's ptrace_scope is 2: set kernel.yama.ptrace_scope to 1, or run with CAP_SYS_PTRACE".into(),
        (_, 3..) => "Yama's ptrace_scope is 3: set kernel.yama.ptrace_scope to 1, and restart the machine".into(),
        _ => format!("it is forbidden here ({errno}): allow it in the sandbox, as with `docker run --cap-add SYS_PTRACE`"),
    };
    format!("interception needs ptrace, but {why}")
}
