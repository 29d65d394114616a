//! Calls to a model that is served over HTTP.
