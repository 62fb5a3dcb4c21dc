//! Finding other fruit: by another detector, on a plain background, within a region, and in crowds.

use std::fs;

use culler::config::Config;
use culler::eval::yolo;
use culler::frame::{Frame, Rect, Size};
use culler::sim::draw::{Fruit, Lineup, Variety};
use culler::vision::{MOST_FRUIT, Vision};
use glam::Vec2;
use image::{Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::finish;
use crate::toy_models::Toys;

const PLAIN: &str = "--set detector.method=plain";
/// The second is cut by the picture's edge.
const FRUIT: [Rect; 2] = [Rect::new(100.0, 80.0, 220.0, 240.0), Rect::new(420.0, -30.0, 540.0, 90.0)];

/// A grainy belt with a patch of sheen, with fruit that has a blemish of the belt's own colour.
fn belt(ground: [u8; 3], skin: [u8; 3], fruit: &[Rect]) -> RgbImage {
    let mut dice = rand_pcg::Pcg32::seed_from_u64(1);
    RgbImage::from_fn(640, 360, |x, y| {
        let reach = |fruit: &Rect| ((Vec2::new(x as f32, y as f32) + 0.5 - fruit.centre()) / fruit.extent()).length();
        let colour = if fruit.iter().any(|fruit| (0.2..0.5).contains(&reach(fruit))) { skin } else { ground };
        let sheen = if colour == ground && reach(&Rect::new(150.0, 150.0, 350.0, 330.0)) < 0.5 { 2.5 } else { 1.0 };
        Rgb(colour.map(|level| (f32::from(level) * sheen + (x / 32) as f32 + dice.random_range(0.0..12.0)) as u8))
    })
}

#[test]
fn plain_mode_finds_any_fruit_on_a_dark_or_light_belt_and_nothing_on_an_empty_one() {
    let toys = Toys::new();
    let (dark, light) = ([40; 3], [215; 3]);
    for (ground, skin) in [(dark, [200, 40, 30]), (dark, [50, 170, 40]), (light, [200, 40, 30]), (light, [15, 15, 20])]
    {
        let found = |fruit: &[Rect]| {
            belt(ground, skin, fruit).save(toys.path("a.bmp")).unwrap();
            let report = finish(&mut toys.culler(&format!("inspect a.bmp --json {PLAIN}"))).exits(0).json();
            report["fruit"].as_array().unwrap().clone()
        };
        assert_eq!(found(&[]), [Value::Null; 0]);
        let found = found(&FRUIT);
        assert_eq!(found.len(), 2, "{found:?}");
        for (found, drawn) in found.iter().zip(FRUIT) {
            let corners: [f32; 4] = serde_json::from_value(found["box"].clone()).unwrap();
            let near = corners.iter().zip(drawn.corners()).all(|(edge, drawn)| (edge - drawn.max(0.0)).abs() <= 2.0);
            assert!(near && found["class"] == "fruit" && found["grade"].is_string(), "{found}");
        }
    }
}

#[test]
fn plain_mode_gives_first_labels_and_scenes_of_the_same_class() {
    let toys = Toys::new();
    for (folder, skin) in [("site/ripe", [60, 30, 90]), ("site/green", [90, 120, 40])] {
        fs::create_dir_all(toys.path(folder)).unwrap();
        belt([215; 3], skin, &FRUIT[..1]).save(toys.path(folder).join("a.bmp")).unwrap();
    }
    finish(&mut toys.culler(&format!("inspect site --labels set {PLAIN}"))).exits(0);
    let set = yolo::read(&toys.path("set"), Some("train")).unwrap();
    assert_eq!((&set.classes[..], set.photos.len()), (&["fruit".to_owned()][..], 2));
    assert!(set.photos.iter().all(|photo| photo.labels[0].rect(Size::new(640, 360)).iou(FRUIT[0]) > 0.95));
    finish(&mut toys.culler("inspect site --labels set")).exits(2).says("not empty");

    finish(&mut toys.culler(&format!("synth --fruit site --count 8 --size 96 --out scenes {PLAIN}"))).exits(0);
    assert_eq!(yolo::read(&toys.path("scenes"), Some("train")).unwrap().classes, set.classes);
    toys.photo("empty/ripe/a.png", [9; 3]);
    finish(&mut toys.culler(&format!("synth --fruit empty --out none {PLAIN}"))).exits(1).says("no fruit was found");
}

#[test]
fn another_crop_is_judged_once_its_class_is_named() {
    let toys = Toys::with_detector(&[1, 5, 1], &[32.0, 32.0, 32.0, 16.0, 0.75], "{0: 'Pear'}");
    toys.photo("set/intact/a.png", [200, 0, 0]);
    finish(&mut toys.culler("eval set")).exits(1).says("classifier.judges").says("Pear");
    let report = finish(&mut toys.culler("eval set --json --set classifier.judges=pear")).exits(0).json();
    assert_eq!([&report["accuracy"]["count"], &report["right_colour"]["count"]], [1, 1]);
    let done = finish(&mut toys.culler("inspect set --json --set classifier.judges=[]")).exits(0);
    assert!(done.json()["fruit"][0]["grade"].is_null() && !done.stderr.contains("no class"), "{done:?}");
}

#[test]
fn a_region_gives_its_own_fruit_in_the_whole_frames_pixels() {
    let Lineup { picture, fruit } =
        Lineup::draw(Size::new(1280, 720), 0.2, 1, |dice, _| Fruit::drawn(dice, Variety::Red));
    let (mut vision, mut found) = (Vision::open(&Config::default()).unwrap(), Vec::new());
    vision.load(&Frame::from(&picture)).unwrap();
    let region = Rect::new(640.0, 360.0, 2000.0, 720.0);
    vision.detect_within(region, &mut found).unwrap();
    let inside = Vec::from_iter(fruit.iter().filter(|fruit| fruit.intersection(region) == **fruit));
    assert_eq!((found.len(), inside.len()), (2, 2), "{found:?}");
    assert!(inside.iter().all(|&&drawn| found.iter().any(|found| found.rect.iou(drawn) > 0.85)), "{found:?}");
    assert!(vision.detect_within(Rect::new(1300.0, 0.0, 1400.0, 99.0), &mut found).is_err());
}

#[test]
fn a_picture_over_a_limit_is_refused_and_the_limit_named() {
    let side = MOST_FRUIT.isqrt() + 1;
    let boxes = (0..side * side).flat_map(|nth| {
        let [x, y] = [nth % side, nth / side].map(|at| 2.0 * at as f32 + 1.0);
        [x, y, 2.0, 2.0, 0.9, 1.0, 0.0]
    });
    let toys = Toys::with_detector(&[1, side * side, 7], &Vec::from_iter(boxes), "[red, green]");
    RgbImage::new(64, 64).save(toys.path("a.png")).unwrap();
    finish(&mut toys.culler("inspect a.png")).exits(1).says("a.png").says("1000 or more fruit");

    RgbImage::new(1, 1).save(toys.path("b.bmp")).unwrap();
    let mut header = fs::read(toys.path("b.bmp")).unwrap();
    header[18..26].copy_from_slice(&[10_001_u32, 10_000].map(u32::to_le_bytes).concat());
    toys.write("b.bmp", header);
    finish(&mut toys.culler("inspect b.bmp")).exits(1).says("limit of 100 megapixels");
}
