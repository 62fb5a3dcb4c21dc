//! Turns a detector's raw output into one box a fruit.

use anyhow::{Context, Result, bail};
use glam::Vec2;

use crate::config::DetectorConfig;
use crate::engine::{Model, Output};
use crate::frame::{Placement, Rect};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// In the frame's pixels, and inside it.
    pub rect: Rect,
    pub class: usize,
    pub confidence: f32,
}

pub(super) struct Decoder {
    classes: Vec<String>,
    confidence: f32,
    overlap: f32,
}

impl Decoder {
    pub(super) fn new(model: &Model, config: &DetectorConfig) -> Result<Self> {
        let names = model.metadata.get("names").with_context(|| format!("{} has no class names", model.origin))?;
        let classes = names.split('\'').skip(1).step_by(2).map(String::from).collect();
        Ok(Self { classes, confidence: config.confidence, overlap: config.overlap })
    }

    pub(super) fn classes(&self) -> &[String] {
        &self.classes
    }

    pub(super) fn decode(&self, output: Output, letterbox: &Placement, found: &mut Vec<Detection>) -> Result<()> {
        let anchors = match *output.shape {
            [1, rows, anchors] if rows == 4 + self.classes.len() => anchors,
            _ => bail!("the detector's output is {:?}", output.shape),
        };
        found.clear();
        for anchor in 0..anchors {
            let value = |row: usize| output.values[row * anchors + anchor];
            let best =
                (0..self.classes.len()).map(|class| (class, value(4 + class))).max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((class, confidence)) = best.filter(|best| best.1 >= self.confidence) else { continue };
            let in_input = Rect::around(Vec2::new(value(0), value(1)), Vec2::new(value(2), value(3)));
            let rect = letterbox.to_frame(in_input).intersection(letterbox.source);
            if rect.area() >= 1.0 {
                found.push(Detection { rect, class, confidence });
            }
        }
        suppress_duplicates(found, self.overlap);
        Ok(())
    }
}

/// Keeps the most confident of the boxes on each fruit, whatever their classes: a ripening fruit
/// seen as both red and green is still one fruit.
fn suppress_duplicates(found: &mut Vec<Detection>, overlap: f32) {
    found.sort_unstable_by(|a, b| b.confidence.total_cmp(&a.confidence));
    let mut kept = 0;
    for index in 0..found.len() {
        let candidate = found[index];
        if found[..kept].iter().all(|better| better.rect.iou(candidate.rect) <= overlap) {
            found[kept] = candidate;
            kept += 1;
        }
    }
    found.truncate(kept);
}
