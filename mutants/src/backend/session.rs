//! What all backends share during one `prove`.

use std::cell::{Cell, Ref, RefCell};

use crate::discover::Mutant;
use crate::error::Result;
use crate::exec::Runner;
use crate::options::Options;
use crate::report::GuardSource;

pub struct Session<'a> {
    pub options: &'a Options,
    pub runner: Runner,
    guards: RefCell<Vec<String>>,
    /// How many of `guards` are allowed by `--guard`.
    allowed: Cell<usize>,
    has_change: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        Ok(Self {
            options,
            runner: Runner::new(options.jobs)?.with_budget(options.budget),
            guards: RefCell::default(),
            allowed: Cell::default(),
            has_change: Cell::default(),
        })
    }

    /// Whether `--guard` and `--shard` select the guard `name`.
    ///
    /// Call it once for every guard, in an order that is the same on every machine.
    pub fn select(&self, name: &str) -> bool {
        self.guards.borrow_mut().push(name.to_owned());
        self.options.allows_guard(name) && {
            let position = self.allowed.replace(self.allowed.get() + 1);
            self.options.shard.is_none_or(|shard| shard.owns(position))
        }
    }

    /// As [`Self::select`]. The knockouts of new code go with `change`, whose verdict needs them.
    pub fn select_mutant(&self, mutant: &Mutant) -> bool {
        if mutant.new_code.is_some() && self.options.allows_guard("change") {
            self.guards.borrow_mut().push(mutant.name.clone());
            return self.has_change.get();
        }
        let is_selected = self.select(&mutant.name);
        if mutant.source == GuardSource::Change {
            self.has_change.set(is_selected);
        }
        is_selected
    }

    /// Every name that was passed to [`Self::select`].
    pub fn all_guards(&self) -> Ref<'_, Vec<String>> {
        self.guards.borrow()
    }
}
