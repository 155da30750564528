//! The points, faults and guards compiled into a program, and what to say when a name is not one.

use std::io;
use std::path::Path;

use misfire_fixtures::text::nearest;

/// One mark in an armed program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// `guard`, `point` or `fault`.
    pub kind: String,
    /// The mark's name.
    pub name: String,
    /// The source file, as the compiler was given it.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

/// The marks in a program's file. One that is not armed has none.
pub fn sites(program: &Path) -> io::Result<Vec<Site>> {
    const MARKER: &[u8] = b"misfire-site:";
    const MAX_LENGTH: usize = 8192;
    let bytes = std::fs::read(program)?;
    let (mut rest, mut sites) = (bytes.as_slice(), Vec::new());
    while let Some(at) = misfire_process::internal::find(rest, MARKER) {
        rest = &rest[at + MARKER.len()..];
        sites.extend(
            rest[..rest.len().min(MAX_LENGTH)]
                .split(|&byte| byte == 0)
                .next()
                .and_then(parse),
        );
    }
    sites.sort();
    sites.dedup();
    Ok(sites)
}

fn parse(marker: &[u8]) -> Option<Site> {
    let (kind, rest) = str::from_utf8(marker).ok()?.split_once('\t')?;
    let (name, rest) = rest.split_once('\t')?;
    let (file, line) = rest.rsplit_once('\t')?;
    let site = Site {
        kind: kind.into(),
        name: name.into(),
        file: file.into(),
        line: line.parse().ok()?,
    };
    ["guard", "point", "fault"].contains(&kind).then_some(site)
}

/// The marks in the running program. They only improve messages, so a failure gives none.
pub fn own_sites() -> Vec<Site> {
    std::env::current_exe()
        .and_then(|program| sites(&program))
        .unwrap_or_default()
}

/// Says that a mark was never reached, with the most likely reason.
///
/// `elsewhere` holds the names of this kind that were reached, perhaps in other programs.
pub fn never_reached(kind: &str, name: &str, sites: &[Site], elsewhere: &[&str]) -> String {
    let of_kind = sites.iter().filter(|site| site.kind == kind);
    let known = || {
        of_kind
            .clone()
            .map(|site| site.name.as_str())
            .chain(elsewhere.iter().copied())
    };
    let other_kind = sites.iter().find(|site| site.name == name);
    let hint = match (
        // The workspace's own sites have relative paths, and hide a dependency's.
        (of_kind.clone().filter(|site| site.name == name))
            .min_by_key(|it| it.file.starts_with('/')),
        other_kind,
        nearest(name, known()),
    ) {
        (Some(site), ..) => format!("it is at {}:{}", site.file, site.line),
        (None, Some(site), _) => format!(
            "that name is a {}!, at {}:{}",
            site.kind, site.file, site.line
        ),
        (None, None, Some(near)) => format!("did you mean {near:?}?"),
        (None, None, None) => {
            match known().min_by_key(|known| (strsim::osa_distance(name, known), *known)) {
                Some(far) => {
                    format!("this test binary has no such {kind}!, and the nearest is {far:?}")
                }
                None => format!("this test binary contains no {kind}!"),
            }
        }
    };
    format!("the {kind} {name:?} was never reached; {hint}")
}
