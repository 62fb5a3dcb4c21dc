//! `engines build` and `engines record`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use crate::cli::UsageError;
use crate::config::Config;
use crate::engine::tensorrt::{self, Gpu, Proof, Source, Workshop};
use crate::engine::{Models, Role};

pub(super) fn obtain(config: &Config) -> Result<Vec<Proof>> {
    let models = Models::read(&config.detector, &config.classifier)?;
    let mut workshop = Workshop::open(&config.engine, &models)?;
    Role::BOTH.into_iter().map(|role| workshop.obtain(role)).collect()
}

pub(super) fn describe(proof: &Proof) -> String {
    let source = match proof.source {
        Source::Prebuilt => "prebuilt",
        Source::Cached => "already built",
        Source::Built => "built",
    };
    format!(
        "{}: {source}{}, passed the self-test within {:.2}%, runs {} a CUDA graph",
        proof.network,
        proof.precision.map_or(String::new(), |precision| format!(" in {precision}")),
        proof.deviation * 100.0,
        if proof.cuda_graph { "as" } else { "without" },
    )
}

pub(super) fn cache(config: &Config, json: bool) -> Result<ExitCode> {
    let engines = obtain(config)?;
    let (version, gpu) = (tensorrt::version()?, Gpu::open()?.name()?);
    let mut text = format!("{version} on {gpu}");
    for proof in &engines {
        let path =
            proof.path.as_ref().context("the engines were not kept: set engine.cache_dir to a writable folder")?;
        text += &format!("\n{}\n  {}", describe(proof), path.display());
    }
    println!("{}", if json { json!({"tensorrt": version, "gpu": gpu, "engines": engines}).to_string() } else { text });
    Ok(ExitCode::SUCCESS)
}

pub(super) fn export(config: &Config, capability: Option<u16>, folder: &Path, json: bool) -> Result<ExitCode> {
    let models = Models::read(&config.detector, &config.classifier)?;
    let written =
        Role::BOTH.into_iter().map(|role| tensorrt::export(role, &config.engine, &models, capability, folder));
    list(&written.collect::<Result<Vec<_>>>()?, json)
}

pub(super) fn record(config: &Config, json: bool) -> Result<ExitCode> {
    let models = Models::read(&config.detector, &config.classifier)?;
    let mut workshop = Workshop::open(&config.engine, &models)?;
    let written = Role::BOTH.into_iter().filter_map(|role| workshop.record(role).transpose());
    let written = written.collect::<Result<Vec<_>>>()?;
    if written.is_empty() {
        let advice = "there is nothing to record: set detector.model or classifier.model to an .engine file";
        return Err(UsageError(advice.into()).into());
    }
    list(&written, json)
}

fn list(written: &[PathBuf], json: bool) -> Result<ExitCode> {
    if json {
        println!("{}", serde_json::to_string(&json!({"written": written}))?);
    } else {
        written.iter().for_each(|path| println!("wrote {}", path.display()));
    }
    Ok(ExitCode::SUCCESS)
}
