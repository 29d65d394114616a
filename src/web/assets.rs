//! The files of the status page, which are compiled in, and the policies that they run under.

use std::sync::LazyLock;

/// A module comes after those whose constants it needs as it loads.
const MODULES: [&str; 19] = [
    include_str!("page/dom.js"),
    include_str!("page/words.js"),
    include_str!("page/state.js"),
    include_str!("page/chart.js"),
    include_str!("page/parts.js"),
    include_str!("page/portrait.js"),
    include_str!("page/series.js"),
    include_str!("page/heat.js"),
    include_str!("page/pca.js"),
    include_str!("page/reliability.js"),
    include_str!("page/quality.js"),
    include_str!("page/comparison.js"),
    include_str!("page/follow_up.js"),
    include_str!("page/causes.js"),
    include_str!("page/columns.js"),
    include_str!("page/incidents.js"),
    include_str!("page/model.js"),
    include_str!("page/overview.js"),
    include_str!("page/main.js"),
];

pub const STYLE: &str =
    concat!(include_str!("page/theme.css"), include_str!("page/layout.css"), include_str!("page/charts.css"));

/// Nothing may be loaded from elsewhere, and no string may become markup.
macro_rules! strict {
    () => {
        "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    };
}

pub const PAGE_POLICY: &str =
    concat!(strict!(), "; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'");

pub fn report_policy(nonce: &str) -> String {
    format!("{}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'", strict!())
}

/// All modules as one, since a report has no files to import. So an import takes one line, and no two modules may
/// declare the same name.
pub fn script() -> &'static str {
    static SCRIPT: LazyLock<String> = LazyLock::new(|| {
        let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
        lines.filter(|line| !line.starts_with("import ")).collect()
    });
    &SCRIPT
}

/// `fallback` is shown where no script runs.
pub fn document(head: &str, fallback: &str) -> String {
    format!(include_str!("page/index.html"), head = head, fallback = fallback)
}

/// Its addresses are relative, so that a proxy may serve it under any path.
pub fn page() -> String {
    let head = r#"<link rel="stylesheet" href="page.css"><script type="module" src="page.js"></script>"#;
    document(head, r#"<p>This page needs JavaScript. The same is at <a href="api/models">api/models</a>.</p>"#)
}
