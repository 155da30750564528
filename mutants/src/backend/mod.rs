//! Builds and runs tests for the pipeline.

pub mod cargo;
