//! `misfire prove`: gathers guards from every source, reverts each, and judges the tallies.

mod code;
mod session;
pub mod switched;

pub use session::Session;

use crate::cli::prove::ProveArgs;
use crate::error::{Error, Result};
use crate::report::Report;

pub fn prove(args: &ProveArgs) -> Result<Report> {
    let session = Session::new(args)?;
    let mut report = Report::new(args.runs, args.strict);

    // Each source of guards adds its own, and the tests that it ran.
    if args.command.is_empty() {
        let may_hold_guards = crate::base::prove(&session, &mut report)?;
        if may_hold_guards {
            code::prove(&session, &mut report)?;
        }
    } else if args.base.is_some()
        || session.config.has_guards()
        || !code::prove_by_command(&session, &mut report)?
    {
        crate::command::prove(&session, &mut report)?;
    }

    session.finish(&mut report)?;
    if report.guards.is_empty() && report.claims.is_empty() && !session.saw_guards() {
        return Err(Error::could_not_judge("there is nothing to judge: no guard was found")
            .help("wrap a fix in guard!(\"name\"), list one in misfire.toml, or judge a change with --base REV"));
    }
    report.judge();
    Ok(report)
}
