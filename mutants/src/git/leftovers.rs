//! Untracked files that tools wrote. A project that forgot to ignore them has not thereby changed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const FOLDERS: [&str; 4] = ["__pycache__", "node_modules", ".nyc_output", ".hypothesis"];

/// Files that mark the folder which holds them.
const MARKS: [&str; 4] = [
    "CACHEDIR.TAG",
    ".rustc_info.json",
    "pyvenv.cfg",
    "CMakeCache.txt",
];

const NAMES: [&str; 3] = [".coverage", ".DS_Store", "nohup.out"];
const EXTENSIONS: [&str; 8] = [
    "log", "pyc", "gcda", "gcno", "profraw", "orig", "rej", "swp",
];

/// A shell has made such a file, still empty, when our own output is sent to it.
const OUTPUTS: [&str; 5] = ["json", "txt", "out", "xml", "html"];

/// Programs, objects and archives: ELF, Mach-O and `ar`.
const MAGIC: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n"];

/// How the reports of misfire start, and the JUnit XML of any runner. One shard's report must not
/// become a part of the change that the next shard sees.
const REPORTS: [&str; 9] = [
    "{\n  \"format\": 1,\n  \"guards\": ",
    "\"format\": 1,\n  \"scenarios\": ",
    "\"error\": {\n    \"cause\": ",
    "stryker-mutator.io/report.schema.json\"",
    "<meta name=\"generator\" content=\"misfire\"/>",
    "<testsuite",
    "## misfire ",
    "::error ",
    "::warning ",
];

/// `path` starts from `root`.
pub(super) fn is_tool_output(root: &Path, path: &Path) -> bool {
    let has = |word: Option<&std::ffi::OsStr>, known: &[&str]| {
        word.is_some_and(|word| known.iter().any(|known| word == *known))
    };
    let is_tools = |dir: &Path| {
        has(dir.file_name(), &FOLDERS)
            || has(dir.extension(), &["egg-info"])
            || dir.file_name().is_some()
                && MARKS.iter().any(|mark| root.join(dir).join(mark).exists())
    };
    if has(path.file_name(), &NAMES)
        || has(path.extension(), &EXTENSIONS)
        || path.ancestors().skip(1).any(is_tools)
    {
        return true;
    }
    let (file, mut start) = (root.join(path), Vec::new());
    let is_plain = file.symlink_metadata().is_ok_and(|found| found.is_file());
    if !is_plain
        || File::open(file)
            .and_then(|file| file.take(300).read_to_end(&mut start))
            .is_err()
    {
        return false;
    }
    let text = String::from_utf8_lossy(&start);
    let may_be_report =
        text.starts_with(['{', '<']) || text.starts_with("::") || text.starts_with("## ");
    start.is_empty() && has(path.extension(), &OUTPUTS)
        || MAGIC.iter().any(|magic| start.starts_with(magic))
        || may_be_report && REPORTS.iter().any(|mark| text.contains(mark))
}
