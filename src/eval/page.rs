//! A measurement for people: tables for the terminal, and one HTML page that needs no other file.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use html_escape::encode_text;
use image::Rgb;
use image::codecs::jpeg::JpegEncoder;
use rayon::prelude::*;

use super::plot::{Line, plot};
use super::stats::{Accuracy, Confusion, Rates};
use super::{detection, teach, verdicts};
use crate::frame::{Frame, Placement, Rect, Resampler, Size, annotate, photo};
use crate::vision::references::{CRACKED, INTACT};

const MOST_PICTURES: usize = 24;
const PICTURE_PX: f32 = 480.0;
const YELLOW: Rgb<u8> = Rgb([255, 221, 0]);
const BLUE: Rgb<u8> = Rgb([70, 180, 255]);
const WHITE: Rgb<u8> = Rgb([255; 3]);
const STYLE: &str = "body{font:15px system-ui,sans-serif;margin:2em auto;max-width:76em;padding:0 1em;color:#222}\
    table{border-collapse:collapse;margin:1.5em 0}td,th{padding:.3em 1.5em .3em 0;border-bottom:1px solid #ddd;\
    text-align:left}figure{display:inline-block;width:23em;margin:.5em;vertical-align:top;overflow-wrap:anywhere}\
    img{max-width:100%}text{font-size:12px;text-anchor:middle}";

/// Its first row is the headings.
pub struct Table(pub Vec<Vec<String>>);

impl Table {
    pub fn new(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self([headings.iter().map(|&heading| heading.into()).collect()].into_iter().chain(rows).collect())
    }

    pub fn of_confusion(confusion: &Confusion) -> Self {
        let called: BTreeSet<&str> = confusion.values().flat_map(|row| row.keys()).map(String::as_str).collect();
        let rows = confusion.iter().map(|(truth, row)| {
            let counts = called.iter().map(|&called| row.get(called).unwrap_or(&0).to_string());
            [truth.clone()].into_iter().chain(counts).collect()
        });
        Self::new(&["truth \\ called"].into_iter().chain(called.iter().copied()).collect::<Vec<_>>(), rows)
    }

    fn html(&self) -> String {
        let rows = self.0.iter().enumerate().map(|(nth, row)| {
            let tag = if nth == 0 { "th" } else { "td" };
            row.iter().fold("<tr>".to_owned(), |html, cell| html + &format!("<{tag}>{}</{tag}>", encode_text(cell)))
        });
        format!("<table>{}</table>", rows.collect::<String>())
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 3;
        self.0.iter().try_for_each(|row| {
            let line: String = row.iter().enumerate().map(|(nth, cell)| format!("{cell:0$}", width(nth))).collect();
            writeln!(f, "{}", line.trim_end())
        })
    }
}

fn cell(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn rates_row(name: &str, rates: Rates, auc: Option<impl Display>) -> Vec<String> {
    vec![name.into(), rates.threshold.to_string(), cell(rates.caught), cell(rates.false_rejects), cell(auc)]
}

const RATES_HEADINGS: [&str; 5] = ["", "threshold", "cracked caught", "false rejects", "AUC"];

fn accuracy_table<'a>(rows: impl IntoIterator<Item = (&'a str, Accuracy)>) -> Table {
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    let row =
        |(name, of): (&str, Accuracy)| vec![name.into(), cell(of.accuracy), cell(of.balanced_accuracy.map(percent))];
    Table::new(&["", "right grade", "balanced"], rows.into_iter().map(row))
}

/// Before and after: in catching cracks where that is all there is to do, or else in grading.
pub fn teaching_table(report: &teach::Report) -> Table {
    let trials = report.in_use.iter().map(|in_use| ("in use", in_use));
    let trials = trials.chain([("new, cross-validated", &report.cross_validated)]);
    if !report.examples.keys().eq([CRACKED, INTACT]) {
        return accuracy_table(trials.map(|(name, trial)| (name, trial.accuracy)));
    }
    let proposed = rates_row("new, as proposed", report.proposed, report.cross_validated.auc);
    Table::new(&RATES_HEADINGS, trials.map(|(name, trial)| rates_row(name, trial.rates, trial.auc)).chain([proposed]))
}

pub fn heads_table(report: &teach::Report) -> Table {
    let heads = [(&report.head, &report.cross_validated)].into_iter().chain(&report.other_heads);
    let heads = Vec::from_iter(heads.map(|(head, trial)| (format!("--head {head}"), trial.accuracy)));
    accuracy_table(heads.iter().map(|(head, accuracy)| (head.as_str(), *accuracy)))
}

/// A report that can be shown.
pub trait Shown: serde::Serialize {
    fn tables(&self) -> Vec<Table>;
    fn plots(&self) -> String;
    /// The worst first.
    fn mistakes(&self) -> Vec<Picture<'_>>;
    fn unreadable(&self) -> &[String];

    fn page(&self, title: &str) -> String {
        let (title, mistakes) = (encode_text(title), self.mistakes());
        let tables: String = self.tables().iter().map(Table::html).collect();
        let unreadable: String = self.unreadable().iter().map(|why| format!("<p>{}</p>", encode_text(why))).collect();
        let pictures: String = mistakes.par_iter().take(MOST_PICTURES).map(Picture::html).collect();
        format!(
            "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" \
             content=\"width=device-width\"><title>{title}</title><style>{STYLE}</style><h1>{title}</h1>\
             <p>Brackets hold 95% intervals.</p>{unreadable}{tables}{}\
             <h2>Photographs with mistakes: the worst {} of {}</h2>{pictures}</html>\n",
            self.plots(),
            mistakes.len().min(MOST_PICTURES),
            mistakes.len()
        )
    }
}

pub struct Picture<'a> {
    path: &'a Path,
    caption: String,
    marks: Vec<([f32; 4], Rgb<u8>)>,
}

impl Picture<'_> {
    fn html(&self) -> String {
        let image = match self.jpeg() {
            Ok(jpeg) => format!(r#"<img alt="" src="data:image/jpeg;base64,{}">"#, BASE64_STANDARD.encode(jpeg)),
            Err(error) => encode_text(&error.to_string()).into(),
        };
        let (caption, path) = (encode_text(&self.caption), self.path.to_string_lossy());
        format!("<figure>{image}<figcaption>{caption}<br><small>{}</small></figcaption></figure>", encode_text(&path))
    }

    fn jpeg(&self) -> Result<Vec<u8>> {
        let photo = photo::read(self.path)?;
        let size = Size::of(&photo);
        let scale = PICTURE_PX / size.as_vec2().max_element();
        let [width, height] = (size.as_vec2() * scale).ceil().as_uvec2().into();
        let mut resampler = Resampler::default();
        resampler.load(&Frame::from(&photo))?;
        let mut picture = resampler.picture(&Placement::letterbox(size, Size::new(width, height)))?;
        for (corners, colour) in &self.marks {
            let [x0, y0, x1, y1] = corners.map(|edge| edge * scale);
            annotate::mark(&mut picture, Rect::new(x0, y0, x1, y1), "", *colour);
        }
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, 85).encode_image(&picture)?;
        Ok(jpeg)
    }
}

impl Shown for verdicts::Report {
    fn tables(&self) -> Vec<Table> {
        let folders = self.folders.iter().map(|(name, folder)| {
            vec![name.clone(), cell(folder.found), cell(folder.right_colour), cell(folder.called_cracked)]
        });
        let all = vec!["(all)".into(), cell(self.found), cell(self.right_colour), "-".into()];
        let name = "unjudged fruit counts against";
        let has_cracks = self.grades.iter().any(|grade| grade.as_str() == CRACKED);
        let cracks = has_cracks.then(|| Table::new(&RATES_HEADINGS, [rates_row(name, self.rates, self.auc)]));
        let rest = [
            accuracy_table([(name, self.accuracy)]),
            Table::new(&["folder", "found", "right colour", "called cracked"], folders.chain([all])),
            Table::of_confusion(&self.confusion),
        ];
        cracks.into_iter().chain(rest).collect()
    }

    fn plots(&self) -> String {
        let point = |rates: &Rates| Some([rates.false_rejects?.rate, rates.caught?.rate]);
        let line = ("every threshold", self.curve.iter().filter_map(point).collect());
        self.auc.map(|_| plot("false rejects", "cracked caught", &[line], point(&self.rates))).unwrap_or_default()
    }

    fn mistakes(&self) -> Vec<Picture<'_>> {
        let threshold = self.rates.threshold;
        let astray = self.fruit.iter().filter_map(|fruit| {
            let own = self.grades.iter().position(|grade| *grade == *fruit.folder)?;
            let margin = fruit.margins.map_or(f32::MIN, |margins| margins[own]);
            (fruit.called(threshold) != fruit.folder).then_some((margin, fruit))
        });
        let mut astray: Vec<_> = astray.collect();
        astray.sort_by(|a, b| a.0.total_cmp(&b.0));
        let pictures = astray.into_iter().map(|(_, fruit)| {
            let score = fruit.score.map(|score| format!(" ({score:+.2})")).unwrap_or_default();
            let caption = format!("Is {}. Result: {}{score}", fruit.folder, fruit.called(threshold));
            Picture { path: &fruit.path, caption, marks: fruit.corners.iter().map(|&rect| (rect, YELLOW)).collect() }
        });
        pictures.collect()
    }

    fn unreadable(&self) -> &[String] {
        &self.unreadable
    }
}

impl Shown for detection::Report {
    fn tables(&self) -> Vec<Table> {
        let row = |name: &str, ap50: String, ap50_95: f64, point: detection::Point| {
            vec![name.into(), ap50, format!("{ap50_95:.3}"), cell(point.precision), cell(point.recall)]
        };
        let classes = self.classes.iter().map(|(name, c)| row(name, format!("{:.3}", c.ap50), c.ap50_95, c.in_use));
        let all = row("(all)", self.map50().to_string(), self.map50_95, self.in_use);
        let points = [("in use", self.in_use), ("best F1", self.best_f1)].map(|(name, point)| {
            let f1 = format!("{:.3}", point.f1);
            vec![name.into(), point.confidence.to_string(), f1, cell(point.precision), cell(point.recall)]
        });
        let set = format!("{}, {} photos", self.split, self.photos);
        vec![
            Table::new(&[&set, "mAP@0.5", "mAP@0.5:0.95", "precision", "recall"], classes.chain([all])),
            Table::new(&["", "confidence", "F1", "precision", "recall"], points),
            Table::of_confusion(&self.confusion),
        ]
    }

    fn plots(&self) -> String {
        let by_recall = |curve: &[f64]| (0..).zip(curve).map(|(step, &best)| [f64::from(step) / 100.0, best]).collect();
        let classes: Vec<Line> =
            self.classes.iter().map(|(name, c)| (&name[..], by_recall(&c.precision_curve))).collect();
        let by_confidence = |value: fn(&detection::Point) -> Option<f64>| {
            self.curve.iter().filter_map(|point| Some([point.confidence.into(), value(point)?])).collect()
        };
        let lines = [
            ("F1", by_confidence(|point| Some(point.f1))),
            ("precision", by_confidence(|point| Some(point.precision?.rate))),
            ("recall", by_confidence(|point| Some(point.recall?.rate))),
        ];
        plot("recall", "precision", &classes, None)
            + &plot("confidence", "rate", &lines, Some([self.in_use.confidence.into(), self.in_use.f1]))
    }

    fn mistakes(&self) -> Vec<Picture<'_>> {
        let pictures =
            self.mistakes.iter().map(|detection::Mistakes { path, missed, wrong_class, spurious, .. }| {
                let kinds = [(missed, YELLOW), (spurious, BLUE), (wrong_class, WHITE)];
                let [missed, spurious, wrong] = kinds.map(|(boxes, _)| boxes.len());
                Picture {
                    path,
                    caption: format!(
                        "{missed} missed (yellow), {spurious} spurious (blue), {wrong} wrong class (white)"
                    ),
                    marks: kinds
                        .iter()
                        .flat_map(|&(boxes, colour)| boxes.iter().map(move |&rect| (rect, colour)))
                        .collect(),
                }
            });
        pictures.collect()
    }

    fn unreadable(&self) -> &[String] {
        &self.unreadable
    }
}
