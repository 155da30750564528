//! The examples of docs/proof.md, run as written.

use serde_json::Value;

use crate::support::{Project, Ran};

fn block(language: &str) -> String {
    let page = std::fs::read_to_string(Project::checkout().join("docs/proof.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Object(fields) => fields
            .iter()
            .all(|(name, part)| whole.get(name).is_some_and(|whole| is_part_of(part, whole))),
        Value::Array(items) => {
            whole.is_array()
                && items
                    .iter()
                    .enumerate()
                    .all(|(at, part)| is_part_of(part, &whole[at]))
        }
        _ => part == whole,
    }
}

#[test]
fn the_examples_run_as_written() {
    let project = Project::guarded(&block("rust"));
    let table = project.misfire(&["prove"]).exits(1).stdout;
    assert_eq!(format!("$ misfire prove\n{table}"), block("console"));

    let ran = project.misfire(&["prove", "--json"]);
    assert!(
        is_part_of(&serde_json::from_str(&block("json")).unwrap(), &ran.json()),
        "{ran}"
    );

    let run = |line: &str| -> Ran { project.misfire(&line.split(' ').skip(1).collect::<Vec<_>>()) };
    let mut ran: Vec<_> = block("sh").lines().map(run).collect();
    assert_eq!(ran.pop().unwrap().exits(1).stdout, table);
}
