//! How long a verdict may take.

use std::fmt;

use super::Picture;
use crate::config::{BudgetConfig, Config, Nozzle};

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    limits: BudgetConfig,
    /// Of the nozzle that leaves the least time.
    pub nozzle_mm: f64,
    /// How long before the fruit's centre reaches the nozzle its command must be sent.
    pub lead_ms: f64,
    /// The length of the region of interest, and how far along the belt its middle lies.
    pub picture_mm: f64,
    pub middle_mm: f64,
}

/// A frame that took too long. All but the first are faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overrun {
    Warning {
        took_ms: f64,
        warn_ms: f64,
    },
    Limit {
        took_ms: f64,
        limit_ms: f64,
    },
    Travel {
        took_ms: f64,
        travel_ms: f64,
    },
    /// The belt ran more than the picture's length between two frames that were looked at.
    Unseen {
        gap_ms: f64,
        crossing_ms: f64,
    },
    /// Frames are so far apart that the one which confirms a fruit can come too late for its pulse.
    Sparse {
        gap_ms: f64,
        wanted_nozzle_mm: f64,
    },
}

impl Budget {
    pub fn new(config: &Config) -> Self {
        let picture = Picture::new(config);
        let leaves_ms = |nozzle: &Nozzle| nozzle.nozzle_mm / config.belt.speed_mm_s * 1000.0 - nozzle.lead_ms();
        let tightest = config.nozzles().min_by(|a, b| leaves_ms(a).total_cmp(&leaves_ms(b))).expect("there is a lane");
        Self {
            limits: config.budget,
            nozzle_mm: tightest.nozzle_mm,
            lead_ms: tightest.lead_ms(),
            picture_mm: picture.length_mm(),
            middle_mm: picture.middle_mm(),
        }
    }

    /// From a fruit in the middle of the region of interest to the command for the nearest nozzle.
    pub fn travel_ms(&self, speed_mm_s: f64) -> f64 {
        (self.nozzle_mm - self.middle_mm) / speed_mm_s * 1000.0 - self.lead_ms
    }

    /// Grades a frame that took `took_ms` from exposure to verdict, and was exposed `gap_ms` after the last.
    pub fn grade(&self, took_ms: f64, gap_ms: f64, speed_mm_s: f64) -> Option<Overrun> {
        let BudgetConfig { warn_ms, limit_ms } = self.limits;
        let (travel_ms, crossing_ms) = (self.travel_ms(speed_mm_s), self.picture_mm / speed_mm_s * 1000.0);
        // A fruit is reported with the second frame after it enters, which can be well past the picture's centre.
        let held_ms = (2.0 * gap_ms - crossing_ms / 2.0).max(0.0);
        if took_ms > travel_ms {
            Some(Overrun::Travel { took_ms, travel_ms })
        } else if took_ms > limit_ms {
            Some(Overrun::Limit { took_ms, limit_ms })
        } else if gap_ms > crossing_ms {
            Some(Overrun::Unseen { gap_ms, crossing_ms })
        } else if took_ms + held_ms > travel_ms {
            let wanted_nozzle_mm = ((took_ms + held_ms + self.lead_ms) / 1000.0 * speed_mm_s + self.middle_mm).ceil();
            Some(Overrun::Sparse { gap_ms, wanted_nozzle_mm })
        } else {
            (took_ms > warn_ms).then_some(Overrun::Warning { took_ms, warn_ms })
        }
    }
}

impl Overrun {
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Warning { .. })
    }
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SPEED_UP: &str = "use a faster engine.backend or a smaller picture";
        match *self {
            Self::Warning { took_ms, warn_ms } => {
                write!(f, "a verdict takes {took_ms:.0} ms, over budget.warn_ms = {warn_ms}: {SPEED_UP}")
            }
            Self::Limit { took_ms, limit_ms } => {
                write!(f, "a verdict takes {took_ms:.0} ms, over budget.limit_ms = {limit_ms}: {SPEED_UP}")
            }
            Self::Travel { took_ms, travel_ms } => write!(
                f,
                "the nozzle is too close for the belt speed: a verdict takes {took_ms:.0} ms, and the fruit's travel \
                 leaves {:.0} ms: move the nozzle away (lane.nozzle_mm) or slow the belt",
                travel_ms.max(0.0)
            ),
            Self::Sparse { gap_ms, wanted_nozzle_mm } => write!(
                f,
                "the nozzle is too close for frames that are looked at {gap_ms:.0} ms apart: raise camera.fps, slow \
                 the belt, or move the nozzle (lane.nozzle_mm) to at least {wanted_nozzle_mm}"
            ),
            Self::Unseen { gap_ms, crossing_ms } => write!(
                f,
                "fruit can pass unseen: it crosses the picture in {crossing_ms:.0} ms, and frames are looked at \
                 {gap_ms:.0} ms apart: raise camera.fps, slow the belt, or {SPEED_UP}"
            ),
        }
    }
}
