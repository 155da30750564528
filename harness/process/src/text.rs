//! Finds the word that a user meant, and escapes text so that it cannot control a terminal.

/// The known word that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lowercase = typed.to_lowercase();
    let distance = |word: &str| {
        let (typed, word) = (lowercase.as_str(), &word.to_lowercase());
        let extra = typed.len().abs_diff(word.len());
        if typed.len() > 2 && (word.starts_with(typed) || typed.starts_with(word)) {
            return Some(extra);
        }
        let limit = typed.len().max(word.len()).div_ceil(3);
        // Lengths first, because comparing a huge input is slow.
        let edits = (extra <= limit).then(|| strsim::osa_distance(typed, word))?;
        (edits <= limit).then_some(edits)
    };
    let others = known.into_iter().filter(|&word| word != typed);
    let (_, word) = others
        .filter_map(|word| Some((distance(word)?, word)))
        .min()?;
    Some(word)
}

/// `text` on one line. Control, invisible and direction-changing characters are escaped.
pub fn printable(text: &str) -> String {
    escape(text, is_hidden)
}

/// Like [`printable`], but keeps line breaks and tabs.
pub fn printable_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| {
        is_hidden(c) && !matches!(c, '\n' | '\t')
    })
}

/// Escapes control characters only. Timelines use it: they are stored, so their text cannot change.
pub fn escape_controls(text: &str) -> String {
    escape(text, char::is_control)
}

fn is_hidden(c: char) -> bool {
    let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Not the joiners U+200C and U+200D, which emoji and some scripts need.
    let is_invisible = matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}');
    c.is_control() || changes_direction || is_invisible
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
    fn nearest_finds_typos_and_prefixes_only() {
        let nearest = |typed| nearest(typed, ["flood", "fill", "descriptors"]);
        assert_eq!(nearest("FLOD"), Some("flood"));
        assert_eq!(nearest("desc"), Some("descriptors"));
        assert_eq!(nearest("flood"), None);
        assert_eq!(nearest("banana"), None);
    }

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
        assert_eq!(printable("o\u{200b}n\u{200d}"), "o\\u{200b}n\u{200d}");
        assert_eq!(printable_lines("a\r\nb\rc\t"), "a\nb\\rc\t");
        assert_eq!(escape_controls("\n\u{202e}"), "\\n\u{202e}");
    }
}
