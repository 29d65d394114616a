//! Tests of anchor.
