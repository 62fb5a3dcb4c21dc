//! Draws fruit, and what it lies on, from a seed.
//!
//! ```
//! use culler::frame::Size;
//! use culler::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};
//!
//! let dice = &mut Dice::new(1, 0);
//! let mut picture = Backdrop::plain_belt().paint(Size::new(320, 240), 50.0);
//! let fruit = Fruit::drawn(dice, Variety::Red).with_calyx(dice).with_open_split(dice);
//! let pose = Pose::at(glam::vec2(160.0, 120.0), 50.0);
//! fruit.draw(&mut Canvas::new(&mut picture), &pose, &Lighting::line());
//! let [red, green, _] = picture.get_pixel(130, 120).0;
//! assert!(red > green);
//! ```

mod backdrop;
mod band;
mod blemish;
mod calyx;
mod canvas;
pub mod clutter;
mod colour;
mod crack;
mod cutout;
mod dice;
mod fruit;
mod lighting;
mod lineup;
mod noise;
mod optics;
mod outline;
mod ribbon;
mod skin;

pub use backdrop::Backdrop;
pub use canvas::Canvas;
pub use cutout::Cutout;
pub use dice::Dice;
pub use fruit::{Fruit, Pose};
pub use lighting::Lighting;
pub use lineup::Lineup;
pub use optics::Optics;
pub use skin::Variety;
