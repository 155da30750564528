//! What interception costs a program at which no rule fires.

use std::process::Command;
use std::time::Duration;

use super::context::Context;
use super::measure::{median, millis, ratio};
use crate::sys;
use crate::task::{self, Result};

/// Rules that never fire. One stops every `open`, and the other every read and wait for descriptors.
const PLANS: [(&str, &str); 2] = [
    ("@open", "on @open[no-such-file]: fail EIO"),
    ("@read", "on @read[child.stderr]: fail EIO"),
];

const TESTS: &str = r#"
#[test]
fn sorts() {
    let mut numbers = Vec::from_iter((0..10_000_u32).map(|n| n.wrapping_mul(2_654_435_761)));
    numbers.sort();
    assert!(numbers.is_sorted());
}

#[test]
fn runs_a_child() {
    assert_eq!(std::process::Command::new("echo").output().unwrap().stdout, b"\n");
}

#[test]
#[ignore]
fn makes_a_million_calls() {
    let mut null = std::fs::File::create("/dev/null").unwrap();
    (0..1_000_000).for_each(|_| std::io::Write::write_all(&mut null, b"x").unwrap());
}
"#;

pub fn run(context: &Context) -> Result {
    let misfire = context.checkout.build_misfire("release")?;
    let project = context.project("intercept", "")?;
    project.write("src/lib.rs", TESTS)?;
    let tests = project.build_test(&["--lib"])?.display().to_string();
    // `python3` may be a script that starts other programs first.
    let python =
        task::output(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]))?;
    let programs = [
        ("start Python", 21, vec![python.trim(), "-c", "pass"]),
        ("start Node", 21, vec!["node", "-e", "0"]),
        ("a small test binary", 21, vec![&tests]),
        ("a million writes", 3, vec![&tests, "--ignored"]),
    ];
    let misfire = misfire.display().to_string();
    // The first has no system point, and so shows the cost of `misfire run` itself.
    let mut wrappers = vec![(
        "not traced",
        vec![&misfire, "run", "--plan", "on start: exit 0", "--"],
    )];
    wrappers.extend(PLANS.map(|(name, plan)| (name, vec![&*misfire, "run", "--plan", plan, "--"])));
    if context.with_peers {
        wrappers.push(("strace -f", vec!["strace", "-f", "-o", "/dev/null"]));
    }

    println!("median CPU time of all processes, as a multiple of the native run's");
    print!("{:<20} {:>10}", "", "native");
    wrappers.iter().for_each(|(name, _)| print!(" {name:>10}"));
    for (name, rounds, program) in programs {
        let mut times = vec![Vec::new(); wrappers.len() + 1];
        // They alternate, so that a change of load affects all.
        for round in 0..rounds {
            let prefixes = [&[][..]]
                .into_iter()
                .chain(wrappers.iter().map(|(_, words)| &words[..]));
            for (prefix, times) in prefixes.zip(&mut times) {
                // strace takes most of a minute for a million calls.
                if round == 0 || times[0] < Duration::from_secs(5) {
                    times.push(cpu_time(&[prefix, &program].concat())?);
                }
            }
        }
        let times = Vec::from_iter(times.into_iter().map(median));
        print!("\n{name:<20} {:>10}", millis(times[0]));
        times[1..]
            .iter()
            .for_each(|&time| print!(" {:>10}", ratio(time, times[0])));
    }
    println!();
    Ok(())
}

fn cpu_time(words: &[&str]) -> Result<Duration> {
    let before = sys::cpu_time();
    task::output(Command::new(words[0]).args(&words[1..]))?;
    Ok(sys::cpu_time() - before)
}
