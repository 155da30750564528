//! Chooses which run starts next. Nothing here runs anything.
//!
//! A test may use a fixed file or port, and a revert may make it leave something wrong there. So
//! the trials of one test form a lane, and take turns. Repeats of one trial may overlap: if that
//! breaks the test, its intact runs overlap too, and show it.

use std::collections::{HashMap, VecDeque};

use super::trial::Trial;

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The trial with this index.
    Run(usize),
    /// Nothing can start until a run ends.
    Wait,
    Done,
}

pub struct Queue {
    /// Lanes with work under way. Only these are searched, so a choice stays cheap.
    open: Vec<Lane>,
    unopened: VecDeque<Lane>,
}

#[derive(Default)]
struct Lane {
    turns: VecDeque<Turn>,
    /// Runs of the first turn.
    running: u32,
}

struct Turn {
    trial: usize,
    unstarted: u32,
    overlaps: bool,
    /// All its runs were once started together.
    widened: bool,
}

impl Queue {
    pub fn new<'a>(trials: impl IntoIterator<Item = (&'a Trial, u32)>) -> Self {
        let mut lanes = VecDeque::<Lane>::new();
        let mut lane_of = HashMap::new();
        for (index, (trial, runs)) in trials
            .into_iter()
            .enumerate()
            .filter(|(_, (_, runs))| *runs > 0)
        {
            let lane = *lane_of.entry((&trial.test, &trial.cwd)).or_insert_with(|| {
                lanes.push_back(Lane::default());
                lanes.len() - 1
            });
            lanes[lane].turns.push_back(Turn {
                trial: index,
                unstarted: runs,
                overlaps: trial.overlaps,
                widened: false,
            });
        }
        Self {
            open: Vec::new(),
            unopened: lanes,
        }
    }

    pub fn start_next(&mut self) -> Next {
        loop {
            if let Some(trial) = self.open.iter_mut().find_map(Lane::start) {
                return Next::Run(trial);
            }
            match self.unopened.pop_front() {
                Some(lane) => self.open.push(lane),
                None if self.open.is_empty() => return Next::Done,
                None => return Next::Wait,
            }
        }
    }

    /// Starts up to `most` further runs of a running trial at once, and says how many.
    pub fn widen(&mut self, trial: usize, most: u32) -> u32 {
        let lane = self.lane(trial);
        let lane = &mut self.open[lane];
        let turn = &mut lane.turns[0];
        if !turn.overlaps || turn.widened {
            return 0;
        }
        let started = turn.unstarted.min(most);
        turn.unstarted -= started;
        turn.widened = turn.unstarted == 0;
        lane.running += started;
        started
    }

    /// Ends a run that does not count, so that it is done again in the ordinary way.
    pub fn put_back(&mut self, trial: usize) {
        let lane = self.lane(trial);
        let turn = &mut self.open[lane].turns[0];
        turn.unstarted += 1;
        turn.widened = true;
        self.end(trial);
    }

    pub fn end(&mut self, trial: usize) {
        let index = self.lane(trial);
        let lane = &mut self.open[index];
        lane.running -= 1;
        if lane.running == 0 && lane.turns[0].unstarted == 0 {
            lane.turns.pop_front();
            if lane.turns.is_empty() {
                self.open.remove(index);
            }
        }
    }

    fn lane(&self, trial: usize) -> usize {
        self.open
            .iter()
            .position(|lane| lane.turns[0].trial == trial)
            .expect("a running trial heads an open lane")
    }
}

impl Lane {
    fn start(&mut self) -> Option<usize> {
        let turn = self.turns.front_mut()?;
        (turn.unstarted > 0 && (turn.overlaps || self.running == 0)).then(|| {
            turn.unstarted -= 1;
            self.running += 1;
            turn.trial
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Next::{Done, Run, Wait};
    use super::*;

    fn queue(trials: &[(&str, bool, u32)]) -> Queue {
        let trial = |(test, overlaps, runs): &(&str, bool, u32)| {
            let mut trial = Trial::command("test", [""; 0], ".");
            (trial.test.name, trial.overlaps) = (test.to_string(), *overlaps);
            (trial, *runs)
        };
        let trials: Vec<_> = trials.iter().map(trial).collect();
        Queue::new(trials.iter().map(|(trial, runs)| (trial, *runs)))
    }

    #[test]
    fn a_test_never_runs_under_two_reverts_at_once() {
        let mut queue = queue(&[
            ("a", true, 2),
            ("a", true, 1),
            ("b", true, 1),
            ("c", true, 0),
        ]);
        assert_eq!(
            [(); 4].map(|()| queue.start_next()),
            [Run(0), Run(0), Run(2), Wait]
        );
        queue.end(0);
        assert_eq!(queue.start_next(), Wait);
        queue.end(0);
        assert_eq!(queue.start_next(), Run(1));
        queue.end(1);
        queue.end(2);
        assert_eq!(queue.start_next(), Done);
    }

    #[test]
    fn a_trial_that_may_not_overlap_is_never_widened() {
        let mut queue = queue(&[("a", false, 5)]);
        assert_eq!(
            (queue.start_next(), queue.widen(0, 9), queue.start_next()),
            (Run(0), 0, Wait)
        );
    }

    #[test]
    fn a_run_that_is_put_back_is_not_widened_again() {
        let mut queue = queue(&[("a", true, 3)]);
        assert_eq!((queue.start_next(), queue.widen(0, 9)), (Run(0), 2));
        queue.put_back(0);
        assert_eq!(
            (queue.widen(0, 9), queue.start_next(), queue.start_next()),
            (0, Run(0), Wait)
        );
    }
}
