//! Specs behave as libtest's own tests do.

use misfire::Stage;

use crate::support::{fails, finish, launch, run};

#[misfire::test]
#[should_panic]
fn a_panic_can_be_expected() {
    panic!("any");
}

#[misfire::test]
#[should_panic(expected = "these words")]
async fn a_message_can_be_expected() {
    panic!("just these words");
}

#[misfire::test]
#[should_panic(expected = "these words")]
#[ignore = "must fail"]
fn panics_otherwise() {
    panic!("other words");
}

#[misfire::test]
#[should_panic]
#[ignore = "must fail"]
fn does_not_panic() {}

#[misfire::test]
#[should_panic]
#[ignore = "must fail"]
fn crashes_instead() {
    std::process::abort();
}

#[test]
fn should_panic_is_met_only_by_the_expected_panic() {
    fails(
        "libtest::panics_otherwise",
        &["other words", "not the panic that `should_panic` expects"],
    );
    fails("libtest::does_not_panic", &["it should panic, and did not"]);
    fails("libtest::crashes_instead", &["crash: "]);
}

#[misfire::test]
#[ignore = "run by the test beside it"]
fn prints() {
    println!("to stdout");
    eprintln!("to stderr");
    print!("unfinished");
    assert!(std::env::var_os("FAIL").is_none());
}

#[test]
fn output_is_captured_and_shown_once() {
    let words = ["to stdout\n", "to stderr\n", "unfinished"];
    let counts = |output: String| words.map(|words| output.matches(words).count());
    assert_eq!(
        counts(run("libtest::prints", &[]).passed_saying(&[]).output),
        [0; 3]
    );
    assert_eq!(
        counts(
            run("libtest::prints", &[("FAIL", "1")])
                .failed_saying(&[])
                .output
        ),
        [1; 3]
    );
    let loud = finish(launch("libtest::prints").arg("--nocapture"))
        .passed_saying(&[])
        .output;
    assert_eq!(loud.matches("running 1 test").count(), 1, "{loud}");
    assert_eq!(counts(loud), [1; 3]);
}

#[misfire::test]
fn a_snapshot_has_the_name_of_its_spec(stage: Stage) {
    let tool = stage.fixture("tool", "on start: mark here, exit 3");
    std::process::Command::new(tool).status().unwrap();
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test]
async fn an_inline_snapshot_works(stage: Stage) {
    let tool = stage.fixture("tool", "on start: crash");
    tokio::process::Command::new(tool).status().await.unwrap();
    insta::assert_snapshot!(stage.timeline(), @r"
    tool#1  start
    tool#1  end: crash SEGV
    ");
}

/// Its name starts with the name of the next, and a body must run alone.
#[misfire::test]
fn a_name_may_extend_another() {
    assert!(std::env::args().any(|word| word == "libtest::a_name_may_extend_another"));
}

#[misfire::test]
fn a_name() {
    assert_eq!(
        std::env::current_dir().unwrap().file_name().unwrap(),
        "harness"
    );
}

#[misfire::test]
fn r#match() {
    assert!(std::env::args().any(|word| word.ends_with("match")));
}

macro_rules! spec_for {
    ($name:ident, $plan:expr, $code:expr) => {
        #[misfire::test]
        fn $name(stage: Stage) {
            let status = std::process::Command::new(stage.fixture("tool", $plan)).status();
            assert_eq!(status.unwrap().code(), Some($code));
        }
    };
}

spec_for!(a_macro_can_make_a_spec, "on start: exit 7", 7);
