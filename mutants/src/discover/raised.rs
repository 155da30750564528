//! Recognises a failure that new code raised under one of its knockouts. Even an empty test that
//! calls the code fails that way, so it does not show that the test checks anything.

use super::{FileId, MutantId, Plan};
use crate::lang::rust::changed_tests::test_item_at;
use crate::paths::has_extension;
use crate::report::{Failure, RunResult};

/// A file of the change, and a line in it.
type Frame = (FileId, usize);

impl Plan {
    /// `printed` is the output of the run, if the failure does not hold all of it.
    pub fn mark_if_raised(&self, id: MutantId, result: &mut RunResult, printed: &str) {
        if let (RunResult::Failed(_, failure), Some(_)) = (result, self.mutants[id].new_code) {
            let frames = self.frames(failure, printed).into_iter();
            let mut below_test = frames.take_while(|it| !self.files[it.0].is_test);
            failure.raised_by_new_code = below_test.any(|it| self.is_new_code(id, it));
        }
    }

    /// The frames of the failure's stack, innermost first.
    fn frames(&self, failure: &Failure, printed: &str) -> Vec<Frame> {
        let stack = match printed {
            _ if self.layout.is_cargo() => failure.place().unwrap_or_default(),
            "" => &failure.output,
            _ => printed,
        };
        let mut frames = Vec::new();
        for (id, file) in self.files.iter_enumerated() {
            // Go's log lines also start with a place.
            let start = match has_extension(&file.path, &["go"]) {
                true => stack.find("panic: ").unwrap_or(stack.len()),
                false => 0,
            };
            let file_name = file.name.rsplit('/').next().unwrap_or_default();
            for (at, _) in stack.match_indices(file_name).filter(|it| it.0 >= start) {
                let (before, after) = stack.split_at(at + file_name.len());
                let path = before.rsplit([' ', '\t', '\n', '"', '(', ':']).next();
                let path = path.unwrap_or_default().trim_start_matches(['/', '.']);
                let line = after.strip_prefix(':').or(after.strip_prefix("\", line "));
                let line = line.and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next());
                if let Some(Ok(line)) = line.map(str::parse).filter(|_| file.path.ends_with(path)) {
                    // Python prints the innermost frame last.
                    let is_python = has_extension(&file.path, &["py"]);
                    frames.push((if is_python { stack.len() - at } else { at }, (id, line)));
                }
            }
        }
        frames.sort();
        frames.into_iter().map(|it| it.1).collect()
    }

    fn is_new_code(&self, id: MutantId, (file, line): Frame) -> bool {
        let code_at = |text: &str| {
            let mut lines = text.split_inclusive('\n');
            let before: usize = lines
                .by_ref()
                .take(line.checked_sub(1)?)
                .map(str::len)
                .sum();
            let own = lines.next()?;
            Some(before + own.len() - own.trim_start().len())
        };
        let planned = &self.files[file];
        let at = match &planned.syntax {
            // A switch keeps the line numbers. A doc example is reported at its comment.
            Some(syntax) => code_at(&planned.text).filter(|&at| {
                !planned.text[at..].starts_with("//") && test_item_at(syntax, false, at).is_none()
            }),
            None => match self.edited_files(&self.mutants[id].reverts).get(&file) {
                Some(edited) => code_at(&edited.text).map(|at| edited.origin(at).offset),
                None => code_at(&planned.text),
            },
        };
        let mut ranges = self.new_code.iter().filter(|it| it.0 == file);
        at.is_some_and(|at| ranges.any(|it| it.1.contains(&at)))
    }
}
