//! The options of `misfire run` that order points and intercept system calls.

use std::time::Duration;

use clap::Args;
use misfire_engine::director::Interception;
use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::protocol::Command;
use misfire_engine::run::Run;
use misfire_engine::schedule::{Pattern, Step, split_list};
use misfire_fixtures::Plan;
use misfire_process::Backend;
use misfire_process::intercept::SystemPoint;

use crate::error::{Error, Result};

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Forcing a race")]
pub struct ScheduleArgs {
    /// List the system points that the command passes, to copy into the options below
    #[arg(long)]
    pub calls: bool,

    /// Let this point pass only when nothing else can run, such as '@read[child.stderr]' (repeatable)
    #[arg(long, value_name = "POINT", value_parser = Pattern::parse)]
    last: Vec<Pattern>,

    /// Let these points pass in this order (repeatable)
    #[arg(long, value_name = "POINT,POINT", value_parser = order)]
    order: Vec<Order>,

    /// The seed of getrandom and /dev/urandom [default: 1 if calls are intercepted]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Let timers of up to this length fire before a held call goes on [default: 50ms]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    horizon: Option<Duration>,
}

#[derive(Clone, Debug)]
struct Order(Vec<Step>);

fn order(text: &str) -> Result<Order, String> {
    let step = |text| match Step::parse(text)? {
        Step::Timer => Err("the step `@timer` needs a spec with a virtual clock".to_owned()),
        point => Ok(point),
    };
    split_list(text)
        .into_iter()
        .map(step)
        .collect::<Result<_, _>>()
        .map(Order)
}

impl ScheduleArgs {
    pub fn asks_for_nothing(&self) -> bool {
        !self.calls && self.last.is_empty() && self.order.is_empty() && self.seed.is_none()
    }

    /// Gives the options, and the rules for system points in `plan`, to the director.
    pub fn apply(
        &self,
        run: &mut Run,
        plan: &Plan,
        history: Option<Vec<SystemPoint>>,
    ) -> Result<()> {
        let steps = self.order.iter().flat_map(|order| &order.0);
        let mut points = self.last.iter().chain(steps.filter_map(Step::pattern));
        let has_system_point =
            points.any(|point| point.system().is_some()) || !plan.call_rules().is_empty();
        if has_system_point || self.calls || self.seed.is_some() {
            let default = Interception::default();
            let seed = self
                .seed
                .map_or_else(|| env::number(env::SEED, default.seed), Ok);
            let settings = Interception {
                seed: seed.map_err(Error::usage)?,
                horizon: self.horizon.unwrap_or(default.horizon),
                lists_calls: self.calls,
                history,
            };
            let impossible = |failure: Failure| {
                Error::could_not_judge(failure.message).help("`misfire doctor` checks this machine")
            };
            run.intercept(settings).map_err(impossible)?;
        }
        if !self.last.is_empty() || !self.order.is_empty() {
            let why = |why| format!("--last and --order need rest detection; {why}");
            (Backend::current().require_rest())
                .map_err(|error| Error::could_not_judge(why(error)))?;
        }
        let lasts = self.last.iter().cloned().map(Command::Last);
        let orders = self
            .order
            .iter()
            .map(|order| Command::Order(order.0.clone()));
        for command in lasts
            .chain(orders)
            .chain([Command::Inject(plan.to_string())])
        {
            run.apply(command)
                .map_err(|failure| Error::usage(failure.message))?;
        }
        Ok(())
    }
}
