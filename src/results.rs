//! Every figure of every check.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::alerts::WindowSpan;
use crate::time::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Alert,
    /// Too few events, or too little history, to say.
    Insufficient,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Alert => "alert",
            Self::Insufficient => "insufficient",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub metric: Cow<'static, str>,
    pub column: Option<Arc<str>>,
    pub value: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub status: Status,
}

impl Figure {
    pub fn new(metric: &'static str, column: Option<Arc<str>>, status: Status) -> Self {
        Self { metric: metric.into(), column, value: None, lower: None, upper: None, status }
    }
}

/// The figures of one window of the whole model or of one segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub segment: Option<String>,
    pub window: WindowSpan,
    pub figures: Vec<Figure>,
}

/// The figures of one check of one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub model: String,
    pub version: Option<String>,
    pub checked_at: Moment,
    pub blocks: Vec<Block>,
}

/// One figure of one check.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Result")]
pub struct Row<'a> {
    pub model: &'a str,
    pub version: Option<&'a str>,
    /// `column=value`, or null for the whole model.
    pub segment: Option<&'a str>,
    pub checked_at: Moment,
    pub window_start: Moment,
    pub window_end: Moment,
    /// The events in the window.
    pub events: u64,
    pub metric: &'a str,
    pub column: Option<&'a str>,
    /// Null when the figure is undefined.
    pub value: Option<f64>,
    /// The thresholds. A figure that does not decide the verdict has none.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub status: Status,
    /// The share of the events that have a label, for a figure that needs labels.
    pub coverage: Option<f64>,
}

impl Results {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.blocks.iter().flat_map(|block| self.rows_of(block))
    }

    /// Gives `each` the JSON of every row. What a block's rows share is rendered once, for its times cost more than the rest.
    pub fn for_each_json(&self, mut each: impl FnMut(&[u8])) {
        const FIRST_OWN_FIELD: &str = r#","metric":"#;
        fn put(text: &mut Vec<u8>, key: &str, value: &impl Serialize) {
            text.extend_from_slice(key.as_bytes());
            serde_json::to_writer(text, value).expect("a row serialises into memory");
        }
        for block in &self.blocks {
            let mut text = Vec::new();
            put(&mut text, "", &self.rows_of(block).next());
            let shared = memchr::memmem::find(&text, FIRST_OWN_FIELD.as_bytes()).unwrap_or_default();
            for row in self.rows_of(block) {
                text.truncate(shared);
                put(&mut text, FIRST_OWN_FIELD, &row.metric);
                put(&mut text, r#","column":"#, &row.column);
                put(&mut text, r#","value":"#, &row.value);
                put(&mut text, r#","lower":"#, &row.lower);
                put(&mut text, r#","upper":"#, &row.upper);
                put(&mut text, r#","status":"#, &row.status);
                put(&mut text, r#","coverage":"#, &row.coverage);
                text.push(b'}');
                each(&text);
            }
        }
    }

    fn rows_of<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = Row<'a>> {
        block.figures.iter().map(move |figure| Row {
            model: &self.model,
            version: self.version.as_deref(),
            segment: block.segment.as_deref(),
            checked_at: self.checked_at,
            window_start: block.window.start,
            window_end: block.window.end,
            events: block.window.events,
            metric: &figure.metric,
            column: figure.column.as_deref(),
            value: figure.value,
            lower: figure.lower,
            upper: figure.upper,
            status: figure.status,
            coverage: block.window.coverage,
        })
    }
}

/// A segment as results and metrics name it.
pub fn segment_name(column: &str, value: &str) -> String {
    format!("{column}={value}")
}
