//! `culler inspect --depth`, on ray-traced spheres whose places are known.

use std::fs;

use glam::{Vec2, Vec3};
use image::{ImageBuffer, Luma, Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use serde_json::{Value, json};

use crate::support::{culler, finish};
use crate::toy_models::Toys;

type Depths = ImageBuffer<Luma<u16>, Vec<u16>>;

const FOCAL_PX: Vec2 = Vec2::new(615.0, 612.0);
const PRINCIPAL_PX: Vec2 = Vec2::new(325.0, 236.0);
const SCENES: usize = 20;

struct Sphere {
    centre_mm: Vec3,
    radius_mm: f32,
}

impl Sphere {
    /// Where the ray first meets it.
    fn hit(&self, ray: Vec3) -> Option<Vec3> {
        let along = self.centre_mm.dot(ray);
        let inside = self.radius_mm.powi(2) - (self.centre_mm - ray * along).length_squared();
        (inside > 0.0).then(|| ray * (along - inside.sqrt()))
    }
}

fn ray(pixel: Vec2) -> Vec3 {
    ((pixel - PRINCIPAL_PX) / FOCAL_PX).extend(1.0)
}

/// Depth has noise of 1% and 2% of wild values. A fifth is missing at random, and all that lies under glare.
fn render(spheres: &[Sphere], dice: &mut Pcg32) -> (RgbImage, Depths) {
    let (light, mut depths) = (Vec3::new(-0.3, -0.4, -1.0).normalize(), Depths::new(640, 480));
    let picture = RgbImage::from_fn(640, 480, |x, y| {
        let ray = ray(Vec2::new(x as f32, y as f32)).normalize();
        let hit = spheres.iter().find_map(|sphere| sphere.hit(ray).map(|at| (at, (at - sphere.centre_mm).normalize())));
        let glare = hit.map_or(0.0, |(_, normal)| normal.dot((light - ray).normalize()).max(0.0).powi(90));
        let colour = hit.map_or(Vec3::splat(70.0), |(_, normal)| {
            Vec3::new(215.0, 45.0, 30.0) * (0.45 + 0.55 * normal.dot(light).max(0.0)) + 170.0 * glare
        });
        let noise: f32 = (0..3).map(|_| dice.random_range(-0.01..0.01)).sum();
        depths[(x, y)][0] = match dice.random_range(0..100) {
            _ if glare > 0.3 => 0,
            0..10 => 0,
            10..20 => u16::MAX,
            20..22 => dice.random_range(50..4000),
            _ => (hit.map_or(600.0, |(at, _)| at.z) * (1.0 + noise)).round() as u16,
        };
        Rgb(colour.to_array().map(|level| (level + dice.random_range(-4.0..4.0)) as u8))
    });
    (picture, depths)
}

/// docs/grading.md quotes what this prints.
#[test]
fn the_shipped_detector_places_fruit_within_5_mm_from_a_tenth_to_half_a_metre() {
    let (folder, mut dice) = (tempfile::tempdir().unwrap(), Pcg32::seed_from_u64(1));
    let [colour, depth] = ["colour", "depth"].map(|name| folder.path().join(name));
    [&colour, &depth].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let scenes = Vec::from_iter((0..SCENES).map(|nth| {
        let distance_mm = 100.0 + 400.0 * nth as f32 / (SCENES - 1) as f32;
        let spheres = [150.0, 490.0].map(|x| {
            let pixel = Vec2::new(x + dice.random_range(-25.0..25.0), dice.random_range(130.0..350.0));
            Sphere { centre_mm: ray(pixel) * distance_mm, radius_mm: dice.random_range(11.0..17.0) }
        });
        let (picture, depths) = render(&spheres, &mut dice);
        picture.save(colour.join(format!("{nth}.bmp"))).unwrap();
        depths.save(depth.join(format!("{nth}.tif"))).unwrap();
        spheres
    }));
    let mut command = culler(["inspect", "--json", "--intrinsics", "615,612,325,236"]);
    let done = finish(command.arg(&colour).arg("--depth").arg(&depth)).exits(0);
    let mut errors = Vec::new();
    for (line, spheres) in done.stdout.lines().zip(&scenes) {
        let mut fruit = serde_json::from_str::<Value>(line).unwrap()["fruit"].as_array().unwrap().clone();
        fruit.sort_by_key(|found| found["box"][0].as_f64().unwrap() as i32);
        assert_eq!(fruit.len(), spheres.len(), "{line}");
        errors.extend(fruit.iter().zip(spheres).map(|(found, sphere)| {
            let point = |key: &str| Vec3::from_array(serde_json::from_value(found[key].clone()).unwrap());
            Vec3::new(
                point("position_mm").distance(sphere.hit(sphere.centre_mm.normalize()).unwrap()),
                point("centre_mm").distance(sphere.centre_mm),
                (found["diameter_mm"].as_f64().unwrap() as f32 - 2.0 * sphere.radius_mm).abs(),
            )
        }));
    }
    assert_eq!(errors.len(), 2 * SCENES);
    let (mean, worst) =
        (errors.iter().sum::<Vec3>() / errors.len() as f32, errors.iter().copied().fold(Vec3::ZERO, Vec3::max));
    println!("errors in position, centre and diameter: mean {mean:.2} mm, worst {worst:.2} mm");
    assert!(mean.x < 5.0 && mean.y < 5.0 && mean.z < 1.5, "{mean}");
}

#[test]
fn no_valid_depth_gives_null_and_a_wrong_depth_image_is_refused() {
    let toys = Toys::new();
    toys.photo("a.png", [200, 0, 0]);
    let inspect =
        |more: &str| finish(&mut toys.culler(&format!("inspect a.png --json --intrinsics 99,99,63.5,31.5 {more}")));
    // The green fruit, on the left, has depth only round its rim.
    let steps = |x: u32, y: u32| {
        if (9..15).contains(&x) && (28..36).contains(&y) { [0, u16::MAX][x as usize % 2] } else { 3000 }
    };
    Depths::from_fn(128, 64, |x, y| Luma([steps(x, y)])).save(toys.path("d.png")).unwrap();
    let report = inspect("--depth d.png --depth-step-mm 0.1").exits(0).json();
    for key in ["position_mm", "centre_mm", "diameter_mm"] {
        assert_eq!(report["fruit"][0].get(key), Some(&Value::Null));
    }
    assert_eq!(report["fruit"][1]["position_mm"], json!([0.0, 0.0, 300.0]));

    Depths::new(64, 32).save(toys.path("small.png")).unwrap();
    inspect("--depth small.png").exits(1).says("64x32").says("align");
    inspect("--depth a.png").exits(1).says("not 16-bit");
    fs::create_dir(toys.path("none")).unwrap();
    inspect("--depth none").exits(1).says("none/a.png");
    inspect("a.png --depth d.png").exits(2).says("a depth image each");
    inspect("").exits(2).says("--depth");
}
