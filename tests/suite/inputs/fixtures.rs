//! One data set in every format, as `tests/oracle/make_format_fixtures.py` wrote it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use driftline::config::Config;
use driftline::input::message::OwnedRecord;
use driftline::input::{Batch, Decoder, Refusal, Schema, Values, value};
use driftline::kafka::Formats;
use serde_json::Value;

use crate::support::Project;
use crate::support::{Request, Response, serve};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats");
pub const EVENTS: usize = 80;
/// Where the format `outside` has its values.
pub const OUTSIDE: &str = "fields: {id: $key, model: $header.model, version: $header.v}, features_under: request.inputs, \
                           columns: {price: {field: cost}, country: {field: $header.geo.country}}";

pub static RECORDS: LazyLock<BTreeMap<String, Vec<OwnedRecord>>> = LazyLock::new(|| {
    let json = zstd::decode_all(std::fs::File::open(format!("{FOLDER}/messages.json.zst")).unwrap()).unwrap();
    let bytes = |text: &Value| text.as_str().unwrap().chars().map(|letter| letter as u8).collect();
    let header = |pair: &Value| (pair[0].as_str().unwrap().to_owned(), bytes(&pair[1]));
    let record = |record: &Value| OwnedRecord {
        topic: "predictions".to_owned(),
        key: bytes(&record["key"]),
        headers: record["headers"].as_array().unwrap().iter().map(header).collect(),
        payload: bytes(&record["payload"]),
    };
    let formats: BTreeMap<String, Vec<Value>> = serde_json::from_slice(&json).unwrap();
    formats.into_iter().map(|(name, records)| (name, records.iter().map(record).collect())).collect()
});

pub fn registry_answer(request: &Request) -> Response {
    let answers: Value = serde_json::from_slice(&std::fs::read(format!("{FOLDER}/registry.json")).unwrap()).unwrap();
    match answers.get(request.path()) {
        Some(answer) => Response::new(200, answer.to_string()),
        None if request.path() == "/schemas/types" => Response::new(200, r#"["JSON","PROTOBUF","AVRO"]"#),
        None => Response::new(404, r#"{"error_code":40403,"message":"Schema not found"}"#),
    }
}

pub static REGISTRY: LazyLock<String> = LazyLock::new(|| serve(registry_answer));

/// The top-level settings that a format needs on the topic `predictions`.
pub fn settings_for(format: &str) -> String {
    let file = |kind: &str| {
        format!(
            "formats: {{predictions: {{schema: '{FOLDER}/schemas/event.{kind}', imports: ['{FOLDER}/schemas/user.{kind}']}}}}"
        )
    };
    match format {
        "avro-bare" => file("avsc"),
        "protobuf-bare" => file("proto"),
        _ if format.starts_with("cloudevents") => "formats: {predictions: {envelope: cloudevents}}".to_owned(),
        _ if format.starts_with("json") || format.starts_with("arrow") => String::new(),
        _ => format!("schema_registry: {{url: '{}'}}", *REGISTRY),
    }
}

/// With the data set as JSON Lines for its reference.
pub fn project() -> Project {
    let project = Project::empty();
    project.write(
        "reference.jsonl",
        RECORDS["json"].iter().flat_map(|record| [&record.payload[..], b"\n"].concat()).collect::<Vec<_>>(),
    );
    project.configure("task: binary");
    project
}

/// Reads records as the fold stage does.
pub struct Reading {
    pub project: Project,
    pub formats: Formats,
    pub schema: Arc<Schema>,
}

impl Reading {
    pub fn new(settings: &str, model: &str) -> Self {
        let project = project();
        let model =
            format!("{{name: m, task: binary, reference: reference.jsonl, labels: {{topic: labels}}, {model}}}");
        project.write("driftline.yaml", format!("{settings}\nmodels: [{model}]"));
        let mut formats = Formats::new(&Config::load(&project.path("driftline.yaml")).unwrap()).unwrap();
        formats.of("predictions").unpacker.reads_keys = true;
        let schema = driftline::engine::Timeline::new(Vec::new(), Arc::new(project.plan())).schema;
        Self { project, formats, schema }
    }

    pub fn of(format: &str) -> Self {
        Self::new(&settings_for(format), if format == "outside" { OUTSIDE } else { "" })
    }

    pub fn read(&mut self, records: &[OwnedRecord]) -> anyhow::Result<(Vec<Batch>, Vec<Refusal>)> {
        let schemas = [self.schema.clone()];
        self.read_for(&schemas, records)
    }

    pub fn read_for(
        &mut self,
        schemas: &[Arc<Schema>],
        records: &[OwnedRecord],
    ) -> anyhow::Result<(Vec<Batch>, Vec<Refusal>)> {
        let (mut decoder, mut batches, mut refusals) = (Decoder::new(schemas), Vec::new(), Vec::new());
        for record in records {
            self.formats.of("predictions").unpack(record, |parcel| {
                match parcel.and_then(|parcel| decoder.decode_parcel(parcel)) {
                    Ok(event) => batches.extend(decoder.keep(event)),
                    Err(refusal) => refusals.push(refusal),
                }
            })?;
        }
        batches.extend(decoder.drain().map(|(_, batch)| batch));
        Ok((batches, refusals))
    }
}

/// Every row, with every value in one spelling.
pub fn rows_of(batches: &[Batch]) -> Vec<String> {
    let number = |&number: &f64| if value::is_wrong_type(number) { "wrong".to_owned() } else { number.to_string() };
    let row = |batch: &Batch, row: usize| {
        let cell = |values: &Values| match values {
            Values::Numbers(numbers) => number(&numbers.value(row)),
            Values::Vectors(numbers, width) => {
                numbers.values()[row * width..][..*width].iter().map(number).collect::<Vec<_>>().join(" ")
            }
            Values::Categories(all) => all
                .name(all.codes.value(row))
                .map_or(format!("#{}", all.codes.value(row)), |name| value::category(name).to_owned()),
            Values::Texts(texts) => texts.value(row).to_owned(),
        };
        let named = batch
            .schema
            .inputs
            .iter()
            .zip(&batch.columns)
            .map(|(input, values)| format!("{}={}", input.name, cell(values)));
        format!(
            "{} {}",
            batch.times.value(row),
            named.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ")
        )
    };
    batches.iter().flat_map(|batch| (0..batch.rows()).map(move |index| row(batch, index))).collect()
}
