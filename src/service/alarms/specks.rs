//! Finds dirt on the lens: a spot of the picture that is dark on one fruit after another. A stain on a standing
//! belt, or a bolt beside it, is hidden by the fruit instead.

use glam::{UVec2, Vec2};

use super::Alarm;
use crate::daemon::{Look, Seen};
use crate::line::FruitId;
use crate::service::picture::colour;

/// Cells along each side of the picture.
const SIDE: u32 = 128;
/// This many fruit in a row make a speck.
const CERTAIN: u8 = 8;

#[derive(Clone, Copy, Default)]
struct Cell {
    last_fruit: Option<FruitId>,
    suspicion: u8,
}

pub(super) struct Specks {
    cells: Vec<Cell>,
    /// The cell, and its place in pixels.
    found: Option<(usize, UVec2)>,
}

impl Default for Specks {
    fn default() -> Self {
        Self { cells: vec![Cell::default(); (SIDE * SIDE) as usize], found: None }
    }
}

impl Specks {
    pub(super) fn look(&mut self, look: &Look, fruit: &Seen, usual_brightness: f32) {
        let cell_px = look.frame.size().as_vec2() / SIDE as f32;
        // Nearer its outline, a fruit is in its own shade.
        let (centre, reach) = (fruit.rect.centre(), fruit.rect.extent() * 0.3);
        let along = reach * 0.8 * if look.config.belt.direction.is_horizontal() { Vec2::X } else { Vec2::Y };
        let [first, last] =
            [centre - reach, centre + reach].map(|at| (at / cell_px).as_uvec2().min(UVec2::splat(SIDE - 1)));
        let brightness = |at| colour(&look.frame, at).max_element();
        for place in (first.y..=last.y).flat_map(|y| (first.x..=last.x).map(move |x| UVec2::new(x, y))) {
            let (at, index) = ((place.as_vec2() + 0.5) * cell_px, (place.y * SIDE + place.x) as usize);
            let cell = &mut self.cells[index];
            if ((at - centre) / reach).length_squared() > 1.0
                || cell.last_fruit.replace(fruit.fruit) == Some(fruit.fruit)
            {
                continue;
            }
            // The side away from a lamp is dark on every fruit of a lane too, but all along it.
            let here = brightness(at);
            let is_dark =
                here < 0.75 * usual_brightness && here < 0.8 * brightness(at - along).max(brightness(at + along));
            cell.suspicion = if is_dark { CERTAIN.min(cell.suspicion + 1) } else { cell.suspicion / 2 };
            match self.found {
                None if cell.suspicion == CERTAIN => self.found = Some((index, at.as_uvec2())),
                Some((found, _)) if found == index && cell.suspicion < 2 => self.found = None,
                _ => {}
            }
        }
    }

    pub(super) fn forget(&mut self) {
        self.cells.iter_mut().for_each(|cell| cell.suspicion = 0);
        self.found = None;
    }

    pub(super) fn alarm(&self) -> Option<Alarm> {
        self.found.map(|(_, at)| Alarm::Speck { x: at.x, y: at.y })
    }
}
