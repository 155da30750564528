//! A thread-local of another crate, which is found by how it behaves.

use std::ops::Range;

use super::memory::ranges;

/// `N` bytes at the same place among the thread-locals of every thread.
#[derive(Clone, Copy)]
pub struct LocalCell<const N: usize> {
    from_anchor: usize,
}

/// What one thread had in a [`LocalCell`].
pub struct Snapshot {
    address: usize,
    bytes: Vec<u8>,
}

/// The address of a thread-local of this program.
fn anchor() -> usize {
    thread_local!(static ANCHOR: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
    ANCHOR.with(|anchor| anchor.as_ptr().expose_provenance())
}

fn thread_locals() -> Option<Range<usize>> {
    ranges().into_iter().find(|range| range.contains(&anchor()))
}

/// # Safety
///
/// That many bytes at `address` must be mapped.
unsafe fn read(address: usize, bytes: &mut [u8]) {
    let source = std::ptr::with_exposed_provenance(address);
    // SAFETY: the caller's promise. The bytes are only compared, so a torn value does no harm.
    unsafe { libc::memcpy(bytes.as_mut_ptr().cast(), source, bytes.len()) };
}

impl<const N: usize> LocalCell<N> {
    /// The only place in `all` whose offset is accepted.
    fn only(all: &Range<usize>, is_it: impl Fn(usize) -> bool) -> Option<Self> {
        let offsets = (0..=all.len().checked_sub(N)?).step_by(4);
        let mut found = offsets.filter(|&at| is_it(at));
        let from_anchor = (all.start + found.next()?).wrapping_sub(anchor());
        found.next().is_none().then_some(Self { from_anchor })
    }

    /// The one place that holds `value` on this thread.
    ///
    /// # Safety
    ///
    /// If there is one, it must be a `Cell` for which any bytes are valid.
    pub unsafe fn holding(value: &[u8]) -> Option<Self> {
        let all = thread_locals()?;
        let mut bytes = vec![0; all.len()];
        // SAFETY: they are this thread's own.
        unsafe { read(all.start, &mut bytes) };
        Self::only(&all, |at| bytes[at..at + N] == *value)
    }

    /// The one place in which every 32-bit word differs between two calls of `enter`, which must
    /// call its argument.
    ///
    /// # Safety
    ///
    /// As for [`Self::holding`].
    pub unsafe fn differing(enter: impl Fn(&mut dyn FnMut())) -> Option<Self> {
        let all = thread_locals()?;
        // Allocated first, since an allocator may keep thread-locals of its own.
        let mut copies = [vec![0; all.len()], vec![0; all.len()]];
        for copy in &mut copies {
            // SAFETY: they are this thread's own.
            enter(&mut || unsafe { read(all.start, copy) });
        }
        let differs = |word: usize| copies[0][word..word + 4] != copies[1][word..word + 4];
        Self::only(&all, |at| (at..at + N).step_by(4).all(differs))
    }

    fn address(&self) -> usize {
        anchor().wrapping_add(self.from_anchor)
    }

    /// Sets it for this thread.
    pub fn set(self, bytes: [u8; N]) {
        let cell = std::ptr::with_exposed_provenance_mut::<[u8; N]>(self.address());
        // SAFETY: whoever found it promised a `Cell` that takes any bytes, and it is this thread's.
        unsafe { cell.write_volatile(bytes) };
    }

    pub fn snapshot(&self) -> Snapshot {
        let (address, mut bytes) = (self.address(), vec![0; N]);
        // SAFETY: it is among this thread's own.
        unsafe { read(address, &mut bytes) };
        Snapshot { address, bytes }
    }
}

impl Snapshot {
    /// # Safety
    ///
    /// The thread that took it must not have ended.
    pub unsafe fn has_changed(&self) -> bool {
        let mut now = vec![0; self.bytes.len()];
        // SAFETY: a thread's locals stay mapped while it lives.
        unsafe { read(self.address, &mut now) };
        now != self.bytes
    }
}
