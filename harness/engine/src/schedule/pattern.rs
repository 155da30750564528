//! How a spec names arrivals at a point: `name`, `name[key]`, `name#N` or `name[key]#N`.

use std::fmt;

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
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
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
            name if name.starts_with('@') => Err(wrong(
                "a name cannot start with `@`, except for the step `@timer` in an order",
            )),
            name => Ok(Self {
                name: name.to_owned(),
                key,
                nth,
            }),
        }
    }

    pub fn matches(&self, arrival: &Arrival) -> bool {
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
        let mut text = self.to_string();
        if self.nth == 1 {
            text += "#1";
        }
        text
    }
}

fn write_point(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    key: Option<&str>,
    nth: Option<u64>,
) -> fmt::Result {
    f.write_str(name)?;
    key.map_or(Ok(()), |key| write!(f, "[{key}]"))?;
    nth.map_or(Ok(()), |nth| write!(f, "#{nth}"))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_point(f, &self.name, self.key.as_deref(), self.nth)
    }
}

impl fmt::Display for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_point(
            f,
            &self.name,
            self.key.as_deref(),
            Some(self.nth).filter(|&nth| nth > 1),
        )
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
    fn a_malformed_point_is_refused() {
        for text in ["", "#1", "a#0", "a#", "a#x", "a[k", "a[k]x", "a,b", "@a"] {
            assert!(
                Pattern::parse(text).unwrap_err().contains("write `name`"),
                "{text:?}"
            );
        }
    }
}
