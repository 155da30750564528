//! The file and folder names that [`sides`](super::sides) recognises.

const TEST_FILES: &str = "test test.* tests tests.* conftest conftest.* test_* test-* *_test.* *_tests.* \
    *_unittest.* *-test.* *.test.* *.test-d.* *.spec.* *_spec.* *Test.* *Tests.*";
/// Compared in lower case.
const TEST_FOLDERS: &str =
    "test tests spec specs testdata __tests__ __mocks__ __snapshots__ __fixtures__ *.tests";
const RUNNER_CONFIG: &str = "jest.config.* jest.setup.* jest-setup.* vitest.config.* vitest.*.config.* \
    vitest.setup.* vitest.workspace.* setupTests.* .mocharc .mocharc.* .nycrc* .c8rc* pytest.ini .pytest.ini \
    pytest.toml .pytest.toml tox.ini noxfile.py .coveragerc";
const CARGO_TEST_DATA: &str =
    "benches examples fixtures fuzz proptest-regressions snapshots test-data";
/// With or without a leading dot.
const CARGO_TOOL_FILES: &str = "Cross.toml Justfile Makefile clippy.toml codecov.yml deny.toml justfile \
    mutants.toml nextest.toml rust-toolchain rust-toolchain.toml rustfmt.toml typos.toml";
const LOCK_FILES: &str =
    "*.lock *.lockb *-lock.json *-lock.yaml *.lock.json go.sum go.work.sum npm-shrinkwrap.json";
/// Compared in lower case.
const DOCUMENTS: &str = "*.md *.markdown *.mdx *.rst *.adoc *.rdoc *.pod .gitignore .gitattributes .mailmap \
    .editorconfig .travis.yml .gitlab-ci.yml .pre-commit-config.yaml .eslintrc* eslint.config.* \
    .prettierrc* prettier.config.* biome.json .golangci.* ruff.toml .ruff.toml .flake8";
/// Compared in lower case, with no extension or with `.txt`.
const PLAIN_DOCUMENTS: &str = "readme changelog changes history news authors contributors thanks license \
    licence copying notice release-notes todo";

/// Whether `name` matches one of the glob `patterns`, which are separated by spaces.
fn matches(name: &str, patterns: &str) -> bool {
    let pattern = |text| glob::Pattern::new(text).expect("the patterns are valid");
    patterns.split(' ').any(|text| pattern(text).matches(name))
}

/// The folders and the name of a file, from its path as the report shows it.
fn split(path: &str) -> (impl Iterator<Item = &str> + Clone, &str) {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folders.split('/'), name)
}

pub fn is_test(path: &str) -> bool {
    let (mut folders, name) = split(path);
    matches(name, TEST_FILES) || folders.any(|it| matches(&it.to_lowercase(), TEST_FOLDERS))
}

pub fn is_runner_config(path: &str) -> bool {
    matches(split(path).1, RUNNER_CONFIG)
}

/// This applies only to files of a cargo project that are in no crate. In other projects, such
/// folders often hold production code.
pub fn is_cargo_test_data(path: &str) -> bool {
    path.ends_with(".snap") || path.split('/').any(|name| matches(name, CARGO_TEST_DATA))
}

/// Whether `path` configures a development tool that `cargo test` does not use.
pub fn is_cargo_tool_config(path: &str) -> bool {
    matches(split(path).1.trim_start_matches('.'), CARGO_TOOL_FILES)
}

/// Whether `path` describes a package to its installer, which does not run again for a revert.
pub fn is_package_metadata(path: &str) -> bool {
    matches(
        split(path).1,
        "package.json jsr.json pyproject.toml setup.cfg",
    )
}

/// Reverting a lock file would not change the versions that are installed.
pub fn is_lock_file(path: &str) -> bool {
    matches(split(path).1, LOCK_FILES)
}

/// Whether `path` is for people, or for git, CI, a linter or an editor, and not for the program.
pub fn is_documentation(path: &str) -> bool {
    let (folders, name) = split(path);
    let in_folder = |patterns| folders.clone().any(|folder| matches(folder, patterns));
    let name = name.to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_plain_text = matches!(extension, "" | "txt") && stem != "cmakelists";
    matches(&name, DOCUMENTS)
        || is_plain_text && (matches(stem, PLAIN_DOCUMENTS) || in_folder("doc docs"))
        || in_folder("changelog.d newsfragments .changeset")
        || path.starts_with(".github/")
        || path.starts_with(".circleci/")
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
            assert!(is_test(name), "{name}");
        }
        for name in [
            "latest.py",
            "contest/a.c",
            "testing.py",
            "spec.py",
            "src/attest.js",
        ] {
            assert!(!is_test(name), "{name}");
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
            assert!(is_documentation(name), "{name}");
        }
        for name in [
            "history.py",
            "CMakeLists.txt",
            "docs/conf.py",
            "requirements.txt",
        ] {
            assert!(!is_documentation(name), "{name}");
        }
    }
}
