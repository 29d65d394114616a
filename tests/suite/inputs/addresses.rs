//! References at an address, against stand-ins on loopback.

use std::collections::{BTreeMap, BTreeSet};

use super::fixtures::{self, FOLDER};
use crate::support::Project;
use crate::support::{Request, Response, serve};

const MODIFIED: &str = "Mon, 05 Jan 2026 00:00:00 GMT";

fn objects(project: &Project) -> BTreeMap<String, Vec<u8>> {
    project.run("profile");
    let part = |country| format!("by-country/country={country}/part-0.parquet");
    let parts = ["DE", "FR", "NL"]
        .map(part)
        .map(|name| (name.clone(), std::fs::read(format!("{FOLDER}/files/{name}")).unwrap()));
    let own =
        ["reference.jsonl", "m.profile"].map(|name| (name.to_owned(), std::fs::read(project.path(name)).unwrap()));
    parts.into_iter().chain(own).chain([("by-country/_SUCCESS".to_owned(), b"{}".to_vec())]).collect()
}

/// The part of S3's, Google's and Azure's APIs that reading needs.
fn answer(objects: &BTreeMap<String, Vec<u8>>, request: &Request) -> Response {
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned();
    if !request.headers.contains_key("authorization") && !request.target.ends_with("?signature=hunter2") {
        return Response::new(403, "");
    }
    if let Some(prefix) = request.target.split(['?', '&']).find_map(|part| part.strip_prefix("prefix=")) {
        let listed = objects.iter().filter(|(key, _)| key.starts_with(&decoded(prefix)));
        let entry = |(key, bytes): (&String, &Vec<u8>)| {
            format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><LastModified>2026-01-05T00:00:00Z</LastModified></Contents>",
                bytes.len()
            )
        };
        return Response::new(
            200,
            format!("<ListBucketResult>{}</ListBucketResult>", listed.map(entry).collect::<String>()),
        );
    }
    let Some(bytes) = request.path().split_once("/bucket/").and_then(|(_, key)| objects.get(&decoded(key))) else {
        return Response::new(404, "");
    };
    let mut headers = vec![("Last-Modified", MODIFIED.to_owned()), ("ETag", "\"1\"".to_owned())];
    let range = request.headers.get("range").map(|range| range.trim_start_matches("bytes="));
    headers.extend(range.map(|range| ("Content-Range", format!("bytes {range}/{}", bytes.len()))));
    Response { status: if range.is_some() { 206 } else { 200 }, headers, body: bytes.clone() }
}

/// The chi-squared figures, or all that was printed on a failure.
fn backtest(project: &Project, url: &str, reference: &str) -> Result<BTreeSet<String>, String> {
    project.configure(&format!("reference: '{reference}', task: binary"));
    let google = serde_json::json!({"gcs_base_url": url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    let environment = [
        ("AWS_ENDPOINT", url),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2"),
        ("AZURE_STORAGE_ENDPOINT", url),
        ("AZURE_ALLOW_HTTP", "true"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_ACCOUNT_KEY", "aHVudGVyMg=="),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &google.to_string()),
        ("GOOGLE_BEARER_TOKEN", "hunter2"),
        ("GOOGLE_ALLOW_HTTP", "true"),
    ];
    let output = project
        .command("backtest reference.jsonl --results results.jsonl")
        .env_clear()
        .envs(environment)
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!printed.contains("hunter2"), "{printed}");
    let figures =
        || project.read("results.jsonl").lines().filter(|row| row.contains("chi2")).map(str::to_owned).collect();
    output.status.success().then(figures).ok_or(printed)
}

#[test]
fn references_and_profiles_are_read_from_every_kind_of_address() {
    let project = fixtures::project();
    let objects = objects(&project);
    let url = serve(move |request| answer(&objects, request));
    let local = backtest(&project, &url, "reference.jsonl");
    assert!(local.as_ref().is_ok_and(|figures| figures.len() > 10), "{local:?}");
    let web = format!("{url}/bucket/reference.jsonl?signature=hunter2");
    for address in [
        "s3://bucket/reference.jsonl",
        "s3://bucket/m.profile",
        "s3://bucket/by-country",
        "s3://bucket/by-country/*/*.parquet",
        "gs://bucket/by-country/",
        "gs://bucket/m.profile",
        "az://bucket/reference.jsonl",
        &web,
    ] {
        assert_eq!(backtest(&project, &url, address), local, "{address}");
    }
    for (address, expected) in [
        ("s3://bucket/gone", "no Parquet, CSV"),
        (&web.replace("reference", "gone"), "answers 404"),
        ("ftp://127.0.0.1/r.csv", "must begin with s3://"),
    ] {
        let printed = backtest(&project, &url, address).unwrap_err();
        assert!(printed.contains(expected), "{printed}");
    }
}
