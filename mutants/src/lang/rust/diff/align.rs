//! Aligns two lists of statements, arms or fields.

use itertools::Itertools;

use crate::lang::hunks::{Hunk, hunks};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// One node was edited into the other.
    Edited(usize, usize),
    /// The old nodes were replaced by the new ones. Either side may be empty.
    Replaced(Hunk),
}

/// Below this share of common tokens, two nodes are unrelated.
const MIN_SIMILARITY: f64 = 0.5;

/// The time to find the best pairs grows with the product of both lengths. Above this limit, all
/// the nodes count as replaced.
const MAX_PAIRS: usize = 40_000;

/// The steps from `old` to `new`, given the tokens of each node. Equal nodes give no step.
pub fn align(
    old: &[Vec<&str>],
    new: &[Vec<&str>],
    may_pair: impl Fn(usize, usize) -> bool,
) -> Vec<Alignment> {
    let mut steps = Vec::new();
    for hunk in hunks(old, new) {
        let score = |i: usize, j: usize| match may_pair(i, j) {
            true => similarity(&old[i], &new[j]),
            false => 0.0,
        };
        let (mut i, mut j) = (hunk.old.start, hunk.new.start);
        let end = (hunk.old.end, hunk.new.end);
        for pair in best_pairs(hunk, score).into_iter().chain([end]) {
            if (i, j) != pair {
                let (old, new) = (i..pair.0, j..pair.1);
                steps.push(Alignment::Replaced(Hunk { old, new }));
            }
            if pair != end {
                steps.push(Alignment::Edited(pair.0, pair.1));
            }
            (i, j) = (pair.0 + 1, pair.1 + 1);
        }
    }
    steps
}

/// The pairs, in order on both sides, with the greatest total similarity.
fn best_pairs(hunk: Hunk, score: impl Fn(usize, usize) -> f64) -> Vec<(usize, usize)> {
    let (olds, news) = (hunk.old, hunk.new);
    if olds.len() * news.len() > MAX_PAIRS {
        return Vec::new();
    }
    let mut best = vec![vec![0.0_f64; news.len() + 1]; olds.len() + 1];
    for i in (0..olds.len()).rev() {
        for j in (0..news.len()).rev() {
            let score = score(olds.start + i, news.start + j);
            let paired = if score >= MIN_SIMILARITY {
                score + best[i + 1][j + 1]
            } else {
                0.0
            };
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
    while best[i][j] > 0.0 {
        if best[i][j] == best[i + 1][j] {
            i += 1;
        } else if best[i][j] == best[i][j + 1] {
            j += 1;
        } else {
            pairs.push((olds.start + i, news.start + j));
            (i, j) = (i + 1, j + 1);
        }
    }
    pairs
}

/// From 0 to 1. Brackets and dots are everywhere, so only words and literals count.
pub fn similarity(a: &[&str], b: &[&str]) -> f64 {
    fn sorted_words<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
        let is_word = |token: &&str| token.len() > 1 || token.starts_with(char::is_alphanumeric);
        tokens.iter().copied().filter(is_word).sorted().collect()
    }
    // `if ready {` is the same statement however much of its body was rewritten.
    let same_head = a.iter().position(|token| matches!(*token, "{" | "=" | ":"));
    let same_head = same_head.is_some_and(|end| end > 0 && b.get(..=end) == Some(&a[..=end]));
    let (a, b) = (sorted_words(a), sorted_words(b));
    let merged = a.iter().merge_join_by(&b, Ord::cmp);
    let common = merged.filter(|word| word.is_both()).count();
    let share = 2.0 * common as f64 / (a.len() + b.len()).max(1) as f64;
    if same_head {
        MIN_SIMILARITY + share / 2.0
    } else {
        share
    }
}
