//! `culler inspect`: judges photographs.

mod pictures;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use image::RgbImage;
use serde::Serialize;

use super::{Common, progress};
use crate::frame::{Frame, Rect, ahead, photo};
use crate::vision::{Verdict, Vision};
use pictures::{Folders, Wanted};

#[derive(clap::Args)]
pub struct Args {
    /// Photographs, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Draws the results into this folder, as NAME.judged.jpg
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Saves each judged fruit as the classifier sees it into this folder, as NAME.1.crop.png
    #[arg(long, value_name = "DIR")]
    crops: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    image: String,
    width: u32,
    height: u32,
    fruit: Vec<Found>,
}

#[derive(Serialize)]
struct Found {
    #[serde(rename = "box", serialize_with = "to_tenths")]
    rect: Rect,
    class: String,
    confidence: f32,
    verdict: Option<Verdict>,
    score: Option<f32>,
}

fn to_tenths<S: serde::Serializer>(rect: &Rect, serializer: S) -> Result<S::Ok, S::Error> {
    rect.corners().map(|edge| (edge * 10.0).round() / 10.0).serialize(serializer)
}

impl Found {
    fn caption(&self) -> String {
        match self.verdict.zip(self.score) {
            Some((verdict, score)) => format!("{verdict} {score:+.2}"),
            None => self.class.clone(),
        }
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} fruit", self.image, self.fruit.len())?;
        self.fruit.iter().try_for_each(|found @ Found { rect, class, confidence, score, .. }| {
            let (centre, size) = (rect.centre(), rect.extent());
            let verdict = if score.is_some() { found.caption() } else { "not judged".into() };
            write!(f, "\n  {verdict:<14} {class}, confidence {confidence:.2}, ")?;
            write!(f, "{:.0}x{:.0} px at ({:.0}, {:.0})", size.x, size.y, centre.x, centre.y)
        })
    }
}

/// A photograph to judge.
struct Input {
    path: PathBuf,
    /// Its path below the folder that was given, or else its file name.
    name: PathBuf,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = common.config()?;
    let mut vision = Vision::open(&config)?;
    if let Err(error) = vision.require_judged_class() {
        log::warn!("{error}");
    }
    let folders_wanted = args.out.is_some() || args.crops.is_some();
    let mut folders = Folders::create(args.out, args.crops)?;
    let (inputs, mut failures) = gather(&args.paths, &folders);
    folders.protect(inputs.iter().map(|input| input.path.as_path()));

    let bar = progress(inputs.len(), "Inspecting");
    let (crop, threshold) = (vision.models().crop, config.classifier.threshold);
    let photos = photo::read_each(inputs.iter().map(|input| input.path.clone()));
    let mut fruit = Vec::new();
    let judged = inputs.iter().zip(photos).map(|(input, photo)| -> Result<(Report, RgbImage, Wanted)> {
        let (photo, image) = (photo?, input.path.to_string_lossy().into_owned());
        vision.judge(&Frame::from(&photo), &mut fruit).map_err(|error| error.context(image.clone()))?;
        let found = fruit.iter().map(|fruit| Found {
            rect: fruit.detection.rect,
            class: vision.classes()[fruit.detection.class].clone(),
            confidence: fruit.detection.confidence,
            verdict: fruit.score.map(|score| Verdict::of(score, threshold)),
            score: fruit.score,
        });
        let report = Report { image, width: photo.width(), height: photo.height(), fruit: found.collect() };
        let wanted = folders.claim(&input.name, report.fruit.iter().filter(|found| found.score.is_some()).count());
        Ok((report, photo, wanted))
    });
    let saved = ahead(judged, move |judged| match judged {
        Ok((report, photo, wanted)) => (wanted.save(photo, &report.fruit, crop), Some(report)),
        Err(error) => (Err(error), None),
    });

    let (mut cracked, mut intact, mut unjudged) = (0, 0, 0);
    for (outcome, report) in bar.wrap_iter(saved) {
        if let Err(error) = outcome {
            bar.suspend(|| eprintln!("error: {error:#}"));
            failures += 1;
        }
        let Some(report) = report else { continue };
        for found in &report.fruit {
            match found.verdict {
                Some(Verdict::Cracked) => cracked += 1,
                Some(Verdict::Intact) => intact += 1,
                None => unjudged += 1,
            }
        }
        let text = if common.json { serde_json::to_string(&report)? } else { report.to_string() };
        match bar.suspend(|| writeln!(io::stdout(), "{text}")) {
            // As after `| head`. The pictures are still wanted.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && folders_wanted => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    let backend = vision.backend();
    eprintln!("{cracked} cracked, {intact} intact, {unjudged} not judged, on the {backend} engine");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The photographs at these paths, and how many of the paths had to be refused.
fn gather(paths: &[PathBuf], outputs: &Folders) -> (Vec<Input>, usize) {
    let (mut inputs, mut failures) = (Vec::new(), 0);
    for given in paths {
        if !given.is_dir() {
            inputs.push(Input { path: given.clone(), name: given.file_name().unwrap_or_default().into() });
            continue;
        }
        let listed = photo::list(given).and_then(|mut photos| {
            photos.retain(|path| !outputs.wrote(path));
            let none = || anyhow!("{} has no JPEG, PNG, BMP, TIFF or WebP pictures", given.display());
            Some(photos).filter(|photos| !photos.is_empty()).ok_or_else(none)
        });
        match listed {
            Ok(photos) => inputs.extend(
                photos.into_iter().map(|path| Input { name: path.strip_prefix(given).unwrap_or(&path).into(), path }),
            ),
            Err(error) => {
                eprintln!("error: {error:#}");
                failures += 1;
            }
        }
    }
    (inputs, failures)
}
