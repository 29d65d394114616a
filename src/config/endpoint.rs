//! Where a model is served, and how to ask it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::BadSetting;
use crate::time::{MINUTE, SECOND, Span};

const MOST_RETRIES: u32 = 10;
const LARGEST_BATCH: usize = 10_000;

/// A model that is served over HTTP.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointConfig {
    /// The address that takes the rows. It ends in `/v2/models/NAME/infer`, `/v1/models/NAME:predict` or
    /// `/invocations`.
    pub url: String,
    /// The default follows from how `url` ends.
    pub protocol: Option<Protocol>,
    /// Sent with each request, such as `Authorization: Bearer ${TOKEN}`. Their values are never shown.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The certificates to trust in place of the system's, as PEM.
    pub ca_file: Option<PathBuf>,
    /// A client certificate and its private key, in one PEM file.
    pub identity_file: Option<PathBuf>,
    /// The longest that one request may take.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// How often a request is repeated after a time-out, a lost connection, or the status 408, 429 or 5xx.
    #[serde(default = "default_retries")]
    pub retries: u32,
    /// The most rows in one request.
    #[serde(default = "default_batch")]
    pub batch: usize,
    /// The default is `columns` for MLflow and for rows with text, and otherwise `tensor`.
    pub layout: Option<Layout>,
    /// The name of the one tensor, in the Open Inference Protocol.
    #[serde(default = "default_input")]
    pub input: String,
    /// The type of a column, or of the one tensor by its name, where the values' own is not what the server takes.
    #[serde(default)]
    pub datatypes: BTreeMap<String, Datatype>,
    /// The output that holds the prediction, such as `predict`.
    pub prediction: Option<String>,
    /// The output that holds the scores, such as `predict_proba`.
    pub score: Option<String>,
    /// The classes in the order of its list of scores. The default is the model's `classes`, and for `binary` the two
    /// sorted, as scikit-learn has them.
    pub classes: Option<Vec<String>>,
    /// Sent as the request's `parameters`, or to MLflow as its `params`.
    #[serde(default)]
    pub parameters: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// The Open Inference Protocol, which is also KServe's v2.
    Oip,
    KserveV1,
    Mlflow,
}

/// How a request holds its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// One matrix, without names.
    Tensor,
    /// Each column under its name.
    Columns,
    /// Each row as an object. The Open Inference Protocol has no such form.
    Records,
}

/// The types of the Open Inference Protocol that JSON can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Datatype {
    Bool,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp32,
    Fp64,
    Bytes,
}

fn default_timeout() -> Span {
    Span(30 * SECOND)
}

fn default_retries() -> u32 {
    2
}

fn default_batch() -> usize {
    100
}

fn default_input() -> String {
    "input-0".to_owned()
}

impl EndpointConfig {
    /// No error quotes the address or a header's value, since either may hold a secret.
    pub fn validate(&self) -> Result<(), BadSetting> {
        let protocol = self.spoken()?;
        self.header_map()?;
        let (key, problem) = if !(1..=10 * MINUTE).contains(&self.timeout.0) {
            ("timeout", "give a time above 0, of at most 10m".to_owned())
        } else if self.retries > MOST_RETRIES {
            ("retries", format!("give a number from 0 to {MOST_RETRIES}"))
        } else if !(1..=LARGEST_BATCH).contains(&self.batch) {
            ("batch", format!("give a number from 1 to {LARGEST_BATCH}"))
        } else if protocol == Protocol::Oip && self.layout == Some(Layout::Records) {
            ("layout", "the Open Inference Protocol has no records; use `columns`".to_owned())
        } else if protocol == Protocol::KserveV1 && !self.parameters.is_empty() {
            ("parameters", "KServe's v1 protocol has none; remove it".to_owned())
        } else if self.score.is_some() && self.score == self.prediction {
            ("score", "it names the same output as `prediction`; keep one".to_owned())
        } else {
            return Ok(());
        };
        Err(BadSetting::new(key, problem))
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.ca_file.iter_mut().chain(&mut self.identity_file)
    }

    pub fn address(&self) -> Result<Url, BadSetting> {
        match Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
            None => Err(BadSetting::new("url", "give an address, such as http://fraud:8080/v2/models/fraud/infer")),
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err(BadSetting::new("url", "move the user and password to an Authorization header under `headers`"))
            }
            Some(url) => Ok(url),
        }
    }

    /// The address without its query, which may hold a key.
    pub fn shown(&self) -> String {
        self.address().map(|url| url.origin().ascii_serialization() + url.path()).unwrap_or_default()
    }

    pub fn spoken(&self) -> Result<Protocol, BadSetting> {
        let url = self.address()?;
        let endings = [("/infer", Protocol::Oip), (":predict", Protocol::KserveV1), ("/invocations", Protocol::Mlflow)];
        let implied = endings.into_iter().find(|(ending, _)| url.path().ends_with(ending));
        self.protocol.or(implied.map(|(_, protocol)| protocol)).ok_or_else(|| {
            let problem = "end it in /v2/models/NAME/infer, /v1/models/NAME:predict or /invocations, or set `protocol`";
            BadSetting::new("url", problem)
        })
    }

    pub fn header_map(&self) -> Result<HeaderMap, BadSetting> {
        let header = |(name, value): (&String, &String)| {
            // A line that lacks the space after its colon is all name, secret included.
            let parsed = HeaderName::try_from(name)
                .map_err(|_| BadSetting::new("headers", "one is no header's name; write each as `Name: value`"))?;
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| BadSetting::new(format!("headers.{name}"), "give one line of printable text"))?;
            value.set_sensitive(true);
            Ok((parsed, value))
        };
        self.headers.iter().map(header).collect()
    }
}

/// Shows no credential.
impl fmt::Debug for EndpointConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("EndpointConfig").field("url", &self.shown()).finish_non_exhaustive()
    }
}
