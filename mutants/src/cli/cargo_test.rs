//! Reads `-- cargo test …` as the flags of `prove` that mean the same.

use clap::{Args, Parser};

use super::prove::ProveArgs;
use super::selection::{CargoArgs, FilterArgs};

#[derive(Parser)]
#[command(disable_help_flag = true)]
struct CargoTest {
    #[command(flatten)]
    cargo: CargoArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    other: OtherArgs,
}

#[derive(Args)]
struct OtherArgs {
    #[arg(long)]
    test_threads: Option<u32>,
    #[arg(long = "color")]
    _color: Option<String>,
}

/// They change only what is printed.
const IGNORED: &str =
    "-- -q --quiet -v --verbose --no-fail-fast --nocapture --no-capture --show-output";

/// `None` unless the command is `cargo test`, with only flags that `prove` has too.
pub fn absorb(args: &ProveArgs) -> Option<ProveArgs> {
    let [program, subcommand, rest @ ..] = &args.command[..] else {
        return None;
    };
    let is_own = args.change.build.is_some() || args.change.junit.is_some();
    let has_selection = args.cargo != CargoArgs::default() || args.filter != FilterArgs::default();
    if program != "cargo" || subcommand != "test" && subcommand != "t" || is_own || has_selection {
        return None;
    }
    let rest = (rest.iter()).filter(|word| !IGNORED.split(' ').any(|flag| *word == flag));
    let test = CargoTest::try_parse_from([program].into_iter().chain(rest)).ok()?;
    Some(ProveArgs {
        cargo: test.cargo,
        filter: test.filter,
        jobs: args.jobs.or(test.other.test_threads.filter(|&it| it > 0)),
        command: Vec::new(),
        ..args.clone()
    })
}
