//! `culler synth`: labelled pictures for training.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{Common, UsageError, progress};
use crate::config::{Config, DetectorMethod};
use crate::engine::Models;
use crate::eval::folders::{self, Place};
use crate::frame::{Frame, Size, photo};
use crate::sim::draw::Cutout;
use crate::sim::synth::{Order, Stock};
use crate::vision::Vision;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many pictures
    #[arg(long, default_value_t = 360, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// The same seed and photographs give the same pictures
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The side of each picture in pixels [default: 320, or the classifier's input with --crops]
    #[arg(long, value_parser = clap::value_parser!(u32).range(32..=4096))]
    size: Option<u32>,
    /// Photographs to cut fruit from, one a photograph, in class folders such as intact, cracked and green
    #[arg(long, value_name = "DIR")]
    fruit: Option<PathBuf>,
    /// Takes each photograph's box from the nearest index.csv, instead of the detector
    #[arg(long, requires = "fruit")]
    given_boxes: bool,
    /// Photographs with no fruit in them
    #[arg(long, value_name = "DIR")]
    backgrounds: Option<PathBuf>,
    /// Makes the classifier's crops, a folder a class, instead of scenes
    #[arg(long)]
    crops: bool,
    /// Cuts the crops by the true boxes, slightly shaken, instead of the detector's own
    #[arg(long, requires = "crops")]
    true_boxes: bool,
}

const SCENE_PX: u32 = 320;

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let mut config = common.config()?;
    if fs::read_dir(&args.out).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(UsageError(format!("{} is not empty: name a new folder", args.out.display())).into());
    }
    let mut stock = Stock::default();
    if let Some(folder) = &args.backgrounds {
        stock.backgrounds = photo::read_each(photo::list(folder)?).collect::<Result<_>>()?;
        if stock.backgrounds.is_empty() {
            return Err(UsageError(format!("{} holds no photographs", folder.display())).into());
        }
    }
    if let Some(folder) = &args.fruit {
        cut_out_fruit(folder, args.given_boxes, &config, &mut stock)?;
        ensure!(stock.has_fruit(), "no fruit was found in {}: see what `culler inspect` finds there", folder.display());
        stock.is_any_crop = config.detector.method == DetectorMethod::Plain && !args.crops;
    }
    let size = match args.size {
        None if args.crops => Models::read(&config.detector, &config.classifier)?.crop,
        side => Size::new(side.unwrap_or(SCENE_PX), side.unwrap_or(SCENE_PX)),
    };
    let bar = progress(args.count as usize, "Drawing");
    let order = Order { out: &args.out, count: args.count, seed: args.seed, size, stock: &stock, bar: &bar };
    // Pictures are made side by side, each on one thread.
    config.engine.threads = Some(1);
    let written =
        if args.crops { order.write_crops((!args.true_boxes).then_some(&config)) } else { order.write_scenes() };
    drop(bar);
    written.with_context(|| format!("cannot make the pictures in {}", args.out.display()))?;
    if common.json {
        println!("{}", serde_json::json!({ "out": args.out.to_string_lossy(), "pictures": args.count }));
    } else {
        println!("Wrote {} pictures to {}", args.count, args.out.display());
    }
    Ok(ExitCode::SUCCESS)
}

fn cut_out_fruit(folder: &Path, given_boxes: bool, config: &Config, stock: &mut Stock) -> Result<()> {
    let examples = folders::read(folder, given_boxes)?;
    let mut vision = (!given_boxes).then(|| Vision::open_untaught(config)).transpose()?;
    let (bar, mut found) = (progress(examples.len(), "Cutting out"), Vec::new());
    // In batches: one detector finds the boxes, then every core traces outlines.
    for examples in examples.chunks(4 * rayon::current_num_threads()) {
        let photos = examples.par_iter().map(|example| photo::read(&example.path)).collect::<Result<Vec<_>>>()?;
        let mut boxed = Vec::new();
        for (example, photo) in examples.iter().zip(&photos) {
            found.clear();
            if let Some(vision) = &mut vision {
                vision.load(&Frame::from(photo))?;
                vision.detect(&mut found)?;
            }
            let rect = match example.place {
                Place::Given(rect) => Some(rect.intersection(Size::of(photo).bounds())),
                Place::Unknown | Place::Crop => folders::main_fruit(&found).map(|fruit| fruit.rect),
            };
            match rect.filter(|rect| rect.area() > 0.0) {
                Some(rect) => boxed.push((example, photo, rect)),
                None => bar.suspend(|| log::warn!("left out, because no fruit was found: {}", example.path.display())),
            }
        }
        let cutouts: Vec<_> = boxed.par_iter().map(|&(_, photo, rect)| Cutout::new(photo, rect)).collect();
        for ((example, ..), cutout) in boxed.iter().zip(cutouts) {
            stock.add(&example.class, example.path.parent().unwrap_or(folder), cutout);
        }
        bar.inc(examples.len() as u64);
    }
    Ok(())
}
