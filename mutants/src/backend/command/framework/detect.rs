//! Chooses the test command of a project that has no `Cargo.toml`.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use itertools::Itertools;

use super::invocation::Invocation;
use super::package_json;
use crate::error::{Error, Result};
use crate::exec::TestCommand;
use crate::paths::{entries, file_name};

/// `None` if nothing in `dir` looks like a project with tests.
pub fn detect_command(dir: &Path) -> Result<Option<Vec<OsString>>> {
    let go = dir.join("go.mod").exists().then(|| "go test ./...".into());
    let found = [go, javascript(dir), python(dir)].into_iter().flatten();
    match found.at_most_one() {
        Ok(command) => Ok(command.map(|it| it.split(' ').map(Into::into).collect())),
        Err(all) => {
            let choices = all.map(|it| format!("`-- {it}`")).join(" or ");
            let error = Error::usage("this project has tests in more than one language");
            Err(error.help(format!("choose one: add {choices}")))
        }
    }
}

fn javascript(dir: &Path) -> Option<String> {
    let package = package_json(dir).filter(|(folder, _)| *folder == dir);
    let package = package.map(|(_, package)| package).unwrap_or_default();
    let script = package["scripts"]["test"].as_str();
    if script.is_some_and(|script| !script.contains("no test specified")) {
        // Only Yarn can run a script of a project that has no `node_modules`.
        if dir.join(".pnp.cjs").exists() {
            return Some("yarn test".into());
        }
        let is_known = |name: &&String| {
            Invocation::find(&TestCommand::new("npm", ["run", name], dir)).is_some()
        };
        // `test` may run every `test:*` script, of which the others are linters.
        let names = package["scripts"].as_object()?.keys();
        let known = names.filter(|it| it.starts_with("test:")).filter(is_known);
        return Some(match known.exactly_one() {
            Ok(name) if script?.contains("test:") && !is_known(&&"test".into()) => {
                format!("npm run {name}")
            }
            _ => "npm test".into(),
        });
    }
    let lists = ["devDependencies", "dependencies"];
    let is_used = |name: &&str| lists.iter().any(|list| package[list][name].is_string());
    let runner = ["vitest", "jest", "mocha"].into_iter().find(is_used);
    let has_tests = || has_file(dir, |name| name.contains(".test.") && name.ends_with("js"));
    let runner = runner.map(|name| format!("npx --no {name}"));
    runner.or_else(|| has_tests().then(|| "node --test".into()))
}

fn python(dir: &Path) -> Option<String> {
    let is_test = |name: &str| {
        name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"))
    };
    let configures_pytest = ["pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini"]
        .iter()
        .any(|name| fs::read_to_string(dir.join(name)).is_ok_and(|it| it.contains("pytest")));
    if !configures_pytest && !has_file(dir, is_test) {
        return None;
    }
    let has = |path: &str| dir.join(path).exists();
    let venv = [".venv", "venv"].map(|name| format!("{name}/bin/"));
    let venv = venv.into_iter().find(|bin| has(&format!("{bin}python")));
    let has_pytest = match &venv {
        Some(bin) => has(&format!("{bin}pytest")),
        None => env::split_paths(&env::var_os("PATH")?).any(|it| it.join("pytest").is_file()),
    };
    let python = match venv {
        Some(bin) => bin + "python",
        None if has("uv.lock") => "uv run python".into(),
        None => "python3".into(),
    };
    // unittest searches only packages.
    let is_plain_folder = |name: &&str| has(name) && !has(&format!("{name}/__init__.py"));
    Some(match TEST_FOLDERS.into_iter().find(is_plain_folder) {
        _ if has_pytest || configures_pytest => format!("{python} -m pytest"),
        Some(folder) => format!("{python} -m unittest discover -s {folder}"),
        None => format!("{python} -m unittest"),
    })
}

const TEST_FOLDERS: [&str; 2] = ["tests", "test"];

/// Looks in `dir` and in its folder of tests.
fn has_file(dir: &Path, matches: impl Fn(&str) -> bool) -> bool {
    let folders = TEST_FOLDERS.iter().map(|name| dir.join(name));
    let mut files = folders.chain([dir.into()]).flat_map(|it| entries(&it));
    files.any(|file| matches(&file_name(&file)))
}
