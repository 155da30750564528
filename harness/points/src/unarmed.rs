//! All that the macros need in a build that is not armed.

/// Refuses, at compile time, a name that a spec or `MISFIRE_REVERT` could not spell.
pub const fn check_name(name: &str) {
    let name = name.as_bytes();
    assert!(!name.is_empty(), "a misfire name cannot be empty");
    assert!(name[0] != b'@', "a misfire name cannot start with `@`");
    assert!(
        name[0] != b' ' && name[name.len() - 1] != b' ',
        "a misfire name cannot start or end with a space"
    );
    let mut at = 0;
    while at < name.len() {
        assert!(
            !matches!(name[at], b',' | b'[' | b'#') && !name[at].is_ascii_control(),
            "a misfire name cannot contain `,`, `[`, `#` or a control character; pass a key as the second argument"
        );
        at += 1;
    }
}
