//! What a plan needs to know of a workspace. Paths are the user's, not those of the copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Package};
use serde::{Deserialize, Serialize};

use crate::cargo::{self, Workspace};
use crate::lang::rust::modules::tidy;
use crate::scratch::Scratch;

#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub root: PathBuf,
    pub members: Vec<Member>,
    pub targets: Vec<Target>,
    pub may_hold_guards: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// Names it alone after `--package`, even if a dependency has the same name.
    pub id: String,
    pub folder: PathBuf,
    pub selected: bool,
    /// The tests of a selected package are built from it.
    pub is_built: bool,
    /// It exists for the tests of other members.
    pub serves_tests: bool,
    /// A procedural macro or a build script uses it, so the compiler runs its code.
    pub runs_at_build_time: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    pub member: usize,
    pub name: String,
    pub kind: Kind,
    pub root: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Library {
        doctests: bool,
    },
    Program,
    BuildScript,
    /// Also a benchmark or an example.
    Test,
}

impl Layout {
    pub fn of(workspace: &Workspace, scratch: &Scratch) -> Self {
        let packages = &workspace.packages;
        let users = |name: &str| -> Vec<_> {
            let dependencies = packages
                .iter()
                .filter(|user| user.name != name)
                .flat_map(|user| &user.dependencies);
            dependencies
                .filter(|it| it.name == name && it.path.is_some())
                .map(|it| it.kind)
                .collect()
        };
        let for_the_compiler = packages.iter().filter(|package| {
            package.targets.iter().any(|target| target.is_proc_macro())
                || users(&package.name).contains(&DependencyKind::Build)
        });
        let at_build_time =
            with_dependencies(packages, for_the_compiler.map(|it| it.name.as_str()));
        let for_tests = workspace.selected().flat_map(|package| {
            let dependencies = package.dependencies.iter().map(|it| it.name.as_str());
            dependencies.chain([package.name.as_str()])
        });
        let built = with_dependencies(packages, for_tests);

        let member = |package: &Package| {
            let users = users(&package.name);
            let is_private = package.publish.as_ref().is_some_and(Vec::is_empty);
            Member {
                name: package.name.to_string(),
                id: package.id.repr.clone(),
                folder: scratch.original(cargo::folder(package)),
                selected: workspace
                    .selected()
                    .any(|selected| selected.id == package.id),
                is_built: built.contains(package.name.as_str()),
                serves_tests: (is_private || package.name.contains("test"))
                    && !users.is_empty()
                    && users
                        .iter()
                        .all(|kind| *kind == DependencyKind::Development),
                runs_at_build_time: at_build_time.contains(package.name.as_str()),
            }
        };
        let targets = packages.iter().enumerate().flat_map(|(member, package)| {
            package.targets.iter().map(move |target| Target {
                member,
                name: target.name.clone(),
                kind: Kind::of(target),
                root: tidy(&scratch.original(target.src_path.as_ref())),
            })
        });
        Self {
            root: scratch.original(&workspace.root),
            members: packages.iter().map(member).collect(),
            targets: targets.collect(),
            may_hold_guards: workspace.may_use("misfire") || workspace.may_use("misfire-points"),
        }
    }

    /// The member whose folder most closely holds `file`.
    pub fn owner(&self, file: &Path) -> Option<&Member> {
        let holders = self
            .members
            .iter()
            .filter(|member| file.starts_with(&member.folder));
        holders.max_by_key(|member| member.folder.as_os_str().len())
    }

    /// `file` as a report names it.
    pub fn name(&self, file: &Path) -> String {
        let shared = self
            .root
            .iter()
            .zip(file)
            .take_while(|(a, b)| a == b)
            .count();
        let up = self.root.iter().skip(shared).map(|_| "..".into());
        let down = file.iter().skip(shared).map(|name| name.to_string_lossy());
        up.chain(down).collect::<Vec<_>>().join("/")
    }
}

impl Kind {
    fn of(target: &cargo_metadata::Target) -> Self {
        if target.is_test() || target.is_bench() || target.is_example() {
            Self::Test
        } else if target.is_custom_build() {
            Self::BuildScript
        } else if target.is_bin() {
            Self::Program
        } else {
            Self::Library {
                doctests: target.doctest,
            }
        }
    }
}

fn with_dependencies<'a>(
    packages: &'a [Package],
    names: impl Iterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    let (mut found, mut next) = (BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = next.pop() {
        if let Some(package) = packages.iter().find(|package| package.name == name)
            && found.insert(name)
        {
            let needed = package
                .dependencies
                .iter()
                .filter(|it| it.kind != DependencyKind::Development);
            next.extend(needed.map(|it| it.name.as_str()));
        }
    }
    found
}
