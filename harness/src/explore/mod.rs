//! `explore`: runs a spec's body under many orders, then shrinks and confirms a failure.

mod in_place;
mod player;
mod search;
mod shrink;
mod statics;
mod token;

pub(crate) use self::in_place::in_place;
pub(crate) use self::player::{Decision, Played, Player, Script};
pub(crate) use self::search::Progress;
pub use self::search::Search;
use crate::failure::Failure;
use crate::spec::{Host, Mode, Trial, Verdict};

const REPLAY: &str = "MISFIRE_REPLAY";

pub(crate) fn replay_token() -> Option<String> {
    std::env::var_os(REPLAY)
        .filter(|token| !token.is_empty())
        .map(|token| token.to_string_lossy().into_owned())
}

pub(crate) fn search(host: &Host<'_>, search: Search) -> Verdict {
    let verdict = with_settings_from_env(search).and_then(|search| match replay_token() {
        Some(token) => replay(host, search, token),
        None => Ok(try_orders(host, search)),
    });
    verdict.unwrap_or_else(Verdict::refused)
}

pub(crate) fn number_from_env(name: &str, default: u64) -> Result<u64, String> {
    match std::env::var(name) {
        Ok(text) if !text.is_empty() => text
            .trim()
            .parse()
            .map_err(|_| format!("{name} is {text:?}: set it to a whole number")),
        _ => Ok(default),
    }
}

fn with_settings_from_env(search: Search) -> Result<Search, String> {
    Ok(search
        .seed(number_from_env("MISFIRE_SEED", search.seed)?)
        .budget(number_from_env("MISFIRE_BUDGET", search.budget)?.max(1)))
}

fn replay(host: &Host<'_>, search: Search, token: String) -> Result<Verdict, String> {
    let mut trial = host.run(Mode::Play(search.script(token::decode(&token)?)));
    let ending = &mut trial.ending;
    ending.unmet.clear();
    match (&ending.played.diverged, &mut ending.failure) {
        (Some(place), failure) => {
            let went_on = failure
                .take()
                .map(|failure| format!("it went on, and failed: {}", failure.message));
            let why = "a token holds only while the points stay as they are; a `stage.order` line outlives a fix";
            *failure = Some(
                Failure::inconclusive(format!("the replay diverged: {place}"))
                    .with(went_on)
                    .with([why.to_owned()]),
            );
        }
        (None, Some(failure)) => failure.evidence.extend(lines_to_paste(&ending.played)),
        (None, None) => println!("replayed 1 order"),
    }
    Ok(Verdict {
        trial,
        replay: vec![(REPLAY, token)],
    })
}

fn try_orders(host: &Host<'_>, search: Search) -> Verdict {
    let mut progress = Progress::new(search);
    let mut passed: Option<Trial> = None;
    while let Some(script) = progress.script() {
        let mut trial = host.run(Mode::Play(script));
        progress.record(&trial.ending.played);
        if trial.ending.failure.is_some() {
            return explain(host, trial, &progress);
        }
        let suits_one_process =
            passed.is_none() && trial.ending.is_pure && trial.ending.unmet.is_empty();
        if suits_one_process && progress.script().is_some() {
            let in_place = host.run(Mode::InPlace(progress.clone()));
            trial.guards.extend(in_place.guards);
            // Those that are left, from the first that did not simply pass, each get a tree.
            progress = in_place.ending.progress.unwrap_or(progress);
        }
        passed = Some(trial.after(passed));
    }
    println!("{}", progress.summary());
    Verdict::of(passed.unwrap_or_default())
}

/// Shrinks a failing order, replays it, and says how to run it again.
fn explain(host: &Host<'_>, found: Trial, progress: &Progress) -> Verdict {
    let how = |trial: &Trial| {
        trial
            .ending
            .failure
            .as_ref()
            .and_then(|failure| failure.how.catch())
    };
    if how(&found).is_none() {
        return Verdict::of(found);
    }
    let fails_alike = |script: Script| {
        Some(host.run(Mode::Play(script))).filter(|trial| how(trial) == how(&found))
    };
    let is_quick = found
        .ending
        .failure
        .as_ref()
        .is_some_and(Failure::is_worth_shrinking);
    let shrunk = is_quick.then(|| shrink::shrink(&found, progress.search, fails_alike));
    let mut trial = shrunk.flatten().unwrap_or_else(|| found.clone());
    let token = token::encode(&trial.ending.played.decisions);
    let again = token::decode(&token)
        .ok()
        .and_then(|decisions| fails_alike(progress.search.script(decisions)));
    let confirmed = match again.is_some_and(|again| again.ending.played.diverged.is_none()) {
        true => "it failed again when replayed",
        false => {
            "it did not fail alike when replayed, so something other than points decides, such as `select!`"
        }
    };
    let ending = &mut trial.ending;
    if let Some(failure) = &mut ending.failure {
        failure
            .evidence
            .push(format!("{}; {confirmed}", progress.summary()));
        failure.evidence.extend(lines_to_paste(&ending.played));
    }
    Verdict {
        trial,
        replay: vec![(REPLAY, token)],
    }
}

fn lines_to_paste(played: &Played) -> Vec<String> {
    let order = (!played.order.is_empty())
        .then(|| format!("    stage.order({:?});", played.order_to_paste()));
    let faults = played
        .faults
        .iter()
        .map(|fault| format!("    stage.fault({fault:?});"));
    let lines: Vec<String> = order.into_iter().chain(faults).collect();
    let lead = (!lines.is_empty())
        .then(|| "to keep it as a spec, drop `explore` and begin with:".to_owned());
    lead.into_iter().chain(lines).collect()
}
