//! One score from the several views of a turning fruit.

/// How far the worst view outweighs the rest. At 2.5, one view that scores 1.5 decides among 40.
const SHARPNESS: f64 = 2.5;

/// The log of the mean of the exponentials of the scores.
///
/// That is the evidence that a crack shows in one of the views, not knowing which. One view gives its own
/// score. Among `n`, a lone view must beat the threshold by `ln(n) / SHARPNESS`, which a clear crack does
/// and a glint does not, so more views bring no more false rejects.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    sum: f64,
    pub(super) views: u32,
}

impl Evidence {
    pub(super) fn add(&mut self, score: f32) {
        self.sum += (SHARPNESS * f64::from(score)).exp();
        self.views += 1;
    }

    pub(super) fn score(&self) -> Option<f32> {
        (self.views > 0).then(|| ((self.sum / f64::from(self.views)).ln() / SHARPNESS) as f32)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    fn score(views: impl IntoIterator<Item = f32>) -> f32 {
        let mut evidence = Evidence::default();
        views.into_iter().for_each(|view| evidence.add(view));
        evidence.score().unwrap()
    }

    #[test]
    fn one_clear_view_of_a_crack_decides() {
        for views in 1..=30 {
            assert!(score((0..views).map(|view| if view == 0 { 1.5 } else { -1.5 })) > 0.0);
        }
        assert!((score([0.3]) - 0.3).abs() < 1e-6);
    }

    #[test]
    fn false_rejects_do_not_grow_with_the_views() {
        let mut random = Pcg64::seed_from_u64(1);
        // About normal, and over the threshold in 2% of views.
        let mut sound = move || -1.5 + 0.73 * ((0..12).map(|_| random.random::<f32>()).sum::<f32>() - 6.0);
        let rejects = [1, 3, 7, 30].map(|views| (0..5000).filter(|_| score((0..views).map(|_| sound())) > 0.0).count());
        assert!((75..125).contains(&rejects[0]), "{rejects:?}");
        assert!(rejects.is_sorted_by(|fewer, more| more <= fewer), "{rejects:?}");
    }
}
