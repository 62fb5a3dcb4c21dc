//! `culler enrol`: teaches the classifier from a few examples a class.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::{Common, UsageError, progress};
use crate::eval::teach::{Exam, Lesson, Report, USUAL_FALSE_REJECT_PERCENT};
use crate::eval::{folders, page};
use crate::vision::Vision;
use crate::vision::heads::Kind;
use crate::vision::references::{CRACKED, INTACT};

/// `--json` lists them all.
const MOST_NAMED: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// Folders of class folders (such as DIR/cracked/*, DIR/intact/*), or references files whose crops are enrolled again.
    /// A file named *.crop.png, as `inspect --crops` writes, is used as it is; in any other the main fruit is found
    #[arg(required = true, value_name = "DIR")]
    sources: Vec<PathBuf>,
    /// The references file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How an embedding is graded [default: that of the last references file given, or else centres]
    #[arg(long, ignore_case = true)]
    head: Option<Kind>,
    /// Cross-validates every head on these examples
    #[arg(long)]
    compare: bool,
    /// The share of intact fruit that the proposed threshold may reject
    #[arg(long, value_name = "PERCENT", default_value_t = USUAL_FALSE_REJECT_PERCENT)]
    false_reject_percent: f64,
    /// Takes each fruit's box from the nearest index.csv, instead of the detector
    #[arg(long)]
    given_boxes: bool,
    /// Keeps no picture in the file. Another model then cannot enrol from it
    #[arg(long)]
    no_crops: bool,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = common.config()?;
    if !(0.0..100.0).contains(&args.false_reject_percent) {
        return Err(UsageError("--false-reject-percent must be from 0 to under 100".into()).into());
    }
    if args.out.exists() && args.out.extension().is_none_or(|end| end != "json") {
        let out = args.out.display();
        return Err(UsageError(format!("{out} is there already: give --out a name that ends in .json")).into());
    }
    let mut vision = Vision::open_untaught(&config)?;
    let in_use = vision.read_references(&config);
    let (mut lesson, mut kept_head) = (Lesson::new(!args.no_crops), Kind::default());
    let bar = progress(0, "Enrolling");
    for source in &args.sources {
        if source.is_file() {
            kept_head = lesson.add_kept(&mut vision, source, &bar)?;
        } else {
            let examples = folders::read(source, args.given_boxes)?;
            bar.inc_length(examples.len() as u64);
            lesson.add_examples(&mut vision, &examples, &bar)?;
        }
    }
    let exam = Exam {
        head: args.head.unwrap_or(kept_head),
        compare: args.compare,
        threshold: config.classifier.threshold,
        false_rejects: args.false_reject_percent / 100.0,
    };
    let report = lesson.report(in_use.as_ref().ok(), &exam, &bar)?;
    lesson.into_file(&vision, exam.head)?.write(&args.out)?;
    drop(bar);
    report.unreadable.iter().for_each(|error| eprintln!("error: {error}"));
    let text = match common.json {
        true => serde_json::to_string(&report)?,
        false => describe(&report, &std::path::absolute(&args.out)?, args.false_reject_percent),
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(if report.unreadable.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(report: &Report, out: &Path, percent: f64) -> String {
    let examples: Vec<_> = report.examples.iter().map(|(class, count)| format!("{count} {class}")).collect();
    let mut text = format!("Enrolled {}.\n\n{}", examples.join(", "), page::teaching_table(report));
    if !report.examples.keys().eq([CRACKED, INTACT]) {
        text += &format!("\n{}", page::Table::of_confusion(&report.cross_validated.confusion));
    }
    if !report.other_heads.is_empty() {
        text += &format!("\n{}", page::heads_table(report));
    }
    text += "Brackets hold 95% intervals.\n";
    if report.in_use.is_none() {
        text += "No references in use suit this classifier and these classes, so there are none to compare with.\n";
    }
    let suspects = report
        .suspects
        .iter()
        .map(|suspect| format!("{:+.2}  {}  ({})", suspect.margin, suspect.image, suspect.called));
    text += &list("Nearer another class than their own, so perhaps mislabelled", suspects);
    text += &list("Left out, because no fruit was found", report.no_fruit.iter().cloned());
    let references = format!("[classifier]\nreferences = {:?}", out.to_string_lossy());
    let threshold = report.proposed.threshold;
    text + &match report.cross_validated.auc {
        None => format!("\nTo use them:\n\n{references}"),
        Some(_) => format!(
            "\nTo use them, with at most {percent}% false rejects on these examples:\n\n\
             {references}\nthreshold = {threshold:.3}"
        ),
    }
}

fn list(heading: &str, lines: impl ExactSizeIterator<Item = String>) -> String {
    let heading = match lines.len() {
        0 => return String::new(),
        1..=MOST_NAMED => format!("\n{heading}:\n"),
        count => format!("\n{heading} ({MOST_NAMED} of {count}; --json has all):\n"),
    };
    lines.take(MOST_NAMED).fold(heading, |text, line| format!("{text}  {line}\n"))
}
