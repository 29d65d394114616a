//! The `http` section.

use std::fmt;
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use subtle::{Choice, ConstantTimeEq};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpConfig {
    /// The address that serves /metrics, /healthz, /readyz and the status page.
    pub listen: SocketAddr,
    /// Whether to serve the status page and its API.
    pub page: bool,
    /// Asked of every visitor of the page and its API, under any user name. /metrics and the probes stay open.
    #[serde(deserialize_with = "given", skip_serializing)]
    #[schemars(with = "String")]
    pub password: Option<Password>,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { listen: SocketAddr::from(([127, 0, 0, 1], 9464)), page: true, password: None }
    }
}

/// Text that is not empty, and that can be compared but not printed.
#[derive(Clone)]
pub struct Password(String);

impl Password {
    /// For a request to the page that this password guards.
    pub fn sign(&self, request: reqwest::blocking::RequestBuilder) -> reqwest::blocking::RequestBuilder {
        request.basic_auth("driftline", Some(&self.0))
    }

    /// The time that it takes depends only on the length of `offered`.
    pub fn is(&self, offered: &[u8]) -> bool {
        let pairs = offered.iter().zip(self.0.as_bytes().iter().cycle());
        let same_length: Choice = offered.len().ct_eq(&self.0.len());
        pairs.fold(same_length, |same, (offered, own)| same & offered.ct_eq(own)).into()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Password(..)")
    }
}

/// A key left empty must not leave the page open. The parser's own message is dropped, as it may quote the value.
fn given<'de, D: Deserializer<'de>>(yaml: D) -> Result<Option<Password>, D::Error> {
    match Option::<String>::deserialize(yaml) {
        Ok(Some(text)) if !text.is_empty() => Ok(Some(Password(text))),
        _ => Err(D::Error::custom("give a password as text that is not empty, or leave the key out for an open page")),
    }
}
