//! `prove --explore`.

use misfire_macros::needs_rest;
use serde_json::json;

use crate::support::{Project, Ran};

/// Without the first `wait`, it races with its writer. That race is too rare to count on, so every
/// second run that nobody traces loses it by decree.
const SCRIPT: &str = r#"
echo 1 >"$TMPDIR/n" &
wait # the fix
/bin/true
test -s "$TMPDIR/n" || { grep -q 'TracerPid:.0' /proc/$$/status || exit 1; }
grep -q 'TracerPid:.0' /proc/$$/status && ! grep -q '^wait' "$0" || exit 0
echo >>"$RUNS"
exit $(($(wc -l <"$RUNS") % 2))
"#;

#[needs_rest]
#[test]
fn a_flaky_catch_is_pinned_under_the_order_that_makes_it_certain() {
    let project = Project::empty();
    let guard =
        "[[guard]]\nname = 'waits'\nfile = 'job.sh'\nfind = 'wait # the fix'\nreplace = ''\n";
    project
        .write("job.sh", SCRIPT)
        .write("misfire.toml", guard)
        .commit("base");
    let prove = |more: &[&str]| {
        let args = [
            &["prove", "--json", "--runs", "4"],
            more,
            &["--", "sh", "job.sh"],
        ]
        .concat();
        Ran::of(
            project
                .misfire_command(&args)
                .env("RUNS", project.outside("runs")),
        )
    };
    assert_eq!(prove(&[]).exits(1).verdicts("guards"), ["waits flaky"]);

    let ran = prove(&["--explore"])
        .exits(0)
        .says("is pinned under the order");

    assert_eq!(ran.verdicts("guards"), ["waits pinned"]);
    assert_eq!(
        ran.guard("waits")["order"]["options"],
        json!(["--last", "@open[n]", "--isolate"])
    );
}
