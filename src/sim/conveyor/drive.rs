//! How the virtual belt speeds up, slows and stops.

/// A programme of speeds that starts at full speed, and repeats.
#[derive(Clone, Debug)]
pub struct Drive {
    /// How long each leg lasts, and its speeds at the start and the end.
    legs: Vec<(f64, f64, f64)>,
}

impl Drive {
    /// Each leg takes so many seconds to come evenly to that share of the full speed. The last should end on 1.
    pub fn new(speed_mm_s: f64, legs: &[(f64, f64)]) -> Self {
        let leg = |from_mm_s: &mut f64, &(length_s, share): &(f64, f64)| {
            Some((length_s, std::mem::replace(from_mm_s, share * speed_mm_s), *from_mm_s))
        };
        Self { legs: legs.iter().scan(speed_mm_s, leg).collect() }
    }

    pub fn position_mm(&self, time_s: f64) -> f64 {
        let round_s: f64 = self.legs.iter().map(|leg| leg.0).sum();
        let (rounds, mut left_s, mut position_mm) = (time_s.div_euclid(round_s), time_s.rem_euclid(round_s), 0.0);
        for &(length_s, from_mm_s, to_mm_s) in &self.legs {
            let run_mm = |run_s: f64| run_s * (from_mm_s + (to_mm_s - from_mm_s) * run_s / length_s / 2.0);
            position_mm += rounds * run_mm(length_s) + run_mm(left_s.clamp(0.0, length_s));
            left_s -= length_s;
        }
        position_mm
    }
}
