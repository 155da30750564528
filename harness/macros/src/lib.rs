//! The test attribute of misfire.
