//! The attribute's arguments, checked and turned into calls on `misfire`'s description of a spec.

use proc_macro::{Delimiter, Literal, Span, TokenStream, TokenTree};

use crate::function::Function;
use crate::tokens::{Argument, Result, error, flatten, number, text};

const OPTIONS: &str = "`fails_without(\"guard\")`, `flavor = \"multi_thread\"`, `worker_threads = N`, \
    `clock = \"virtual\"`, `clock_limit = \"2h\"`, `timeout = \"30s\"`, `max_sleep = \"1s\"`, `intercept`, `horizon = \"50ms\"`, \
    `seed = N`, `explore`, `plans = STRATEGY`, `cases = N` and `needs_rest`";

#[derive(Default)]
pub struct Options {
    /// Method calls that add the options to a `Spec`.
    pub calls: String,
    pub claims: Vec<Claim>,
    /// The strategy for a spec that takes a plan, and how many to try.
    pub plans: Option<String>,
    pub cases: Option<u64>,
    pub needs_rest: bool,
    /// False for a plain function that `cases` has made `async`.
    pub is_async: bool,
}

/// One `fails_without`.
pub struct Claim {
    pub guard: String,
    /// An expression that makes a `Claim`.
    pub source: String,
    pub needs_rest: bool,
}

impl Options {
    pub fn parse(stream: TokenStream, function: &Function) -> Result<Self> {
        let mut options = Self {
            is_async: function.is_async,
            ..Self::default()
        };
        let (mut multi_thread, mut workers, mut virtual_clock) = (None, None, None);
        let arguments = Argument::parse_list(stream)?;
        check_no_duplicates(&arguments)?;
        for argument in &arguments {
            let span = argument.span();
            match (argument.name().as_str(), argument) {
                ("fails_without", Argument::List(_, list)) => {
                    options.claims.push(claim(span, list)?)
                }
                ("flavor", Argument::Value(_, flavor)) => {
                    let flavor = one_of(flavor, &["current_thread", "multi_thread"])?;
                    multi_thread = (flavor == "multi_thread").then_some(span);
                }
                ("worker_threads", Argument::Value(_, count)) => {
                    workers = Some((span, positive(count)?))
                }
                ("clock", Argument::Value(_, clock)) => {
                    virtual_clock =
                        (one_of(clock, &["real", "virtual"])? == "virtual").then_some(span);
                }
                (
                    name @ ("timeout" | "max_sleep" | "horizon" | "clock_limit"),
                    Argument::Value(_, time),
                ) => {
                    text(time)?;
                    options.calls += &format!(".{name}({time})");
                }
                ("explore", Argument::Flag(_)) => options.explore(&[])?,
                ("explore", Argument::List(_, list)) => {
                    let is_seed = |argument: &Argument| argument.name() == "seed";
                    if list.iter().any(is_seed) && arguments.iter().any(is_seed) {
                        return error(span, "`seed` is given twice: a spec has one seed");
                    }
                    options.explore(list)?;
                }
                ("seed", Argument::Value(_, seed)) => {
                    options.calls += &format!(".seed({})", number(seed)?);
                }
                ("plans", Argument::Expression(_, strategy)) => {
                    options.plans = Some(strategy.to_string())
                }
                ("cases", Argument::Value(_, count)) => options.cases = Some(positive(count)?),
                ("intercept", Argument::Flag(_)) => {
                    options.calls += ".intercept()";
                    options.needs_rest = true;
                }
                ("needs_rest", Argument::Flag(_)) => {
                    options.calls += ".needs_rest()";
                    options.needs_rest = true;
                }
                ("__needs_rest", Argument::Flag(_)) => options.needs_rest = true,
                ("__never_awaits", Argument::Flag(_)) => options.is_async = false,
                (name, _) => {
                    return error(
                        span,
                        format!(
                            "`{name}` is not an option, or has the wrong form; the options are {OPTIONS}"
                        ),
                    );
                }
            }
        }
        let option = |name: &str| arguments.iter().find(|argument| argument.name() == name);
        if let (Some(horizon), None) = (option("horizon"), option("intercept")) {
            return error(horizon.span(), "`horizon` needs the option `intercept`");
        }
        let has_tree_clock = virtual_clock.is_some() && option("intercept").is_some();
        if let Some(limit) = option("clock_limit").filter(|_| !has_tree_clock) {
            let why = "`clock_limit` needs the options `intercept` and `clock = \"virtual\"`";
            return error(limit.span(), why);
        }
        if options.plans.is_some() != function.takes_plan
            || (options.cases.is_some() && !function.takes_plan)
        {
            let why = "generated plans need both the option `plans = STRATEGY` and a second parameter, `plan: Plan`";
            return error(function.name.span(), why);
        }
        match (multi_thread, workers, virtual_clock) {
            (Some(span), ..) if !options.is_async => {
                return error(span, "`flavor = \"multi_thread\"` needs an `async fn`");
            }
            (Some(_), _, Some(span)) if !has_tree_clock => {
                let why = "tokio can pause only a current-thread runtime: add `intercept`, \
                    or remove `clock = \"virtual\"` or `flavor = \"multi_thread\"`";
                return error(span, why);
            }
            (None, Some((span, _)), _) => {
                return error(span, "`worker_threads` needs `flavor = \"multi_thread\"`");
            }
            (Some(_), workers, _) => {
                options.calls +=
                    &format!(".multi_thread({})", workers.map_or(0, |(_, count)| count));
            }
            (None, None, _) => {}
        }
        if virtual_clock.is_some() {
            options.calls += ".virtual_clock()";
            options.needs_rest = true;
        }
        Ok(options)
    }

    fn explore(&mut self, settings: &[Argument]) -> Result<()> {
        check_no_duplicates(settings)?;
        self.needs_rest = true;
        let mut fields = String::new();
        for setting in settings {
            match (setting.name().as_str(), setting) {
                (name @ ("budget" | "seeds"), Argument::Value(_, value)) => {
                    fields += &format!("{name}: {},", positive(value)?);
                }
                (name @ ("samples" | "seed" | "faults" | "timers"), Argument::Value(_, value)) => {
                    fields += &format!("{name}: {},", number(value)?);
                }
                ("require_complete", Argument::Flag(_)) => fields += "require_complete: true,",
                (name @ ("only" | "except"), _) => {
                    self.calls += &format!(".{name}(&[{}])", points(setting)?);
                }
                _ => {
                    let why = "`explore` accepts `budget = N`, `samples = N`, `seed = N`, `seeds = N`, \
                        `faults = N`, `timers = N`, `only = [\"point\"]`, `except = [\"point\"]` and `require_complete`";
                    return error(setting.span(), why);
                }
            }
        }
        let search = "::misfire::__private::Search";
        self.calls += &format!(".explore({search} {{ {fields} ..{search}::DEFAULT }})");
        Ok(())
    }
}

/// The literals in `name = "a"` or `name = ["a", "b"]`, each followed by a comma.
fn points(setting: &Argument) -> Result<String> {
    let items = match setting {
        Argument::Value(_, point) => vec![Argument::Bare(point.clone())],
        Argument::Expression(_, list) => match &flatten(list.clone())[..] {
            [TokenTree::Group(list)] if list.delimiter() == Delimiter::Bracket => {
                Argument::parse_list(list.stream())?
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let why = "expected a point, or a list of at least one: `\"a\"` or `[\"a\", \"b\"]`";
    if items.is_empty() {
        return error(setting.span(), why);
    }
    let literal = |item: &Argument| match item {
        Argument::Bare(point) => text(point).map(|_| format!("{point},")),
        other => error(other.span(), why),
    };
    items.iter().map(literal).collect()
}

fn claim(span: Span, list: &[Argument]) -> Result<Claim> {
    let [Argument::Bare(guard), reasons @ ..] = list else {
        return error(
            span,
            "the first argument must be the guard's name: `fails_without(\"guard\")`",
        );
    };
    let mut claim = Claim {
        guard: text(guard)?,
        source: format!("::misfire::__private::Claim::new({guard})"),
        needs_rest: false,
    };
    if claim.guard.is_empty() || claim.guard.contains(',') {
        return error(
            guard.span(),
            "expected the name of one guard; for several guards, repeat `fails_without`",
        );
    }
    check_no_duplicates(reasons)?;
    for reason in reasons {
        match (reason.name().as_str(), reason) {
            ("saying", Argument::Value(_, words)) => {
                if text(words)?.is_empty() {
                    return error(
                        words.span(),
                        "`saying` cannot be empty: write some text from the expected failure message",
                    );
                }
                claim.source += &format!(".saying({words})");
            }
            ("by", Argument::Value(_, how)) => {
                claim.needs_rest = one_of(how, &["assertion", "hang", "crash", "leak"])? == "leak";
                claim.source += &format!(".by({how})");
            }
            _ => {
                let why = "expected `saying = \"text\"` or `by = \"hang\"` after the guard's name; \
                    for several guards, repeat `fails_without`";
                return error(reason.span(), why);
            }
        }
    }
    Ok(claim)
}

fn check_no_duplicates(arguments: &[Argument]) -> Result<()> {
    for (at, argument) in arguments.iter().enumerate() {
        let name = argument.name();
        if name != "fails_without" && arguments[..at].iter().any(|earlier| earlier.name() == name) {
            return error(argument.span(), format!("`{name}` is given twice"));
        }
    }
    Ok(())
}

fn one_of(literal: &Literal, allowed: &[&str]) -> Result<String> {
    let value = text(literal)?;
    if allowed.contains(&value.as_str()) {
        return Ok(value);
    }
    error(
        literal.span(),
        format!("expected one of \"{}\"", allowed.join("\", \"")),
    )
}

fn positive(literal: &Literal) -> Result<u64> {
    match number(literal)? {
        0 => error(literal.span(), "expected at least 1"),
        count => Ok(count),
    }
}
