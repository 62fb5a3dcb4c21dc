//! A still life for testing and timing the networks.

use glam::Vec2;
use image::RgbImage;

use super::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose};
use crate::frame::{Rect, Size};

const COLUMNS: usize = 4;
const ROWS: usize = 2;

/// Fruit in two rows on a belt, and the boxes round them.
pub struct Lineup {
    pub picture: RgbImage,
    pub fruit: Vec<Rect>,
}

impl Lineup {
    pub const FRUIT: usize = COLUMNS * ROWS;

    /// `choose` makes the fruit for each place. Its radius is `radius_share` of the place's shorter side.
    pub fn draw(size: Size, radius_share: f32, seed: u64, choose: impl Fn(&mut Dice, usize) -> Fruit) -> Self {
        let place = size.as_vec2() / Vec2::new(COLUMNS as f32, ROWS as f32);
        let radius_px = place.min_element() * radius_share;
        let mut picture = Backdrop::plain_belt().paint(size, radius_px);
        let boxes = (0..Self::FRUIT).map(|index| {
            let fruit = choose(&mut Dice::new(seed, index as u64), index);
            let centre = (Vec2::new((index % COLUMNS) as f32, (index / COLUMNS) as f32) + 0.5) * place;
            let pose = Pose::at(centre, radius_px);
            fruit.draw(&mut Canvas::new(&mut picture), &pose, &Lighting::line());
            fruit.bounds(&pose)
        });
        Self { fruit: boxes.collect(), picture }
    }
}
