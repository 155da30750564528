//! Names, paths and output stay text in every format.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use super::{
    FORMATS, document, guard, merged, named, report, runs, table, text_of, write_all, xml,
};
use crate::support::Project;

/// Special characters of each format. `CONTROLS` has those of a terminal.
const MARKUP: &str = "<img src=x onerror=\"a()\"> ]]> &amp; | [a](b) *c* `d` @e 100%0A, ::f \\";
const CONTROLS: &str = "\x1b[2J\0\r\u{202e}\u{ffff}\n```\n</details>\n::stop-commands::x\n# g";

/// Each format shows `MARKUP` as it was typed, and none interprets it.
fn assert_text_stays_text(project: &Project) {
    for format in FORMATS {
        let is_raw = |c: char| c.is_control() && c != '\n' && c != '\t';
        assert!(!report(project, format).contains(is_raw), "{format}");
    }
    for format in ["json", "stryker"] {
        let value: Value = serde_json::from_str(&report(project, format)).unwrap();
        assert!(
            value
                .to_string()
                .contains(json!(MARKUP).to_string().trim_matches('"')),
            "{format}"
        );
    }
    for format in ["html", "junit"] {
        let text = report(project, format);
        let parsed = xml(&text);
        assert_eq!(named(parsed.root(), "img").count(), 0);
        assert!(
            parsed
                .descendants()
                .all(|node| !node.has_attribute("onerror"))
        );
        assert!(
            text_of(parsed.root()).contains(MARKUP) && !text.contains('\u{202e}'),
            "{text}"
        );
    }

    let markdown = report(project, "markdown");
    let (mut shown, mut tags) = (String::new(), String::new());
    for event in Parser::new_ext(&markdown, Options::all()) {
        match event {
            Event::Text(text) | Event::Code(text) => shown += &text,
            Event::Html(html) | Event::InlineHtml(html) => tags += &html,
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis) => {
                panic!("{markdown}")
            }
            Event::Start(Tag::Heading { .. }) => assert!(shown.is_empty(), "{markdown}"),
            _ => {}
        }
    }
    assert!(
        shown.contains(MARKUP) && !tags.contains("<img"),
        "{markdown}"
    );
    assert_eq!(
        tags.matches("<details>").count(),
        tags.matches("</details>").count()
    );

    let github = report(project, "github");
    for line in github.lines() {
        let (head, _) = line
            .strip_prefix("::error ")
            .unwrap()
            .split_once("::")
            .unwrap();
        let keys: Vec<_> = head
            .split(',')
            .map(|pair| pair.split_once('=').unwrap().0)
            .collect();
        assert!(
            keys == ["file", "line", "endLine", "title"] || keys == ["title"],
            "{line}"
        );
    }
    assert!(github.contains(&MARKUP.replace('%', "%25")), "{github}");
}

#[test]
fn text_stays_text_in_every_field() {
    let text = format!("{MARKUP}{CONTROLS}");
    let mut flaky = guard(
        &text,
        "code",
        "flaky",
        json!([runs(&text, 1, "crash", &text)]),
    );
    flaky["tests"][0]["failure"]["output"] = json!(format!("{text}\n\n  <b>#1  {MARKUP}\n"));
    let mut unbuildable = guard("other", "code", "unbuildable", json!([]));
    for field in ["file", "diff", "reason"] {
        unbuildable[field] = json!(text);
    }
    let mut document = document(vec![flaky, unbuildable], &[&text]);
    (document["notes"], document["commit"]) = (json!([text]), json!("<img src=x>"));
    document["claims"] =
        json!([{ "name": text, "package": text, "test": text, "guard": text, "verdict": "false" }]);
    assert_text_stays_text(&merged(&document));
}

#[test]
fn text_stays_text_from_a_real_command() {
    let project = Project::empty();
    let file = "a <img src=x>, *b*.sh";
    project.write(file, "n=1\n").commit("base");
    project.write(file, b"n=2 # \xff\n").write(
        "tests/words",
        [MARKUP.as_bytes(), b"\xff\xc3", CONTROLS.as_bytes()].concat(),
    );
    let test = "cat tests/words; . ./a*.sh; [ $n = 2 ] || rm turn || { touch turn; false; }\n";
    project.write("test_a.sh", test);
    let prove = ["prove", "--base=main", "--runs=2", "--strict"];
    write_all(&project, &prove, &["--", "sh", "test_a.sh", MARKUP]).exits(1);
    assert_text_stays_text(&project);
    assert!(report(&project, "html").contains("\\\u{fffd}\u{fffd}\\u{1b}[2J"));
}

#[misfire_macros::needs_rest]
#[test]
fn text_stays_text_from_the_gauntlet() {
    let project = Project::empty();
    project.write(
        "words",
        [MARKUP.as_bytes(), b"\xff", CONTROLS.as_bytes()].concat(),
    );
    let flags = ["html", "junit", "markdown", "github"]
        .map(|format| format!("--report={format}=../out/{format}"));
    let driver = [
        "--",
        "sh",
        "-c",
        "cat words; \"$0\" </dev/null 2>/dev/null",
        "{}",
        MARKUP,
    ];
    let flags = flags.each_ref().map(String::as_str);
    project
        .misfire(&[&["gauntlet", "--only=last-words"], &flags[..], &driver].concat())
        .exits(1);
    let (html, junit) = (report(&project, "html"), report(&project, "junit"));
    for parsed in [xml(&html), xml(&junit)] {
        assert!(text_of(parsed.root()).contains(&format!("{MARKUP}\u{fffd}")));
        assert_eq!(named(parsed.root(), "img").count(), 0);
    }
    assert_eq!(table(&xml(&html), "lanes")[0], ["", "child#1"]);
    assert_eq!(named(xml(&junit).root(), "failure").count(), 1);
    assert!(report(&project, "markdown").contains("| `last-words` | ❌ fail |"));
    assert!(report(&project, "github").starts_with("::error title=scenario last-words"));
}
