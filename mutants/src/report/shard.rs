//! `--shard K/N`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Counts from 1.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    /// Whether the guard at `position` belongs to this shard. Positions count from 0, in an order
    /// that is the same on every machine.
    pub fn owns(self, position: usize) -> bool {
        position % self.count as usize + 1 == self.index as usize
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(k, n)| Some((k.parse().ok()?, n.parse().ok()?)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            Some(_) => Err("shards count from 1, so K must be between 1 and N".into()),
            None => Err("expected K/N, such as 1/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
