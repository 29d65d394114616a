//! `driftline export`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: &Path, _: &Arguments) -> Result<ExitCode> {
    bail!("not built yet")
}
