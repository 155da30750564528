//! How a spec names arrivals at a point: `name`, `name[key]`, `name#N` or `name[key]#N`.
//!
//! A system point has no key here: all of its text but the `#N` is its name.

use std::fmt;

use misfire_process::intercept::SystemPoint;

/// Which arrivals a spec means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub name: String,
    pub key: Option<String>,
    pub nth: Option<u64>,
}

/// One arrival at a point. It is identified by names and counts, never by a pid or a task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub name: String,
    pub key: Option<String>,
    /// Counted among arrivals with this name and, if there is one, this key.
    pub nth: u64,
    /// Counted among all arrivals with this name.
    pub nth_of_name: u64,
    /// For a system call: the other named points that it matches, each after its count there.
    pub aliases: Vec<(u64, String)>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('@') {
            let point = text.trim().parse::<SystemPoint>();
            let point = point.map_err(|error| format!("{text:?} is not a valid point: {error}"))?;
            let (key, nth) = (None, point.nth());
            let name = point.with_nth(None).to_string();
            return Ok(Self { name, key, nth });
        }
        let wrong = |why: &str| {
            format!("{text:?} is not a valid point: {why}; write `name`, `name[key]` or `name#N`")
        };
        let (name, rest) = text.split_at(text.find(['[', '#']).unwrap_or(text.len()));
        let (key, rest) = match rest.strip_prefix('[').map(|rest| rest.rsplit_once(']')) {
            Some(Some((key, rest))) => (Some(key.to_owned()), rest),
            Some(None) => return Err(wrong("`[` is never closed")),
            None => (None, rest),
        };
        let nth = match rest.strip_prefix('#').map(str::parse) {
            None if rest.is_empty() => None,
            None => return Err(wrong("only `#N` may follow the key")),
            Some(Ok(0) | Err(_)) => return Err(wrong("`#` takes a number, counted from 1")),
            Some(Ok(nth)) => Some(nth),
        };
        match name.trim() {
            "" => Err(wrong("the name is missing")),
            name if name.contains(',') => Err(wrong("a name cannot contain a comma")),
            name => Ok(Self {
                name: name.to_owned(),
                key,
                nth,
            }),
        }
    }

    pub fn system(&self) -> Option<SystemPoint> {
        system_point(&self.name)
    }

    pub fn matches(&self, arrival: &Arrival) -> bool {
        if let Some((count, _)) = arrival.aliases.iter().find(|(_, name)| *name == self.name) {
            return self.nth.is_none_or(|nth| nth == *count);
        }
        let count = if self.key.is_some() {
            arrival.nth
        } else {
            arrival.nth_of_name
        };
        self.name == arrival.name
            && (self.key.is_none() || self.key == arrival.key)
            && self.nth.is_none_or(|nth| nth == count)
    }
}

impl Arrival {
    /// The pattern that matches this arrival and no other.
    pub fn exactly(&self) -> String {
        point_text(&self.name, self.key.as_deref(), Some(self.nth))
    }
}

/// Splits a list of points at the commas that are not inside a key.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut depth = 0_usize;
    let is_separator = |c| {
        depth = (depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
        c == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

fn system_point(name: &str) -> Option<SystemPoint> {
    name.starts_with('@').then(|| name.parse().ok())?
}

fn point_text(name: &str, key: Option<&str>, nth: Option<u64>) -> String {
    if let Some(point) = system_point(name) {
        return point.with_nth(nth).to_string();
    }
    match (key, nth) {
        (None, None) => name.to_owned(),
        (Some(key), None) => format!("{name}[{key}]"),
        (None, Some(nth)) => format!("{name}#{nth}"),
        (Some(key), Some(nth)) => format!("{name}[{key}]#{nth}"),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&point_text(&self.name, self.key.as_deref(), self.nth))
    }
}

impl fmt::Display for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nth = Some(self.nth).filter(|&nth| nth > 1);
        f.write_str(&point_text(&self.name, self.key.as_deref(), nth))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn third_arrival_but_first_with(key: &str) -> Arrival {
        Arrival {
            name: "read".into(),
            key: Some(key.into()),
            nth: 1,
            nth_of_name: 3,
            aliases: Vec::new(),
        }
    }

    #[test]
    fn a_count_follows_the_key_when_there_is_one() {
        let arrival = third_arrival_but_first_with("a");
        let matches = |text| Pattern::parse(text).unwrap().matches(&arrival);
        assert!(
            ["read", "read[a]", "read#3", "read[a]#1"]
                .into_iter()
                .all(matches)
        );
        assert!(
            !["write", "read[b]", "read#1", "read[a]#3"]
                .into_iter()
                .any(matches)
        );
    }

    #[test]
    fn any_key_can_be_named() {
        for key in ["", "a]#2", "[x]", "é, \"\n"] {
            let arrival = third_arrival_but_first_with(key);
            assert!(
                Pattern::parse(&arrival.exactly())
                    .unwrap()
                    .matches(&arrival),
                "{key:?}"
            );
        }
    }

    #[test]
    fn a_system_call_is_counted_for_each_point_that_it_matches() {
        let arrival = Arrival {
            name: "@read[child#2.stderr] in main".into(),
            key: None,
            nth: 1,
            nth_of_name: 1,
            aliases: vec![(3, "@read[child.stderr]".into())],
        };
        assert_eq!(arrival.exactly(), "@read[child#2.stderr]#1 in main");
        let matches = |text: &str| Pattern::parse(text).unwrap().matches(&arrival);
        assert!(matches(&arrival.exactly()) && matches("@read[child.stderr]#3"));
        assert!(!matches("@read[child.stderr]#1") && !matches("@read[child.stdout]"));
    }

    #[test]
    fn commas_in_a_key_do_not_split_a_list() {
        assert_eq!(
            split_list("a, @open[x,[y,z]] in main,b[,]"),
            ["a", "@open[x,[y,z]] in main", "b[,]"]
        );
    }

    #[test]
    fn a_malformed_point_is_refused() {
        for text in ["", "#1", "a#0", "a#", "a#x", "a[k", "a[k]x", "a,b"] {
            assert!(
                Pattern::parse(text).unwrap_err().contains("write `name`"),
                "{text:?}"
            );
        }
    }
}
