//! Keeps `docs/cookbook.md` the same as the code that it quotes.
//!
//! A comment `<!-- FILE -->` or `<!-- FILE#FUNCTION -->` says where the next fenced block comes from,
//! starting at this package's folder. `UPDATE_COOKBOOK=1 cargo test -p misfire-tests cookbook`
//! copies them all again.

use std::fs;
use std::path::Path;

fn read(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"))
}

fn quote(source: &str) -> String {
    match source.split_once('#') {
        Some((file, name)) => function(&read(file), name),
        // A snapshot, after its header.
        None => read(source).splitn(3, "---\n").last().unwrap().to_owned(),
    }
}

/// A function with its comments and attributes, as rustfmt lays it out.
fn function(file: &str, name: &str) -> String {
    let lines: Vec<&str> = file.lines().collect();
    let opens = |line: &&str| line.contains(&format!("fn {name}("));
    let at = lines.iter().position(opens);
    let at = at.unwrap_or_else(|| panic!("the cookbook quotes `fn {name}`, which is gone"));
    let indent = &lines[at][..lines[at].len() - lines[at].trim_start().len()];
    let is_before = |line: &&str| line.is_empty() || line.ends_with('{');
    let first = lines[..at]
        .iter()
        .rposition(is_before)
        .map_or(0, |line| line + 1);
    let closes = |line: &&str| line.strip_prefix(indent) == Some("}");
    let last = at + lines[at..].iter().position(closes).unwrap();
    let unindented = |line: &&str| format!("{}\n", line.strip_prefix(indent).unwrap_or(line));
    lines[first..=last].iter().map(unindented).collect()
}

/// The page, with every marked block copied from its source.
fn refreshed(page: &str) -> String {
    let (mut fresh, mut lines, mut source) = (String::new(), page.lines(), None);
    while let Some(line) = lines.next() {
        fresh += &format!("{line}\n");
        if let Some(comment) = line.strip_prefix("<!-- ") {
            source = comment.strip_suffix(" -->");
        } else if line.starts_with("```") {
            let block: String = lines
                .by_ref()
                .take_while(|line| *line != "```")
                .map(|line| format!("{line}\n"))
                .collect();
            assert!(
                source.is_some() || line == "```sh",
                "no source is named for:\n{block}"
            );
            fresh += &source.take().map_or(block, quote);
            fresh += "```\n";
        }
    }
    fresh
}

const PAGE: &str = "../docs/cookbook.md";

#[test]
fn quotes_the_code_as_it_is() {
    let page = read(PAGE);
    let fresh = refreshed(&page);
    if std::env::var_os("UPDATE_COOKBOOK").is_some() {
        return fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join(PAGE), fresh).unwrap();
    }
    let stale = page
        .lines()
        .zip(fresh.lines())
        .position(|(old, new)| old != new);
    assert!(
        page == fresh,
        "docs/cookbook.md is out of date from line {}; to update it:\n  \
         UPDATE_COOKBOOK=1 cargo test -p misfire-tests cookbook",
        stale.unwrap_or_default() + 1
    );
}

#[test]
fn a_changed_block_is_noticed() {
    let page = read(PAGE);
    let changed = page.replacen(r#"stage.last("drain");"#, r#"stage.last("drained");"#, 1);

    assert_ne!(changed, page);
    assert_ne!(refreshed(&changed), changed);
}

#[test]
fn has_a_row_for_every_guard_with_its_spec() {
    let page = read(PAGE);
    for (guard, spec) in crate::reports::guards() {
        let (_, spec) = spec.split_once("::").unwrap();
        let is_its_row = |row: &str| {
            row.starts_with(&format!("| `{guard}` |")) && row.ends_with(&format!("| `{spec}` |"))
        };
        assert!(
            page.lines().any(is_its_row),
            "no row pairs {guard} with {spec}"
        );
    }
}
