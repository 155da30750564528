//! Which words the files of a change hold, before and after it.

use std::collections::{HashMap, HashSet};

use crate::lang::words_in;

#[derive(Default)]
pub struct Mentions {
    /// How often each word occurs in the old and in the new version of the fix.
    fix: [HashMap<String, usize>; 2],
    /// The words of the old and the new version of the tests.
    tests: [HashSet<String>; 2],
    /// The Go types and fields that only one version declares.
    pub one_sided: HashSet<String>,
}

impl Mentions {
    pub fn add(&mut self, is_fix: bool, texts: [&str; 2]) {
        for (side, text) in texts.into_iter().enumerate() {
            for word in words_in(text) {
                match is_fix {
                    true => *self.fix[side].entry(word.into()).or_default() += 1,
                    false => _ = self.tests[side].insert(word.into()),
                }
            }
        }
    }

    /// Whether the new or the old version names `name` outside `own`, the text that defines it.
    pub fn is_used(&self, is_new: bool, name: &str, own: &str) -> bool {
        let side = usize::from(is_new);
        self.is_in_fix(side, name, own) || self.tests[side].contains(word_of(name))
    }

    pub fn is_used_by_fix(&self, name: &str, own: &str) -> bool {
        self.is_in_fix(1, name, own)
    }

    pub fn is_used_by_tests(&self, name: &str) -> bool {
        self.tests[1].contains(word_of(name))
    }

    pub fn is_one_sided(&self, name: &str) -> bool {
        self.one_sided.contains(name)
    }

    fn is_in_fix(&self, side: usize, name: &str, own: &str) -> bool {
        let word = word_of(name);
        let all = self.fix[side].get(word).copied().unwrap_or(0);
        all > words_in(own).filter(|it| *it == word).count()
    }
}

/// A name such as `#size` or `read-file` is looked up by its last word.
pub fn word_of(name: &str) -> &str {
    words_in(name).last().unwrap_or(name)
}
