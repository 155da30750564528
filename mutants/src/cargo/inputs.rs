//! Which files the compiler read for a unit, from the `.d` file that it wrote.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Unit, Workspace};
use crate::paths::{entries, file_name, size_and_time};

/// Whether `unit` comes from a folder that the user may edit, rather than from a download.
pub fn is_local(unit: &Unit) -> bool {
    unit.package_id.repr.starts_with("path+")
}

pub(super) struct Inputs {
    /// What the compiler wrote. Cargo may report a link to it instead.
    pub output: PathBuf,
    pub sources: Vec<PathBuf>,
    variables: Vec<String>,
}

/// The variables that `env!` and `option_env!` read in `unit`, if they are known.
pub fn variables_read(workspace: &Workspace, unit: &Unit) -> Option<Vec<String>> {
    Some(Inputs::of(workspace, unit)?.variables)
}

impl Inputs {
    /// `None` if the target folder has an unknown layout.
    pub fn of(workspace: &Workspace, unit: &Unit) -> Option<Self> {
        let reported = unit.filenames.first()?.as_std_path();
        let (output, list) =
            with_dep_file(reported).or_else(|| original(workspace, unit, reported))?;
        let list = fs::read_to_string(list).ok()?;
        let sources = parse(&list).map(|path| workspace.root.join(path)).collect();
        let read = list
            .lines()
            .filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
        Some(Self {
            output,
            sources,
            variables: read.map(Into::into).collect(),
        })
    }
}

/// `output` and its `.d` file, if the compiler wrote both. The `.d` file next to a link
/// is written by cargo, and may be from another build.
fn with_dep_file(output: &Path) -> Option<(PathBuf, PathBuf)> {
    let stem = output.file_stem()?.to_str()?;
    let hashed = stem.rsplit_once('-').is_some_and(|(_, hash)| {
        hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    let stem = if output.extension().is_some() {
        stem.strip_prefix("lib")?
    } else {
        stem
    };
    let list = output.with_file_name(format!("{stem}.d"));
    ((hashed || output.parent()?.ends_with("deps")) && list.is_file())
        .then(|| (output.to_owned(), list))
}

/// The file that `link` is a hard link to, or a copy of.
fn original(workspace: &Workspace, unit: &Unit, link: &Path) -> Option<(PathBuf, PathBuf)> {
    let wanted = size_and_time(link)?;
    let folder = link.parent()?;
    let folder = folder
        .strip_prefix(&workspace.target_dir)
        .map_or(folder.to_owned(), |rest| workspace.build_dir.join(rest));
    let name = unit.target.name.replace('-', "_");
    let files = entries(&folder.join("deps")).chain(entries(&folder));
    let candidates = files.filter(|path| file_name(path).contains(&name));
    candidates
        .filter(|path| size_and_time(path) == Some(wanted))
        .find_map(|path| with_dep_file(&path))
}

/// Each source is named again on a line of its own, as a rule with nothing after the colon.
fn parse(list: &str) -> impl Iterator<Item = String> {
    let rules = list.lines().filter(|line| !line.starts_with("# "));
    rules
        .filter_map(|line| line.strip_suffix(':'))
        .map(|path| path.replace("\\ ", " "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn sources_may_hold_spaces() {
        let list = "/t/a.d: src/lib.rs src/a\\ b.rs\n\nsrc/lib.rs:\nsrc/a\\ b.rs:\n\n# env-dep:PATH=/bin:\n";
        assert_eq!(
            super::parse(list).collect::<Vec<_>>(),
            ["src/lib.rs", "src/a b.rs"]
        );
    }
}
