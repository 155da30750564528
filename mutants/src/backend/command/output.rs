//! Reads an unknown command's output for signs that it failed before any test could run.

use std::ffi::OsString;
use std::path::Path;

use crate::backend::CaseResults;
use crate::lang::TestName;
use crate::report::{Failure, RunResult};
use crate::text::without_colour;

/// A line of output, short enough to quote.
pub fn shorten(line: &str) -> String {
    line.trim().chars().take(300).collect()
}

/// The evidence of a failed test case, without colour.
pub fn case_failure(message: &str, output: &str) -> Failure {
    let [message, output] = [message, output].map(|text| without_colour(text.trim()));
    // Python's error is at the end of its traceback, and JavaScript's is also in the message.
    let excess = output.chars().count().saturating_sub(8000);
    Failure {
        message: message.chars().take(500).collect(),
        output: output.chars().skip(excess).collect(),
        ..Failure::default()
    }
}

/// Results that share a name count as one, which fails if any of them does.
pub fn add_case(cases: &mut CaseResults, case: TestName, result: RunResult) {
    let weight = |result: &RunResult| match result {
        RunResult::Inconclusive(_) => 0,
        RunResult::Passed => 1,
        RunResult::Failed(..) => 2,
    };
    if cases.get(&case).map(weight) < Some(weight(&result)) {
        cases.insert(case, result);
    }
}

fn contains_any(line: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| line.contains(pattern))
}

/// The line of `output` in which a compiler or linker rejects the code.
pub fn compiler_error(output: &str) -> Option<&str> {
    const SOURCES: [&str; 10] = [
        ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".m", ".java", ".kt", ".swift",
    ];
    const PATTERNS: [&str; 13] = [
        "cc1: fatal error: ",
        "error: linker command failed",
        ": multiple definition of ",
        "Transform failed with ",
        ": undefined reference to ",
        "Undefined symbols for architecture ",
        "error: could not compile `",
        " [build failed]",
        " [setup failed]",
        " error TS",
        ": error CS",
        "[ERROR] COMPILATION ERROR",
        "*** No rule to make target ",
    ];
    let is_diagnostic = |line: &str| {
        let place = line
            .split_once(": error: ")
            .or(line.split_once(": fatal error: "));
        place.is_some_and(|(place, _)| {
            let file = place.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
            file != place && SOURCES.iter().any(|extension| file.ends_with(extension))
        })
    };
    let is_error = |line: &&str| is_diagnostic(line) || contains_any(line, &PATTERNS);
    output.lines().find(is_error)
}

/// The line in which a test runner that exited 0 says that it ran no test.
pub fn empty_run(output: &str) -> Option<&str> {
    let mut summaries = output.lines().filter_map(|line| {
        let line = line.trim();
        Some((line, ran_tests(line)?))
    });
    let first = summaries.next().filter(|(_, ran)| !ran)?;
    summaries.all(|(_, ran)| !ran).then_some(first.0)
}

/// Whether any test ran, if `line` is the summary of a runner that exits 0 when none does.
fn ran_tests(line: &str) -> Option<bool> {
    let count = match line.split_whitespace().collect::<Vec<_>>()[..] {
        // libtest, unittest, Node and TAP, Mocha.
        ["test", "result:", "ok.", count, "passed;", ..]
        | ["Ran", count, "test" | "tests", "in", _]
        | ["#" | "ℹ", "tests", count]
        | [count, "passing", _] => count,
        // Go.
        ["ok" | "?", _, .., "[no", "tests", "to", "run]"] | ["?", _, "[no", "test", "files]"] => {
            "0"
        }
        ["ok", _, time, ..] if line.contains('\t') && time.ends_with(['s', ')']) => "1",
        // pytest, which says so by its exit status, may run beside one of the others.
        [count, "passed" | "passed,", ..] | [_, count, "passed" | "passed,", ..] => {
            Some(count).filter(|count| *count != "0")?
        }
        _ => return None,
    };
    count.parse::<u64>().ok().map(|count| count > 0)
}

/// The line in which a test runner that failed says that it could not find or load its tests.
pub fn failure_to_load(output: &str) -> Option<&str> {
    const PATTERNS: [&str; 12] = [
        " ERROR collecting ",
        " Failed Suites ",
        "ERROR: found no collectors for ",
        " error during collection !",
        " errors during collection !",
        "ImportError while loading conftest ",
        "no tests ran in ",
        "NO TESTS RAN",
        "(unittest.loader._FailedTest",
        "Exception during run: ",
        "Test suite failed to run",
        " Missing script: ",
    ];
    let matches = |line: &&str| contains_any(line, &PATTERNS);
    // Most runners still run the files that they can load.
    let is_real_failure = |line: &str| {
        (line.starts_with("FAIL: ") || line.starts_with("ERROR: ") && line.ends_with(')'))
            && !matches(&line)
            || line.trim_start().starts_with("Tests") && line.contains(" failed")
            || line.starts_with("FAILED ") && line.contains("::")
    };
    let line = output.lines().find(matches)?;
    let summary = missing_name(output).unwrap_or(line.trim_matches([' ', '!', '=']));
    (!output.lines().any(is_real_failure)).then_some(summary)
}

/// The line in which tests say that some failed, such as `FAIL: a`, `2 failed` or `Failures: 2`.
pub fn reported_failure(output: &str) -> Option<&str> {
    let reports = |line: &&str| {
        let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let count = |at: usize| words.get(at)?.parse::<u64>().ok();
        let is_failure_count = |(at, word): (usize, &&str)| {
            let is_label = line.contains(&format!("{word}:")) || line.contains(&format!("{word}="));
            let (before, after) = (at.checked_sub(1).and_then(count), count(at + 1));
            let count = if is_label {
                after.or(before)
            } else {
                before.or(after)
            };
            ["fail", "failed", "failing", "failures"].contains(&&*word.to_lowercase())
                && count.map_or(word.starts_with("FAIL"), |count| count > 0)
        };
        line.starts_with("not ok ") || words.iter().enumerate().any(is_failure_count)
    };
    output.lines().find(reports).map(str::trim)
}

/// Whether `output` says that a file of this name is missing.
pub fn reports_missing_file(output: &str, file: &Path) -> bool {
    const PATTERNS: [&str; 6] = [
        "no such file",
        "not found",
        "cannot find",
        "cannot open",
        "could not open",
        "does not exist",
    ];
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let mut naming = output.lines().filter(|line| line.contains(&*name));
    naming.any(|line| contains_any(&line.to_lowercase(), &PATTERNS))
}

/// An interpreter's error about a missing name. A compiler would have rejected such code.
pub fn missing_name(output: &str) -> Option<&str> {
    const PATTERNS: [&str; 8] = [
        "AttributeError: module ",
        "Error: Cannot find module ",
        "does not provide an export named ",
        "NameError: name ",
        "UnboundLocalError: ",
        "ImportError: cannot import name ",
        "ModuleNotFoundError: ",
        "ReferenceError: ",
    ];
    output.lines().find_map(|line| {
        let start = PATTERNS.iter().find_map(|pattern| line.find(pattern))?;
        Some(line[start..].trim_end())
    })
}

/// Whether `text` is well formed, if `file` is in a format that is known here.
pub fn data_check(file: &Path, text: &[u8]) -> Option<Result<(), String>> {
    let text = String::from_utf8_lossy(text);
    fn check<T, E>(parsed: Result<T, E>, describe: fn(&E) -> String) -> Option<Result<(), String>> {
        Some(parsed.map(drop).map_err(|error| describe(&error)))
    }
    match file.extension()?.to_str()? {
        "json" => check(text.parse::<serde_json::Value>(), ToString::to_string),
        "toml" => check(text.parse::<toml::Table>(), |error| error.message().into()),
        "xml" => check(roxmltree::Document::parse(&text), ToString::to_string),
        _ => None,
    }
}

/// A command that exits 0 if `file`, in a language that has no build, is well formed.
pub fn syntax_check(
    file: &Path,
    text: &[u8],
    python: &OsString,
) -> Option<(OsString, Vec<OsString>)> {
    const COMPILE: &str = "import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], 'rb').read(), sys.argv[1], 'exec')";
    let first_line = text.split(|&byte| byte == b'\n').next()?;
    let language = match file.extension() {
        Some(extension) => extension.to_str()?,
        None => {
            let shebang = str::from_utf8(first_line.strip_prefix(b"#!")?).ok()?;
            shebang.rsplit(['/', ' ']).next()?
        }
    };
    let (program, flags): (OsString, &[&str]) = match language {
        "py" | "python" | "python3" => (python.clone(), &["-I", "-S", "-c", COMPILE]),
        "js" | "mjs" | "cjs" | "node" => ("node".into(), &["--check"]),
        "sh" | "bash" => ("bash".into(), &["-n"]),
        "rb" | "ruby" => ("ruby".into(), &["-c"]),
        "php" => ("php".into(), &["-l"]),
        _ => return None,
    };
    let args = flags.iter().map(OsString::from).chain([file.into()]);
    Some((program, args.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_empty_only_if_every_summary_says_so() {
        const NONE: &str = "test result: ok. 0 passed; 0 failed; 0 ignored";
        for none in [
            NONE,
            "Ran 0 tests in 0.000s",
            "# tests 0",
            "0 passing (1ms)",
            "ok  \tpool\t0.002s [no tests to run]",
            "?   \tpool\t[no test files]",
        ] {
            assert_eq!(empty_run(&format!("a\n{none}\nb")), Some(none));
        }
        for some in [
            "test result: ok. 10 passed; 0 failed; 0 ignored",
            "Ran 1 test in 0.000s",
            "ℹ tests 3",
            "  2 passing (1ms)",
            "ok  \tpool\t(cached)",
            "=== 3 passed, 1 skipped in 0.1s ===",
        ] {
            assert_eq!(empty_run(&format!("{NONE}\n{some}")), None, "{some}");
        }
        assert_eq!(empty_run("all is well"), None);
    }

    #[test]
    fn a_count_of_zero_reports_no_failure() {
        for line in [
            "FAILED: 1",
            "3 passed, 1 failed",
            "Tests failed: 2",
            "not ok 4 - a",
            "FAIL a",
        ] {
            assert_eq!(reported_failure(&format!("a\n{line}")), Some(line));
        }
        for line in [
            "FAILED: 0",
            "3 passed; 0 failed; 2 ignored",
            "Run: 3, Failures: 0",
            "# fail 0",
            "it failed safely",
        ] {
            assert_eq!(reported_failure(line), None, "{line}");
        }
    }

    #[test]
    fn a_failure_to_load_counts_only_if_no_test_failed() {
        let unloaded =
            "ERROR: t (unittest.loader._FailedTest.t)\nImportError: cannot import name 'f'\n";
        assert_eq!(
            failure_to_load(unloaded),
            Some("ImportError: cannot import name 'f'")
        );
        assert_eq!(
            failure_to_load(&format!("{unloaded}FAIL: test_a (u.A.test_a)")),
            None
        );
        assert_eq!(
            failure_to_load("!!!! Interrupted: 1 error during collection !!!!"),
            Some("Interrupted: 1 error during collection")
        );
        assert_eq!(
            failure_to_load("● Test suite failed to run\nTests: 1 failed, 1 total"),
            None
        );
    }

    #[test]
    fn only_compiler_and_linker_errors_are_build_errors() {
        for line in [
            "a b.c:3:9: error: 'x' undeclared",
            "A.java:3: error: cannot find symbol",
            "a.c:(.text+0x9): undefined reference to `f'",
            "FAIL\tpool [build failed]",
        ] {
            assert_eq!(
                compiler_error(&format!("cc\n{line}\nmake: *** Error 1")),
                Some(line)
            );
        }
        for line in [
            "t: t.c:9: main: Assertion `x' failed.",
            "test.c:12:test_a:FAIL: error: 1",
            "app: error: bad flag",
            "a.c:3:9: runtime error: overflow",
            "a.cc:7: Failure",
        ] {
            assert_eq!(compiler_error(line), None);
        }
    }
}
