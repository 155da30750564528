//! Searching bytes with the C library, which is fast even in an unoptimised test build.

/// The position of the first `needle` in `haystack`.
pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    let (start, wanted) = (haystack.as_ptr().cast(), needle.as_ptr().cast());
    // SAFETY: each pointer comes with the length of its slice.
    let found = unsafe { libc::memmem(start, haystack.len(), wanted, needle.len()) };
    (!found.is_null()).then(|| found.addr() - start.addr())
}
