//! CSV that a spreadsheet opens as it is meant.

use std::collections::HashMap;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::{Report, local_time};

/// Excel reads a file as UTF-8 only if it starts with this.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Read in one transaction. A long one would keep the daemon's log from being reused.
const ROWS_AT_ONCE: i64 = 50_000;

/// A cell that stays text. An apostrophe goes before what would be run as a formula or changed as a number.
fn text(cell: &str) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_plain_number = cell.parse::<u32>().is_ok_and(|number| number.to_string() == cell);
    let is_numeric = cell.contains(|letter: char| letter.is_ascii_digit())
        && cell.chars().all(|letter| letter.is_ascii_digit() || "-/.:,eE%$() ".contains(letter));
    // Where the list separator is a semicolon, a spreadsheet starts a new cell at each.
    let parts = cell.split(';').map(|part| {
        let is_formula = part.trim_start_matches(|it: char| it.is_whitespace() || it == '"').starts_with(FORMULA);
        if is_formula || is_numeric && !is_plain_number { format!("'{part}") } else { part.into() }
    });
    parts.collect::<Vec<_>>().join(";")
}

/// Cells with commas between them, quoted where they need it.
fn cells(cells: impl IntoIterator<Item = String>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells).expect("memory takes it");
    let line = writer.into_inner().expect("memory takes it");
    String::from_utf8_lossy(&line[..line.len() - 1]).into()
}

pub(super) fn counts(report: &Report) -> String {
    let headings = "lot_number,lot,started,ended,lane,class,grade,exit,fruit,passed,rejected,missed,swept,note";
    let mut sheet = format!("{BYTE_ORDER_MARK}{headings}\r\n");
    for report in &report.lots {
        let (lot, mut note, mut rows) = (&report.lot, report.gaps().join(" "), report.sums(|labels| labels));
        if rows.is_empty() {
            rows.push(Default::default());
        }
        let (started, ended) = (local_time(lot.started_ms), lot.ended_ms.map(local_time).unwrap_or_default());
        for (labels, sums) in rows {
            let row = [lot.number.to_string(), text(lot.title()), started.clone(), ended.clone()].into_iter();
            let row = row.chain(labels.map(|label| text(&label))).chain(sums.map(|sum| sum.to_string()));
            sheet += &cells(row.chain([text(&std::mem::take(&mut note))]));
            sheet += "\r\n";
        }
    }
    sheet
}

/// With so many decimals. Formatting a float takes longer than all the rest of a row.
fn write_decimal<const PLACES: u32>(out: &mut impl Write, value: f64) -> std::io::Result<()> {
    let unit = 10_u64.pow(PLACES);
    let scaled = (value.abs() * unit as f64).round() as u64;
    let sign = if value < 0.0 && scaled > 0 { "-" } else { "" };
    write!(out, "{sign}{}.{:02$}", scaled / unit, scaled % unit, PLACES as usize)
}

pub(in crate::records) fn write_fruit(
    database: &Connection,
    report: &Report,
    out: impl Write,
    written: impl Fn(u64),
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write!(
        out,
        "{BYTE_ORDER_MARK}id,time,lot_number,lot,lane,class,grade,exit,fate,cause,swept,score,views,diameter_mm\r\n"
    )?;
    let mut select = database.prepare("SELECT * FROM fruit_row WHERE id >= ? AND id < ? ORDER BY id LIMIT ?")?;
    let mut time = (i64::MIN, String::new());
    for report in &report.lots {
        let shared = report.tallies.iter().map(|tally| {
            let outcome = [tally.fate.clone(), tally.cause.clone(), u8::from(tally.is_swept).to_string()];
            let own = tally.labels().into_iter().chain(outcome);
            let row = [report.lot.number.to_string(), report.lot.title().into()].into_iter().chain(own);
            (tally.id, cells(row.map(|cell| text(&cell))))
        });
        let shared: HashMap<i64, String> = shared.collect();
        let mut next = report.ids.start;
        loop {
            let (mut rows, mut count) = (select.query([next, report.ids.end, ROWS_AT_ONCE])?, 0);
            while let Some(row) = rows.next()? {
                let (id, tally, at_ms, score, views, diameter_mm): (i64, i64, i64, Option<f64>, i64, f64) =
                    row.try_into()?;
                if at_ms / 1000 != time.0 {
                    time = (at_ms / 1000, local_time(at_ms));
                }
                write!(out, "{id},{},{},", time.1, shared.get(&tally).context("a fruit is in no tally of its lot")?)?;
                score.map_or(Ok(()), |score| write_decimal::<3>(&mut out, score))?;
                write!(out, ",{views},")?;
                write_decimal::<1>(&mut out, diameter_mm)?;
                out.write_all(b"\r\n")?;
                (next, count) = (id + 1, count + 1);
            }
            if count == 0 {
                break;
            }
            written(count);
        }
    }
    Ok(out.flush()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_would_run_or_change_gets_an_apostrophe() {
        for cell in ["=1+1", "+31 6", "-2", "@SUM(A1)", "＝1", " =1", "007", "1-2", "3/4", "1E5", "12345678901234567"]
        {
            assert_eq!(text(cell), format!("'{cell}"));
        }
        for cell in ["42", "Ünal's 番茄", "A-1", "a=b", "e", "", "(none)"] {
            assert_eq!(text(cell), cell);
        }
        assert_eq!(text("a;=1+1;b"), "a;'=1+1;b");
    }

    #[test]
    fn decimals_are_rounded_and_keep_their_sign_and_zeros() {
        for (value, expected) in [(-0.05, "-0.050"), (1.9996, "2.000"), (-0.0001, "0.000"), (-1.5, "-1.500")] {
            let mut written = Vec::new();
            write_decimal::<3>(&mut written, value).unwrap();
            assert_eq!(written, expected.as_bytes());
        }
    }
}
