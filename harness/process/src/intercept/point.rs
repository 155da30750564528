//! The names of system points: `@[after-]OPERATION[KEY][#N][ in ACTOR]`.

use std::fmt;
use std::str::FromStr;

use super::call::{Actor, Call, Key, StdStream};
use super::glob::Glob;
use super::operation::{KeyForm, Operation};
use crate::end::{signal_name, signal_number};
use crate::text::{nearest, printable};

/// No path is longer.
const MAX_LENGTH: usize = 4096;
const MAX_SIGNAL: i32 = 64;
const FORM: &str = "write `@[after-]OPERATION[KEY][#N][ in ACTOR]`";

/// Why a point or an error's name was refused. Its `Display` is `PROBLEM: HELP`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// What is wrong.
    pub problem: String,
    /// What to write instead.
    pub help: String,
}

impl ParseError {
    pub(super) fn new(problem: String, nearest: Option<&str>, otherwise: &str) -> Self {
        let help = nearest.map_or_else(
            || otherwise.to_owned(),
            |near| format!("did you mean `{}`?", printable(near)),
        );
        Self { problem, help }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.problem, self.help)
    }
}

impl std::error::Error for ParseError {}

fn refuse<T>(problem: impl AsRef<str>, nearest: Option<&str>, help: &str) -> Result<T, ParseError> {
    Err(ParseError::new(printable(problem.as_ref()), nearest, help))
}

/// A point that every program has, such as `@read[child.stderr]` or `@write[*.json]#2 in main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SystemPoint {
    operation: Operation,
    is_after: bool,
    key: Option<KeyPattern>,
    nth: Option<u64>,
    actor: Option<Actor>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum KeyPattern {
    Stream(Option<Actor>, StdStream),
    Path(Glob),
    Actor(Actor),
    Signal(i32),
    Port(u16),
}

impl SystemPoint {
    /// The point before each operation, with no key and no actor.
    pub fn all() -> Vec<Self> {
        let any = |operation| Self {
            operation,
            is_after: false,
            key: None,
            nth: None,
            actor: None,
        };
        Operation::ALL.map(any).into()
    }

    /// Its operation.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Whether it starts with `after-`.
    pub fn is_after(&self) -> bool {
        self.is_after
    }

    /// Its `#N`.
    pub fn nth(&self) -> Option<u64> {
        self.nth
    }

    /// The same point with another `#N`, or none.
    pub fn with_nth(self, nth: Option<u64>) -> Self {
        Self { nth, ..self }
    }

    /// The same point in every process but fixtures.
    pub fn without_actor(self) -> Self {
        let actor = None;
        Self { actor, ..self }
    }

    /// The point after the same call. There is none after `@exit`.
    pub fn after(self) -> Option<Self> {
        let is_after = true;
        (self.operation != Operation::Exit).then_some(Self { is_after, ..self })
    }

    /// The point before the same call.
    pub fn before(self) -> Self {
        let is_after = false;
        Self { is_after, ..self }
    }

    /// The same point, with `offset` of each numbered actor's name added to its number.
    pub fn renumbered(mut self, offset: impl Fn(&str) -> u64) -> Self {
        let in_key = match &mut self.key {
            Some(KeyPattern::Stream(Some(actor), _) | KeyPattern::Actor(actor)) => Some(actor),
            _ => None,
        };
        for actor in in_key.into_iter().chain(&mut self.actor) {
            actor.number = actor.number.map(|number| number + offset(&actor.name));
        }
        self
    }

    /// Whether it has a key.
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Whether [`Action::Fail`](super::Action::Fail) has an effect here.
    pub fn can_fail(&self) -> bool {
        !self.is_after && !matches!(self.operation, Operation::Exit | Operation::Thread)
    }

    /// Whether [`Action::Short`](super::Action::Short) has an effect here.
    pub fn can_be_short(&self) -> bool {
        !self.is_after && matches!(self.operation, Operation::Read | Operation::Write)
    }

    /// Whether the call is an arrival at this point. `#N` is ignored: the caller counts.
    pub fn matches(&self, call: &Call) -> bool {
        let has_key = |pattern: &KeyPattern| call.keys.iter().any(|key| pattern.matches(key));
        (self.operation, self.is_after) == (call.operation, call.is_after)
            && self.covers(&call.actor, call.is_fixture)
            && self.key.as_ref().is_none_or(has_key)
    }

    /// Whether this process's calls can match.
    pub fn covers(&self, actor: &Actor, is_fixture: bool) -> bool {
        (self.actor.as_ref()).map_or(!is_fixture, |pattern| names(pattern, actor))
    }

    /// Whether its key is the far end of some actor's stream.
    pub fn has_far_stream(&self) -> bool {
        matches!(self.key, Some(KeyPattern::Stream(Some(_), _)))
    }
}

fn names(pattern: &Actor, actor: &Actor) -> bool {
    let number = actor.number.unwrap_or(1);
    pattern.name == actor.name && pattern.number.is_none_or(|wanted| wanted == number)
}

impl KeyPattern {
    fn matches(&self, key: &Key) -> bool {
        match (self, key) {
            (Self::Stream(pattern, wanted), Key::Stream(actor, stream)) if wanted == stream => {
                match (pattern, actor) {
                    (Some(pattern), Some(actor)) => names(pattern, actor),
                    _ => pattern == actor,
                }
            }
            (Self::Path(glob), Key::Path { path, .. }) => glob.matches(path),
            (Self::Actor(pattern), Key::Actor(actor)) => names(pattern, actor),
            (Self::Signal(wanted), Key::Signal(signal)) => wanted == signal,
            (Self::Port(wanted), Key::Port(port)) => wanted == port,
            _ => false,
        }
    }

    fn parse(operation: Operation, key: &str) -> Result<Self, ParseError> {
        match operation.key_form() {
            KeyForm::None => {
                let help = format!("write `@{operation}`, or `@{operation} in ACTOR`");
                refuse(format!("`@{operation}` takes no key"), None, &help)
            }
            _ if key.is_empty() => refuse("the key is empty", None, "leave out the brackets"),
            KeyForm::Actor => parse_actor(key).map(Self::Actor),
            KeyForm::Signal => parse_signal(key).map(Self::Signal),
            KeyForm::PortOrPath if key.bytes().all(|byte| byte.is_ascii_digit()) => {
                let help = "ports go up to 65535";
                (key.parse().map(Self::Port))
                    .or_else(|_| refuse(format!("`{key}` is not a port"), None, help))
            }
            KeyForm::PortOrPath => match key.rsplit_once(':') {
                Some((_, port)) if port.parse::<u16>().is_ok() && !key.contains('/') => {
                    refuse(format!("`{key}` is not a port or a path"), Some(port), "")
                }
                _ => Self::path(key),
            },
            KeyForm::StreamOrPath => match StdStream::split(key) {
                // `*.stdout` names files.
                Some((Some("*"), _)) => Self::path(key),
                Some((actor, stream)) => {
                    Ok(Self::Stream(actor.map(parse_actor).transpose()?, stream))
                }
                None => check_stream_spelling(key).and_then(|()| Self::path(key)),
            },
            KeyForm::Path => Self::path(key),
        }
    }

    fn path(key: &str) -> Result<Self, ParseError> {
        (Glob::parse(key).map(Self::Path))
            .or_else(|help| refuse(format!("`{key}` is not a valid pattern"), None, help))
    }
}

/// Refuses `child.stder`, which is far more likely a misspelt stream than a file.
fn check_stream_spelling(key: &str) -> Result<(), ParseError> {
    let (actor, name) = key.split_at(key.rfind('.').map_or(0, |dot| dot + 1));
    match StdStream::resembling(key).map(StdStream::name) {
        Some(stream) if !key.contains(['/', '\\', '*', '?']) && name != "stdio" => {
            let help = format!("did you mean `{actor}{stream}`? For a file, write `**/{key}`");
            refuse(format!("`{key}` is not a stream"), None, &printable(&help))
        }
        _ => Ok(()),
    }
}

fn parse_signal(name: &str) -> Result<i32, ParseError> {
    let number = name.parse().ok().filter(|n| (0..=MAX_SIGNAL).contains(n));
    number
        .or_else(|| signal_number(name))
        .map(Ok)
        .unwrap_or_else(|| {
            let typed = name.to_ascii_uppercase();
            let near = nearest(
                typed.trim_start_matches("SIG"),
                (1..32).filter_map(signal_name),
            );
            refuse(
                format!("`{name}` is not a signal"),
                near,
                "use a name such as TERM",
            )
        })
}

fn parse_actor(text: &str) -> Result<Actor, ParseError> {
    let (name, number) = match text.split_once('#') {
        Some((name, number)) => (name, Some(parse_count(number)?)),
        None => (text, None),
    };
    let file_name = text.rsplit_once('/').map(|(_, name)| name);
    if name.is_empty() || name.ends_with(char::is_whitespace) || file_name.is_some() {
        let help = "an actor is `main`, `fork#N`, or a program's file name with an optional `#N`; \
                    a count of arrivals goes before `in`";
        let near = file_name.filter(|name| !name.is_empty());
        return refuse(format!("`{text}` is not an actor"), near, help);
    }
    let name = name.to_owned();
    Ok(Actor { name, number })
}

fn parse_count(digits: &str) -> Result<u64, ParseError> {
    match digits.parse() {
        Ok(count @ 1..) if !digits.starts_with('+') => Ok(count),
        _ => refuse(
            format!("`#{digits}` is not a count"),
            None,
            "count from `#1`",
        ),
    }
}

fn parse_operation(word: &str) -> Result<(Operation, bool), ParseError> {
    let (prefix, name) = word.split_at(word.rfind(['-', '_']).map_or(0, |dash| dash + 1));
    let names = Operation::ALL.map(Operation::name);
    match (prefix, names.iter().position(|&known| known == name)) {
        ("after-", _) if name == "exit" => refuse("nothing comes after `@exit`", Some("@wait"), ""),
        ("" | "after-", Some(index)) => Ok((Operation::ALL[index], !prefix.is_empty())),
        (_, index) => {
            let covering = Operation::covering(name).or(Operation::covering(word));
            let near = (index.map(|index| names[index]))
                .or(covering.map(Operation::name))
                .or_else(|| nearest(name, names));
            let after = if prefix.starts_with(['a', 'A']) {
                "after-"
            } else {
                ""
            };
            let near = near.map(|near| format!("@{after}{near}"));
            let help = format!("the operations are {}", names.join(", "));
            refuse(
                format!("`@{word}` is not a system point"),
                near.as_deref(),
                &help,
            )
        }
    }
}

/// Splits `KEY]REST` at the bracket that closes the key.
fn split_key(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '[' => depth += 1,
            ']' if depth == 0 => return Some((&text[..at], &text[at + 1..])),
            ']' => depth -= 1,
            _ => {}
        }
    }
    None
}

impl FromStr for SystemPoint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        if text.len() > MAX_LENGTH {
            let help = format!("the limit is {MAX_LENGTH} bytes");
            return refuse("the system point is too long", None, &help);
        }
        let Some(rest) = text.strip_prefix('@') else {
            return refuse(format!("`{text}` does not start with `@`"), None, FORM);
        };
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
        let (word, mut rest) = rest.split_at(end.unwrap_or(rest.len()));
        let (operation, is_after) = parse_operation(word)?;
        let mut key = None;
        if let Some(inner) = rest.strip_prefix('[') {
            let Some((inner, after)) = split_key(inner) else {
                return refuse(format!("a `[` in `{text}` is not closed"), None, FORM);
            };
            (key, rest) = (Some(KeyPattern::parse(operation, inner.trim())?), after);
        }
        let mut nth = None;
        if let Some(count) = rest.trim_start().strip_prefix('#') {
            let digits;
            (digits, rest) = count.split_at(count.find(char::is_whitespace).unwrap_or(count.len()));
            nth = Some(parse_count(digits)?);
        }
        let actor = match rest.trim_start().split_once(char::is_whitespace) {
            Some(("in", actor)) => Some(parse_actor(actor.trim_start())?),
            None if rest.is_empty() => None,
            _ => {
                return refuse(
                    format!("unexpected `{}` in `{text}`", rest.trim()),
                    None,
                    FORM,
                );
            }
        };
        Ok(Self {
            operation,
            is_after,
            key,
            nth,
            actor,
        })
    }
}

impl fmt::Display for SystemPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after = if self.is_after { "after-" } else { "" };
        write!(f, "@{after}{}", self.operation)?;
        match &self.key {
            None => {}
            Some(KeyPattern::Stream(None, stream)) => write!(f, "[{}]", stream.name())?,
            Some(KeyPattern::Stream(Some(actor), stream)) => {
                write!(f, "[{actor}.{}]", stream.name())?;
            }
            Some(KeyPattern::Path(glob)) => write!(f, "[{}]", glob.text)?,
            Some(KeyPattern::Actor(actor)) => write!(f, "[{actor}]")?,
            Some(KeyPattern::Signal(signal)) => match signal_name(*signal) {
                Some(name) => write!(f, "[{name}]")?,
                None => write!(f, "[{signal}]")?,
            },
            Some(KeyPattern::Port(port)) => write!(f, "[{port}]")?,
        }
        if let Some(nth) = self.nth {
            write!(f, "#{nth}")?;
        }
        (self.actor.as_ref()).map_or(Ok(()), |actor| write!(f, " in {actor}"))
    }
}
