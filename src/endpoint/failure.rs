//! Why a call failed, in words that are safe to log.

use std::fmt;
use std::time::Duration;

use reqwest::StatusCode;

use crate::config::EndpointConfig;

const KEPT_BYTES: usize = 64 << 10;
const SHOWN_CHARACTERS: usize = 600;
/// Shorter words would blot out ordinary text.
const SHORTEST_SECRET: usize = 4;

/// Servers repeat features and headers in their answers, so only [`Self::answer`] gives what one said.
#[derive(thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    problem: String,
    answer: String,
    /// Set if another attempt may succeed: the least time to wait for it.
    pub(super) retry_after: Option<Duration>,
    /// Whether one row alone may be the cause, as an unknown category is to many a model.
    pub(super) may_be_one_row: bool,
}

impl Failure {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), answer: String::new(), retry_after: None, may_be_one_row: false }
    }

    pub(super) fn of_a_row(problem: String) -> Self {
        Self { may_be_one_row: true, ..Self::new(problem) }
    }

    pub(super) fn of_status(status: StatusCode, retry_after: Duration) -> Self {
        let advice = match status.as_u16() {
            300..400 => ", and redirects are not followed; set `url` to where it leads",
            400 | 422 => "; check the columns, `layout` and `datatypes`",
            401 | 403 => "; check the credentials under `headers`",
            404 | 405 => "; check `url`, and the model's name in it",
            413 => "; lower `batch`",
            _ => "",
        };
        let problem = format!("it answers {status}{advice}");
        let failure =
            if matches!(status.as_u16(), 400 | 422 | 500) { Self::of_a_row(problem) } else { Self::new(problem) };
        if matches!(status.as_u16(), 408 | 429 | 500..) { failure.passing(retry_after) } else { failure }
    }

    pub(super) fn passing(self, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..self }
    }

    pub(super) fn with_answer(self, answer: &[u8]) -> Self {
        Self { answer: String::from_utf8_lossy(&answer[..answer.len().min(KEPT_BYTES)]).into_owned(), ..self }
    }

    /// Names the endpoint, and takes its credentials out of the answer.
    pub(super) fn of(self, config: &EndpointConfig) -> Self {
        let query = config.url.split_once('?').map_or("", |(_, query)| query);
        let words = config.headers.values().flat_map(|value| value.split_whitespace()).chain(query.split(['&', '=']));
        let secrets = words.filter(|word| word.len() >= SHORTEST_SECRET);
        let answer = secrets.fold(self.answer, |answer, secret| answer.replace(secret, "…"));
        Self {
            problem: format!("{}: {}", config.shown(), self.problem),
            answer: answer.trim().chars().take(SHOWN_CHARACTERS).collect(),
            ..self
        }
    }

    /// The start of what the server said, for a person at a terminal. It may hold features.
    pub fn answer(&self) -> Option<&str> {
        Some(self.answer.as_str()).filter(|answer| !answer.is_empty())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.problem)
    }
}
