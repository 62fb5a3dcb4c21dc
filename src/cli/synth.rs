//! `culler synth`: labelled pictures for training.

use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use glam::Vec2;
use image::codecs::jpeg::JpegEncoder;
use indicatif::ParallelProgressIterator;
use rayon::prelude::*;

use super::{Common, UsageError, progress};
use crate::config::Config;
use crate::engine::Models;
use crate::frame::{Placement, Rect, Resampler, Size, photo};
use crate::sim::draw::{Cutout, Dice};
use crate::sim::synth::{Portrait, Scene, Stock};
use crate::vision::Vision;

/// Makes labelled training pictures: scenes for the detector, or crops for the classifier
#[derive(Args)]
pub struct Synth {
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many pictures
    #[arg(long, default_value_t = 360)]
    count: u32,
    /// The same seed and photos give the same pictures
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The side of each picture in pixels [default: 320, or the classifier's input with --crops]
    #[arg(long, value_parser = clap::value_parser!(u32).range(32..=4096))]
    size: Option<u32>,
    /// Photos to cut fruit from, one a photo, in the folders intact/, cracked/ and green/
    #[arg(long, value_name = "DIR")]
    fruit: Option<PathBuf>,
    /// Photos with no fruit in them
    #[arg(long, value_name = "DIR")]
    backgrounds: Option<PathBuf>,
    /// Makes the classifier's crops, a folder a class, instead of scenes
    #[arg(long)]
    crops: bool,
    /// Crops by the true boxes, slightly shaken, instead of the detector's own
    #[arg(long, requires = "crops")]
    true_boxes: bool,
}

const SCENE_PX: u32 = 320;

impl Synth {
    pub fn run(self, common: &Common) -> Result<ExitCode> {
        let mut config = common.config()?;
        // Pictures are made in parallel, each on one thread.
        config.engine.threads = Some(1);
        if fs::read_dir(&self.out).is_ok_and(|mut entries| entries.next().is_some()) {
            bail!(UsageError(format!("{} is not empty: name a new folder", self.out.display())));
        }
        let stock = self.stock()?;
        if self.crops { self.write_crops(&stock, &config) } else { self.write_scenes(&stock) }
            .with_context(|| format!("cannot make the pictures in {}", self.out.display()))?;
        if common.json {
            println!("{}", serde_json::json!({ "out": self.out.to_string_lossy(), "pictures": self.count }));
        } else {
            println!("Wrote {} pictures to {}", self.count, self.out.display());
        }
        Ok(ExitCode::SUCCESS)
    }

    fn stock(&self) -> Result<Stock> {
        let mut stock = Stock::default();
        if let Some(folder) = &self.backgrounds {
            stock.backgrounds = photo::list(folder)?.par_iter().map(|path| photo::read(path)).collect::<Result<_>>()?;
        }
        if let Some(folder) = &self.fruit {
            let text = fs::read_to_string(folder.join("index.csv"))?;
            let rows: Vec<Vec<&str>> = text.lines().skip(1).map(|l| l.split(',').collect()).collect();
            let cut: Vec<_> = rows
                .par_iter()
                .map(|r| {
                    let e = |i: usize| r[i].parse::<f32>().unwrap();
                    (r[0], Cutout::new(&photo::read(&folder.join(r[0])).unwrap(), Rect::new(e(1), e(2), e(3), e(4))))
                })
                .collect();
            for (name, cutout) in cut {
                stock.add(name.split('/').next().unwrap(), name.rsplit_once('/').unwrap().0, cutout);
            }
        }
        Ok(stock)
    }

    fn write_scenes(&self, stock: &Stock) -> Result<()> {
        let side = self.size.unwrap_or(SCENE_PX);
        (0..self.count).into_par_iter().progress_with(progress(self.count as usize, "drawing")).try_for_each(
            |index| {
                let scene = Scene::random(&mut Dice::new(self.seed, index.into()), stock, Size::new(side, side))?;
                let split = if index % 20 == 19 { "val" } else { "train" };
                let picture = fs::File::create(self.place(&format!("images/{split}"), index, "jpg")?)?;
                JpegEncoder::new_with_quality(BufWriter::new(picture), 95).encode_image(&scene.picture)?;
                let lines = scene.labels.iter().map(|label| {
                    let (centre, extent) = (label.rect.centre() / side as f32, label.rect.extent() / side as f32);
                    format!(
                        "{} {:.5} {:.5} {:.5} {:.5}\n",
                        u8::from(!label.ripe),
                        centre.x,
                        centre.y,
                        extent.x,
                        extent.y
                    )
                });
                anyhow::Ok(fs::write(self.place(&format!("labels/{split}"), index, "txt")?, lines.collect::<String>())?)
            },
        )?;
        fs::create_dir_all(&self.out)?;
        Ok(fs::write(
            self.out.join("data.yaml"),
            "train: images/train\nval: images/val\nnames:\n  0: red\n  1: green\n",
        )?)
    }

    fn write_crops(&self, stock: &Stock, config: &Config) -> Result<()> {
        let input = match self.size {
            Some(side) => Size::new(side, side),
            None => Models::read(&config.detector, &config.classifier)?.crop,
        };
        let bar = progress(self.count as usize, "drawing");
        let workers = rayon::current_num_threads();
        (0..workers).into_par_iter().try_for_each(|worker| {
            let mut vision = (!self.true_boxes).then(|| Vision::open(config)).transpose()?;
            let (mut resampler, mut found) = (Resampler::default(), Vec::new());
            for index in (worker as u32..self.count).step_by(workers) {
                let dice = &mut Dice::new(self.seed, index.into());
                let Portrait { picture, rect, class, crack_map } = Portrait::random(dice, stock)?;
                if let Some(vision) = &mut vision {
                    vision.load(&(&picture).into())?;
                    vision.detect(&mut found)?;
                }
                let detected = found.iter().map(|found| found.rect).find(|found| found.iou(rect) > 0.7);
                let crop = Placement::crop(Size::of(&picture), detected.unwrap_or_else(|| shaken(dice, rect)), input);
                resampler.load(&(&picture).into())?;
                resampler.picture(&crop)?.save(self.place(&class, index, "png")?)?;
                if let Some(crack_map) = crack_map {
                    resampler.load(&(&crack_map).into())?;
                    let mut map = image::imageops::grayscale(&resampler.picture(&crop)?);
                    clear_padding(&mut map, &crop);
                    map.save(self.place(".crack-maps", index, "png")?)?;
                }
                bar.inc(1);
            }
            Ok(())
        })
    }

    fn place(&self, folder: impl AsRef<Path>, index: u32, extension: &str) -> Result<PathBuf> {
        let folder = self.out.join(folder);
        fs::create_dir_all(&folder)?;
        Ok(folder.join(format!("{index:07}.{extension}")))
    }
}

/// As far off as a detector's box tends to be.
fn shaken(dice: &mut Dice, rect: Rect) -> Rect {
    let mut error = || Vec2::new(dice.about(0.05), dice.about(0.05)) * rect.extent();
    Rect { min: rect.min + error(), max: rect.max + error() }
}

/// The resampler pads with grey, which in a crack map would read as a crack.
fn clear_padding(map: &mut image::GrayImage, crop: &Placement) {
    let (window, size) = (crop.window, crop.window.size);
    for (x, y, pixel) in map.enumerate_pixels_mut() {
        if !(window.left..window.left + size.width).contains(&x) || !(window.top..window.top + size.height).contains(&y)
        {
            pixel.0 = [0];
        }
    }
}
