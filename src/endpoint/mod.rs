//! Calls to a model that is served over HTTP.

mod failure;
mod order;
mod request;
mod response;

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Identity, Url, redirect};
use serde_json::{Map, Value};

pub use self::failure::Failure;
pub use self::order::ScoreOrder;
use self::request::Plan;
pub use self::response::{Output, are_scores, take_as_scores};
use crate::config::{BadSetting, EndpointConfig, Protocol};

const ANSWER_BYTES: usize = 32 << 20;
/// A server that refuses this many single rows, and takes none, refuses all.
const REFUSED_ROWS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// One row's features by name, in the order that the model takes them.
pub type Row = Map<String, Value>;

pub struct Endpoint {
    config: EndpointConfig,
    protocol: Protocol,
    url: Url,
    client: Client,
}

/// Makes a client trust only the certificates of `ca_file`, and present that of `identity_file`.
pub fn with_tls_files(
    mut client: ClientBuilder,
    ca_file: Option<&Path>,
    identity_file: Option<&Path>,
) -> Result<ClientBuilder, BadSetting> {
    fn read_pem<T>(key: &str, path: &Path, parse: impl Fn(&[u8]) -> reqwest::Result<T>) -> Result<T, BadSetting> {
        let parsed = std::fs::read(path).map_err(anyhow::Error::new).and_then(|pem| Ok(parse(&pem)?));
        parsed.map_err(|error| BadSetting::new(key, format!("cannot read {}: {error:#}", path.display())))
    }
    if let Some(path) = ca_file {
        client = client.tls_certs_only(read_pem("ca_file", path, Certificate::from_pem_bundle)?);
    }
    if let Some(path) = identity_file {
        client = client.identity(read_pem("identity_file", path, Identity::from_pem)?);
    }
    Ok(client)
}

impl Endpoint {
    /// A mistake in the settings is a [`BadSetting`], whose key starts at the endpoint.
    pub fn new(config: &EndpointConfig) -> Result<Self> {
        config.validate()?;
        let client = Client::builder()
            .user_agent(concat!("driftline/", env!("CARGO_PKG_VERSION")))
            .default_headers(config.header_map()?)
            // A redirect would carry the headers and the features to an address that the config does not name.
            .redirect(redirect::Policy::none())
            // A kept connection would reach only one of the replicas behind a balancer.
            .pool_max_idle_per_host(0);
        let client = with_tls_files(client, config.ca_file.as_deref(), config.identity_file.as_deref())?.build()?;
        Ok(Self { config: config.clone(), protocol: config.spoken()?, url: config.address()?, client })
    }

    /// An output for each row that the model takes. If it refuses them together, they are sent one by one.
    pub fn predict_some(&self, rows: &[Row]) -> Result<Vec<Option<Output>>, Failure> {
        let failure = match self.predict(rows) {
            Ok((outputs, _)) => return Ok(outputs.into_iter().map(Some).collect()),
            Err(failure) if failure.may_be_one_row && rows.len() > 1 => failure,
            Err(failure) => return Err(failure),
        };
        let mut outputs = Vec::new();
        for row in rows.chunks(1) {
            match self.predict(row) {
                Err(failure) if !failure.may_be_one_row => return Err(failure),
                answer => outputs.push(answer.ok().and_then(|(mut only, _)| only.pop())),
            }
            if outputs.len() == rows.len().min(REFUSED_ROWS) && outputs.iter().all(Option::is_none) {
                return Err(failure);
            }
        }
        Ok(outputs)
    }

    /// One output for each row, and how long the server took without the attempts that failed.
    pub fn predict(&self, rows: &[Row]) -> Result<(Vec<Output>, Duration), Failure> {
        let ask = || {
            let plan = Plan::new(&self.config, self.protocol, rows);
            let (mut outputs, mut total) = (Vec::with_capacity(rows.len()), Duration::ZERO);
            for batch in rows.chunks(self.config.batch) {
                let (answer, took) = self.post_with_retries(&plan.body(batch)?.to_string())?;
                let read = response::outputs(&self.config, self.protocol, &answer, batch.len());
                outputs.extend(read.map_err(|problem| Failure::new(problem).with_answer(&answer))?);
                total += took;
            }
            Ok((outputs, total))
        };
        ask().map_err(|failure: Failure| failure.of(&self.config))
    }

    fn post_with_retries(&self, body: &str) -> Result<(Vec<u8>, Duration), Failure> {
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let failure = match self.post(body) {
                Ok(answer) => return Ok((answer, started.elapsed())),
                Err(failure) => failure,
            };
            let Some(asked) = failure.retry_after.filter(|_| retries < self.config.retries) else {
                return Err(failure);
            };
            // The jitter keeps replicas that failed together from returning together.
            let pause = FIRST_PAUSE.mul_f64(f64::from(1 << retries) * rand::random_range(1.0..1.5));
            std::thread::sleep(pause.max(asked).min(LONGEST_PAUSE));
            retries += 1;
        }
    }

    fn post(&self, body: &str) -> Result<Vec<u8>, Failure> {
        let (timeout, started) = (self.config.timeout, Instant::now());
        let lost = |error: anyhow::Error| {
            let problem = if started.elapsed() >= timeout.duration() {
                format!("it gave no answer within {timeout}")
            } else {
                format!("it cannot be reached: {}", error.root_cause())
            };
            Failure::new(problem).passing(Duration::ZERO)
        };
        // A request's own time-out covers its whole answer, and the client's only each read.
        let request = self.client.post(self.url.clone()).timeout(timeout.duration());
        let request = request.header("Content-Type", "application/json").body(body.to_owned());
        let response = request.send().map_err(|error| lost(anyhow!(error.without_url())))?;
        let (status, mut answer) = (response.status(), Vec::new());
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let read = response.take(ANSWER_BYTES as u64 + 1).read_to_end(&mut answer);
        if !status.is_success() {
            return Err(Failure::of_status(status, Duration::from_secs(asked.unwrap_or(0))).with_answer(&answer));
        }
        read.map_err(|error| lost(anyhow!(error.kind())))?;
        if answer.len() > ANSWER_BYTES {
            return Err(Failure::new(format!("its answer is over {} MB; lower `batch`", ANSWER_BYTES >> 20)));
        }
        Ok(answer)
    }
}
