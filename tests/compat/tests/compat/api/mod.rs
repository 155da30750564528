//! Every documented public item of the release, with its signature. The compiler is the check.
//!
//! The lists come from rustdoc's JSON output for that commit, with all features on. They name each
//! item by its public path, so an item can move between crates if it is re-exported.

#![allow(dead_code, clippy::type_complexity)]

/// Compiles only if the type implements all of these traits.
macro_rules! implements {
    ($type:ty: $($bound:path),+) => {{
        fn check<T: $($bound +)+>() {}
        check::<$type>();
    }};
}

mod fixtures;
mod harness;
mod process;

use std::process::Command;

use serde_json::Value;

/// Each package with each of its features.
const FEATURES: [(&str, &str); 7] = [
    ("misfire", "arm-release"),
    ("misfire", "gauntlet"),
    ("misfire", "proptest"),
    ("misfire", "scenarios"),
    ("misfire-fixtures", "proptest"),
    ("misfire-points", "arm-release"),
    ("misfire-points", "armed"),
];

#[test]
fn cargo_features_still_exist() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version=1", "--offline"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    for (name, feature) in FEATURES {
        let package = packages.iter().find(|package| package["name"] == name);
        assert!(
            package.is_some_and(|package| package["features"][feature].is_array()),
            "{name} has no feature {feature}"
        );
    }
}

/// The values that other programs depend on.
#[test]
fn constants_keep_their_values() {
    use misfire_fixtures::{BROKE_EXIT_CODE, Plan, journal};

    assert_eq!(BROKE_EXIT_CODE, 125);
    assert_eq!((journal::FORMAT, journal::VARIABLE), (1, "MISFIRE_JOURNAL"));
    assert_eq!(
        Plan::VARIABLES,
        [
            "MISFIRE_ORPHAN_GRANDCHILD",
            "MISFIRE_FLOOD_STDERR",
            "MISFIRE_PLAN",
            "MISFIRE_CRASH_ON",
            "MISFIRE_HANG_ON"
        ]
    );
}
