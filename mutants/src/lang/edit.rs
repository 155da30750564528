//! Changes to a file's text, by byte range.

use std::cmp::Reverse;
use std::ops::Range;

/// Replaces `range` of the intact file with `text`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TextEdit {
    pub range: Range<usize>,
    pub text: String,
    /// The whole nodes that it changes, or the point between two nodes where it inserts.
    pub anchor: Range<usize>,
    /// `text` may bring names into scope for the statements that follow.
    pub binds: bool,
    /// The `cfg` predicates that must hold for either the old or the new text to be compiled.
    pub cfgs: Vec<String>,
}

impl TextEdit {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self {
            anchor: range.clone(),
            range,
            text: text.into(),
            binds: false,
            cfgs: Vec::new(),
        }
    }

    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Self::new(at..at, text)
    }

    /// The span of the text that it writes.
    pub fn original_span(&self) -> OriginalSpan {
        OriginalSpan {
            is_reverted: true,
            ..self.range.clone().into()
        }
    }

    pub fn anchored_at(mut self, anchor: &Range<usize>) -> Self {
        self.anchor = anchor.clone();
        self
    }
}

pub fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn overlaps(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether the two ranges overlap or are adjacent.
pub fn touches(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}

/// Text with edits applied. It can map its offsets back to those of the intact file.
#[derive(Clone, Debug, Default)]
pub struct EditedText {
    pub text: String,
    /// Where `text` starts in the intact file.
    start: usize,
    applied: Vec<AppliedEdit>,
}

#[derive(Clone, Debug)]
struct AppliedEdit {
    index: usize,
    /// What it replaced, in the intact file.
    old: Range<usize>,
    /// What it wrote, in the edited text.
    new: Range<usize>,
}

/// Where a byte of edited text came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// In the intact file. For new text, the start of what it replaced.
    pub offset: usize,
    /// The index of the edit that wrote it, and its offset in the text of that edit.
    pub edit: Option<(usize, usize)>,
}

/// Insertions at one point keep their order. An edit inside the range of another is ignored: there
/// is nothing to revert in a function that is removed.
pub fn apply<'a>(text: &str, edits: impl IntoIterator<Item = &'a TextEdit>) -> EditedText {
    apply_within(text, 0..text.len(), edits)
}

/// As [`apply`], but the result holds only the range `within` of `text`.
pub fn apply_within<'a>(
    text: &str,
    within: Range<usize>,
    edits: impl IntoIterator<Item = &'a TextEdit>,
) -> EditedText {
    let mut edits: Vec<_> = edits.into_iter().enumerate().collect();
    edits.sort_by_key(|(_, TextEdit { range, .. })| {
        (range.start, !range.is_empty(), Reverse(range.end))
    });
    let mut edited = EditedText {
        start: within.start,
        ..EditedText::default()
    };
    let mut read = within.start;
    for (index, edit) in edits {
        // A deletion includes the whitespace around it. An edit that overlaps only that still
        // applies.
        let is_inside = |AppliedEdit { old: last, .. }: &AppliedEdit| {
            let at = edit.range.start.clamp(last.start, read);
            let has_code = |range: Range<usize>| !text[range].trim().is_empty();
            has_code(at..read) && (has_code(last.start..at) || !edit.range.is_empty())
        };
        if edited.applied.last().is_some_and(is_inside) {
            continue;
        }
        let start = edit.range.start.clamp(read, within.end);
        edited.text.push_str(&text[read..start]);
        read = edit.range.end.clamp(start, within.end);
        let new = edited.text.len()..edited.text.len() + edit.text.len();
        edited.text.push_str(&edit.text);
        edited.applied.push(AppliedEdit {
            index,
            old: start..read,
            new,
        });
    }
    edited.text.push_str(&text[read..within.end]);
    edited
}

/// A range of edited text, as offsets in the intact file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OriginalSpan {
    pub start: usize,
    pub end: usize,
    /// It starts in text that an edit wrote.
    pub is_reverted: bool,
}

impl From<Range<usize>> for OriginalSpan {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self {
            start,
            end,
            is_reverted: false,
        }
    }
}

impl EditedText {
    pub fn original_span(&self, bytes: &Range<usize>) -> OriginalSpan {
        let [start, end] = [bytes.start, bytes.end].map(|at| self.origin(at.min(self.text.len())));
        OriginalSpan {
            start: start.offset,
            end: end.offset.max(start.offset),
            is_reverted: start.edit.is_some(),
        }
    }

    pub fn origin(&self, at: usize) -> Origin {
        let before = self.applied.partition_point(|edit| edit.new.start <= at);
        let (offset, edit) = match self.applied[..before].last() {
            None => (self.start + at, None),
            Some(AppliedEdit { index, old, new }) if at < new.end => {
                (old.start, Some((*index, at - new.start)))
            }
            Some(AppliedEdit { old, new, .. }) => (old.end + at - new.end, None),
        };
        Origin { offset, edit }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lang::hunks::hunks;

    /// The edits that turn `new` into `old`.
    fn edits(old: &str, new: &str) -> Vec<TextEdit> {
        let hunks = hunks(old.as_bytes(), new.as_bytes()).into_iter();
        Vec::from_iter(hunks.map(|hunk| TextEdit::new(hunk.new, &old[hunk.old])))
    }

    proptest! {
        #[test]
        fn all_edits_in_any_order_give_the_old_text_and_none_give_the_new(old in "[ab \n]{0,20}", new in "[ab \n]{0,20}") {
            let edits = edits(&old, &new);
            prop_assert_eq!(&apply(&new, &edits).text, &old);
            prop_assert_eq!(&apply(&new, edits.iter().rev()).text, &old);
            prop_assert_eq!(&apply(&new, []).text, &new);
        }

        #[test]
        fn every_byte_maps_back_to_where_it_came_from(old in "[ab \n]{0,20}", new in "[ab \n]{0,20}") {
            let edits = edits(&old, &new);
            let edited = apply(&new, &edits);
            for (at, byte) in edited.text.bytes().enumerate() {
                let origin = edited.origin(at);
                let source = match origin.edit {
                    Some((index, offset)) => edits[index].text.as_bytes()[offset],
                    None => new.as_bytes()[origin.offset],
                };
                prop_assert_eq!(source, byte);
            }
        }
    }

    #[test]
    fn an_edit_inside_a_deleted_range_is_ignored() {
        let edits = [TextEdit::new(3..4, "x"), TextEdit::new(2..5, "")];
        assert_eq!(apply("a bcd e", &edits).text, "a  e");
    }
}
