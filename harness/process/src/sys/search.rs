//! Searching bytes with the C library.

/// Where `needle` first occurs. It is fast even in a user's test build, which is not optimised.
pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    let start = haystack.as_ptr();
    // SAFETY: both pointers come with the lengths of their slices.
    let found = unsafe {
        libc::memmem(
            start.cast(),
            haystack.len(),
            needle.as_ptr().cast(),
            needle.len(),
        )
    };
    (!found.is_null()).then(|| found.addr() - start.addr())
}
