//! Tests of fast_paths.
