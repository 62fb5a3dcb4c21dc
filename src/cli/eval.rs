//! `culler eval`: measures the models on labelled photographs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::{Common, UsageError, progress};
use crate::eval::page::Shown;
use crate::eval::{detection, folders, verdicts, yolo};
use crate::vision::Vision;

#[derive(clap::Args)]
pub struct Args {
    /// A YOLO-layout set (its folder, or its data.yaml), or a folder of class folders such as cracked and intact
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// The split to measure [default: test, or else val]
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Takes each fruit's box from the nearest index.csv, instead of the detector
    #[arg(long)]
    given_boxes: bool,
    /// Takes each folder inside a class folder as the views of one fruit, and gives it the line's one verdict
    #[arg(long)]
    sequences: bool,
    /// Writes a page with the plots and the worst mistakes
    #[arg(long, value_name = "FILE.html")]
    out: Option<PathBuf>,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let mut config = common.config()?;
    if args.out.as_ref().is_some_and(|out| !out.extension().is_some_and(|end| end == "html" || end == "htm")) {
        return Err(UsageError("--out takes the name of the page, such as report.html".into()).into());
    }
    if yolo::description(&args.dir).is_some() {
        if args.given_boxes || args.sequences {
            return Err(UsageError("--given-boxes and --sequences are for class folders, not YOLO sets".into()).into());
        }
        let set = yolo::read(&args.dir, args.split.as_deref())?;
        let confidence = std::mem::replace(&mut config.detector.confidence, detection::LOWEST_CONFIDENCE);
        let mut vision = Vision::open_untaught(&config)?;
        let report = detection::measure(&mut vision, &set, confidence, &progress(set.photos.len(), "Measuring"))?;
        return show(&report, &args.dir, common, args.out.as_deref());
    }
    let folder = match &args.split {
        Some(split) => args.dir.join(split),
        None => ["test", "val"].iter().map(|split| args.dir.join(split)).find(|f| f.is_dir()).unwrap_or(args.dir),
    };
    ensure!(
        !folder.join("labels").is_dir(),
        "{} looks like a YOLO set with no data.yaml: name that file instead, and choose with --split",
        folder.display()
    );
    let examples = folders::read(&folder, args.given_boxes)?;
    let mut vision = Vision::open(&config)?;
    let (sequences, threshold) = (args.sequences.then_some(&*folder), config.classifier.threshold);
    let report =
        verdicts::measure(&mut vision, &examples, sequences, threshold, &progress(examples.len(), "Measuring"))?;
    show(&report, &folder, common, args.out.as_deref())
}

fn show(report: &impl Shown, set: &Path, common: &Common, page: Option<&Path>) -> Result<ExitCode> {
    report.unreadable().iter().for_each(|error| eprintln!("error: {error}"));
    if common.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(report)?)?;
    } else {
        let tables: String = report.tables().iter().map(|table| format!("{table}\n")).collect();
        writeln!(io::stdout(), "{}\n\n{tables}Brackets hold 95% intervals.", set.display())?;
    }
    if let Some(page) = page {
        let html = report.page(&format!("culler on {}", set.display()));
        let written = fs::create_dir_all(page.parent().unwrap_or(page)).and_then(|()| fs::write(page, html));
        written.with_context(|| format!("cannot write {}", page.display()))?;
    }
    Ok(if report.unreadable().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
