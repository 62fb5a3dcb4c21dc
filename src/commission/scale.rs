//! Millimetres a pixel, from a ball of known size.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::film::Film;
use crate::config::{Config, DetectorConfig, DetectorMethod};
use crate::vision::Vision;

/// Of a box's longer side to its shorter. Beyond it the outline has taken in a shadow, or the thing is no ball.
const ROUNDEST: f32 = 1.08;
const LEAST_PX: f32 = 40.0;

/// The diameter of the one round thing in the picture. Its outline is found by contrast, to a pixel or two,
/// which a detector's box is not.
pub fn diameter_px(config: &Config) -> Result<f64> {
    let film = Film::shoot(&config.camera, Duration::from_secs(1))?;
    let detector = DetectorConfig { method: DetectorMethod::Plain, input_px: 2048, ..DetectorConfig::default() };
    let mut vision = Vision::open_untaught(&Config { detector, ..config.clone() })?;
    let (region, mut found) = (config.region(), Vec::new());
    vision.load(&film.capture.frame())?;
    vision.detect_within(region, &mut found)?;
    found.retain(|found| found.rect.extent().max_element() >= LEAST_PX);
    let rect = match found[..] {
        [only] => only.rect,
        [] => bail!("no ball of {LEAST_PX} px or more was seen: lay one that stands out from the belt in mid-picture"),
        _ => bail!("{} round things were seen: leave only the ball in the picture", found.len()),
    };
    let (extent, room) = (rect.extent(), (rect.min - region.min).min(region.max - rect.max));
    ensure!(room.min_element() >= 2.0, "the picture's edge cuts the ball: move it to the middle");
    ensure!(
        extent.max_element() <= ROUNDEST * extent.min_element(),
        "the thing in the picture is {:.0} by {:.0} px, so not round: use a ball, light it evenly, and stop the belt",
        extent.x,
        extent.y
    );
    // A shadow can only lengthen a side.
    Ok(extent.min_element().into())
}
