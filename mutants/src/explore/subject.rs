//! What to explore, as one command that `misfire run` can repeat.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use misfire_engine::env;

use crate::exec::TestCommand;

#[derive(Clone, Debug)]
pub struct Subject {
    /// `None` for a command that the user gave.
    pub test: Option<String>,
    pub command: Vec<OsString>,
}

impl Subject {
    /// The test's command, behind an `env` that gives it its folder and its variables.
    /// It leaves out the `unused` ones of those that cargo sets.
    pub fn of_test(name: String, test: &TestCommand, unused: &[OsString], cwd: &Path) -> Self {
        let assignment =
            |name: &OsStr, value: &OsStr| OsString::from_iter([name, "=".as_ref(), value]);
        let mut command = vec!["env".into()];
        if test.cwd != cwd {
            command.extend(["-C".into(), test.cwd.clone().into()]);
        }
        for (name, _) in test.env.iter().filter(|(_, value)| value.is_none()) {
            command.extend(["-u".into(), name.clone()]);
        }
        // Printing a backtrace takes much longer than a small test does.
        command.extend(std::env::var_os("RUST_BACKTRACE").map(|_| "RUST_BACKTRACE=0".into()));
        let set = test
            .env
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let from_cargo = test.cargo_env.iter().map(|(name, value)| (name, value));
        let variables = set.chain(from_cargo.filter(|(name, _)| !unused.contains(name)));
        command.extend(variables.map(|(name, value)| assignment(name, value)));
        command.extend(
            test.revert
                .iter()
                .map(|guard| format!("{}={guard}", env::REVERT).into()),
        );
        command.push(test.program.clone());
        command.extend_from_slice(&test.args);
        let test = Some(name);
        Self { test, command }
    }
}
