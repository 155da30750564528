//! `explore`: runs a spec's body under many orders, then shrinks and confirms a failure.

use std::collections::BTreeSet;
use std::sync::Mutex;

use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::outcome::Outcome;
use misfire_engine::schedule::{Pattern, Played, Progress, Script, Search, shrink, token};

use super::launch::Mode;
use super::{Host, SpecResult, merge_passes, output};

impl Host<'_> {
    pub(super) fn explore(&self, search: &Search) -> Result<SpecResult, String> {
        let parse = |points: &[&str]| -> Result<_, String> {
            points.iter().map(|point| Pattern::parse(point)).collect()
        };
        let search = Search {
            seed: self.seed(search.seed)?,
            budget: env::number(env::BUDGET, search.budget)?.max(1),
            only: parse(self.settings.only)?,
            except: parse(self.settings.except)?,
            ..*search
        };
        match env::text(env::REPLAY) {
            Some(token) => self.replay(search, token),
            None => Ok(self.search(search)),
        }
    }

    fn replay(&self, search: Search, token: String) -> Result<SpecResult, String> {
        let (decisions, seed) = token::decode(&token)?;
        let mut outcome = self.run(Mode::Order(search.script(seed, decisions)));
        outcome.unused.clear();
        match (&outcome.played.diverged, &mut outcome.failure) {
            (Some(place), failure) => {
                let later =
                    |failure: Failure| format!("it continued, and failed: {}", failure.message);
                let help = "a token works only while the points stay the same; \
                            a `stage.order` line also works after a fix";
                let diverged = Failure::inconclusive(format!("the replay diverged: {place}"));
                *failure = Some(
                    diverged
                        .with(failure.take().map(later))
                        .with([help.to_owned()]),
                );
            }
            (None, Some(failure)) => failure.evidence.extend(lines_to_paste(&outcome.played)),
            (None, None) => println!("replayed 1 order"),
        }
        let replay = vec![(env::REPLAY, token)];
        Ok(SpecResult { outcome, replay })
    }

    fn search(&self, search: Search) -> SpecResult {
        let mut progress = Progress::new(search);
        let mut passed: Option<Outcome> = None;
        while let Some(script) = progress.script() {
            let mut outcome = self.run(Mode::Order(script));
            progress.record(&outcome.played);
            if outcome.failure.is_some() {
                return self.explain(outcome, &progress);
            }
            let fits_one_process = outcome.is_single_threaded && outcome.unused.is_empty();
            if passed.is_none() && fits_one_process && progress.script().is_some() {
                let in_place = self.run(Mode::InPlace(progress.clone()));
                outcome.guards.extend(in_place.guards);
                // The remaining orders, from the first that did not pass there, each get a tree.
                progress = in_place.progress.unwrap_or(progress);
            }
            passed = Some(merge_passes(passed, outcome));
        }
        self.conclude(passed.unwrap_or_default(), &progress).into()
    }

    /// Says how far a search that found nothing came.
    fn conclude(&self, mut passed: Outcome, progress: &Progress) -> Outcome {
        let summary = progress.summary();
        if progress.search.require_complete && !progress.is_complete() {
            let why = format!("`require_complete` is set, and it {summary}");
            passed.failure = Some(Failure::inconclusive(why));
            return passed;
        }
        println!("{summary}");
        // A spec with generated plans searches many times, and one note is enough.
        static NOTED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let is_first = || {
            NOTED
                .lock()
                .is_ok_and(|mut noted| noted.insert(self.settings.name))
        };
        if !progress.is_complete() && self.revert.is_none() && is_first() {
            output::print_past_capture(&format!("note: {} {summary}", self.settings.name));
        }
        passed
    }

    /// Shrinks a failing order, replays it, and says how to run it again.
    fn explain(&self, found: Outcome, progress: &Progress) -> SpecResult {
        let Some(failure) = found
            .failure
            .as_ref()
            .filter(|failure| failure.kind.is_conclusive())
        else {
            return found.into();
        };
        let verdict = failure.kind.verdict();
        let fails_again = |script: Script| {
            let outcome = self.run(Mode::Order(script));
            let is_same = outcome
                .failure
                .iter()
                .any(|other| other.kind.verdict() == verdict);
            is_same.then(|| (outcome.played.clone(), outcome))
        };
        let shrunk = (failure.is_worth_shrinking())
            .then(|| shrink(&found.played, &progress.search, fails_again));
        let mut outcome = shrunk.flatten().unwrap_or(found);
        let token = token::encode(&outcome.played.decisions, outcome.played.seed_to_keep());
        let again = (token::decode(&token).ok())
            .and_then(|(decisions, seed)| fails_again(progress.search.script(seed, decisions)));
        let summary = match again.is_some_and(|(played, _)| played.diverged.is_none()) {
            true => format!("{}; it failed again when replayed", progress.extent()),
            false => format!(
                "{}\nit did not fail the same way when replayed, so it depends on something \
                 other than points and the seed",
                progress.summary()
            ),
        };
        if let Some(failure) = &mut outcome.failure {
            failure.evidence.push(summary);
            failure.evidence.extend(lines_to_paste(&outcome.played));
        }
        let replay = vec![(env::REPLAY, token)];
        SpecResult { outcome, replay }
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
    let begin = (!lines.is_empty()).then_some(" and begin with:");
    let lead = match played.seed_to_keep() {
        Some(seed) => Some(format!(
            "replace `explore` with `seed = {seed}`{}",
            begin.unwrap_or("")
        )),
        None => begin.map(|begin| format!("remove `explore`{begin}")),
    };
    let lead = lead.map(|lead| format!("to keep it as a spec, {lead}"));
    let shared = (played.incomplete.shared_marks()).map(|mark| {
        format!("first give each actor at {mark:?} its own key, since counts can swap")
    });
    lead.into_iter().chain(lines).chain(shared).collect()
}
