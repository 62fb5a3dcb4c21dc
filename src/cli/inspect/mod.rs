//! `culler inspect`: judges photographs.

mod labels;
mod pictures;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use image::RgbImage;
use serde::Serialize;

use super::{Common, UsageError, progress};
use crate::frame::{Frame, Rect, Size, ahead, photo};
use crate::name::Name;
use crate::vision::depth::{DepthImage, Intrinsics, Position};
use crate::vision::{Fruit, Verdict, Vision};
use labels::Labels;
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
    /// Copies the photographs into this new folder with their boxes, as a YOLO-layout set to train a detector on
    #[arg(long, value_name = "DIR")]
    labels: Option<PathBuf>,
    /// A 16-bit depth image aligned with the photograph, or a folder of them named as the photographs are
    #[arg(long, value_name = "PATH", requires = "intrinsics")]
    depth: Option<PathBuf>,
    /// The colour camera's focal lengths and principal point, in pixels
    #[arg(long, value_name = "FX,FY,CX,CY", requires = "depth")]
    intrinsics: Option<Intrinsics>,
    /// The size of one step of the depth image
    #[arg(long, value_name = "MM", default_value_t = 1.0, requires = "depth")]
    depth_step_mm: f32,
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
    grade: Option<Name>,
    margins: Option<BTreeMap<Name, f32>>,
    /// Only with a depth image.
    #[serde(flatten)]
    place: Option<Place>,
}

#[derive(Serialize)]
struct Place {
    position_mm: Option<[f32; 3]>,
    centre_mm: Option<[f32; 3]>,
    diameter_mm: Option<f32>,
}

fn tenths(value: f32) -> f32 {
    (value * 10.0).round() / 10.0
}

fn to_tenths<S: serde::Serializer>(rect: &Rect, serializer: S) -> Result<S::Ok, S::Error> {
    rect.corners().map(tenths).serialize(serializer)
}

impl From<Position> for Place {
    fn from(Position { skin_mm, centre_mm, diameter_mm }: Position) -> Self {
        let [position_mm, centre_mm] = [skin_mm, centre_mm].map(|point| Some(point?.to_array().map(tenths)));
        Self { position_mm, centre_mm, diameter_mm: diameter_mm.map(tenths) }
    }
}

impl Found {
    fn caption(&self) -> String {
        match self.grade.zip(self.margins.as_ref()) {
            Some((grade, margins)) if margins.len() > 2 || self.score.is_none() => {
                format!("{grade} {:+.2}", margins[&grade])
            }
            Some((grade, _)) => format!("{grade} {:+.2}", self.score.unwrap_or_default()),
            None => self.class.clone(),
        }
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} fruit", self.image, self.fruit.len())?;
        self.fruit.iter().try_for_each(|found @ Found { rect, class, confidence, grade, place, .. }| {
            let (centre, size) = (rect.centre(), rect.extent());
            let verdict = if grade.is_some() { found.caption() } else { "not judged".into() };
            write!(f, "\n  {verdict:<14} {class}, confidence {confidence:.2}, ")?;
            write!(f, "{:.0}x{:.0} px at ({:.0}, {:.0})", size.x, size.y, centre.x, centre.y)?;
            let Some(place) = place else { return Ok(()) };
            place.diameter_mm.iter().try_for_each(|diameter| write!(f, ", {diameter} mm across"))?;
            match place.position_mm {
                Some([x, y, z]) => write!(f, ", at ({x}, {y}, {z}) mm"),
                None => write!(f, ", no depth"),
            }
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
    if !(0.001..=100.0).contains(&args.depth_step_mm) {
        return Err(UsageError("--depth-step-mm must be from 0.001 to 100".into()).into());
    }
    if args.depth.as_ref().is_some_and(|depth| !depth.is_dir()) && (args.paths.len() > 1 || args.paths[0].is_dir()) {
        return Err(UsageError("several photographs need a depth image each: give --depth their folder".into()).into());
    }
    let mut vision = Vision::open(&config)?;
    let references = vision.references()?;
    let mut labels = args.labels.map(|folder| Labels::create(folder, vision.classes())).transpose()?;
    if let Err(error) = vision.require_judged_class() {
        log::warn!("{error}");
    }
    let folders_wanted = args.out.is_some() || args.crops.is_some() || labels.is_some();
    let mut folders = Folders::create(args.out, args.crops)?;
    let (inputs, mut failures) = gather(&args.paths, &folders);
    folders.protect(inputs.iter().map(|input| input.path.as_path()));

    let bar = progress(inputs.len(), "Inspecting");
    let (crop, threshold) = (vision.models().crop, config.classifier.threshold);
    let photos = photo::read_each(inputs.iter().map(|input| input.path.clone()));
    let judged = inputs.iter().zip(photos).map(|(input, photo)| -> Result<(Report, RgbImage, Wanted)> {
        let (photo, image) = (photo?, input.path.to_string_lossy().into_owned());
        let size = Size::of(&photo);
        let depth = args.depth.as_ref().zip(args.intrinsics).map(|(given, camera)| {
            DepthImage::read(&depth_image(given, &input.name)?, size, camera, args.depth_step_mm)
        });
        let depth = depth.transpose().with_context(|| image.clone())?;
        let fruit = vision.judge(&Frame::from(&photo)).with_context(|| image.clone())?;
        if let Some(labels) = &mut labels {
            labels.add(&input.path, size, fruit.iter().map(|fruit| fruit.detection))?;
        }
        let found = fruit.iter().map(|&Fruit { detection, margins }| {
            let score = margins.and_then(|margins| references.score(&margins));
            Found {
                rect: detection.rect,
                class: vision.classes()[detection.class].clone(),
                confidence: detection.confidence,
                verdict: score.map(|score| Verdict::of(score, threshold)),
                score,
                grade: margins.map(|margins| references.call(&margins, threshold)),
                margins: margins.map(|margins| references.grades().iter().copied().zip(margins).collect()),
                place: depth.as_ref().map(|depth| depth.locate(detection.rect).into()),
            }
        });
        let report = Report { image, width: size.width, height: size.height, fruit: found.collect() };
        let wanted = folders.claim(&input.name, report.fruit.iter().filter(|found| found.grade.is_some()).count());
        Ok((report, photo, wanted))
    });
    let saved = ahead(judged, move |judged| match judged {
        Ok((report, photo, wanted)) => (wanted.save(photo, &report.fruit, crop), Some(report)),
        Err(error) => (Err(error), None),
    });

    let (mut counts, mut unjudged) = (BTreeMap::from_iter(references.grades().iter().map(|&grade| (grade, 0))), 0);
    for (outcome, report) in bar.wrap_iter(saved) {
        if let Err(error) = outcome {
            bar.suspend(|| eprintln!("error: {error:#}"));
            failures += 1;
        }
        let Some(report) = report else { continue };
        for found in &report.fruit {
            match found.grade {
                Some(grade) => *counts.entry(grade).or_default() += 1,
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
    let counts: String = counts.iter().map(|(grade, count)| format!("{count} {grade}, ")).collect();
    eprintln!("{counts}{unjudged} not judged, on the {backend} engine");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The file that was given, or the one in that folder with the photograph's name.
fn depth_image(given: &Path, name: &Path) -> Result<PathBuf> {
    if !given.is_dir() {
        return Ok(given.into());
    }
    let named = ["png", "tif", "tiff", "PNG", "TIF", "TIFF"].map(|end| given.join(name).with_extension(end));
    let found = named.iter().find(|path| path.exists()).cloned();
    found.with_context(|| format!("it has no depth image: save one as {}", named[0].display()))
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
