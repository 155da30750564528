//! Hashes. They are not cryptographic.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// For caches only: it may differ between builds of misfire.
pub fn hash(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// FNV-1a over `parts`, as 16 hex digits. It is the same on every machine, so reports can store it.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for part in parts {
        for byte in part.as_ref().iter().chain(&[0]) {
            hash = (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
    format!("{hash:016x}")
}
