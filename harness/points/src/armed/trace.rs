//! The line format of the file that `MISFIRE_TRACE` names: one record a line, with tabs between
//! escaped fields. `misfire_engine::trace` defines the records.

use std::fs::OpenOptions;
use std::io::Write;
use std::string::String;
use std::vec::Vec;

/// The variable that names the trace file.
pub const VARIABLE: &str = "MISFIRE_TRACE";
/// The first field of a [`reached_line`].
pub const REACHED: &str = "reached";

/// The record that says that a guard was reached.
pub fn reached_line(guard: &str, file: &str, line_number: &str) -> String {
    line([REACHED, guard, file, line_number])
}

/// One record, with its newline.
pub fn line<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |field: &str| {
        let field = field.replace('\\', "\\\\");
        field.replace('\t', "\\t").replace('\n', "\\n")
    };
    Vec::from_iter(fields.into_iter().map(escape)).join("\t") + "\n"
}

/// Appends a [`line()`] to the trace, if there is one. A failure is only marked for the reader, so
/// that it does not disturb the program under test.
pub fn append(line: &str) {
    let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else {
        return;
    };
    // One write keeps the lines of several processes apart. Orders stop sharing a process at a
    // call that could create a file, so that is tried second.
    let open = |create| OpenOptions::new().create(create).append(true).open(&path);
    let file = open(false).or_else(|_| open(true));
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        let kind = line.split('\t').next().unwrap_or_default();
        misfire_fixtures::lost::mark(path.as_ref(), kind, error);
    }
}

/// The fields of each record. A process that was killed may have left an unfinished last line.
pub fn records(text: &str) -> impl Iterator<Item = Vec<String>> + '_ {
    let lines = text.split_inclusive('\n');
    let finished = lines.filter_map(|line| line.strip_suffix('\n'));
    finished.map(|line| line.split('\t').map(unescape).collect())
}

fn unescape(field: &str) -> String {
    let pieces = field.split("\\\\");
    let pieces = pieces.map(|piece| piece.replace("\\t", "\t").replace("\\n", "\n"));
    Vec::from_iter(pieces).join("\\")
}
