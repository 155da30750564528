//! The misfire command line: revert each guard and see which tests notice.
