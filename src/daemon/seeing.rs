//! What the vision thread tells of itself.

use super::{Condition, State, Timing};
use crate::config::Direction;
use crate::line::{Overrun, Slip};

#[derive(Default)]
pub(super) struct Seeing {
    pub(super) overrun: Option<Overrun>,
    /// The way that fruit travels, when that is not `belt.direction`.
    pub(super) contrary_direction: Option<Direction>,
    pub(super) is_unsure_of_direction: bool,
    pub(super) slip: Option<Slip>,
    pub(super) timing: Timing,
    pub(super) speed_mm_s: f64,
}

impl Seeing {
    pub(super) fn conditions(&self) -> Vec<(&'static str, Condition)> {
        let overrun =
            self.overrun.map(|over| (if over.is_fault() { State::Fault } else { State::Degraded }, over.to_string()));
        let belt = self.contrary_direction.map(|direction| {
            let way = format!("{direction:?}").to_lowercase();
            let remedy = format!("set belt.direction = \"{way}\"");
            (State::Fault, format!("the fruit moves {way} in the picture, so nothing is sorted: {remedy}"))
        });
        let unsure = self.is_unsure_of_direction.then(|| {
            let remedy = "check belt.direction and belt.speed_mm_s, or raise camera.fps";
            (State::Fault, format!("the way that the fruit moves cannot be told, so nothing is sorted: {remedy}"))
        });
        let slip = self.slip.map(|slip| (if slip.is_fault { State::Fault } else { State::Degraded }, slip.to_string()));
        vec![("belt", belt.or(unsure).or(slip)), ("timing", overrun)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contrary_direction_is_a_fault_that_names_the_setting() {
        let seeing = Seeing { contrary_direction: Some(Direction::Left), ..Seeing::default() };
        let (state, cause) = seeing.conditions().into_iter().find_map(|(_, condition)| condition).unwrap();
        assert_eq!(state, State::Fault);
        assert!(cause.ends_with("set belt.direction = \"left\""), "{cause}");
    }
}
