//! The pieces of a change to `Cargo.toml`.

use std::collections::BTreeSet;

use toml_edit::{DocumentMut, Item, TomlError};

use crate::lang::edit::TextEdit;
use crate::lang::hunks::{Hunk, hunks};
use crate::lang::{Piece, Role};

/// A changed dependency, feature, profile or patch is a fix. An added dependency stays, and a
/// deleted one is restored when needed. Dev-dependencies and package metadata give no piece.
pub fn pieces(old: &str, new: &str) -> Result<Vec<Piece>, TomlError> {
    let (before, after): (DocumentMut, DocumentMut) = (old.parse()?, new.parse()?);
    let keys = BTreeSet::from_iter([settings(&before), settings(&after)].concat());
    let mut pieces = Vec::new();
    for key in keys {
        let (old_item, new_item) = (get(&before, &key), get(&after, &key));
        let is_implicit = matches!(&*key[0], "patch" | "profile") || key == ["features", "default"];
        let role = match (old_item, new_item) {
            _ if old_item.map(value) == new_item.map(value) => continue,
            _ if is_implicit => Role::Fix,
            (Some(old), Some(new)) if only_gained_features(old, new) => Role::Added,
            (Some(_), Some(_)) => Role::Fix,
            (None, _) => Role::Added,
            (_, None) => Role::Deleted,
        };
        let mut reverted = after.clone();
        set(&mut reverted, &key, old_item);
        let name = key[key.len() - 1].replace('-', "_");
        let edits = line_edits(new, &reverted.to_string());
        pieces.push(Piece::new(role, edits, [name]));
    }
    pieces.retain(|piece| !piece.edits.is_empty());
    Ok(pieces)
}

/// The keys of everything that may be part of a fix.
fn settings(manifest: &DocumentMut) -> Vec<Vec<String>> {
    let patterns = "dependencies.* build-dependencies.* features.* workspace.dependencies.* \
                    target.*.dependencies.* target.*.build-dependencies.* patch.*.* profile.dev.* profile.release.*";
    let children = |key: &[String], pattern: &str| {
        let table = get(manifest, key).and_then(Item::as_table_like);
        let names = table.into_iter().flat_map(|it| it.iter()).map(|it| it.0);
        let names = names.filter(|name| pattern == "*" || *name == pattern);
        Vec::from_iter(names.map(|name| [key, &[name.into()]].concat()))
    };
    let expand = |pattern: &str| {
        pattern.split('.').fold(vec![Vec::new()], |keys, step| {
            keys.iter().flat_map(|key| children(key, step)).collect()
        })
    };
    patterns.split(' ').flat_map(expand).collect()
}

fn get<'a>(manifest: &'a DocumentMut, key: &[String]) -> Option<&'a Item> {
    key.iter()
        .try_fold(manifest.as_item(), |item, step| item.get(step))
}

fn set(manifest: &mut DocumentMut, key: &[String], value: Option<&Item>) {
    let Some((name, tables)) = key.split_last() else {
        return;
    };
    let mut item = manifest.as_item_mut();
    for step in tables {
        let mut table = toml_edit::Table::new();
        table.set_implicit(true);
        let Some(parent) = item.as_table_like_mut() else {
            return;
        };
        item = parent.entry(step).or_insert(Item::Table(table));
    }
    let value = value.cloned().map(Item::into_value);
    match (item.as_table_like_mut(), value) {
        (Some(table), Some(Ok(value))) => drop(table.insert(name, Item::Value(value))),
        (Some(table), None) => drop(table.remove(name)),
        _ => {}
    }
}

/// The value of a setting, however it is written. The version of a path dependency is ignored.
fn value(item: &Item) -> Option<toml::Value> {
    let mut value = item.clone().into_value().ok()?;
    value.decor_mut().clear();
    let mut document: toml::Table = format!("value = {value}").parse().ok()?;
    let mut value = document.remove("value")?;
    if let Some(table) = value.as_table_mut() {
        if table.contains_key("path") {
            table.remove("version");
        } else if table.len() == 1 && table.contains_key("version") {
            return table.remove("version");
        }
    }
    Some(value)
}

/// Features only add to a dependency, and a new test may need them, so they stay.
fn only_gained_features(old_item: &Item, new_item: &Item) -> bool {
    let split = |item| match value(item)? {
        toml::Value::Array(features) => Some((toml::Table::new(), features)),
        toml::Value::Table(mut table) => {
            let features = table
                .remove("features")
                .and_then(|list| list.as_array().cloned());
            Some((table, features.unwrap_or_default()))
        }
        version => Some((
            toml::Table::from_iter([("version".to_owned(), version)]),
            Vec::new(),
        )),
    };
    let both = split(old_item).zip(split(new_item));
    both.is_some_and(|(old, new)| old.0 == new.0 && old.1.iter().all(|it| new.1.contains(it)))
}

/// The edits from `text` to `wanted`, by whole lines. Line endings are ignored.
fn line_edits(text: &str, wanted: &str) -> Vec<TextEdit> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (have, want) = (Vec::from_iter(text.lines()), Vec::from_iter(wanted.lines()));
    let offset = |line: usize| lines[..line].iter().map(|line| line.len()).sum::<usize>();
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let edit = |Hunk { old, new }| {
        let range = offset(old.start)..offset(old.end);
        let lacks_newline = range.start == text.len() && !text.ends_with('\n');
        let lines = want[new].iter().flat_map(|line| [line, newline]);
        let lines = lacks_newline.then_some(newline).into_iter().chain(lines);
        TextEdit::new(range, String::from_iter(lines))
    };
    hunks(&have, &want).into_iter().map(edit).collect()
}
