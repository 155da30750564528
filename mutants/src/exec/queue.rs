//! Chooses which run starts next.
//!
//! A test may use a fixed file or port. So consecutive commands for one test never overlap. Repeats of
//! one command may: if that breaks the test, its intact runs fail too.

use super::{Enough, Repeat, Run};

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The command with this index.
    Run(usize),
    /// Nothing can start until a run ends.
    Wait,
    Done,
}

pub struct Queue {
    entries: Vec<Entry>,
    /// All entries before this one are finished.
    first_unfinished: usize,
}

struct Entry {
    unstarted: u32,
    running: u32,
    enough: Option<Enough>,
    may_overlap: bool,
    /// Its remaining runs have not been started together yet.
    may_start_together: bool,
    /// The entry before it is for the same test.
    waits_for_previous: bool,
}

impl Entry {
    fn is_finished(&self) -> bool {
        self.unstarted == 0 && self.running == 0
    }
}

impl Queue {
    pub fn new(repeats: &[Repeat]) -> Self {
        let entry = |(index, Repeat { command, runs }): (usize, &Repeat)| Entry {
            unstarted: *runs,
            running: 0,
            enough: command.limits.enough,
            may_overlap: command.limits.may_overlap,
            may_start_together: command.limits.may_overlap,
            waits_for_previous: index > 0 && repeats[index - 1].command.test == command.test,
        };
        Self {
            entries: repeats.iter().enumerate().map(entry).collect(),
            first_unfinished: 0,
        }
    }

    pub fn start_next(&mut self) -> Next {
        let rest = &self.entries[self.first_unfinished..];
        self.first_unfinished += rest.iter().take_while(|it| it.is_finished()).count();
        let can_start = |&index: &usize| {
            let entry = &self.entries[index];
            entry.unstarted > 0
                && (entry.may_overlap || entry.running == 0)
                && (!entry.waits_for_previous || self.entries[index - 1].is_finished())
        };
        match (self.first_unfinished..self.entries.len()).find(can_start) {
            Some(index) => {
                self.entries[index].unstarted -= 1;
                self.entries[index].running += 1;
                Next::Run(index)
            }
            None if self.first_unfinished == self.entries.len() => Next::Done,
            None => Next::Wait,
        }
    }

    /// Starts up to `most` more runs of a running command at once, and returns how many.
    pub fn start_together(&mut self, index: usize, most: u32) -> u32 {
        let entry = &mut self.entries[index];
        let started = entry.unstarted.min(most) * u32::from(entry.may_start_together);
        entry.unstarted -= started;
        entry.running += started;
        entry.may_start_together &= entry.unstarted > 0;
        started
    }

    /// Ends a run that does not count, and queues it again.
    pub fn put_back(&mut self, index: usize) {
        self.entries[index].unstarted += 1;
        self.entries[index].may_start_together = false;
        self.end(index);
    }

    /// Drops the command's remaining runs, if `run` makes them needless.
    pub fn count(&mut self, index: usize, run: &Run) {
        let entry = &mut self.entries[index];
        if entry.enough.as_mut().is_some_and(|it| it.is_met_after(run)) {
            entry.unstarted = 0;
        }
    }

    pub fn end(&mut self, index: usize) {
        self.entries[index].running -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::Next::{Done, Run, Wait};
    use super::{Queue, Repeat};

    fn queue(commands: &[(&str, bool, u32)]) -> Queue {
        let repeat = |&(test, may_overlap, runs): &(&str, bool, u32)| {
            let mut command = crate::exec::TestCommand::default();
            (command.test.name, command.limits.may_overlap) = (test.into(), may_overlap);
            Repeat { command, runs }
        };
        Queue::new(&Vec::from_iter(commands.iter().map(repeat)))
    }

    #[test]
    fn two_commands_for_one_test_never_overlap() {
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
