//! Uses 200 ms of CPU time, which stays real on the virtual clock.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

fn main() -> nix::Result<()> {
    while getrusage(UsageWho::RUSAGE_SELF)?.user_time() < TimeVal::milliseconds(200) {
        (0..100_000).for_each(|step| _ = std::hint::black_box(step));
    }
    Ok(())
}
