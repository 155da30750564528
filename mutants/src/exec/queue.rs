//! Chooses which run starts next.
//!
//! A test may use a fixed file or port. So the commands of one test form a lane and run one after
//! another. Repeats of one command may overlap: if that breaks the test, its intact runs fail too.

use std::collections::{HashMap, VecDeque};

use super::Repeat;

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The command with this index.
    Run(usize),
    /// Nothing can start until a run ends.
    Wait,
    Done,
}

pub struct Queue {
    /// Lanes that have started. Only these are searched, which keeps the search short.
    open: Vec<Lane>,
    unopened: VecDeque<Lane>,
}

#[derive(Default)]
struct Lane {
    entries: VecDeque<Entry>,
    /// How many runs of the first entry are in progress.
    running: u32,
}

struct Entry {
    command: usize,
    unstarted: u32,
    overlaps: bool,
    /// Its remaining runs were already started together once.
    started_together: bool,
}

impl Queue {
    pub fn new(repeats: &[Repeat]) -> Self {
        let mut lanes = VecDeque::<Lane>::new();
        let mut lane_of = HashMap::new();
        for (index, Repeat { command, runs }) in repeats
            .iter()
            .enumerate()
            .filter(|(_, repeat)| repeat.runs > 0)
        {
            let lane = *lane_of
                .entry((&command.test, &command.cwd))
                .or_insert_with(|| {
                    lanes.push_back(Lane::default());
                    lanes.len() - 1
                });
            lanes[lane].entries.push_back(Entry {
                command: index,
                unstarted: *runs,
                overlaps: command.limits.may_overlap,
                started_together: false,
            });
        }
        Self {
            open: Vec::new(),
            unopened: lanes,
        }
    }

    pub fn start_next(&mut self) -> Next {
        loop {
            if let Some(command) = self.open.iter_mut().find_map(Lane::start) {
                return Next::Run(command);
            }
            match self.unopened.pop_front() {
                Some(lane) => self.open.push(lane),
                None if self.open.is_empty() => return Next::Done,
                None => return Next::Wait,
            }
        }
    }

    /// Starts up to `most` more runs of a running command at once, and returns how many.
    pub fn start_together(&mut self, command: usize, most: u32) -> u32 {
        let lane = self.lane(command);
        let lane = &mut self.open[lane];
        let entry = &mut lane.entries[0];
        if !entry.overlaps || entry.started_together {
            return 0;
        }
        let started = entry.unstarted.min(most);
        entry.unstarted -= started;
        entry.started_together = entry.unstarted == 0;
        lane.running += started;
        started
    }

    /// Ends a run that does not count, and queues it again.
    pub fn put_back(&mut self, command: usize) {
        let lane = self.lane(command);
        let entry = &mut self.open[lane].entries[0];
        entry.unstarted += 1;
        entry.started_together = true;
        self.end(command);
    }

    pub fn end(&mut self, command: usize) {
        let index = self.lane(command);
        let lane = &mut self.open[index];
        lane.running -= 1;
        if lane.running == 0 && lane.entries[0].unstarted == 0 {
            lane.entries.pop_front();
            if lane.entries.is_empty() {
                self.open.remove(index);
            }
        }
    }

    fn lane(&self, command: usize) -> usize {
        self.open
            .iter()
            .position(|lane| lane.entries[0].command == command)
            .expect("a running command is first in an open lane")
    }
}

impl Lane {
    fn start(&mut self) -> Option<usize> {
        let entry = self.entries.front_mut()?;
        (entry.unstarted > 0 && (entry.overlaps || self.running == 0)).then(|| {
            entry.unstarted -= 1;
            self.running += 1;
            entry.command
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Next::{Done, Run, Wait};
    use super::*;

    fn queue(commands: &[(&str, bool, u32)]) -> Queue {
        let repeat = |&(test, may_overlap, runs): &(&str, bool, u32)| {
            let mut command = crate::exec::TestCommand::default();
            (command.test.name, command.limits.may_overlap) = (test.into(), may_overlap);
            Repeat { command, runs }
        };
        Queue::new(&Vec::from_iter(commands.iter().map(repeat)))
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
    fn runs_that_may_not_overlap_never_start_together() {
        let mut queue = queue(&[("a", false, 5)]);
        assert_eq!(
            (
                queue.start_next(),
                queue.start_together(0, 9),
                queue.start_next()
            ),
            (Run(0), 0, Wait)
        );
    }

    #[test]
    fn a_run_that_is_put_back_runs_as_an_ordinary_job() {
        let mut queue = queue(&[("a", true, 3)]);
        assert_eq!(
            (queue.start_next(), queue.start_together(0, 9)),
            (Run(0), 2)
        );
        queue.put_back(0);
        assert_eq!(
            (
                queue.start_together(0, 9),
                queue.start_next(),
                queue.start_next()
            ),
            (0, Run(0), Wait)
        );
    }
}
