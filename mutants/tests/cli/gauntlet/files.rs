//! What users write: options, scenario files and `misfire.toml`. And the reports.

use super::{MANUAL, PLAIN, assert_ruling, gauntlet, ruling, shell};
use crate::support::Project;

/// Fails `early-exit` and `crash`.
const CARELESS: &str = r#""$0" </dev/null; true"#;

/// The manual's example whose first line is the comment `# PATH`.
fn example(path: &str) -> &'static str {
    let start = MANUAL.find(&format!("# {path}\n")).unwrap();
    MANUAL[start..].split("```").next().unwrap()
}

#[test]
fn wrong_usage_is_refused_before_anything_runs() {
    let project = Project::empty();
    for (options, words) in [
        ("--only slow-flsh", "did you mean `slow-flush`?"),
        (
            "--skip everything",
            "the scenarios are: behaves, last-words",
        ),
        ("--speak smtp", "expected mcp, lsp or jsonrpc"),
        ("missing.toml", "could not read missing.toml"),
        (".", ". contains no scenario"),
        ("--report stryker=x.json", "is for mutants"),
    ] {
        shell(&project, options, "touch ran").exits(2).says(words);
    }
    assert!(project.snapshot().is_empty());
    gauntlet(&project, "", &["./nowhere", "{}"])
        .exits(2)
        .says("cannot run `./nowhere`");
}

#[test]
fn only_leaves_the_rest_out_and_skip_lists_them() {
    let project = Project::empty();
    let options = "--json --only banner --only crash --skip crash";
    let ran = shell(&project, options, CARELESS).exits(0);
    assert_eq!(ran.verdicts("scenarios"), ["banner pass", "crash skipped"]);

    shell(&project, "--only crash --skip crash", CARELESS).exits(3);
}

#[misfire_macros::needs_rest]
#[test]
fn the_manuals_driver_and_policy_work_as_it_says() {
    let project = Project::empty();
    project
        .write("driver.py", example("driver.py"))
        .write("misfire.toml", example("misfire.toml"));
    let command = ["python3", "driver.py", "{}"];
    let options = "--json --only last-words,endless-line";
    let ran = gauntlet(&project, options, &command).exits(0);
    assert_ruling(&ran, "last-words", "pass");
    assert_ruling(&ran, "endless-line", "fail");
    assert!(
        ruling(&ran, "endless-line").contains("(expected: "),
        "{ran}"
    );
}

#[test]
fn the_manuals_scenario_tells_a_restart_loop_from_a_bounded_one() {
    let project = Project::empty();
    let path = "scenarios/crash-loop.toml";
    project.write(path, example(path));
    let restarts = |times: &str| {
        let script = format!(r#"for n in {times}; do "$0" </dev/null && exit; done; exit 1"#);
        shell(&project, "--json --only crash-loop scenarios", &script)
    };
    assert_ruling(&restarts("1 2 3").exits(0), "crash-loop", "pass");
    let expected = "fail: the driver started the child 6 times";
    assert_ruling(&restarts("1 2 3 4 5 6").exits(1), "crash-loop", expected);
}

#[test]
fn a_file_takes_the_place_of_the_built_in_scenario_of_its_name() {
    let project = Project::empty();
    let text =
        "name = 'crash'\nplan = 'on start: descriptors'\nexpect.timeline = 'descriptors none'";
    project.write("mine.toml", text).write("twin.toml", text);
    let ran = shell(&project, "--json --only crash mine.toml", CARELESS).exits(0);
    assert_eq!(ran.verdicts("scenarios"), ["crash pass"]);

    let leaky = format!("exec 7</dev/null; {PLAIN}");
    shell(&project, "--only crash mine.toml", &leaky)
        .exits(1)
        .says("the timeline has no `descriptors none`");
    shell(&project, "mine.toml twin.toml", PLAIN)
        .exits(2)
        .says("mine.toml and twin.toml are both named `crash`");
}

#[test]
fn a_wrong_scenario_is_refused_with_its_line_and_the_fix() {
    let project = Project::empty();
    let plan = "plan = 'on eof: mark done'\n";
    let expect = |line: &str| format!("{plan}[expect]\n{line}\n");
    for (text, place, mend) in [
        (String::new(), "1:1: missing key `plan`", "add a line"),
        (format!("format = 2\n{plan}"), " has format 2", "newer"),
        (format!("{plan}falt = 'eof'"), "2:1: unknown key", "`fault`"),
        (format!("{plan}fault = 'eoff'"), "2:9: `eoff` is", "`eof`"),
        (format!("{plan}name = 'a b'"), "2:8: \"a b\"", "letters"),
        ("plan = []".into(), "1:8: invalid length", "TOML"),
        ("plan = '''\n\non eof: flod'''".into(), "3:9: ", "`flood`"),
        (expect("leak = false"), "3:1: unknown key", "`leaks`"),
        (expect("leaks = 'no'"), "3:9: ", "true or false"),
        (expect("spawns = '5'"), "3:10: ", "a whole number"),
        (expect("result = 'ok'"), "3:10: unknown value", "`success`"),
        (expect("finishes = 'don'"), "3:12: the plan", "`mark don`"),
        (
            expect("shows = ''"),
            "3:9: `shows` contains an empty",
            "give the words",
        ),
        (expect("buffers = 'lots'"), "3:11: \"lots\"", "64MiB"),
    ] {
        project.write("mine.toml", &text);
        let ran = shell(&project, "mine.toml", PLAIN).exits(2).says(place);
        let help = ran.stderr.split("\nhelp: ").nth(1).unwrap_or_default();
        assert!(help.contains(mend), "{text:?} should get {mend:?}: {ran}");
    }
}

#[test]
fn misfire_toml_skips_and_expects_failure() {
    let project = Project::empty();
    let others = "last-words,silent,flood-at-start,flood-at-exit,slow-flush,ignores-eof,\
                  ignores-term,pipe-holder,orphan,closed-stdin,false-eof,stopped,bad-utf8,\
                  split-write,endless-line";
    let options = format!("--json --skip {others}");
    let policy = "[gauntlet.skip]\ncrash = 'no signals here'\nornage = 'typo'\n\
                  [gauntlet.expect-fail]\nearly-exit = 'known'\n";
    project.write("misfire.toml", policy);
    let ran = shell(&project, &options, CARELESS).exits(0);
    assert_eq!(ruling(&ran, "crash"), "skipped: no signals here");
    assert_ruling(&ran, "early-exit", "fail");
    ran.says("there is no scenario named `ornage`");

    let ran = shell(&project, &options, PLAIN).exits(1);
    assert_ruling(&ran, "early-exit", "pass: it was expected to fail (known)");
    shell(&project, "--only crash", CARELESS).exits(1);
}

#[test]
fn a_wrong_policy_is_refused() {
    let project = Project::empty();
    for (text, words) in [
        ("[gauntlet.skip]\ncrash = ''", ":2:9: `crash` has no reason"),
        ("[gauntlet]\nskip = ['crash']", "NAME = \"the reason\""),
        ("[gauntlet.expect_fail]", "did you mean `expect-fail`?"),
        ("gauntlet.expect-fail.behaves = 'x'", "is the control"),
        ("[gauntlet]\nskip.a = 'x'\nexpect-fail.a = 'y'", "is both"),
    ] {
        project.write("misfire.toml", text);
        shell(&project, "", PLAIN).exits(2).says(words);
    }
}

#[test]
fn reports_and_the_terminal_keep_a_drivers_words_as_text() {
    let project = Project::empty();
    let script = format!(r"printf '\033[2J<script>\n'; {CARELESS}");
    let options = "--only early-exit,banner,crash --skip crash --report json=r.json \
                   --report junit=r.xml --report html=r.html --report markdown=r.md";
    let ran = shell(&project, options, &script).exits(1);
    assert!(!ran.stdout.contains('\x1b'), "{ran}");
    ran.says(r"\u{1b}[2J<script>");

    let json: serde_json::Value = serde_json::from_str(&project.read("r.json")).unwrap();
    assert_eq!(json["scenarios"][0]["timeline"][0]["event"], "start");
    let xml = project.read("r.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let count = |tag| xml.descendants().filter(|n| n.has_tag_name(tag)).count();
    assert_eq!(["testcase", "failure", "skipped"].map(count), [3, 1, 1]);
    assert!(project.read("r.html").contains("[2J&lt;script&gt;"));
    assert!(project.read("r.md").contains("misfire run --plan"));
}
