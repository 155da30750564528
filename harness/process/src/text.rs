//! Escapes text from other programs, so that it cannot break a line or control a terminal.

/// `text` on one line. Control characters, and those that change the text's direction, are escaped.
pub fn printable(text: &str) -> String {
    escape(text, is_unsafe)
}

/// Like [`printable`], but keeps line breaks and tabs.
pub fn printable_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| {
        is_unsafe(c) && !matches!(c, '\n' | '\t')
    })
}

/// Escapes control characters only. Timelines use it: they are stored, so their text cannot change.
pub fn escape_controls(text: &str) -> String {
    escape(text, char::is_control)
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needs_escape: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
        assert_eq!(printable_lines("a\r\nb\rc\t"), "a\nb\\rc\t");
        assert_eq!(escape_controls("\n\u{202e}"), "\\n\u{202e}");
    }
}
