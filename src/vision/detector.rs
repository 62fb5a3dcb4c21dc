//! Turns a detector's raw output into one box a fruit.

use anyhow::{Context, Result, bail, ensure};
use glam::Vec2;

use super::{MOST_FRUIT, class_names};
use crate::config::DetectorConfig;
use crate::engine::{Model, Output};
use crate::frame::{Placement, Rect, Size};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// In the frame's pixels, and inside it.
    pub rect: Rect,
    pub class: usize,
    pub confidence: f32,
}

/// How an output holds its candidate boxes. All are in the input's pixels.
#[derive(Clone, Copy)]
enum Layout {
    /// `[1, 4 + classes, boxes]`: centre, size and a confidence a class. Ours, YOLOv8's and YOLO11's.
    Columns,
    /// `[1, boxes, 5 + classes]`: centre, size, objectness and a share a class. YOLOv5's.
    Objectness,
    /// `[1, boxes, 6]`: corners, confidence and class. YOLO26's, and any export with its own suppression.
    Picked,
}

pub(super) struct Decoder {
    origin: String,
    classes: Vec<String>,
    confidence: f32,
    overlap: f32,
}

impl Decoder {
    pub(super) fn new(model: &Model, config: &DetectorConfig) -> Result<Self> {
        let origin = model.origin.clone();
        // Python's way of writing a dict or a list is YAML too.
        let names = model.metadata.get("names").and_then(|names| serde_norway::from_str(names).ok());
        let classes = names.as_ref().and_then(class_names::read).with_context(|| {
            format!("{origin} has no class names: export it with `names` in its metadata, as {{0: 'red', 1: 'green'}}")
        })?;
        // It answers in the shape of YOLO26 with other units, so every box would be dropped in silence.
        ensure!(
            model.metadata.get("head").is_none_or(|head| !head.starts_with("RTDETR")),
            "{origin} is an RT-DETR: set detector.model to a YOLO detection export"
        );
        Ok(Self { origin, classes, confidence: config.confidence, overlap: config.overlap })
    }

    pub(super) fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Refuses an answer in no known layout, from an input of at most this size.
    pub(super) fn check(&self, output: Output, largest_input: Size) -> Result<()> {
        self.layout(output, largest_input).map(drop)
    }

    /// The layout, and the number of boxes.
    fn layout(&self, output: Output, input: Size) -> Result<(Layout, usize)> {
        let classes = self.classes.len();
        // With one class YOLOv5 has six columns too, but it has three boxes for each cell of 8 pixels.
        let dense = |boxes: usize| boxes >= 3 * input.pixels() / 64;
        let names_a_class = |row: &[f32]| row[5].fract() == 0.0 && (0.0..classes as f32).contains(&row[5]);
        Ok(match *output.shape {
            [_, rows, boxes] if rows == 4 + classes => (Layout::Columns, boxes),
            [_, boxes, 6] if !dense(boxes) && output.values.chunks_exact(6).all(names_a_class) => {
                (Layout::Picked, boxes)
            }
            [_, boxes, columns] if columns == 5 + classes => (Layout::Objectness, boxes),
            _ => bail!(
                "{} answers with the shape {:?}, but a detector of {classes} classes gives [1, {}, boxes] (YOLOv8, \
                 11), [1, boxes, {}] (YOLOv5) or [1, boxes, 6] (YOLO26): set detector.model to such an export",
                self.origin,
                output.shape,
                4 + classes,
                5 + classes
            ),
        })
    }

    pub(super) fn decode(&self, output: Output, letterbox: &Placement, found: &mut Vec<Detection>) -> Result<()> {
        let (layout, boxes) = self.layout(output, letterbox.input)?;
        let classes = self.classes.len();
        let (box_step, value_step) = match layout {
            Layout::Columns => (1, boxes),
            Layout::Objectness => (5 + classes, 1),
            Layout::Picked => (6, 1),
        };
        found.clear();
        for index in 0..boxes {
            let value = |nth: usize| output.values[index * box_step + nth * value_step];
            let best_class = |first: usize, scale: f32| {
                let each = (0..classes).map(|class| (class, value(first + class) * scale));
                each.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
            };
            let (class, confidence) = match layout {
                Layout::Columns => best_class(4, 1.0),
                Layout::Objectness => best_class(5, value(4)),
                Layout::Picked => (value(5) as usize, value(4)),
            };
            if confidence < self.confidence {
                continue;
            }
            let (first, second) = (Vec2::new(value(0), value(1)), Vec2::new(value(2), value(3)));
            let in_input = match layout {
                Layout::Picked => Rect { min: first, max: second },
                _ => Rect::around(first, second),
            };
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
        if kept == MOST_FRUIT {
            break;
        }
        let candidate = found[index];
        if found[..kept].iter().all(|better| better.rect.iou(candidate.rect) <= overlap) {
            found[kept] = candidate;
            kept += 1;
        }
    }
    found.truncate(kept);
}
