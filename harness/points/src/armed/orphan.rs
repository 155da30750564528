//! `on point …: orphan` runs this program again, and this constructor turns that run into the orphan.

/// Makes the linker keep the constructor in a program that calls this function.
///
/// `#[used]` would also keep it in a release binary whose marks are compiled out.
pub(super) fn keep_constructor() {
    std::hint::black_box(&TAKE_OVER_IF_ORPHAN);
}

/// The priority puts it just after std's constructor, and before those of the program.
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(
    not(target_vendor = "apple"),
    unsafe(link_section = ".init_array.00101")
)]
static TAKE_OVER_IF_ORPHAN: extern "C" fn() = {
    extern "C" fn take_over() {
        if cfg!(miri) {
            return;
        }
        // SAFETY: in an orphan this runs before the program's code, so that has started no thread.
        unsafe { misfire_fixtures::take_over_orphan(super::HOOKS) }
    }
    take_over
};
