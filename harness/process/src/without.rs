//! Kernel features that are turned off on purpose.

use std::sync::OnceLock;

/// Whether `MISFIRE_WITHOUT` names this kernel feature. That lets its fallback be tested anywhere.
pub(crate) fn is_disabled(feature: &str) -> bool {
    static NAMES: OnceLock<Option<String>> = OnceLock::new();
    let names = NAMES.get_or_init(|| std::env::var("MISFIRE_WITHOUT").ok());
    (names.as_ref()).is_some_and(|names| names.split(',').any(|name| name == feature))
}
