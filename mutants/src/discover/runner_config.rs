//! A test runner's own configuration belongs to the tests, also where it shares a file with more.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use similar::{DiffTag, TextDiff};

use super::file_names;
use crate::git::Change;
use crate::paths::{entries, file_name, normalize};

const PACKAGE_KEYS: [&str; 6] = ["jest", "mocha", "vitest", "c8", "nyc", "devDependencies"];
const SECTIONS: [&str; 6] = [
    "[tool.pytest",
    "[tool:pytest",
    "[tool.coverage",
    "[coverage:",
    "[tool.tox",
    "[dependency-groups",
];
/// Their values are files that run before the tests.
const SETUP_KEYS: [&str; 4] = ["setupFiles", "globalSetup", "globalTeardown", "require"];

/// Takes the runner's settings out of the change, so that no revert undoes them.
pub fn keep_runner_settings(change: &mut Change) {
    for file in &mut change.files {
        if let (Some(old), Some(new)) = (&mut file.old, &file.new)
            && let (Ok(old_text), Ok(text)) =
                (str::from_utf8(&old.bytes), str::from_utf8(&new.bytes))
            && let Some(kept) = with_new_settings(&file_name(&new.path), old_text, text)
        {
            old.bytes = kept.into();
        }
    }
    change.files.retain(|file| file.old != file.new);
}

fn with_new_settings(name: &str, old: &str, new: &str) -> Option<String> {
    let [old_lines, new_lines] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let (in_old, in_new) = (settings(name, &old_lines)?, settings(name, &new_lines)?);
    // A new last member adds a comma to the line before it.
    let [old_keys, new_keys] = [&old_lines, &new_lines]
        .map(|lines| Vec::from_iter(lines.iter().map(|it| it.trim_end().trim_end_matches(','))));
    let mut kept = String::new();
    for op in TextDiff::from_slices(&old_keys, &new_keys).ops() {
        let (tag, old_range, new_range) = op.as_tag_tuple();
        let is_equal = tag == DiffTag::Equal;
        let old = old_range.filter(|&at| !is_equal && !in_old[at]);
        let new = new_range.filter(|&at| is_equal || in_new[at]);
        kept.extend(
            old.map(|at| old_lines[at])
                .chain(new.map(|at| new_lines[at])),
        );
    }
    let is_valid = match name {
        "package.json" => kept.parse::<serde_json::Value>().is_ok(),
        "pyproject.toml" => kept.parse::<toml::Table>().is_ok(),
        _ => true,
    };
    let has_settings = in_old.contains(&true) || in_new.contains(&true);
    (is_valid && has_settings).then_some(kept)
}

/// For each line, whether it configures the tests. `None` if no line of such a file does.
fn settings(name: &str, lines: &[&str]) -> Option<Vec<bool>> {
    let keys: &[&str] = match name {
        "package.json" => &PACKAGE_KEYS,
        _ if name.starts_with("vite.config.") => &["test"],
        "pyproject.toml" | "setup.cfg" => {
            let mut is_inside = false;
            return Some(Vec::from_iter(lines.iter().map(|line| {
                if line.starts_with('[') {
                    is_inside = SECTIONS.iter().any(|it| line.starts_with(it));
                }
                is_inside
            })));
        }
        _ => return None,
    };
    // The indentation of the key whose value is open.
    let mut open = None;
    Some(Vec::from_iter(lines.iter().map(|line| {
        let (code, indent) = (line.trim(), line.len() - line.trim_start().len());
        if let Some(depth) = open {
            open = open.filter(|_| code.is_empty() || indent > depth);
            return true;
        }
        let (key, value) = code.split_once(':').unwrap_or_default();
        let is_key = keys.contains(&key.trim_matches('"')) && value.trim().starts_with('{');
        open = Some(indent).filter(|_| is_key && code.ends_with('{'));
        is_key
    })))
}

/// The files that the configuration in `dir` runs before the tests, without their extensions.
pub fn setup_files(dir: &Path) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for config in entries(dir) {
        let name = file_name(&config);
        let is_shared = name == "package.json" || name.starts_with("vite.config.");
        if !is_shared && !file_names::is_runner_config(&name) {
            continue;
        }
        let text = std::fs::read_to_string(&config).unwrap_or_default();
        let lines = Vec::from_iter(text.split_inclusive('\n'));
        let is_setting = settings(&name, &lines).unwrap_or(vec![true; lines.len()]);
        let lines = lines.iter().zip(is_setting).filter(|it| it.1);
        let text = String::from_iter(lines.map(|it| *it.0));
        for (at, _) in SETUP_KEYS.iter().flat_map(|key| text.match_indices(key)) {
            let rest = text[at..].trim_start_matches(|c: char| c.is_alphabetic() || c == '"');
            let Some(value) = rest.strip_prefix(':').map(str::trim_start) else {
                continue;
            };
            let end = if value.starts_with('[') { ']' } else { '\n' };
            let quoted = value
                .split(end)
                .take(1)
                .flat_map(|it| it.split(['"', '\'']));
            let paths = quoted
                .skip(1)
                .step_by(2)
                .map(|it| it.replace("<rootDir>", "."));
            files.extend(paths.map(|path| normalize(&dir.join(path)).with_extension("")));
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runners_part_of_a_file_stays() {
        let package = |main, jest| format!("{{\n  \"main\": \"{main}\",\n  \"a\": 1{jest}\n}}\n");
        let jest = ",\n  \"jest\": {\n    \"bail\": 1\n  }";
        let kept = with_new_settings("package.json", &package("a", ""), &package("b", jest));
        assert_eq!(kept, Some(package("a", jest)));

        let project = |n, mode| format!("[project]\nversion = {n}\n[tool.pytest]\nmode = {mode}\n");
        let kept = with_new_settings("pyproject.toml", &project(1, 1), &project(2, 2));
        assert_eq!(kept, Some(project(1, 2)));
    }

    #[test]
    fn a_setup_file_is_found_under_any_name() {
        let folder = tempfile::tempdir().unwrap();
        let config = "require('./a');\nmodule.exports = { setupFilesAfterEnv: [\n'<rootDir>/b.js'\n], c: './c' };";
        std::fs::write(folder.path().join("jest.config.js"), config).unwrap();
        assert_eq!(setup_files(folder.path()), [folder.path().join("b")].into());
    }
}
