//! What to do about a lasting fall in quality.
