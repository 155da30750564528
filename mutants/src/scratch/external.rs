//! What a project needs from outside its own folder.

use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

use crate::paths::normalize;

/// Settings that tools look for in every folder above a project.
const INHERITED: [&str; 7] = [
    ".cargo/config.toml",
    ".cargo/config",
    "rust-toolchain.toml",
    "rust-toolchain",
    ".python-version",
    ".tool-versions",
    ".nvmrc",
];

/// The settings above `root` that a copy kept under `home` would not find by itself.
pub(super) fn inherited(root: &Path, home: &Path) -> Vec<PathBuf> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.and_then(|dir| dir.canonicalize().ok());
    // Cargo joins the lists of all the files it finds, so none may be found twice.
    let is_global =
        |file: &Path| file.parent().and_then(|dir| dir.canonicalize().ok()) == cargo_home;
    root.ancestors()
        .skip(1)
        .filter(|folder| !home.starts_with(folder))
        .flat_map(|folder| INHERITED.map(|name| folder.join(name)))
        .filter(|file| file.is_file() && !is_global(file))
        .collect()
}

/// The files and folders that `file` depends on, if it is a manifest or cargo's settings.
pub(super) fn referenced_by(file: &Path) -> Vec<PathBuf> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name().and_then(|n| n.to_str()))
    else {
        return Vec::new();
    };
    let text = || fs::read_to_string(file).unwrap_or_default();
    let mut paths = Vec::new();
    let mut base = folder;
    match name {
        "Cargo.toml" => {
            let manifest = parse(&text());
            visit_strings(&manifest, "", &mut |key, value| {
                if let "path" | "members" | "workspace" | "build" | "readme" | "license-file" = key
                {
                    paths.push(PathBuf::from(value));
                }
            });
            paths.retain(|path| path.is_relative());
            paths.extend(workspace_above(folder, &manifest));
        }
        "config.toml" | "config" if folder.ends_with(".cargo") => {
            base = folder.parent().unwrap_or(folder);
            visit_strings(&parse(&text()), "", &mut |key, value| {
                let program = value.split(' ').next().filter(|word| word.contains('/'));
                match key {
                    "path" | "paths" | "directory" | "local-registry" | "value" => {
                        paths.push(value.into())
                    }
                    "linker" | "runner" | "rustc" | "rustc-wrapper" | "target" => {
                        paths.extend(program.map(PathBuf::from))
                    }
                    _ => {}
                }
            });
            paths.retain(|path| path.is_relative());
        }
        "package.json" | "go.mod" | "go.work" | "pyproject.toml" => {
            let text = text();
            let words = text.split(|c: char| c.is_whitespace() || "\"':".contains(c));
            let outside = words.filter(|word| word.starts_with("../"));
            paths.extend(outside.map(PathBuf::from));
        }
        _ => {}
    }
    let found = paths.iter().map(|path| normalize(&base.join(path)));
    // A source file may declare modules beside it.
    let whole = |path: PathBuf| match path.extension() {
        Some(extension) if extension == "rs" => vec![path.with_file_name(""), path],
        _ => vec![path],
    };
    let is_manifest = name == "Cargo.toml";
    found
        .flat_map(whole)
        .filter(|path| path.exists())
        .filter(|path| !base.starts_with(path) || is_manifest && path.join("Cargo.toml").exists())
        .collect()
}

/// The workspace above a package, which gives it a lock file, profiles and inherited keys.
fn workspace_above(package: &Path, manifest: &Value) -> Option<PathBuf> {
    if manifest.get("workspace").is_some() {
        return None;
    }
    let (root, workspace) = package.ancestors().skip(1).find_map(|folder| {
        let manifest = parse(&fs::read_to_string(folder.join("Cargo.toml")).ok()?);
        Some((folder, manifest.get("workspace")?.clone()))
    })?;
    let mut excluded = false;
    visit_strings(&workspace, "", &mut |key, value| {
        excluded |= key == "exclude" && package.starts_with(root.join(value));
    });
    (!excluded).then(|| root.into())
}

/// Cargo reports a broken manifest better than we could.
fn parse(text: &str) -> Value {
    let text = text.trim_start_matches('\u{feff}');
    Value::Table(text.parse::<Table>().unwrap_or_default())
}

/// Visits every string, with the key of that string or of its list.
fn visit_strings(value: &Value, key: &str, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => items
            .iter()
            .for_each(|item| visit_strings(item, key, visit)),
        Value::Table(table) => table
            .iter()
            .filter(|(key, _)| *key != "metadata")
            .for_each(|(key, item)| visit_strings(item, key, visit)),
        _ => {}
    }
}
