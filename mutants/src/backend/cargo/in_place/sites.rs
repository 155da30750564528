//! Finds the guards that are compiled into an executable, by the marker that each armed site holds.

use std::collections::BTreeSet;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

const MARKER: &[u8] = b"misfire-site:guard\t";
/// More than any marker's length.
const OVERLAP: usize = 8 * 1024;
const CHUNK: u64 = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CompiledSite {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// Reads in chunks, since a test binary can be very large.
pub fn scan(mut executable: impl Read) -> io::Result<BTreeSet<CompiledSite>> {
    let finder = memchr::memmem::Finder::new(MARKER);
    let (mut sites, mut window) = (BTreeSet::new(), Vec::new());
    while executable.by_ref().take(CHUNK).read_to_end(&mut window)? > 0 {
        for at in finder.find_iter(&window) {
            sites.extend(parse(&window[at + MARKER.len()..]));
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(sites)
}

fn parse(rest: &[u8]) -> Option<CompiledSite> {
    let text = std::str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()?;
    let (name, place) = text.split_once('\t')?;
    let (file, line) = place.rsplit_once('\t')?;
    Some(CompiledSite {
        name: name.into(),
        file: file.into(),
        line: line.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_found_at_every_chunk_boundary() {
        let marker = [MARKER, b"a:b\tsrc/x y.rs\t41\0"].concat();
        for before in CHUNK as usize - marker.len()..=CHUNK as usize {
            let bytes = [&vec![1; before][..], &marker, MARKER, b"not a site\0"].concat();
            let site = CompiledSite {
                name: "a:b".into(),
                file: "src/x y.rs".into(),
                line: 41,
            };
            assert_eq!(scan(&bytes[..]).unwrap(), BTreeSet::from([site]));
        }
    }
}
