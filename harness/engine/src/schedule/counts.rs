//! Counts arrivals by name and key, and remembers which names the spec asked for.

use std::collections::BTreeMap;

use misfire_points::armed::{COUNTED, Kind};

use super::pattern::{Arrival, Pattern};

#[derive(Default)]
pub struct ArrivalCounts {
    points: BTreeMap<String, Counts>,
    faults: BTreeMap<String, Counts>,
}

#[derive(Default)]
struct Counts {
    arrivals: u64,
    by_key: BTreeMap<String, u64>,
    is_requested: bool,
    /// Arrivals before the spec named it. Their keys were never evaluated.
    before_request: u64,
}

impl ArrivalCounts {
    fn name(&mut self, kind: Kind, name: &str) -> &mut Counts {
        let names = match kind {
            Kind::Point => &mut self.points,
            Kind::Fault => &mut self.faults,
        };
        names.entry(name.to_owned()).or_default()
    }

    pub fn request(&mut self, kind: Kind, pattern: &Pattern) -> Result<(), String> {
        let name = self.name(kind, &pattern.name);
        if !name.is_requested {
            name.is_requested = true;
            name.before_request = name.arrivals;
        }
        if pattern.nth.is_some()
            && pattern.key.is_none()
            && name.before_request >= u64::from(COUNTED)
        {
            return Err(format!(
                "cannot tell which arrival is {pattern}: misfire counts only {COUNTED} arrivals \
                 at a point before the spec names it, so name it earlier"
            ));
        }
        Ok(())
    }

    pub fn count(&mut self, kind: Kind, name: &str, key: Option<&str>) -> Arrival {
        let counts = self.name(kind, name);
        counts.arrivals += 1;
        let nth = key.map_or(counts.arrivals, |key| {
            let count = counts.by_key.entry(key.to_owned()).or_default();
            *count += 1;
            *count
        });
        Arrival {
            name: name.to_owned(),
            key: key.map(str::to_owned),
            nth,
            nth_of_name: counts.arrivals,
            aliases: Vec::new(),
        }
    }

    /// Counts a system call under its own `name`, and for each of the named points that it `matches`.
    pub fn count_call(&mut self, name: &str, mut matches: Vec<String>) -> Arrival {
        matches.retain(|other| other != name);
        let count = |other: String| (self.count(Kind::Point, &other, None).nth, other);
        let aliases = matches.into_iter().map(count).collect();
        Arrival {
            aliases,
            ..self.count(Kind::Point, name, None)
        }
    }

    fn all(&self) -> impl Iterator<Item = (Kind, &str, &Counts)> {
        [(Kind::Point, &self.points), (Kind::Fault, &self.faults)]
            .into_iter()
            .flat_map(|(kind, names)| {
                names
                    .iter()
                    .map(move |(text, name)| (kind, text.as_str(), name))
            })
    }

    /// The names that were asked for and never reached.
    pub fn missed(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.all()
            .filter(|(.., name)| name.is_requested && name.arrivals == 0)
            .map(|(kind, text, _)| (kind, text))
    }

    pub fn reached(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.all()
            .filter(|(.., name)| name.arrivals > 0)
            .map(|(kind, text, _)| (kind, text))
    }
}
