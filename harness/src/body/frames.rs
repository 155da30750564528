//! The frames of a backtrace. The standard library gives them only as text.

use std::backtrace::Backtrace;
use std::path::Path;

/// The crates whose frames are left out where there are no file names to go by.
const LIBRARIES: [&str; 7] = ["alloc", "core", "misfire", "mio", "std", "test", "tokio"];
/// Where misfire's own code is, from this crate's folder.
const OWN_SOURCES: [&str; 4] = ["src", "engine/src", "points/src", "process/src"];
const MAX_SHOWN: usize = 12;

#[derive(PartialEq)]
struct Frame {
    function: String,
    /// `file:line:column`.
    place: Option<String>,
}

impl Frame {
    fn is_in(&self, source: &str) -> bool {
        // A file below the working directory is printed as `./…`.
        let place = self
            .place
            .as_ref()
            .and_then(|at| std::path::absolute(at).ok());
        place.is_some_and(|place| {
            place.starts_with(Path::new(env!("CARGO_MANIFEST_DIR")).join(source))
        })
    }

    fn is_users(&self) -> bool {
        let Some(place) = &self.place else {
            let path = self
                .function
                .trim_start_matches(['<', '&'])
                .split_once("::");
            let is_library = |name: &str| LIBRARIES.contains(&name) || name.starts_with("misfire_");
            return path.is_some_and(|(name, _)| !is_library(name) && !name.starts_with("__"));
        };
        let of_others = [
            "/rustc/",
            "/rustlib/src/",
            "/registry/src/",
            "/git/checkouts/",
        ];
        place.contains(".rs:")
            && !of_others.iter().any(|part| place.contains(part))
            && !OWN_SOURCES.iter().any(|source| self.is_in(source))
    }

    /// Whether this is where misfire calls the spec's function, or polls it.
    fn starts_the_spec(&self) -> bool {
        self.is_in("src/spec.rs") || self.function.starts_with("misfire::spec::")
    }
}

/// From the innermost frame outwards.
pub(super) struct Frames(Vec<Frame>);

impl Frames {
    /// This reads the program's debug information, which is slow.
    pub fn of(backtrace: &Backtrace) -> Self {
        let mut frames: Vec<Frame> = Vec::new();
        for line in backtrace.to_string().lines().map(str::trim) {
            match (line.strip_prefix("at "), frames.last_mut()) {
                (Some(place), Some(frame)) => frame.place = Some(place.to_owned()),
                _ => frames.push(Frame {
                    function: line.split_once(": ").map_or(line, |(_, name)| name).into(),
                    place: None,
                }),
            }
        }
        Self(frames)
    }

    /// A line for each of the user's frames.
    pub fn lines(&self) -> Vec<String> {
        let inside = self.0.iter().take_while(|frame| !frame.starts_the_spec());
        let line = |frame: &Frame| match &frame.place {
            Some(place) => format!("  {} at {}", frame.function, place.trim_start_matches("./")),
            None => format!("  {}", frame.function),
        };
        let users = inside.filter(|frame| frame.is_users());
        users.take(MAX_SHOWN).map(line).collect()
    }

    /// Whether the library function that caught `panic` is still waiting, as `thread::scope` does
    /// for its threads before it passes a panic on.
    pub fn is_holding(&self, panic: &Self) -> bool {
        let is_catch = |frame: &Frame| {
            let name = frame.function.split('<').next().unwrap_or_default();
            name == "catch_unwind" || name.ends_with("::catch_unwind")
        };
        let from_catch = panic.0.iter().skip_while(|frame| !is_catch(frame));
        let from_catch = Vec::from_iter(from_catch.skip_while(|frame| is_catch(frame)));
        let Some((catcher, callers)) = from_catch.split_first() else {
            return false;
        };
        let Some(at) = self.0.len().checked_sub(from_catch.len()) else {
            return false;
        };
        self.0[at].function == catcher.function
            && self.0[at + 1..].iter().eq(callers.iter().copied())
            && !self.0[..=at].iter().any(Frame::is_users)
    }
}
