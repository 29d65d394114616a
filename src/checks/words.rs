//! Numbers and names as a person would write them.

/// Three significant digits, with commas between the thousands.
pub fn number(value: f64) -> String {
    with_digits(value, 3)
}

fn with_digits(value: f64, digits: i32) -> String {
    let size = value.abs();
    if size != 0.0 && !(1e-4..1e15).contains(&size) {
        return format!("{value:.*e}", digits as usize - 1);
    }
    let decimals = if size == 0.0 { 0 } else { (digits - 1 - size.log10().floor() as i32).max(0) as usize };
    let text = format!("{size:.decimals$}");
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let fraction = fraction.trim_end_matches('0');
    format!(
        "{}{}{}{fraction}",
        if value < 0.0 { "-" } else { "" },
        groups.join(","),
        if fraction.is_empty() { "" } else { "." }
    )
}

/// Two numbers with the digits that it takes to tell them apart. What is tiny beside the other is 0.
pub fn contrast(a: f64, b: f64) -> (String, String) {
    let tidy =
        |value: f64, other: f64| if value.abs() < 1e-6 * other.abs() && value.abs() < 1e-4 { 0.0 } else { value };
    let pairs = (3..16).map(|digits| (with_digits(tidy(a, b), digits), with_digits(tidy(b, a), digits)));
    pairs.clone().find(|(a, b)| a != b).unwrap_or_else(|| (number(a), number(b)))
}

pub fn percent(share: f64) -> String {
    let digits = if (0.995..1.0).contains(&share) { 4 } else { 2 };
    format!("{}%", with_digits(if share < 1e-6 { 0.0 } else { 100.0 * share }, digits))
}

/// `rose from A to B`, or `fell`.
pub fn change(before: f64, after: f64) -> String {
    let (from, to) = contrast(before, after);
    format!("{} from {from} to {to}", verb(before, after))
}

pub fn share_change(before: f64, after: f64) -> String {
    format!("{} from {} to {}", verb(before, after), percent(before), percent(after))
}

fn verb(before: f64, after: f64) -> &'static str {
    if after >= before { "rose" } else { "fell" }
}

/// The first few names in quotes.
pub fn some_of(names: &[&str]) -> String {
    const NAMED: usize = 3;
    let quoted: Vec<_> = names.iter().take(NAMED).map(|name| format!("\"{name}\"")).collect();
    quoted.join(", ") + if names.len() > NAMED { " and others" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_a_person_writes_them() {
        assert_eq!(
            [41.53, 4150.2, -0.012_345, 0.0, 1e9].map(number),
            ["41.5", "4,150", "-0.0123", "0", "1,000,000,000"]
        );
        assert_eq!([0.0, 0.034, 0.6, 0.999, 1.0].map(percent), ["0%", "3.4%", "60%", "99.9%", "100%"]);
        assert_eq!(change(1.0001, 1.0002), "rose from 1.0001 to 1.0002");
    }
}
