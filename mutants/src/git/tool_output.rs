//! Recognises untracked files that tools wrote. They are not part of a change, even if the project
//! does not list them in `.gitignore`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const FOLDERS: [&str; 4] = ["__pycache__", "node_modules", ".nyc_output", ".hypothesis"];

/// A folder that contains one of these files belongs to a tool.
const MARKER_FILES: [&str; 4] = [
    "CACHEDIR.TAG",
    ".rustc_info.json",
    "pyvenv.cfg",
    "CMakeCache.txt",
];

const NAMES: [&str; 3] = [".coverage", ".DS_Store", "nohup.out"];
const EXTENSIONS: [&str; 8] = [
    "log", "pyc", "gcda", "gcno", "profraw", "orig", "rej", "swp",
];

/// With `misfire prove > out.json`, the shell creates an empty file before misfire starts.
const REDIRECT_EXTENSIONS: [&str; 5] = ["json", "txt", "out", "xml", "html"];

/// Programs, objects and archives: ELF, Mach-O and `ar`.
const BINARY_HEADERS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n"];

/// How the reports of misfire start, and the JUnit XML of any runner. One shard's report must not
/// become a part of the change that the next shard sees.
const REPORT_HEADERS: [&str; 9] = [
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

/// `path` is relative to `root`.
pub(super) fn is_tool_output(root: &Path, path: &Path) -> bool {
    let has = |word: Option<&std::ffi::OsStr>, known: &[&str]| {
        word.is_some_and(|word| known.iter().any(|known| word == *known))
    };
    let is_tool_folder = |dir: &Path| {
        let has_marker = |marker: &&str| root.join(dir).join(marker).exists();
        has(dir.file_name(), &FOLDERS)
            || has(dir.extension(), &["egg-info"])
            || dir.file_name().is_some() && MARKER_FILES.iter().any(has_marker)
    };
    if has(path.file_name(), &NAMES)
        || has(path.extension(), &EXTENSIONS)
        || path.ancestors().skip(1).any(is_tool_folder)
    {
        return true;
    }
    let (file, mut start) = (root.join(path), Vec::new());
    let is_regular = file.symlink_metadata().is_ok_and(|found| found.is_file());
    let mut read_start = || File::open(&file)?.take(300).read_to_end(&mut start);
    if !is_regular || read_start().is_err() {
        return false;
    }
    let text = String::from_utf8_lossy(&start);
    let may_be_report =
        text.starts_with(['{', '<']) || text.starts_with("::") || text.starts_with("## ");
    start.is_empty() && has(path.extension(), &REDIRECT_EXTENSIONS)
        || BINARY_HEADERS.iter().any(|magic| start.starts_with(magic))
        || may_be_report && REPORT_HEADERS.iter().any(|marker| text.contains(marker))
}
