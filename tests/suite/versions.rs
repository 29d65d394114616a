//! Tests of versions.
