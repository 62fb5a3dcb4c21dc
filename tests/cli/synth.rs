//! `culler synth`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use culler::eval::yolo;
use culler::frame::Size;
use image::{Rgb, RgbImage};
use walkdir::WalkDir;

use crate::support::{culler, finish};

fn synth(out: &Path, options: &[&str]) -> BTreeMap<PathBuf, Vec<u8>> {
    finish(culler(["synth", "--out"]).arg(out).args(options)).exits(0);
    let files = WalkDir::new(out).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().strip_prefix(out).unwrap().to_owned(), fs::read(file.path()).unwrap())).collect()
}

#[test]
fn a_seed_gives_the_same_scenes_and_another_seed_gives_others() {
    let folder = tempfile::tempdir().unwrap();
    let make = |name, seed| synth(&folder.path().join(name), &["--count", "6", "--size", "96", "--seed", seed]);
    let first = make("first", "1");
    assert_eq!(first.len(), 6 + 6 + 1);
    assert!(first == make("again", "1"));
    let other = make("other", "2");
    let pictures = || first.iter().filter(|(path, _)| path.starts_with("images"));
    assert!(pictures().all(|(_, bytes)| other.values().all(|other| other != bytes)));
}

#[test]
fn scenes_are_a_yolo_set_whose_boxes_overlap_by_under_a_fifth() {
    let folder = tempfile::tempdir().unwrap();
    synth(folder.path(), &["--count", "60", "--size", "128"]);
    let set = yolo::read(folder.path(), Some("train")).unwrap();
    let mut by_class = [0, 0];
    for photo in &set.photos {
        let boxes: Vec<_> = photo.labels.iter().map(|label| label.rect(Size::new(128, 128))).collect();
        for (index, (rect, label)) in boxes.iter().zip(&photo.labels).enumerate() {
            by_class[label.class] += 1;
            assert!(rect.corners().iter().all(|edge| (-0.01..128.01).contains(edge)), "{rect:?}");
            for other in &boxes[..index] {
                assert!(rect.intersection(*other).area() < 0.201 * rect.area().min(other.area()));
            }
        }
    }
    assert!(by_class.iter().all(|&count| count > 20), "{by_class:?}");
    assert!(set.photos.iter().any(|photo| photo.labels.is_empty()), "an empty belt is among them");
}

#[test]
fn each_cracked_crop_shows_its_crack_and_no_sound_one_has_a_map() {
    let folder = tempfile::tempdir().unwrap();
    let files = synth(folder.path(), &["--count", "60", "--crops"]);
    let names = |class: &str| -> Vec<_> { files.keys().filter_map(|path| path.strip_prefix(class).ok()).collect() };
    assert_eq!(names("cracked").len() + names("intact").len(), 60);
    assert!(names("cracked").len() > 10 && names("intact").len() > 10);
    assert_eq!(names("cracked"), names(".crack-maps"));
    for name in names("cracked") {
        let map = image::open(folder.path().join(".crack-maps").join(name)).unwrap().into_luma8();
        assert!(map.pixels().filter(|pixel| pixel[0] > 10).count() > 10, "{name:?}");
        assert!(map.pixels().filter(|pixel| pixel[0] == 0).count() > map.len() / 3, "{name:?}");
    }
}

#[test]
fn photographed_fruit_keeps_its_class() {
    let folder = tempfile::tempdir().unwrap();
    let disc = |x: u32, y: u32| (x as f32 - 60.0).hypot(y as f32 - 50.0) < 40.0;
    let photo = RgbImage::from_fn(120, 100, |x, y| Rgb(if disc(x, y) { [200, 30, 20] } else { [240; 3] }));
    let fruit = folder.path().join("fruit");
    fs::create_dir_all(fruit.join("Bruised")).unwrap();
    photo.save(fruit.join("Bruised/a.png")).unwrap();
    fs::write(fruit.join("index.csv"), "file,x0,y0,x1,y1\nBruised/a.png,20,10,100,90\n").unwrap();
    let options = ["--count", "12", "--crops", "--true-boxes", "--given-boxes", "--fruit", fruit.to_str().unwrap()];
    let files = synth(&folder.path().join("out"), &options);
    assert!(files.keys().any(|path| path.starts_with("bruised")), "{:?}", files.keys());
}

#[test]
fn a_folder_in_use_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data.yaml"), "mine").unwrap();
    finish(culler(["synth", "--out"]).arg(folder.path())).exits(2).says("is not empty");
    assert_eq!(fs::read_to_string(folder.path().join("data.yaml")).unwrap(), "mine");
}
