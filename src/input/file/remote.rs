//! Files at an address: in S3, Google Cloud Storage or Azure Blob Storage, or on a web server.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use reqwest::Url;
use tempfile::NamedTempFile;

use super::part::{Part, Storage};
use super::search::{Selection, WILDCARDS, refuse_none, refuse_table_log};

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// Each request has a time limit of its own, so a large object is fetched in pieces.
const PIECE_BYTES: u64 = 8 << 20;

pub fn is_address(path: &Path) -> bool {
    let scheme = path.to_str().and_then(|path| path.split_once("://")).map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// A path as it may be printed: without the password or the signature that a web address can hold.
pub fn shown(path: &Path) -> String {
    let name = path.to_string_lossy();
    match Url::parse(&name) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url.origin().ascii_serialization() + url.path(),
        _ => name.into_owned(),
    }
}

pub fn download(address: &str) -> Result<Vec<Part>> {
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let (root, settings) = match scheme {
        "http" | "https" => return from_web(address).map(|part| vec![part]),
        "s3" | "s3a" => (format!("{scheme}://{bucket}"), "AWS_"),
        "gs" => (format!("{scheme}://{bucket}"), "GOOGLE_"),
        "az" | "abfs" | "abfss" => (format!("{scheme}://{bucket}"), "AZURE_"),
        _ => bail!("an address must begin with s3://, gs://, az:// or https://"),
    };
    let environment =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let settings = environment.filter(|(name, _)| name.starts_with(settings));
    let (store, _) = object_store::parse_url_opts(&Url::parse(&root)?, settings)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(from_store(&*store, &root, key))
}

fn from_web(address: &str) -> Result<Part> {
    let client = reqwest::blocking::Client::builder().timeout(PATIENCE).build()?;
    let mut response = client.get(address).send().map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "the server answers {}", response.status());
    let mut file = NamedTempFile::new()?;
    response.copy_to(&mut file).map_err(reqwest::Error::without_url)?;
    Ok(Part::new(shown(Path::new(address)), "", Storage::Temporary(file.into_temp_path())))
}

async fn from_store(store: &dyn ObjectStore, root: &str, key: &str) -> Result<Vec<Part>> {
    let selection = if key.contains(WILDCARDS) {
        Selection::matching(key, |folder| !folder.contains(WILDCARDS))?
    } else if key.is_empty() || key.ends_with('/') {
        Selection::all_of(key)
    } else {
        match store.head(&Key::parse(key)?).await {
            // Some stores keep an empty object for each folder.
            Ok(object) if object.size > 0 => return Ok(vec![fetch(store, root, &object, "").await?]),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Selection::all_of(key),
            Err(error) => return Err(error.into()),
        }
    };
    let folder = Key::parse(selection.folder)?;
    let mut objects: Vec<_> = store.list(Some(&folder)).try_collect().await?;
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let (mut parts, start) = (Vec::new(), folder.as_ref().len());
    let below = |key: &Key| key.as_ref().get(start..).unwrap_or_default().trim_start_matches('/').to_owned();
    objects.iter().try_for_each(|object| refuse_table_log(&below(&object.location)))?;
    for object in objects.iter().filter(|object| object.size > 0 && selection.holds(&below(&object.location))) {
        parts.push(fetch(store, root, object, &below(&object.location)).await?);
    }
    refuse_none(parts)
}

async fn fetch(store: &dyn ObjectStore, root: &str, object: &object_store::ObjectMeta, below: &str) -> Result<Part> {
    let (name, mut file) = (format!("{root}/{}", object.location), NamedTempFile::new()?);
    for start in (0..object.size).step_by(PIECE_BYTES as usize) {
        // An object that is replaced meanwhile must not be pieced together from two versions.
        let options = object_store::GetOptions::new()
            .with_range(Some(start..object.size.min(start + PIECE_BYTES)))
            .with_if_match(object.e_tag.clone());
        let piece = store.get_opts(&object.location, options).await?.bytes().await?;
        file.write_all(&piece).with_context(|| format!("cannot keep a copy of {name}"))?;
    }
    Ok(Part::new(name, below, Storage::Temporary(file.into_temp_path())))
}
