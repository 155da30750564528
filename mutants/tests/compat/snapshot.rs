//! Turns a command's result into text that holds only what must not change.

use serde_json::Value;

use crate::support::Ran;

/// Members that hold wording for people, or paths and ids of this run.
const FREE_TEXT: [&str; 13] = [
    "cause",
    "evidence",
    "fix",
    "inconclusive",
    "mend",
    "message",
    "notes",
    "output",
    "reason",
    "rerun",
    "statusReason",
    "waits",
    "why",
];

/// The exit code and the JSON document.
pub fn of(ran: &Ran) -> String {
    format!("exit code {}\n{}", ran.code.unwrap(), json(ran.json()))
}

pub fn json(mut document: Value) -> String {
    hide_free_text(&mut document);
    render(&document, 0)
}

fn hide_free_text(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_free_text),
        Value::Object(members) => {
            for (key, value) in members {
                match value {
                    _ if !FREE_TEXT.contains(&key.as_str()) => hide_free_text(value),
                    Value::String(text) => *text = "…".into(),
                    Value::Array(texts) if texts.iter().all(Value::is_string) => {
                        texts.truncate(1);
                        texts.fill("…".into());
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// Like pretty JSON, but a short value stays on one line.
fn render(value: &Value, depth: usize) -> String {
    let line = value.to_string();
    let inner = |value| render(value, depth + 1);
    let (open, items, close): (_, Vec<String>, _) = match value {
        _ if line.len() <= 110 => return line,
        Value::Array(items) => ('[', items.iter().map(inner).collect(), ']'),
        Value::Object(members) => {
            let member = |(key, value)| format!("{key:?}: {}", inner(value));
            ('{', members.iter().map(member).collect(), '}')
        }
        _ => return line,
    };
    let indent = "  ".repeat(depth);
    let items = items.join(&format!(",\n{indent}  "));
    format!("{open}\n{indent}  {items}\n{indent}{close}")
}
