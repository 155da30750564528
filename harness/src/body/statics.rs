//! Detects whether an order left a static or a thread-local changed.
//!
//! Orders that share a process must each start as a new process would. A flag that one order set
//! could otherwise hide the failure of the next.

use std::ops::Range;

use misfire_points::armed::{decided_guards, prepare_scopes};

use crate::sys::Image;

/// No counter is smaller, so none shares a word with another static.
const WORD: usize = 4;

pub(super) struct Statics {
    images: Option<Vec<Image>>,
    /// What changes in every order, such as tokio's count of tasks, and the guards' own state.
    exempt: Vec<Range<usize>>,
}

impl Statics {
    /// `warm_up` does all that an order does, without the code under test.
    pub fn after_warm_up(mut warm_up: impl FnMut()) -> Self {
        drop(decided_guards());
        prepare_scopes();
        warm_up();
        let images = Image::of_statics();
        warm_up();
        let mut exempt = Vec::from_iter(images.iter().flatten().flat_map(changed_words));
        // Each range is copied after every order, so neighbours are joined.
        exempt.dedup_by(|next, range| {
            let touches = range.end == next.start;
            if touches {
                range.end = next.end;
            }
            touches
        });
        Self { images, exempt }
    }

    pub fn are_unchanged(&mut self) -> bool {
        self.match_images() || {
            let guards = decided_guards()
                .drain(..)
                .map(addresses_of)
                .collect::<Vec<_>>();
            self.exempt.extend(guards);
            self.match_images()
        }
    }

    fn match_images(&mut self) -> bool {
        let matches = |image: &mut Image| {
            self.exempt
                .iter()
                .for_each(|addresses| image.refresh(addresses));
            image.matches(&image.addresses())
        };
        self.images
            .as_mut()
            .is_some_and(|images| images.iter_mut().all(matches))
    }
}

fn changed_words(image: &Image) -> impl Iterator<Item = Range<usize>> {
    let Range { start, end } = image.addresses();
    let words = (start - start % WORD..end)
        .step_by(WORD)
        .map(|at| at..at + WORD);
    words.filter(|word| !image.matches(word))
}

fn addresses_of<T>(value: &T) -> Range<usize> {
    let start = std::ptr::from_ref(value).addr();
    start..start + size_of::<T>()
}
