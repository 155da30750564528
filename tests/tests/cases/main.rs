//! The specs of the reference cases.

mod last_words;
