//! GitHub Actions workflow commands, which annotate a pull request's lines when a step prints them.

use crate::report::page::{Page, Status};
use crate::text;

pub fn render(page: &Page) -> String {
    let mut commands = String::new();
    // GitHub shows only a step's first few annotations, so the worst come first.
    for (noun, row) in page.rows_by_status() {
        let level = match row.status {
            Status::Finding | Status::CouldNotJudge => "error",
            Status::Notice if !row.sites.is_empty() || row.verdict == "inconclusive" => "warning",
            Status::Notice | Status::Success => continue,
        };
        let title = escape_property(&format!("{noun} {}: {}", row.name, row.verdict));
        let message = format!("{} ({}): {}", row.name, row.verdict, row.why);
        let message = escape_data(&text::printable_lines(&message));
        let places = row.sites.iter().map(|site| {
            let [first, last] = site.lines;
            let file = escape_property(&site.file);
            format!("file={file},line={first},endLine={last},")
        });
        for place in places.chain(row.sites.is_empty().then(String::new)) {
            commands += &format!("::{level} {place}title={title}::{message}\n");
        }
    }
    if page.status < Status::Notice && !commands.starts_with("::error ") {
        let title = escape_property(&page.title);
        let message = escape_data(&text::printable(&page.headline));
        commands += &format!("::error title={title}::{message}\n");
    }
    commands
}

fn escape_data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(&text::printable(text))
        .replace(':', "%3A")
        .replace(',', "%2C")
}
