//! Tells a command that failed before it could test anything from one whose test failed.

use std::ffi::OsString;
use std::path::Path;

/// The line of `output` in which a compiler or linker refuses the code.
pub fn compiler_error(output: &str) -> Option<&str> {
    const SOURCES: [&str; 10] = [
        ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".m", ".java", ".kt", ".swift",
    ];
    const MARKS: [&str; 8] = [
        ": undefined reference to ",
        "Undefined symbols for architecture ",
        "error: could not compile `",
        " [build failed]",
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
    output
        .lines()
        .find(|line| is_diagnostic(line) || MARKS.iter().any(|mark| line.contains(mark)))
}

/// The words in which an interpreter misses a name, where a compiler would have refused the code.
pub fn missing_name(output: &str) -> Option<&str> {
    const MARKS: [&str; 5] = [
        "NameError: name ",
        "UnboundLocalError: ",
        "ImportError: cannot import name ",
        "ModuleNotFoundError: ",
        "ReferenceError: ",
    ];
    output.lines().find_map(|line| {
        MARKS
            .iter()
            .find_map(|mark| Some(line[line.find(mark)?..].trim_end()))
    })
}

/// A command that exits 0 if `file`, in a language that has no build, is well formed.
pub fn syntax_check(file: &Path, python: &OsString) -> Option<(OsString, Vec<OsString>)> {
    const COMPILE: &str = "import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], 'rb').read(), sys.argv[1], 'exec')";
    let (program, flags): (OsString, &[&str]) = match file.extension()?.to_str()? {
        "py" => (python.clone(), &["-I", "-S", "-c", COMPILE]),
        "js" | "mjs" | "cjs" => ("node".into(), &["--check"]),
        "sh" | "bash" => ("bash".into(), &["-n"]),
        "rb" => ("ruby".into(), &["-c"]),
        "php" => ("php".into(), &["-l"]),
        _ => return None,
    };
    Some((
        program,
        flags
            .iter()
            .map(OsString::from)
            .chain([file.into()])
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_compiler_is_taken_for_one() {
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
