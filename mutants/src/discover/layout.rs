//! The packages and targets of a project. Paths are the user's, not those of the scratch copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{Dependency, DependencyKind, Package};
use index_vec::IndexVec;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cargo::{self, Workspace};
use crate::paths::normalize;
use crate::scratch::Scratch;

index_vec::define_index_type! { pub struct MemberId = usize; }
index_vec::define_index_type! { pub struct TargetId = usize; }

#[derive(Default, Serialize, Deserialize)]
pub struct Layout {
    pub root: PathBuf,
    pub members: IndexVec<MemberId, WorkspaceMember>,
    pub targets: IndexVec<TargetId, Target>,
    /// A package depends on misfire, so its source may contain `guard!`.
    pub may_hold_guards: bool,
}

#[derive(Serialize, Deserialize)]
pub struct WorkspaceMember {
    pub name: String,
    /// An argument for `--package` that is unique, even if a dependency has the same name.
    pub id: String,
    pub folder: PathBuf,
    pub selected: bool,
    /// It is selected, or the tests of a selected package depend on it.
    pub is_built: bool,
    /// It exists only to help the tests of other members.
    pub is_test_helper: bool,
    /// A procedural macro or a build script uses it, so the compiler runs its code.
    pub runs_at_build_time: bool,
    pub features: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    pub member: MemberId,
    pub name: String,
    pub kind: TargetKind,
    pub root: PathBuf,
    /// A plain `cargo test` runs its tests.
    pub is_tested: bool,
    pub required_features: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TargetKind {
    Library {
        doctests: bool,
    },
    Program,
    BuildScript,
    /// Also a benchmark or an example.
    Test,
}

impl Layout {
    /// For `-- COMMAND`, where nothing is known about packages.
    pub fn without_cargo(root: &Path) -> Self {
        Self {
            root: root.into(),
            ..Self::default()
        }
    }

    pub fn is_cargo(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn of_cargo(workspace: &Workspace, scratch: &Scratch) -> Self {
        let packages = &workspace.packages;
        // How the other members depend on one member.
        let dependency_kinds = |name: &str| -> Vec<_> {
            let others = packages.iter().filter(|user| user.name != name);
            let dependencies = others.flat_map(|user| &user.dependencies);
            let on_it = dependencies.filter(|it| it.name == name && it.path.is_some());
            on_it.map(|it| it.kind).collect()
        };
        let build_tools = packages.iter().filter(|package| {
            package.targets.iter().any(|target| target.is_proc_macro())
                || dependency_kinds(&package.name).contains(&DependencyKind::Build)
        });
        let at_build_time = with_dependencies(packages, build_tools.map(|it| it.name.as_str()));
        let for_tests = workspace.selected().flat_map(|package| {
            let dependencies = package.dependencies.iter().map(|it| it.name.as_str());
            dependencies.chain([package.name.as_str()])
        });
        let built = with_dependencies(packages, for_tests);

        let member = |package: &Package| {
            let dependency_kinds = dependency_kinds(&package.name);
            let is_private = package.publish.as_ref().is_some_and(Vec::is_empty);
            WorkspaceMember {
                name: package.name.to_string(),
                id: package.id.repr.clone(),
                folder: scratch.original(cargo::folder(package)),
                selected: workspace.is_selected(package),
                is_built: built.contains(package.name.as_str()),
                is_test_helper: (is_private || package.name.contains("test"))
                    && dependency_kinds.iter().all_equal_value()
                        == Ok(&DependencyKind::Development),
                features: package.features.keys().cloned().collect(),
                runs_at_build_time: at_build_time.contains(package.name.as_str()),
            }
        };
        let targets = packages.iter().enumerate().flat_map(|(member, package)| {
            package.targets.iter().map(move |target| Target {
                member: MemberId::new(member),
                name: target.name.clone(),
                kind: TargetKind::of(target),
                is_tested: target.test,
                required_features: target.required_features.clone(),
                root: normalize(&scratch.original(target.src_path.as_ref())),
            })
        });
        Self {
            root: scratch.original(&workspace.root),
            members: packages.iter().map(member).collect(),
            targets: targets.collect(),
            may_hold_guards: workspace.may_hold_guards(),
        }
    }

    /// The member with the innermost folder that contains `file`.
    pub fn owner(&self, file: &Path) -> Option<&WorkspaceMember> {
        let members = self.members.iter();
        let containing = members.filter(|member| file.starts_with(&member.folder));
        containing.max_by_key(|member| member.folder.as_os_str().len())
    }

    /// `file` relative to the root, as the report shows it.
    pub fn name(&self, file: &Path) -> String {
        let relative = pathdiff::diff_paths(file, &self.root);
        relative.as_deref().unwrap_or(file).to_string_lossy().into()
    }
}

impl TargetKind {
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

/// These members, and all the members that they need to compile.
fn with_dependencies<'a>(
    packages: &'a [Package],
    names: impl Iterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    let (mut found, mut next) = (BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = next.pop() {
        if let Some(package) = packages.iter().find(|package| package.name == name)
            && found.insert(name)
        {
            let is_needed = |it: &&Dependency| it.kind != DependencyKind::Development;
            let needed = package.dependencies.iter().filter(is_needed);
            next.extend(needed.map(|it| it.name.as_str()));
        }
    }
    found
}
