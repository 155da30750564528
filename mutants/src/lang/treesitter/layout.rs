//! Edits that keep a file well formed: indentation, commas and semicolons.

use std::ops::Range;

use super::tree::{ENTRIES, Grammar, Node, Source};
use crate::lang::edit::TextEdit;

impl Source {
    /// The indentation of the line that holds `at`.
    pub fn indent_at(&self, at: usize) -> &str {
        let line = &self.text[self.line_start(at)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    pub fn newline(&self) -> &'static str {
        match self.text.split_inclusive('\n').next() {
            Some(line) if line.ends_with("\r\n") => "\r\n",
            _ => "\n",
        }
    }

    /// The text of `range`, moved from a block indented by `from` to one indented by `to`.
    pub fn reindented(&self, range: Range<usize>, from: &str, to: &str) -> String {
        let (mut text, mut at) = (String::new(), range.start);
        for line in self.text[range.clone()].split_inclusive('\n') {
            let is_data = |string: &Range<usize>| string.start < at && at < string.end;
            match line.strip_prefix(from) {
                Some(rest)
                    if at > range.start
                        && !rest.starts_with(['\r', '\n'])
                        && !self.long_strings.iter().any(is_data) =>
                {
                    text.extend([to, rest])
                }
                _ => text.push_str(line),
            }
            at += line.len();
        }
        text
    }

    /// The text of adjacent elements, for a list that is indented by `indent`.
    pub fn text_for(&self, elements: Range<usize>, indent: &str) -> String {
        self.reindented(elements.clone(), self.indent_at(elements.start), indent)
    }

    /// Removes the elements `at` of `list`.
    pub fn deletion(&self, list: &Node, at: Range<usize>) -> TextEdit {
        let Range { mut start, end } = span(&list.children[at.clone()]);
        if self.grammar == Grammar::Python
            && list.kind != ENTRIES
            && at.len() == list.children.len()
        {
            return TextEdit::new(start..end, "pass");
        } else if self.needs_semicolon(list, &self.text[end..]) {
            return TextEdit::new(start..end, ";");
        }
        let rest = self.text[end..].lines().next().unwrap_or_default().trim();
        let ends_line = rest.is_empty() || rest.starts_with("//") || rest.starts_with("# ");
        // The line break before it goes, so that no edit reaches past the end of its list.
        if self.starts_line(start) && ends_line {
            let before = &self.text[..self.line_start(start)];
            start = before.strip_suffix(self.newline()).unwrap_or(before).len();
        }
        TextEdit::new(start..end, "")
    }

    /// Puts `text` in place of the elements `at` of `list`.
    pub fn replacement(&self, list: &Node, at: Range<usize>, mut text: String) -> TextEdit {
        let range = span(&list.children[at]);
        let after = &self.text[range.end..];
        let shares_line = !after
            .trim_start_matches([' ', '\t'])
            .starts_with(['\r', '\n', '}']);
        let separator = match self.text[range.clone()].chars().last() {
            Some(',') => ",",
            Some(';') if shares_line && list.kind != ENTRIES => ";",
            _ if self.needs_semicolon(list, after) => ";",
            _ => "",
        };
        if !text.ends_with(separator) {
            text += separator;
        }
        TextEdit::new(range, self.guarded(list, text))
    }

    /// Puts `text` into `list`, before the element `at`.
    pub fn insertion(&self, list: &Node, at: usize, text: String) -> TextEdit {
        let mut text = self.guarded(list, text);
        if list.kind == ENTRIES && !text.ends_with(',') {
            text.push(',');
        }
        let line_break = format!("{}{}", self.newline(), self.indent_of(list));
        let next = list.children.get(at);
        if next.is_some_and(|it| self.needs_semicolon(list, self.of(it))) {
            text.push(';');
        }
        match (list.children[..at].last(), next) {
            (Some(before), _) => {
                let lacks_comma = list.kind == ENTRIES && !self.of(before).ends_with(',');
                let comma = if lacks_comma { "," } else { "" };
                let shares_line = next.is_some_and(|it| !self.starts_line(it.range.start));
                let after = if shares_line { &*line_break } else { "" };
                TextEdit::insert(
                    before.range.end,
                    format!("{comma}{line_break}{text}{after}"),
                )
            }
            // In front of the line break, where a deletion of `next` also starts.
            (None, Some(next)) if self.starts_line(next.range.start) => {
                let before = &self.text[..self.line_start(next.range.start)];
                match before.strip_suffix(self.newline()) {
                    Some(before) => TextEdit::insert(before.len(), line_break + &text),
                    None => TextEdit::insert(next.range.start, text + &line_break),
                }
            }
            (None, Some(next)) => TextEdit::insert(next.range.start, text + &line_break),
            (None, None) => {
                TextEdit::insert(list.range.start, format!("{line_break}{text}{line_break}"))
            }
        }
    }

    /// The indentation of the elements of `list`.
    pub fn indent_of(&self, list: &Node) -> &str {
        match list.children.is_empty() && self.grammar == Grammar::Python {
            true => "",
            false => self.indent_at(list.range.start),
        }
    }

    /// Whether JavaScript would read `next` as a continuation of the statement before it.
    fn needs_semicolon(&self, list: &Node, next: &str) -> bool {
        self.grammar.is_script()
            && list.kind != ENTRIES
            && next.trim_start().starts_with(['(', '[', '`'])
    }

    fn guarded(&self, list: &Node, text: String) -> String {
        match self.needs_semicolon(list, &text) {
            true => format!(";{text}"),
            false => text,
        }
    }
}

/// From the start of the first node to the end of the last. `nodes` must not be empty.
pub fn span(nodes: &[Node]) -> Range<usize> {
    nodes[0].range.start..nodes[nodes.len() - 1].range.end
}

/// The same edit, without the whole lines at either end that it leaves as they are.
pub fn narrowed(text: &str, edit: TextEdit) -> TextEdit {
    let (mut old, mut new) = (&text[edit.range.clone()], &*edit.text);
    let mut start = edit.range.start;
    while let (Some(a), Some(b)) = (old.split_once('\n'), new.split_once('\n'))
        && a.0 == b.0
    {
        (start, old, new) = (start + a.0.len() + 1, a.1, b.1);
    }
    while let (Some(a), Some(b)) = (old.rsplit_once('\n'), new.rsplit_once('\n'))
        && a.1 == b.1
    {
        (old, new) = (a.0, b.0);
    }
    TextEdit::new(start..start + old.len(), new)
}
