//! Every alarm, with its remedy.

use std::fmt;

use crate::daemon::{Condition, State};
use crate::service::picture::Exposure;
use crate::vision::MOST_FRUIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alarm {
    /// Nothing can be made out.
    Unusable(Exposure),
    PoorlyLit(Exposure),
    Blurred {
        percent: u32,
    },
    Speck {
        x: u32,
        y: u32,
    },
    NoFruit,
    Crowded,
    Slow {
        percent: u32,
    },
    Unjudged {
        percent: u32,
    },
    Missed {
        percent: u32,
    },
    Runaway {
        percent: u32,
    },
    Collapsed {
        usual_gap: u32,
    },
    /// From 1.
    QuietLane(usize),
    Hot {
        celsius: u32,
    },
}

impl Alarm {
    pub(super) fn part(self) -> &'static str {
        match self {
            Self::Unusable(_) | Self::PoorlyLit(_) => "exposure",
            Self::Blurred { .. } => "blur",
            Self::Speck { .. } => "speck",
            Self::NoFruit => "no-fruit",
            Self::Crowded => "crowding",
            Self::Slow { .. } => "latency",
            Self::Unjudged { .. } => "unjudged",
            Self::Missed { .. } => "missed",
            Self::Runaway { .. } | Self::Collapsed { .. } => "reject-rate",
            Self::QuietLane(_) => "quiet-lane",
            Self::Hot { .. } => "heat",
        }
    }

    pub(super) fn condition(self) -> Condition {
        let state = if matches!(self, Self::Unusable(_) | Self::Crowded) { State::Fault } else { State::Degraded };
        Some((state, self.to_string()))
    }
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MORE_LIGHT: &str = "check the lamps, the lens cap and the camera's exposure";
        const LESS_LIGHT: &str = "shorten the exposure, close the aperture, or shield the belt from daylight";
        match *self {
            Self::Unusable(Exposure::Dark) => write!(f, "the picture is black: {MORE_LIGHT}"),
            Self::Unusable(Exposure::BlownOut) => write!(f, "the picture is white: {LESS_LIGHT}"),
            Self::PoorlyLit(Exposure::Dark) => write!(f, "the picture is too dark to show cracks: {MORE_LIGHT}"),
            Self::PoorlyLit(Exposure::BlownOut) => write!(f, "the fruit is blown out: {LESS_LIGHT}"),
            Self::Blurred { percent } => write!(
                f,
                "the fruit is blurred by {percent}% of its width: wipe and focus the lens, or shorten the exposure"
            ),
            Self::Speck { x, y } => {
                write!(f, "a speck near pixel {x}, {y} darkens every fruit under it: clean the lens and its window")
            }
            Self::NoFruit => f.write_str(
                "things move through the picture, but no fruit is found: check the light, the focus, \
                 detector.model and detector.confidence",
            ),
            Self::Crowded => write!(
                f,
                "a frame holds {MOST_FRUIT} fruit, the most that are followed: thin the feed, narrow the [roi], or \
                 raise detector.confidence"
            ),
            Self::Slow { percent } => write!(
                f,
                "verdicts take {percent}% of the time that there is: check the cooling and the power mode, slow the \
                 belt, or use a faster engine.backend"
            ),
            Self::Unjudged { percent } => write!(
                f,
                "{percent}% of recent fruit was never seen whole: keep it clear of the picture's sides, raise \
                 camera.fps, or slow the belt"
            ),
            Self::Missed { percent } => write!(
                f,
                "{percent}% of the recent fruit to be rejected got no pulse: `culler status` counts the misses by cause"
            ),
            Self::Runaway { percent } => write!(
                f,
                "{percent}% of recent fruit is rejected: look in the reject bin, and if that fruit is good, check the \
                 light, the lens, the recipe and classifier.threshold"
            ),
            Self::Collapsed { usual_gap } => write!(
                f,
                "almost nothing is rejected, where 1 in {usual_gap} was: look in the pass bin, and check the light \
                 and the lens. If the fruit really is this good, reload"
            ),
            Self::QuietLane(lane) => write!(
                f,
                "lane {lane} gets no fruit while the others run: look for a jam or a hidden view. If it is shut on \
                 purpose, reload"
            ),
            Self::Hot { celsius } => {
                write!(f, "the machine is at {celsius} °C, and will soon slow down: check its fan and its vents")
            }
        }
    }
}
