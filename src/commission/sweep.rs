//! Finds a nozzle's distance and lag from nothing but "hit" and "missed".
//!
//! The settings that blow a fruit off form one stretch of `nozzle_mm`, and the right one is its middle. A wrong
//! lag shifts that stretch in proportion to the belt's speed, so two speeds tell the lag from the distance.

use anyhow::{Result, bail, ensure};

/// Less than the shortest stretch that a working nozzle has.
const STEP_MM: f64 = 12.0;
const PRECISION_MM: f64 = 3.0;
/// No tape measure is further out, and no air reaches further.
const REACH_MM: f64 = 240.0;
/// Speeds that are closer cannot tell the lag from the distance.
const LEAST_RATIO: f64 = 1.5;

/// The middle of the settings that hit, searched for round `guess_mm`.
pub fn middle_mm(guess_mm: f64, mut hits: impl FnMut(f64) -> Result<bool>) -> Result<f64> {
    let mut tried: Vec<(f64, bool)> = Vec::new();
    let mut hits = |at_mm: f64| -> Result<bool> {
        if let Some(&(_, hit)) = tried.iter().find(|(earlier_mm, _)| (earlier_mm - at_mm).abs() < 0.1) {
            return Ok(hit);
        }
        let hit = at_mm >= 1.0 && hits(at_mm)?;
        tried.push((at_mm, hit));
        Ok(hit)
    };
    let offsets_mm =
        (0..=(REACH_MM / STEP_MM) as i32).flat_map(|step| [-step, step]).map(|step| f64::from(step) * STEP_MM);
    for offset_mm in offsets_mm {
        let hit_mm = guess_mm + offset_mm;
        if hits(hit_mm)? {
            return Ok(edge_mm(hit_mm, -STEP_MM, &mut hits)?.midpoint(edge_mm(hit_mm, STEP_MM, &mut hits)?));
        }
    }
    bail!(
        "nothing was hit within {REACH_MM} mm of {guess_mm:.0}: measure nozzle_mm again, and try the air with `culler fire`"
    )
}

fn edge_mm(from_mm: f64, mut step_mm: f64, hits: &mut impl FnMut(f64) -> Result<bool>) -> Result<f64> {
    let mut hit_mm = from_mm;
    while hits(hit_mm + step_mm)? {
        hit_mm += step_mm;
        ensure!((hit_mm - from_mm).abs() < REACH_MM, "every setting hits, so there is no middle: shorten pulse_ms");
        step_mm *= 2.0;
    }
    while step_mm.abs() > PRECISION_MM {
        step_mm /= 2.0;
        if hits(hit_mm + step_mm)? {
            hit_mm += step_mm;
        }
    }
    Ok(hit_mm + step_mm / 2.0)
}

/// The setting that hits squarely at one speed.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    pub speed_mm_s: f64,
    pub nozzle_mm: f64,
}

pub fn are_far_apart(speed_mm_s: f64, other_mm_s: f64) -> bool {
    speed_mm_s.max(other_mm_s) >= LEAST_RATIO * speed_mm_s.min(other_mm_s)
}

/// The true distance and lag, from two aims that were found with the lag set to `lag_ms`. Both are exact at the
/// first aim's speed, whatever the error of the second.
pub fn solve([first, second]: [Aim; 2], lag_ms: f64) -> (f64, f64) {
    let more_ms = 1000.0 * (first.nozzle_mm - second.nozzle_mm) / (second.speed_mm_s - first.speed_mm_s);
    let true_lag_ms = (lag_ms + more_ms).max(0.0).round();
    ((first.nozzle_mm + first.speed_mm_s * (true_lag_ms - lag_ms) / 1000.0).round(), true_lag_ms)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn finds_the_distance_and_the_lag(
            (nozzle_mm, tape_error_mm) in (200.0..900.0_f64, -40.0..40.0_f64),
            (lag_ms, set_lag_ms) in (0.0..60.0_f64, 0.0..30.0_f64),
            reach_mm in 7.0..25.0_f64,
        ) {
            let error_mm = |at_mm: f64, set_ms: f64, speed_mm_s: f64| at_mm - nozzle_mm + speed_mm_s * (lag_ms - set_ms) / 1000.0;
            let aims = [900.0, 300.0].map(|speed_mm_s| {
                let hits = |at_mm| Ok(error_mm(at_mm, set_lag_ms, speed_mm_s).abs() < reach_mm);
                Aim { speed_mm_s, nozzle_mm: middle_mm(nozzle_mm + tape_error_mm, hits).unwrap() }
            });
            let (found_mm, found_ms) = solve(aims, set_lag_ms);
            prop_assert!((found_ms - lag_ms).abs() <= 5.5, "{found_ms}");
            for speed_mm_s in [300.0, 600.0, 900.0] {
                prop_assert!(error_mm(found_mm, found_ms, speed_mm_s).abs() <= 2.5);
            }
        }
    }

    #[test]
    fn answers_that_cannot_be_true_end_with_a_remedy() {
        assert!(middle_mm(500.0, |_| Ok(false)).unwrap_err().to_string().contains("culler fire"));
        assert!(middle_mm(500.0, |_| Ok(true)).unwrap_err().to_string().contains("pulse_ms"));
    }
}
