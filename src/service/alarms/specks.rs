//! Finds dirt on the lens: a spot of the picture that is dark on one fruit after another. A stain on a standing
//! belt, or a bolt beside it, is hidden by the fruit instead.

use glam::{UVec2, Vec2, Vec3};

use super::Alarm;
use crate::daemon::{Look, Seen};
use crate::line::FruitId;
use crate::service::picture::colour;

/// Cells along each side of the picture.
const SIDE: u32 = 128;
/// This many fruit in a row make a speck.
const CERTAIN: u8 = 12;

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
    pub(super) fn look(&mut self, look: &Look, fruit: &Seen, skin: Vec3) {
        let cell_px = look.frame.size().as_vec2() / SIDE as f32;
        // Nearer its outline, a fruit is in its own shade.
        let axis = if look.config.belt.direction.is_horizontal() { Vec2::X } else { Vec2::Y };
        let (centre, reach) = (fruit.rect.centre(), fruit.rect.extent() * (0.3 - 0.1 * axis));
        let along = fruit.rect.extent() * 0.2 * axis;
        let [first, last] =
            [centre - reach, centre + reach].map(|at| (at / cell_px).as_uvec2().min(UVec2::splat(SIDE - 1)));
        let hue = skin.normalize_or_zero();
        let brightness = |at| colour(&look.frame, at).max_element();
        for place in (first.y..=last.y).flat_map(|y| (first.x..=last.x).map(move |x| UVec2::new(x, y))) {
            let (at, index) = ((place.as_vec2() + 0.5) * cell_px, (place.y * SIDE + place.x) as usize);
            let cell = &mut self.cells[index];
            if ((at - centre) / reach).length_squared() > 1.0
                || cell.last_fruit.replace(fruit.fruit) == Some(fruit.fruit)
            {
                continue;
            }
            // The side away from a lamp is dark too, but is no hollow in the light. A calyx has another hue.
            let (here, [before, after]) = (colour(&look.frame, at), [at - along, at + along].map(brightness));
            let (level, is_skin) = (here.max_element(), here.normalize_or(hue).dot(hue) > 0.96);
            let is_hollow = level < before.min(after) && level < 0.8 * before.midpoint(after);
            let is_dark = is_hollow && level < 0.75 * skin.max_element() && (is_skin || level < 25.0);
            cell.suspicion = if is_dark { CERTAIN.min(cell.suspicion + 1) } else { cell.suspicion / 2 };
            match self.found {
                None if cell.suspicion == CERTAIN => self.found = Some((index, at.as_uvec2())),
                Some((found, _)) if found == index && cell.suspicion < 3 => self.found = None,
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
