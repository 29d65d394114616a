//! A client of the Confluent Schema Registry's API.

use std::collections::BTreeSet;
use std::io::Read;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use crate::config::{BadSetting, RegistryConfig};
use crate::endpoint::with_tls_files;
use crate::input::message::{Language, SchemaId, Writer};

const TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES: u64 = 16 << 20;
const MOST_REFERENCES: usize = 200;
/// The registry's own codes for a subject, a version and a schema that it lacks. Any other 404 is a proxy's, or comes
/// from a wrong address, and says nothing about the schema.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub struct Registry {
    config: RegistryConfig,
    client: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    /// Absent for Avro.
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Failure {
    error_code: u32,
}

/// A 404 in the registry's own form, but not about a schema.
#[derive(Debug, thiserror::Error)]
#[error("it answers 404 Not Found")]
struct Unrouted;

impl Registry {
    pub fn new(config: &RegistryConfig) -> Result<Self, BadSetting> {
        let (ca_file, identity_file) = (config.ca_file.as_deref(), config.identity_file.as_deref());
        let client = with_tls_files(Client::builder().timeout(TIMEOUT), ca_file, identity_file)
            .map_err(|bad| bad.under("schema_registry"))?;
        let client =
            client.build().map_err(|error| BadSetting::new("schema_registry", format!("{:#}", anyhow!(error))))?;
        Ok(Self { config: config.clone(), client })
    }

    /// Fails unless the registry answers, and accepts the credentials.
    pub fn ping(&self) -> Result<()> {
        self.get(&["schemas", "types"], "").map(drop)
    }

    /// The schema, or why it is of no use. Fails when the registry gives no answer on it.
    pub fn writer(&self, id: SchemaId) -> Result<Result<Writer, String>> {
        let kind = if matches!(id, SchemaId::Number(_)) { "ids" } else { "guids" };
        let found = match self.schema(&["schemas", kind, &id.to_string()], "") {
            // Stray bytes name ids that a registry has no route for, and one such record must not stop all reading.
            Err(error) if error.is::<Unrouted>() && self.ping().is_ok() => None,
            found => found?,
        };
        let Some(registered) = found else {
            return Ok(Err(format!("the registry has no schema {id}")));
        };
        let language = match registered.schema_type.as_deref() {
            None | Some("AVRO") => Language::Avro,
            Some("PROTOBUF") => Language::Protobuf,
            Some("JSON") => return Ok(Ok(Writer::Json)),
            Some(other) => return Ok(Err(format!("schema {id} is of the type {other}"))),
        };
        let mut imports = Vec::new();
        self.import(&registered, &mut BTreeSet::new(), &mut imports)?;
        Ok(Writer::parse(language, &registered.schema, &imports, None)
            .map_err(|problem| format!("schema {id}: {problem}")))
    }

    /// Adds the schemas that one refers to, each after its own references. One that is not found shows as a type that
    /// is not defined.
    fn import(&self, from: &Registered, seen: &mut BTreeSet<Reference>, imports: &mut Vec<String>) -> Result<()> {
        for reference in from.references.iter().flatten() {
            if seen.len() < MOST_REFERENCES && seen.insert(reference.clone()) {
                let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
                let Some(registered) = self.schema(&path, "deleted=true")? else { continue };
                self.import(&registered, seen, imports)?;
                imports.push(registered.schema);
            }
        }
        Ok(())
    }

    fn schema(&self, path: &[&str], query: &str) -> Result<Option<Registered>> {
        let parse =
            |answer: Vec<u8>| serde_json::from_slice(&answer).ok().context("the schema registry's answer is no schema");
        self.get(path, query)?.map(parse).transpose()
    }

    /// Asks each address in turn, until one answers.
    fn get(&self, path: &[&str], query: &str) -> Result<Option<Vec<u8>>> {
        let mut outcome = Ok(None);
        for url in self.config.urls() {
            outcome = self.ask(url, path, query).with_context(|| format!("cannot ask the schema registry at {url}"));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// An error never quotes the answer, in which a server might repeat the credentials.
    fn ask(&self, url: &str, path: &[&str], query: &str) -> Result<Option<Vec<u8>>> {
        let mut url = Url::parse(url)?;
        url.path_segments_mut().map_err(|()| anyhow!("it is no web address"))?.pop_if_empty().extend(path);
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let mut request =
            self.client.get(url).header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(username) = &self.config.username {
            request = request.basic_auth(username, self.config.password.as_ref());
        } else if let Some(token) = &self.config.token {
            request = request.bearer_auth(token);
        }
        let (response, mut answer) = (request.send().map_err(reqwest::Error::without_url)?, Vec::new());
        let status = response.status();
        response.take(ANSWER_BYTES).read_to_end(&mut answer)?;
        let code = serde_json::from_slice(&answer).ok().map(|Failure { error_code }| error_code);
        match status {
            StatusCode::NOT_FOUND if code.is_some_and(|code| NOT_FOUND.contains(&code)) => return Ok(None),
            StatusCode::NOT_FOUND if code.is_some() => bail!(Unrouted),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!("it answers {status}; check the credentials under schema_registry")
            }
            _ => ensure!(status.is_success(), "it answers {status}"),
        }
        Ok(Some(answer))
    }
}
