//! A whole training set, written to a folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::Vec2;
use image::codecs::jpeg::JpegEncoder;
use image::{GrayImage, Luma};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{Portrait, Scene, Stock};
use crate::config::Config;
use crate::eval::yolo;
use crate::frame::{Frame, Placement, Rect, Resampler, Size, Window};
use crate::sim::draw::Dice;
use crate::vision::{Vision, crops, plain};

/// Hidden, so that it is not taken for a class.
const CRACK_MAPS: &str = ".crack-maps";
const SCENES_PER_VALIDATION_SCENE: u32 = 20;
const DESCRIPTION: &str = "train: images/train\nval: images/val\nnames:\n";

pub struct Order<'a> {
    pub out: &'a Path,
    pub count: u32,
    pub seed: u64,
    pub size: Size,
    pub stock: &'a Stock,
    pub bar: &'a ProgressBar,
}

impl Order<'_> {
    /// In the YOLO layout.
    pub fn write_scenes(&self) -> Result<()> {
        (0..self.count).into_par_iter().try_for_each(|index| {
            let scene = Scene::random(&mut Dice::new(self.seed, index.into()), self.stock, self.size)?;
            let split = if index % SCENES_PER_VALIDATION_SCENE == 1 { "val" } else { "train" };
            let mut jpeg = Vec::new();
            JpegEncoder::new_with_quality(&mut jpeg, 95).encode_image(&scene.picture)?;
            fs::write(self.place(&format!("images/{split}"), index, ".jpg")?, jpeg)?;
            let class = |ripe: bool| usize::from(!ripe && !self.stock.is_any_crop);
            let lines = scene.labels.iter().map(|label| yolo::line(class(label.ripe), label.rect, self.size));
            fs::write(self.place(&format!("labels/{split}"), index, ".txt")?, lines.collect::<String>())?;
            self.bar.inc(1);
            anyhow::Ok(())
        })?;
        let classes = if self.stock.is_any_crop { &[plain::CLASS][..] } else { &["red", "green"] };
        let names: String = classes.iter().enumerate().map(|(nth, name)| format!("  {nth}: {name}\n")).collect();
        Ok(fs::write(self.out.join("data.yaml"), DESCRIPTION.to_owned() + &names)?)
    }

    /// A folder a class. With a configuration, its detector's boxes cut the crops, as on the line.
    pub fn write_crops(&self, detecting: Option<&Config>) -> Result<()> {
        let workers = rayon::current_num_threads();
        // Threads of their own: a rayon worker that waited on the engine's pool would start another share meanwhile.
        std::thread::scope(|scope| {
            let share = |worker: usize| (worker as u32..self.count).step_by(workers);
            let threads: Vec<_> = (0..workers)
                .map(|worker| scope.spawn(move || self.write_some_crops(share(worker), detecting)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn write_some_crops(&self, indices: impl Iterator<Item = u32>, detecting: Option<&Config>) -> Result<()> {
        let mut vision = detecting.map(Vision::open_untaught).transpose()?;
        let (mut resampler, mut found) = (Resampler::default(), Vec::new());
        for index in indices {
            let dice = &mut Dice::new(self.seed, index.into());
            let Portrait { picture, rect, class, crack_map } = Portrait::random(dice, self.stock)?;
            if let Some(vision) = &mut vision {
                vision.load(&Frame::from(&picture))?;
                vision.detect(&mut found)?;
            }
            let detected = found.iter().map(|found| found.rect).find(|found| found.iou(rect) > 0.7);
            let crop = Placement::crop(Size::of(&picture), detected.unwrap_or_else(|| shaken(dice, rect)), self.size);
            resampler.load(&Frame::from(&picture))?;
            resampler.picture(&crop)?.save(self.place(&class, index, crops::SUFFIX)?)?;
            if let Some(crack_map) = crack_map {
                resampler.load(&Frame::from(&crack_map))?;
                crop_crack_map(&mut resampler, &crop)?.save(self.place(CRACK_MAPS, index, crops::SUFFIX)?)?;
            }
            self.bar.inc(1);
        }
        Ok(())
    }

    fn place(&self, folder: &str, index: u32, suffix: &str) -> Result<PathBuf> {
        let folder = self.out.join(folder);
        fs::create_dir_all(&folder)?;
        Ok(folder.join(format!("{index:07}{suffix}")))
    }
}

/// As far off as a detector's box tends to be.
fn shaken(dice: &mut Dice, rect: Rect) -> Rect {
    let mut error = || Vec2::new(dice.about(0.05), dice.about(0.05)) * rect.extent();
    Rect { min: rect.min + error(), max: rect.max + error() }
}

/// Padded with black: the resampler's grey would read as a crack.
fn crop_crack_map(resampler: &mut Resampler, crop: &Placement) -> Result<GrayImage> {
    let (map, Window { left, top, size }) = (resampler.picture(crop)?, crop.window);
    Ok(GrayImage::from_fn(map.width(), map.height(), |x, y| {
        let inside = (left..left + size.width).contains(&x) && (top..top + size.height).contains(&y);
        Luma([if inside { map.get_pixel(x, y)[0] } else { 0 }])
    }))
}
