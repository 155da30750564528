//! Patterns for paths.
//!
//! `*`, `?` and `[a-z]` match within one component, `**` matches any number of components, and `\`
//! escapes. A pattern that does not start with `/` matches the last components of a path.

use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Glob {
    pub text: String,
    components: Vec<Component>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Component {
    AnyNumber,
    Name(Vec<Token>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Token {
    Star,
    Class {
        ranges: Vec<(char, char)>,
        negated: bool,
    },
}

impl Glob {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut components =
            Vec::from_iter((!text.starts_with('/')).then_some(Component::AnyNumber));
        for name in text.split('/') {
            match name {
                "" | "." => {}
                ".." => return Err("paths are matched with `..` resolved, so leave it out"),
                "**" => components.push(Component::AnyNumber),
                name => components.push(Component::Name(tokens(name)?)),
            }
        }
        if text.split('/').all(|name| matches!(name, "" | ".")) && !text.starts_with('/') {
            return Err("name the file or folder");
        }
        let text = text.to_owned();
        Ok(Self { text, components })
    }

    /// `path` is absolute, and has no `.` or `..`.
    pub fn matches(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let names = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()));
        wildcard_match(
            &self.components,
            &names,
            |component, name| match component {
                Component::AnyNumber => None,
                Component::Name(tokens) => Some(name_matches(tokens, name)),
            },
        )
    }
}

fn tokens(name: &str) -> Result<Vec<Token>, &'static str> {
    let class = |ranges, negated| Token::Class { ranges, negated };
    let mut chars = name.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(c) = chars.next() {
        tokens.push(match c {
            '*' => Token::Star,
            '?' => class(Vec::new(), true),
            '{' => return Err("a pattern has no `{a,b}`; write `\\{` for the character"),
            '[' => {
                let negated = chars.next_if(|c| "!^".contains(*c)).is_some();
                let mut inner = Vec::new();
                loop {
                    match chars.next().ok_or("a `[` in it is not closed")? {
                        ']' if inner.is_empty() => return Err("a `[]` in it is empty"),
                        ']' => break,
                        c => inner.push(c),
                    }
                }
                class(ranges(&inner), negated)
            }
            '\\' => {
                let c = chars.next().ok_or("a `\\` in it escapes nothing")?;
                class(vec![(c, c)], false)
            }
            c => class(vec![(c, c)], false),
        });
    }
    Ok(tokens)
}

fn ranges(mut class: &[char]) -> Vec<(char, char)> {
    let mut ranges = Vec::new();
    while let [low, '-', high, rest @ ..] | [low @ high, rest @ ..] = class {
        ranges.push((*low, *high));
        class = rest;
    }
    ranges
}

fn name_matches(tokens: &[Token], name: &str) -> bool {
    wildcard_match(
        tokens,
        &Vec::from_iter(name.chars()),
        |token, c| match token {
            Token::Star => None,
            Token::Class { ranges, negated } => {
                Some(ranges.iter().any(|(low, high)| (low..=high).contains(&c)) != *negated)
            }
        },
    )
}

/// `matches` gives `None` for a part of the pattern that matches any number of items.
///
/// It goes back only to the latest such part, so no pattern takes more than quadratic time.
fn wildcard_match<P, T>(
    pattern: &[P],
    items: &[T],
    matches: impl Fn(&P, &T) -> Option<bool>,
) -> bool {
    let (mut part, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        match pattern.get(part).map(|part| matches(part, &items[item])) {
            Some(None) => {
                part += 1;
                retry = Some((part, item + 1));
            }
            Some(Some(true)) => (part, item) = (part + 1, item + 1),
            _ => {
                let Some(next) = retry else { return false };
                (part, item) = next;
                retry = Some((part, item + 1));
            }
        }
    }
    let is_wildcard = |part| {
        items
            .first()
            .is_some_and(|any| matches(part, any).is_none())
    };
    pattern[part..].iter().all(is_wildcard)
}

/// A pattern that matches a file's name, and its name on another run.
///
/// A part that looks random, or is the id of a process or thread, becomes `*`. A character that
/// means something in a point or a plan becomes `?`.
pub(super) fn stable_name(name: &str, is_in_temp: bool, is_id: &dyn Fn(u32) -> bool) -> String {
    /// `mkstemp` and its like add at least this many random characters.
    const RANDOM: usize = 6;
    let prefix = ["tmp.", ".tmp", "tmp"].into_iter().find(|prefix| {
        let rest = name.strip_prefix(prefix).unwrap_or_default();
        rest.split('.').next().unwrap_or_default().len() >= RANDOM
    });
    if let Some(prefix) = prefix {
        return format!("{prefix}*");
    }
    let varies = |word: &str, is_last: bool| {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let runs = || word.as_bytes().chunk_by(|a, b| class(a) == class(b));
        let is_varying_number = |run: &[u8]| {
            let number = str::from_utf8(run).ok().and_then(|run| run.parse().ok());
            run[0].is_ascii_digit() && (run.len() >= RANDOM || number.is_some_and(is_id))
        };
        let is_mixed = runs().count() > 3 && word.contains(|c: char| c.is_ascii_digit());
        runs().any(is_varying_number)
            || (word.len() >= RANDOM && (is_mixed || (is_in_temp && is_last)))
    };
    let mut pattern = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric());
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()).max(first.len_utf8()));
        if first.is_ascii_alphanumeric() && varies(word, after.is_empty()) {
            pattern.push('*');
        } else if first.is_alphanumeric() || "._-+=~%".contains(first) {
            pattern.push_str(word);
        } else {
            pattern.push('?');
        }
        rest = after;
    }
    pattern
}
