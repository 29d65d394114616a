//! The settings of a model's anchor check.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::EndpointConfig;
use crate::time::Span;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnchorConfig {
    pub data: PathBuf,
    pub endpoint: EndpointConfig,
    pub every: Span,
}

impl AnchorConfig {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.data].into_iter()
    }
}
