//! Formats text for a terminal or a shell.

pub use misfire_engine::text::{shell_quote, truncate};
pub use misfire_process::internal::{printable, printable_lines};

pub fn indent(text: &str, by: &str) -> String {
    let indented = |line: &str| {
        if line.is_empty() {
            String::new()
        } else {
            format!("{by}{line}")
        }
    };
    text.lines().map(indented).collect::<Vec<_>>().join("\n")
}

/// "1 guard", "2 guards".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}
