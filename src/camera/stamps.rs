//! When a frame was exposed, by a driver whose stamps may be wrong.

use std::time::Duration;

/// A stamp older than this is taken for another clock's, unless the one before it was good.
const OLDEST_PLAUSIBLE: Duration = Duration::from_secs(1);

/// All times are readings of the monotonic clock.
#[derive(Default)]
pub(super) struct Stamps {
    latency: Duration,
    last_stamp: Duration,
    last_exposure: Duration,
    trusted: bool,
}

impl Stamps {
    pub(super) fn new(latency: Duration) -> Self {
        Self { latency, ..Self::default() }
    }

    /// How long before `now` the frame was exposed. Exposures never run backwards.
    pub(super) fn age(&mut self, stamp: Duration, now: Duration) -> Duration {
        // After a stall the queued frames really are old, and calling them fresh would fire late.
        let plausible = now.checked_sub(stamp).is_some_and(|age| self.trusted || age <= OLDEST_PLAUSIBLE);
        self.trusted = plausible && stamp > self.last_stamp;
        self.last_stamp = stamp;
        let exposure = if self.trusted { stamp } else { now.saturating_sub(self.latency) };
        self.last_exposure = self.last_exposure.max(exposure);
        now.saturating_sub(self.last_exposure)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The ages of frames given as (stamp, arrival), all in milliseconds, with a latency of 40.
    fn ages(frames: &[(u64, u64)]) -> Vec<u64> {
        let ms = Duration::from_millis;
        let mut stamps = Stamps::new(ms(40));
        frames.iter().map(|&(stamp, now)| stamps.age(ms(stamp), ms(now)).as_millis() as u64).collect()
    }

    #[test]
    fn late_delivery_does_not_move_the_exposure() {
        assert_eq!(ages(&[(50_000, 50_010), (50_033, 50_183), (50_066, 55_066)]), [10, 150, 5000]);
    }

    #[test]
    fn stamps_from_another_clock_give_way_to_the_arrival() {
        for offset in [-20_000, 20_000, 1_800_000_000_000] {
            let frames = [50_000_u64, 50_033, 50_066].map(|now| (now.strict_add_signed(offset), now));
            assert_eq!(ages(&frames), [40; 3]);
        }
    }

    #[test]
    fn stamps_that_repeat_or_run_backwards_give_way_until_they_recover() {
        let frames = [(50_000, 50_010), (50_000, 50_110), (30_000, 50_210), (30_100, 50_310), (50_400, 50_410)];
        assert_eq!(ages(&frames), [10, 40, 40, 40, 10]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exposures_keep_their_order(steps in prop::collection::vec((0..60_000_u64, 0..500_u64), 1..50)) {
            let mut now = 30_000;
            let frames: Vec<_> = steps.iter().map(|&(stamp, step)| { now += step; (stamp, now) }).collect();
            prop_assert!(frames.iter().zip(ages(&frames)).map(|(frame, age)| frame.1 - age).is_sorted());
        }
    }
}
