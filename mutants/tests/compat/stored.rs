//! The files in `stored/`, and the encodings in which the release accepted text files.

use std::path::Path;

pub fn read(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat/stored");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// `text` in every form that a TOML file could have, each with its name. The first is plain UTF-8.
pub fn encodings(text: &str) -> [(&'static str, Vec<u8>); 8] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    [
        ("UTF-8", text.into()),
        ("UTF-8, CRLF", crlf.clone().into()),
        ("UTF-8, byte order mark", marked.clone().into()),
        (
            "UTF-16LE, byte order mark",
            utf16(&marked, u16::to_le_bytes),
        ),
        (
            "UTF-16BE, byte order mark",
            utf16(&marked, u16::to_be_bytes),
        ),
        ("UTF-16LE", utf16(&crlf, u16::to_le_bytes)),
        ("UTF-16BE", utf16(text, u16::to_be_bytes)),
        ("UTF-8, CR", text.replace('\n', "\r").into()),
    ]
}
