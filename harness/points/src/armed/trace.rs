//! The file named by `MISFIRE_TRACE`, through which a runner learns what a test reached.

use std::fs::OpenOptions;
use std::io::Write;
use std::string::String;
use std::vec::Vec;

/// Appends one line of tab-separated fields, if a trace was asked for.
pub fn append(fields: &[&str]) {
    let Some(path) = std::env::var_os("MISFIRE_TRACE").filter(|path| !path.is_empty()) else {
        return;
    };
    let fields: Vec<String> = fields.iter().map(|field| escape(field)).collect();
    let line = fields.join("\t") + "\n";
    // One write keeps the lines of several processes apart. A lost line reads as "not reached",
    // which is never taken for proof, so the program under test is not disturbed over it.
    if let Ok(mut file) = OpenOptions::new().create(true).append(true).open(path) {
        let _ = file.write_all(line.as_bytes());
    }
}

/// A field as the trace spells it.
pub fn escape(field: &str) -> String {
    field
        .replace('\\', "\\\\")
        .replace('\t', "\\t")
        .replace('\n', "\\n")
}
