//! Tells a camera that repeats one frame. A sensor's noise makes every real frame differ, even of a standing belt.

use std::hash::{DefaultHasher, Hasher};

const PROBES: usize = 512;

#[derive(Default)]
pub struct Freshness {
    probes: Option<[u8; PROBES]>,
    /// Of the whole frame, taken only while the probes stay the same.
    hash: Option<u64>,
    has_shown_noise: bool,
}

impl Freshness {
    /// False from the third of a run of frames that are the same in every byte.
    pub fn is_new(&mut self, frame: &[u8]) -> bool {
        // A prime step lands on every channel and all over the picture.
        let probes = std::array::from_fn(|index| frame[index * 1_000_003 % frame.len()]);
        let last = self.probes.replace(probes);
        let changed = last.map_or(0, |last| last.iter().zip(probes).filter(|(old, new)| **old != *new).count());
        self.has_shown_noise |= changed > PROBES / 2;
        if last != Some(probes) {
            self.hash = None;
            return true;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(frame);
        self.hash.replace(hasher.finish()) != self.hash
    }

    /// Whether most of the picture has ever changed from one frame to the next.
    pub fn has_shown_noise(&self) -> bool {
        self.has_shown_noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_changed_byte_anywhere_makes_a_frame_new() {
        let (mut freshness, mut frame) = (Freshness::default(), vec![9; 3000]);
        assert_eq!([(); 4].map(|()| freshness.is_new(&frame)), [true, true, false, false]);
        for place in 0..frame.len() {
            frame[place] += 1;
            assert!(freshness.is_new(&frame));
        }
        assert!(!freshness.has_shown_noise());
        assert!(freshness.is_new(&[11; 3000]) && freshness.has_shown_noise());
    }
}
