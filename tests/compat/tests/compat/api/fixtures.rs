//! The public items of `misfire-fixtures`.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use misfire_fixtures::{
    BROKE_EXIT_CODE, Hooks, MAX_LINE, Options, Plan, PlanError, Plans, WaitIdle, install, journal,
    take_over,
};
use proptest::arbitrary::Arbitrary;
use proptest::strategy::Strategy;

fn journal_entry_type() {
    implements!(journal::Entry: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(journal::Entry) -> String = |it| it.actor;
    let _: fn(journal::Entry) -> String = |it| it.event;
    let _: fn(journal::Entry) -> String = |it| it.detail;
    let _: fn(journal::Entry) -> u32 = |it| it.pid;
    let _: fn(journal::Entry) -> serde_json::Map<String, serde_json::Value> = |it| it.fields;
    let _: fn(&str, &str, &str) -> journal::Entry = journal::Entry::new;
    fn with(
        this: journal::Entry,
        name: &str,
        value: impl Into<serde_json::Value>,
    ) -> journal::Entry {
        journal::Entry::with(this, name, value)
    }
    let _: fn(&journal::Entry) -> bool = journal::Entry::is_shown;
    let _: fn(&journal::Entry) -> &str = journal::Entry::fixture;
    let _: fn(&journal::Entry) -> Vec<String> = journal::Entry::args;
    let _: fn(&journal::Entry) -> String = journal::Entry::encode;
    let _: fn(&[u8]) -> io::Result<journal::Entry> = journal::Entry::decode;
}

fn journal_reader_type() {
    implements!(journal::Reader: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(&Path) -> journal::Reader = journal::Reader::new;
    let _: fn(&mut journal::Reader) -> io::Result<Vec<journal::Entry>> = journal::Reader::read;
}

fn journal_writer_type() {
    implements!(journal::Writer: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(&Path) -> io::Result<journal::Writer> = journal::Writer::open;
    let _: fn(&journal::Writer, &journal::Entry) -> io::Result<()> = journal::Writer::append;
}

fn journal_written_type() {
    implements!(journal::Written: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq);
    let _: fn(journal::Written) -> u64 = |it| it.stdout;
    let _: fn(journal::Written) -> u64 = |it| it.stderr;
}

fn options_type() {
    implements!(Options: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, PartialEq, Eq);
    let _: fn() -> Options = Options::new;
    fn journal(this: Options, path: impl Into<PathBuf>) -> Options {
        Options::journal(this, path)
    }
    fn stage(this: Options, socket: impl Into<PathBuf>) -> Options {
        Options::stage(this, socket)
    }
    fn wrap(this: Options, command: impl IntoIterator<Item = impl Into<OsString>>) -> Options {
        Options::wrap(this, command)
    }
    let _: fn(&Options, &Path) -> PathBuf = Options::journal_of;
}

fn plan_type() {
    implements!(Plan: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Display, Debug, Clone, Default, PartialEq, Eq, FromStr<Err = PlanError>, Arbitrary<Parameters = (), Strategy = Plans>);
    const _: [&str; 5] = Plan::VARIABLES;
    const _: usize = Plan::MAX_BYTES;
    let _: fn(Plan, Plan) -> Plan = Plan::then;
}

fn plan_error_type() {
    implements!(PlanError: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, PartialEq, Eq, Display, Debug, std::error::Error);
    fn within(this: PlanError, origin: impl Display) -> PlanError {
        PlanError::within(this, origin)
    }
    let _: fn(&PlanError) -> usize = PlanError::line;
    let _: fn(&PlanError) -> usize = PlanError::column;
    let _: fn(&PlanError) -> &str = PlanError::message;
    let _: fn(&PlanError) -> &str = PlanError::help;
}

fn plans_type() {
    implements!(Plans: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, Strategy<Value = Plan>);
    let _: fn() -> Plans = Plans::new;
    let _: fn(Plans, Plan) -> Plans = Plans::after;
    let _: fn(Plans, &str) -> Plans = Plans::with;
    let _: fn(Plans, &str) -> Plans = Plans::without;
    let _: fn(Plans, usize) -> Plans = Plans::max_rules;
}

fn hooks_type() {
    implements!(Hooks: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default);
    let _: fn(Hooks) -> WaitIdle = |it| it.wait_idle;
    let _ = |wait_idle| Hooks { wait_idle };
}

fn functions_and_constants() {
    const _: &str = journal::event::START;
    const _: &str = journal::event::PROBE;
    const _: &str = journal::event::EOF;
    const _: &str = journal::event::SIGNAL;
    const _: &str = journal::event::BLOCKED;
    const _: &str = journal::event::MARK;
    const _: &str = journal::event::END;
    const _: &str = journal::event::RULE;
    const _: &str = journal::event::BROKE;
    const _: &str = journal::event::TRUNCATED;
    const _: &[&str] = journal::event::SHOWN;
    let _: fn(&Path) -> io::Result<Vec<journal::Entry>> = journal::read;
    let _: fn(&Path, &str) -> io::Result<journal::Written> = journal::written;
    const _: u64 = journal::FORMAT;
    const _: usize = journal::MAX_DETAIL;
    const _: u64 = journal::MAX_BYTES;
    const _: &str = journal::VARIABLE;
    let _: fn(&Path, &str, &Plan, &Options) -> io::Result<PathBuf> = install;
    const _: usize = MAX_LINE;
    let _: fn(WaitIdle) -> fn(u32, &mut dyn FnMut(Duration) -> bool) -> Result<(), String> =
        |alias| alias;
    let _: fn(Hooks) = take_over;
    const _: u8 = BROKE_EXIT_CODE;
}
