//! `culler inspect`.

use std::fs;

use culler::frame::photo;
use image::codecs::jpeg::JpegEncoder;
use image::{ImageEncoder, Rgb, RgbImage};
use serde_json::{Value, json};

use crate::support::{Finished, finish};
use crate::toy_models::Toys;

const BLUE: [u8; 3] = [0, 0, 200];

fn reports(done: &Finished) -> Vec<Value> {
    done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_json_is_a_line_an_image() {
    let toys = Toys::new();
    toys.photo("a.png", BLUE);
    let expected = json!({"image": "./a.png", "width": 128, "height": 64, "fruit": [
        {"box": [4.0, 24.0, 20.0, 40.0], "class": "green", "confidence": 0.95, "verdict": null, "score": null,
         "grade": null, "margins": null},
        {"box": [32.0, 16.0, 96.0, 48.0], "class": "red", "confidence": 0.9, "verdict": "cracked", "score": 1.0,
         "grade": "cracked", "margins": {"cracked": 1.0, "intact": -1.0}},
    ]});
    assert_eq!(reports(&finish(&mut toys.culler("inspect ./a.png ./a.png --json")).exits(0)), vec![expected; 2]);
    let stricter = finish(&mut toys.culler("inspect a.png --set classifier.threshold=1")).exits(0);
    assert!(stricter.stdout.contains("intact +1.00"), "{stricter:?}");
}

#[test]
fn every_format_is_read_and_a_bad_file_does_not_stop_the_rest() {
    let toys = Toys::new();
    let names = ["in/a.JPG", "in/b.jpeg", "in/c.Png", "in/d.bmp", "in/e.TIF", "in/f/g.webp"];
    names.iter().for_each(|name| toys.photo(name, BLUE));
    for name in ["in/broken.jpg", "in/notes.txt", "in/._a.JPG"] {
        toys.write(name, "no picture");
    }
    std::os::unix::fs::symlink("moved.jpg", toys.path("in/dead.jpg")).unwrap();
    let done = finish(&mut toys.culler("inspect gone.png in --json")).exits(1);
    let done = done.says("in/broken.jpg").says("in/dead.jpg").says("gone.png");
    assert_eq!(reports(&done).iter().map(|report| report["image"].as_str().unwrap()).collect::<Vec<_>>(), names);
    assert!(reports(&done).iter().all(|report| report["fruit"][1]["verdict"] == "cracked"));
    assert_eq!(done.stderr.matches("error:").count(), 3, "{done:?}");
    fs::create_dir(toys.path("empty")).unwrap();
    finish(&mut toys.culler("inspect empty")).exits(1).says("has no JPEG");
}

#[test]
fn a_jpeg_that_was_cut_short_is_named_not_judged() {
    let toys = Toys::new();
    RgbImage::from_fn(128, 64, |x, y| Rgb([(x * y) as u8; 3])).save(toys.path("a.jpg")).unwrap();
    let whole = fs::read(toys.path("a.jpg")).unwrap();
    toys.write("a.jpg", &whole[..whole.len() * 6 / 10]);
    assert_eq!(finish(&mut toys.culler("inspect a.jpg --json")).exits(1).says("a.jpg").stdout, "");
}

#[test]
fn every_exif_orientation_is_turned_upright() {
    let toys = Toys::new();
    // Where the upright picture's top left corner is stored, for each orientation from 1.
    let corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (0, 1), (1, 1), (1, 0)];
    for (orientation, corner) in (1_u8..).zip(corners) {
        let (width, height) = if orientation < 5 { (64, 32) } else { (32, 64) };
        let level = |x, y| if (x * 2 / width, y * 2 / height) == corner { 255 } else { 0 };
        let mut jpeg = Vec::new();
        let mut encoder = JpegEncoder::new(&mut jpeg);
        let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        encoder.encode_image(&RgbImage::from_fn(width, height, |x, y| Rgb([level(x, y); 3]))).unwrap();
        toys.write(&format!("in/{orientation}.jpg"), jpeg);
        let upright = photo::read(&toys.path(&format!("in/{orientation}.jpg"))).unwrap();
        assert!(upright.dimensions() == (64, 32) && upright[(8, 8)][0] > 200, "orientation {orientation}");
    }
    let reports = reports(&finish(&mut toys.culler("inspect in --json")).exits(0));
    assert!(reports.len() == 8 && reports.iter().all(|report| report["width"] == 64 && report["height"] == 32));
}

#[test]
fn pictures_keep_their_folders_and_never_share_a_name() {
    let toys = Toys::new();
    ["one/a.bmp", "one/a.png", "one/deep/b.v2.png", "two/A.png"].iter().for_each(|name| toys.photo(name, BLUE));
    finish(&mut toys.culler("inspect one two --out out --crops crops")).exits(0);
    assert_eq!(toys.files("out"), ["A-3.judged.jpg", "a-2.judged.jpg", "a.judged.jpg", "deep/b.v2.judged.jpg"]);
    assert_eq!(toys.files("crops"), ["A-3.1.crop.png", "a-2.1.crop.png", "a.1.crop.png", "deep/b.v2.1.crop.png"]);
    assert_eq!(photo::read(&toys.path("crops/a.1.crop.png")).unwrap(), RgbImage::from_pixel(16, 16, Rgb(BLUE)));
    let [red, green, blue] = photo::read(&toys.path("out/a.judged.jpg")).unwrap()[(64, 48)].0;
    assert!(red > 200 && green > 170 && blue < 80, "the box of a cracked fruit is yellow");
}

#[test]
fn results_never_replace_a_photograph() {
    let toys = Toys::new();
    toys.photo("in/a.jpg", BLUE);
    for _ in 0..2 {
        finish(&mut toys.culler("inspect in --out in")).exits(0);
        assert_eq!(toys.files("in"), ["a.jpg", "a.judged.jpg"]);
    }
    toys.photo("in/a.judged.jpg", [9; 3]);
    let read = || ["in/a.jpg", "in/a.judged.jpg"].map(|name| fs::read(toys.path(name)).unwrap());
    let before = read();
    finish(&mut toys.culler("inspect in/a.jpg in/a.judged.jpg --out ./in/../in")).exits(0);
    assert!(read() == before);
}
