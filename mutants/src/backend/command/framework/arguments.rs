//! Changes a runner's arguments, so that it reports to misfire and runs the selected tests, each
//! time anew and to the end.
//!
//! A selection may be wider than asked, never narrower. So an argument stays when in doubt.

use std::path::Path;

use itertools::Itertools;

use super::invocation::Invocation;
use super::{Kind, Selection};

/// The flags of Jest, vitest and Node after which a word is surely a file.
const SWITCHES: &str = "--run --globals --silent --verbose --runInBand -i --ci --forceExit \
    --passWithNoTests --detectOpenHandles --no-cache --colors --test --test-only --test-force-exit \
    --no-warnings --enable-source-maps --expose-gc --experimental-strip-types --experimental-test-coverage";
const GO_SWITCHES: &str =
    "-v -race -short -cover -failfast -json -a -x -trimpath -fullpath -benchmem -msan -asan";

/// A regular expression that matches no name.
const NOTHING: &str = "a^";

pub fn rewrite(command: &mut Invocation, folder: &Path, selection: &Selection) {
    let path = |name: &str| folder.join(name).display().to_string();
    let files = Vec::from_iter(selection.files.iter().flatten().cloned());
    let names = selection.ids.as_ref().map(|ids| match ids.is_empty() {
        true => NOTHING.into(),
        false => ids.iter().join("|"),
    });
    match command.kind {
        Kind::Pytest => {
            command.extend_variable("PYTHONPATH", folder);
            command.prepend(["-p", "misfire_pytest"]);
        }
        Kind::Unittest => {
            command.extend_variable("PYTHONPATH", folder);
            command.rename_runner("misfire_unittest");
        }
        Kind::Mocha => {
            command.remove_options(&["--reporter", "-R"]);
            command.remove_switches(&["--bail", "-b", "--parallel", "-p", "--watch", "-w"]);
            let reporter = format!("--reporter={}", path("mocha.cjs"));
            command.prepend([&reporter, "--no-bail", "--no-parallel"]);
        }
        Kind::Jest => {
            command.remove_options(&["--cacheDirectory"]);
            command.remove_switches(&["--bail", "-b", "--coverage", "--collectCoverage", "--ci"]);
            command.remove_switches(&["--watch", "--watchAll", "--onlyFailures", "-f"]);
            command.remove_switches(&["--updateSnapshot", "-u"]);
            let is_by_path = command.has(&["--runTestsByPath", "--findRelatedTests"]);
            if !files.is_empty() && !is_by_path {
                command.remove_operands(SWITCHES, true);
                command.prepend(files.iter().map(|file| escape(file) + "$"));
            }
            select_by_title(command, names);
            command.append(["--bail=0", "--coverage=false", "--ci"]);
            // It holds compiled files, by content. Each run has a new `TMPDIR`, the usual place.
            command.append([format!("--cacheDirectory={}", path("jest-cache"))]);
            command.append([format!("--reporters={}", path("jest.cjs"))]);
        }
        Kind::Vitest => {
            command.remove_options(&["--bail"]);
            command.remove_switches(&["--coverage", "--coverage.enabled", "--update", "-u"]);
            command.remove_switches(&["--watch", "-w", "--run", "--cache", "--no-cache"]);
            command.remove_subcommand(&["run", "watch", "dev"]);
            if !files.is_empty() {
                command.remove_operands(SWITCHES, false);
                command.prepend(files);
            }
            command.prepend(["run"]);
            select_by_title(command, names);
            command.append(["--bail=0", "--coverage.enabled=false", "--no-cache"]);
            command.append([format!("--reporter={}", path("vitest.mjs"))]);
        }
        Kind::Node => {
            command.remove_options(&["--test-reporter", "--test-reporter-destination"]);
            command.remove_options(&["--test-rerun-failures"]);
            command.remove_switches(&["--watch", "--test-update-snapshots"]);
            // From Node 21, a file's name is a pattern.
            let is_plain = |file: &String| !file.contains(['*', '?', '[', '{', '(']);
            if !files.is_empty() && files.iter().all(is_plain) {
                command.remove_operands(SWITCHES, false);
                command.append(files);
            }
            if let Some(names) = names.filter(|_| !command.has(&["--test-name-pattern"])) {
                command.prepend([format!("--test-name-pattern=^(?:{names})")]);
            }
            command.prepend([format!("--test-reporter={}", path("node.cjs"))]);
        }
        Kind::Go => {
            command.remove_options(&["-count", "-vet"]);
            command.remove_switches(&["-json", "-failfast"]);
            // Go calls the files that a command names a package, but cannot find it by that name.
            let is_package = |name: &String| name != "command-line-arguments";
            if !files.is_empty() && files.iter().all(is_package) && !command.has(&["-args", "-C"]) {
                command.remove_operands(GO_SWITCHES, false);
                command.prepend(files);
            }
            if names.as_deref() == Some(NOTHING) {
                // It builds each test program, and starts none.
                command.remove_options(&["-exec"]);
                command.prepend(["-exec=true"]);
            } else if let Some(names) = names.filter(|_| !command.has(&["-run", "-test.run"])) {
                command.prepend([format!("-run=^({names})$")]);
            }
            command.prepend(["-json", "-count=1", "-vet=off"]);
        }
    }
}

fn select_by_title(command: &mut Invocation, names: Option<String>) {
    if let Some(names) = names.filter(|_| !command.has(&["-t", "--testNamePattern"])) {
        command.append([format!("--testNamePattern=(?:^| )(?:{names})")]);
    }
}

/// A regular expression for exactly `text`.
fn escape(text: &str) -> String {
    let escaped = |c: char| {
        r"\^$.*+?()[]{}|"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.chars().flat_map(escaped).collect()
}
