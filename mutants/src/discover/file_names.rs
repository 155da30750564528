//! The file and folder names that [`sides`](super::sides) recognises.

use std::path::Path;

const TEST_FOLDERS: [&str; 9] = [
    "tests",
    "test",
    "spec",
    "specs",
    "__tests__",
    "__mocks__",
    "__snapshots__",
    "__fixtures__",
    "testdata",
];

/// Whether `path`, relative to the project, has one of the usual names of test files.
pub fn is_test(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().unwrap_or_default();
    let in_test_folder = path.parent().into_iter().flatten().any(|folder| {
        let folder = folder.to_string_lossy().to_lowercase();
        TEST_FOLDERS.contains(&&*folder) || folder.ends_with(".tests")
    });
    in_test_folder
        || ["test", "tests", "conftest"].contains(&stem)
        || ["test_", "test-"]
            .iter()
            .any(|start| name.starts_with(start))
        || [
            "_test.",
            "_tests.",
            "_unittest.",
            "-test.",
            ".test.",
            ".test-d.",
            ".spec.",
            "_spec.",
            "Test.",
            "Tests.",
        ]
        .iter()
        .any(|marker| name.contains(marker))
}

/// Whether `path` is for people, or for git, CI or an editor, and not for the program.
pub fn is_documentation(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_plain = ["", "txt"].contains(&extension);
    let document_names = [
        "readme",
        "changelog",
        "changes",
        "history",
        "news",
        "authors",
        "contributors",
        "thanks",
        "license",
        "licence",
        "copying",
        "notice",
        "release-notes",
        "todo",
    ];
    let in_folder = |names: &[&str]| {
        path.parent()
            .into_iter()
            .flatten()
            .any(|folder| names.iter().any(|name| folder == *name))
    };
    ["md", "markdown", "mdx", "rst", "adoc", "rdoc", "pod"].contains(&extension)
        || is_plain && document_names.contains(&stem)
        || is_plain && stem != "cmakelists" && in_folder(&["doc", "docs"])
        || in_folder(&["changelog.d", "newsfragments", ".changeset"])
        || [".github", ".circleci"]
            .iter()
            .any(|folder| path.starts_with(folder))
        || [
            ".gitignore",
            ".gitattributes",
            ".mailmap",
            ".editorconfig",
            ".travis.yml",
            ".gitlab-ci.yml",
            ".pre-commit-config.yaml",
        ]
        .contains(&&*name)
}

/// Whether `path` pins the versions of dependencies. Reverting it would not change what is installed.
pub fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let endings = [".lock", ".lockb", "-lock.json", "-lock.yaml", ".lock.json"];
    endings.iter().any(|ending| name.ends_with(ending))
        || ["go.sum", "go.work.sum", "npm-shrinkwrap.json"].contains(&&*name)
}

/// Whether `path` is test data or an example. This holds only for files of a cargo project that are
/// in no crate: in other projects, such folders often hold production code.
pub fn is_cargo_test_data(path: &Path) -> bool {
    let folders = "benches examples fixtures fuzz proptest-regressions snapshots test-data";
    path.extension()
        .is_some_and(|extension| extension == "snap")
        || path
            .iter()
            .any(|name| folders.split(' ').any(|it| name == it))
}

/// Whether `path` configures a development tool that `cargo test` does not use.
pub fn is_cargo_tool_config(path: &Path) -> bool {
    let names = "Cross.toml Justfile Makefile clippy.toml codecov.yml deny.toml justfile \
                 mutants.toml nextest.toml rust-toolchain rust-toolchain.toml rustfmt.toml typos.toml";
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    names
        .split(' ')
        .any(|it| it == name.trim_start_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_their_names() {
        for name in [
            "test_a.py",
            "a/b_test.go",
            "a.test.ts",
            "a.spec.js",
            "a_spec.rb",
            "tests/a.c",
            "a/test/b",
            "spec/a",
            "a/__tests__/b.js",
            "test.js",
            "conftest.py",
            "PoolTest.java",
        ] {
            assert!(is_test(name.as_ref()), "{name}");
        }
        for name in [
            "latest.py",
            "contest/a.c",
            "testing.py",
            "spec.py",
            "src/attest.js",
        ] {
            assert!(!is_test(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn documentation_is_known_by_its_name() {
        for name in [
            "README.md",
            "CHANGES",
            "docs/a.txt",
            ".github/workflows/ci.yml",
        ] {
            assert!(is_documentation(name.as_ref()), "{name}");
        }
        for name in [
            "history.py",
            "CMakeLists.txt",
            "docs/conf.py",
            "requirements.txt",
        ] {
            assert!(!is_documentation(name.as_ref()), "{name}");
        }
    }
}
