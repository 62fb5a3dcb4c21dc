//! Takes the camera off its automatic modes. They follow what is on the belt, and the colours drift with them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::film::Film;
use crate::camera;
use crate::config::{CameraConfig, CameraSource, Config};
use crate::frame::{Placement, Resampler};

/// A hairline crack is about this wide.
const MOST_SMEAR_MM: f64 = 0.5;
/// V4L2 counts exposure in tenths of a millisecond.
const UNIT_S: f64 = 1e-4;
const MANUAL: i64 = 1;
/// Of the highlights, from 0 to 255.
const BRIGHTEST: u8 = 240;
const DIMMEST: u8 = 120;
const SETTLING: Duration = Duration::from_millis(1500);

/// Each by its name today, and by that of older kernels such as JetPack 5's.
const EXPOSURE_MODE: [&str; 2] = ["auto_exposure", "exposure_auto"];
const EXPOSURE: [&str; 2] = ["exposure_time_absolute", "exposure_absolute"];
const AUTO_BALANCE: [&str; 2] = ["white_balance_automatic", "white_balance_temperature_auto"];
const BALANCE: &str = "white_balance_temperature";
/// Switched off: the rest of what a camera changes by itself.
const WANDERERS: [&str; 5] = [
    "exposure_dynamic_framerate",
    "exposure_auto_priority",
    "gain_automatic",
    "focus_automatic_continuous",
    "focus_auto",
];

type Controls = BTreeMap<String, i64>;
type Held = BTreeMap<String, (i64, RangeInclusive<i64>)>;

/// Why hairline cracks may be smeared out, if they may.
pub fn blur_warning(config: &Config) -> Option<String> {
    if config.camera.source != CameraSource::V4l2 {
        return None;
    }
    let Some(&exposure) = EXPOSURE.iter().find_map(|&name| config.camera.controls.get(name)) else {
        return Some(
            "the exposure is not locked, so motion blur may hide cracks: run `culler calibrate camera`".into(),
        );
    };
    let (smear_mm, longest) = (exposure as f64 * UNIT_S * config.belt.speed_mm_s, longest_sharp(config));
    (exposure > longest).then(|| {
        format!(
            "motion blur: fruit moves {smear_mm:.1} mm in one exposure, which hides hairline cracks: \
             add light, and shorten the exposure from {exposure} to {longest}"
        )
    })
}

fn longest_sharp(config: &Config) -> i64 {
    ((MOST_SMEAR_MM / config.belt.speed_mm_s / UNIT_S + 1e-9) as i64).max(1)
}

/// The controls that fix the picture as it is now, with the longest exposure that neither blurs nor clips.
pub fn lock(config: &Config) -> Result<Controls> {
    ensure!(
        config.camera.source == CameraSource::V4l2,
        "only a \"v4l2\" camera has controls: fix the exposure and the white balance in camera.command"
    );
    let held = camera::controls(&config.camera)?;
    search(&held, longest_sharp(config), |changes| {
        let mut controls = config.camera.controls.clone();
        // A temperature is refused while the balance is automatic.
        controls.remove(BALANCE);
        controls.extend(changes.clone());
        let film = Film::shoot(&CameraConfig { controls, ..config.camera.clone() }, SETTLING)?;
        Ok((highlights(&film)?, camera::controls(&config.camera)?))
    })
}

/// The level that one pixel in a hundred is over in any channel, which leaves room for glints.
fn highlights(film: &Film) -> Result<u8> {
    let (frame, mut resampler) = (film.capture.frame(), Resampler::default());
    resampler.load(&frame)?;
    let picture = resampler.picture(&Placement::letterbox(frame.size(), frame.size()))?;
    let mut levels: Vec<u8> = picture.pixels().map(|pixel| pixel[0].max(pixel[1]).max(pixel[2])).collect();
    let rank = levels.len() * 99 / 100;
    Ok(*levels.select_nth_unstable(rank).1)
}

fn search(held: &Held, longest: i64, mut look: impl FnMut(&Controls) -> Result<(u8, Held)>) -> Result<Controls> {
    let find = |names: &[&'static str]| names.iter().copied().find(|&name| held.contains_key(name));
    let (mode, exposure) = find(&EXPOSURE_MODE).zip(find(&EXPOSURE)).context(
        "this camera has no manual exposure by the usual names: see `v4l2-ctl -L`, and set [camera.controls] by hand",
    )?;
    let auto_balance = find(&AUTO_BALANCE);
    let mut controls = Controls::from([(mode.into(), MANUAL)]);
    controls.extend(WANDERERS.iter().filter(|&&name| held.contains_key(name)).map(|&name| (name.into(), 0)));
    controls.extend(auto_balance.map(|name| (name.into(), 1)));

    let (shortest, most) = held[exposure].1.clone().into_inner();
    let mut time = longest.clamp(shortest, most);
    let (level, settled) = loop {
        controls.insert(exposure.into(), time);
        let (level, settled) = look(&controls)?;
        if level <= BRIGHTEST {
            break (level, settled);
        }
        ensure!(time > shortest, "it is too bright at the shortest exposure: dim the light, or lower the gain");
        time = (time * 3 / 4).max(shortest);
    };
    ensure!(
        level >= DIMMEST,
        "it is too dark for an exposure of {:.1} ms, the longest that is sharp at belt.speed_mm_s: the highlights reach \
         {level} of 255, and need {DIMMEST}. Put fruit under the camera, and add light or raise camera.controls.gain",
        time as f64 * UNIT_S * 1000.0
    );
    controls.extend(auto_balance.map(|name| (name.into(), 0)));
    controls.extend(settled.get(BALANCE).map(|&(kelvin, _)| (BALANCE.into(), kelvin)));
    Ok(controls)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A camera with these names, whose highlights are `gain` levels for each unit of exposure.
    fn locked(names: [&str; 3], gain: i64) -> Result<Vec<(String, i64)>> {
        let [mode, exposure, balance] = names;
        let held = |kelvin| {
            let controls =
                [(mode, 3, 0..=3), (exposure, 156, 3..=2047), (balance, 1, 0..=1), (BALANCE, kelvin, 0..=9000)];
            Held::from(controls.map(|(name, value, range)| (name.into(), (value, range))))
        };
        let look = |set: &Controls| {
            assert!(set[mode] == MANUAL && set[balance] == 1 && set[exposure] >= 3);
            Ok(((set[exposure] * gain).min(255) as u8, held(5100)))
        };
        Ok(search(&held(4000), 12, look)?.into_iter().collect())
    }

    #[test]
    fn takes_the_longest_exposure_that_is_sharp_and_unclipped() {
        for era in 0..2 {
            let names = [EXPOSURE_MODE[era], EXPOSURE[era], AUTO_BALANCE[era]];
            for (gain, time) in [(15, 12), (30, 6)] {
                let controls = locked(names, gain).unwrap();
                for (name, value) in [(names[0], 1), (names[1], time), (names[2], 0), (BALANCE, 5100)] {
                    assert!(controls.contains(&(name.into(), value)), "{controls:?}");
                }
            }
            assert!(locked(names, 5).unwrap_err().to_string().contains("add light"));
            assert!(locked(names, 100).unwrap_err().to_string().contains("dim the light"));
        }
        assert!(locked(["a", "b", "c"], 1).unwrap_err().to_string().contains("by hand"));
    }
}
