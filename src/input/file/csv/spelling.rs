//! How a CSV file spells its numbers and its missing values.

use std::borrow::Cow;

use anyhow::{Result, bail};

use super::layout::Layout;
use crate::input::json;

/// What Excel, pandas and databases write for a missing value, and what nobody names a category.
const MISSING: [&[u8]; 6] = [b"#N/A", b"<NA>", b"NaN", b"NaT", b"NULL", b"\\N"];
const GROUP_SPACES: [char; 3] = ['\u{a0}', '\u{202f}', '\''];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The number without its thousands marks and with a point, if it can be one with this decimal mark.
    fn plain(self, field: &[u8]) -> Option<String> {
        let (decimal, thousands) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let text = std::str::from_utf8(field).ok()?;
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let is_mark = |mark: char| mark == thousands || GROUP_SPACES.contains(&mark);
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_mark);
        let (first, is_grouped) = (groups.next()?, whole.contains(is_mark));
        let starts_well = first.starts_with(|digit: char| digit.is_ascii_digit())
            && (!is_grouped || (first.len() <= 3 && !first.starts_with('0')));
        let plain = whole.replace(is_mark, "") + if fraction.is_empty() { "" } else { "." } + fraction;
        (starts_well && groups.all(|group| group.len() == 3) && plain.parse::<f64>().is_ok()).then_some(plain)
    }

    /// The mark of a number that can be read in one way only.
    fn shown_by(field: &[u8]) -> Option<Self> {
        match (Self::Point.plain(field), Self::Comma.plain(field)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

pub struct Spelling {
    /// For each column: the decimal mark, if its numbers may need rewriting.
    decimals: Vec<Option<Decimal>>,
    /// R quotes every text, so that a bare `NA` is a missing value.
    is_na_missing: bool,
}

impl Spelling {
    pub fn of(layout: &Layout, head: &[u8]) -> Result<Self> {
        let fields = |column: usize| layout.sample.iter().filter_map(move |row| Some((row, row.get(column)?)));
        let own = |column: usize| {
            let shown: Vec<_> = fields(column).filter_map(|(_, field)| Decimal::shown_by(field)).collect();
            let commas = shown.iter().filter(|&&mark| mark == Decimal::Comma).count();
            (!shown.is_empty()).then_some(if 2 * commas > shown.len() { Decimal::Comma } else { Decimal::Point })
        };
        let own: Vec<_> = (0..layout.header.len()).map(own).collect();
        // Between commas, and beside numbers with points, "1,2" is a list.
        let has_commas =
            own.contains(&Some(Decimal::Comma)) && (layout.delimiter != b',' || !own.contains(&Some(Decimal::Point)));
        let common = if has_commas {
            Some(Decimal::Comma)
        } else {
            own.contains(&Some(Decimal::Point)).then_some(Decimal::Point)
        };

        let mut decimals = Vec::new();
        for (column, name) in layout.header.iter().enumerate() {
            let is_open = |field: &[u8]| field.contains(&b',') && Decimal::Point.plain(field).is_some();
            if let Some((row, field)) = fields(column).find(|(_, field)| common.is_none() && is_open(field)) {
                let (line, field) = (row.position().map_or(0, csv::Position::line), String::from_utf8_lossy(field));
                bail!(
                    "line {line}: `{field}` in `{name}` may have a decimal comma or a thousands comma; \
                     save the numbers with a decimal point and no thousands marks"
                );
            }
            decimals.push(if has_commas { own[column].or(common) } else { common });
        }
        let has = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
        let is_quoted = layout.header.last().is_some_and(|name| has(&format!("\"{name}\"")));
        Ok(Self { decimals, is_na_missing: is_quoted && !has("\"NA\"") })
    }

    /// The value of a field that is a number and needs no rewriting.
    #[inline(always)]
    pub fn plain_number(&self, column: usize, field: &[u8]) -> Option<f64> {
        if self.decimals.get(column) == Some(&Some(Decimal::Comma)) { None } else { json::number(field) }
    }

    /// The field as the rest of driftline spells it.
    #[inline]
    pub fn standard<'a>(&self, column: usize, field: &'a [u8]) -> Cow<'a, [u8]> {
        if !matches!(field.first(), Some(b'0'..=b'9' | b'-' | b'+')) {
            let is_missing = MISSING.contains(&field) || (self.is_na_missing && field == b"NA");
            return Cow::Borrowed(if is_missing { b"" } else { field });
        }
        let has_mark = |decimal: &Decimal| {
            field
                .iter()
                .any(|&byte| matches!(byte, b',' | b'\'' | 0x80..) || (byte == b'.' && *decimal == Decimal::Comma))
        };
        let plain =
            self.decimals.get(column).copied().flatten().filter(has_mark).and_then(|decimal| decimal.plain(field));
        plain.map_or(Cow::Borrowed(field), |plain| Cow::Owned(plain.into_bytes()))
    }
}
