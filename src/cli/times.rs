//! The options `--from` and `--to`.

use std::ops::Range;

use crate::config::UsageError;
use crate::time::{Millis, Moment, Span, wall_clock};

pub fn time_or_age(text: &str) -> Result<Millis, String> {
    let ago = text.parse::<Span>().map(|age| wall_clock() - age.0);
    ago.or_else(|_| text.parse::<Moment>().map(|moment| moment.0)).map_err(|problem| problem + ", or an age such as 7d")
}

pub fn range(from: Millis, to: Millis) -> Result<Range<Millis>, UsageError> {
    let problem = || UsageError(format!("--from is {}, which is not before {}", Moment(from), Moment(to)));
    Some(from..to).filter(|range| !range.is_empty()).ok_or_else(problem)
}
