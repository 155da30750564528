//! Changes to a file's text, by byte range.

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
    /// The `cfg` predicates without which neither the old nor the new text is compiled.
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

    /// Where its text is, once it is applied.
    pub fn original_span(&self) -> OriginalSpan {
        OriginalSpan {
            is_reverted: true,
            ..self.range.clone().into()
        }
    }

    pub fn anchored_at(self, anchor: &Range<usize>) -> Self {
        Self {
            anchor: anchor.clone(),
            ..self
        }
    }
}

/// Text with edits applied, and the way back from its offsets to those of the intact file.
#[derive(Clone, Debug, Default)]
pub struct EditedText {
    pub text: String,
    start: usize,
    /// For each edit that was applied: its index, its range, and where its text is now.
    placed: Vec<(usize, Range<usize>, Range<usize>)>,
}

/// Where a byte of edited text came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// In the intact file. For new text, the start of what it replaced.
    pub offset: usize,
    /// The index of the edit that wrote it, and how far into that edit's text it lies.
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
    edits.sort_by_key(|(_, edit)| {
        (
            edit.range.start,
            !edit.range.is_empty(),
            usize::MAX - edit.range.end,
        )
    });
    let mut edited = EditedText {
        start: within.start,
        ..EditedText::default()
    };
    let mut read = within.start;
    for (index, edit) in edits {
        // A deletion also takes the blanks around it, which a neighbour's edit may touch.
        let is_void = edited.placed.last().is_some_and(|(_, last, _)| {
            let at = edit.range.start.clamp(last.start, read);
            let has_code = |range: Range<usize>| !text[range].trim().is_empty();
            has_code(at..read) && (has_code(last.start..at) || !edit.range.is_empty())
        });
        if is_void {
            continue;
        }
        let start = edit.range.start.clamp(read, within.end);
        edited.text.push_str(&text[read..start]);
        read = edit.range.end.clamp(start, within.end);
        let now = edited.text.len()..edited.text.len() + edit.text.len();
        edited.text.push_str(&edit.text);
        edited.placed.push((index, start..read, now));
    }
    edited.text.push_str(&text[read..within.end]);
    edited
}

/// A stretch of edited text, in terms of the intact file.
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
        let before = self.placed.partition_point(|(_, _, now)| now.start <= at);
        let (offset, edit) = match self.placed[..before].last() {
            None => (self.start + at, None),
            Some((index, was, now)) if at < now.end => (was.start, Some((*index, at - now.start))),
            Some((_, was, now)) => (was.end + at - now.end, None),
        };
        Origin { offset, edit }
    }
}
