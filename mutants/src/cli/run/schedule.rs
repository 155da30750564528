//! The options of `misfire run` that order points and intercept system calls.

use std::time::Duration;

use clap::{Args, ValueEnum};
use misfire_engine::director::Interception;
use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::protocol::Command;
use misfire_engine::run::Run;
use misfire_engine::schedule::{Pattern, Step, split_list};
use misfire_fixtures::Plan;
use misfire_process::Backend;
use misfire_process::intercept::SystemPoint;

use crate::cli::prove::duration;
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

    /// With `virtual`, every process shares a clock that skips to the next timer when all are waiting
    #[arg(long, value_name = "CLOCK", default_value = "real")]
    pub clock: Clock,

    /// Report a hang at this virtual time [default: once only periodic timers fire]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    clock_limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Clock {
    Real,
    Virtual,
}

#[derive(Clone, Debug)]
struct Order(Vec<Step>);

fn order(text: &str) -> Result<Order, String> {
    split_list(text)
        .into_iter()
        .map(Step::parse)
        .collect::<Result<_, _>>()
        .map(Order)
}

impl ScheduleArgs {
    pub fn asks_for_nothing(&self) -> bool {
        !self.intercepts() && self.last.is_empty() && self.order.is_empty()
    }

    fn intercepts(&self) -> bool {
        self.calls || self.seed.is_some() || self.clock == Clock::Virtual
    }

    /// Gives the options, and the rules for system points in `plan`, to the director.
    pub fn apply(
        &self,
        run: &mut Run,
        plan: &Plan,
        history: Option<Vec<SystemPoint>>,
    ) -> Result<()> {
        let steps = self.order.iter().flat_map(|order| &order.0);
        if self.clock == Clock::Real {
            let timer = steps.clone().any(|step| step.pattern().is_none());
            let limit = self.clock_limit.map(|_| "--clock-limit");
            if let Some(what) = timer.then_some("the step `@timer`").or(limit) {
                let error = Error::usage(format!("{what} needs a virtual clock"));
                return Err(error.help("add --clock virtual"));
            }
        }
        let mut points = self.last.iter().chain(steps.filter_map(Step::pattern));
        let has_system_point =
            points.any(|point| point.system().is_some()) || !plan.call_rules().is_empty();
        if has_system_point || self.intercepts() {
            let default = Interception::default();
            let seed = self
                .seed
                .map_or_else(|| env::number(env::SEED, default.seed), Ok);
            let settings = Interception {
                seed: seed.map_err(Error::usage)?,
                horizon: self.horizon.unwrap_or(default.horizon),
                lists_calls: self.calls,
                history,
                has_virtual_clock: self.clock == Clock::Virtual,
                clock_limit: self.clock_limit,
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
