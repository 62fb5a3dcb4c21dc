//! The report as a page, for a screen or for paper.

use std::collections::BTreeMap;

use html_escape::encode_text;

use super::{LotReport, Report, Setup, grouped, local_time, percent, zoned};

/// The newest so many are printed.
const MOST_EVENTS: usize = 200;

pub(super) fn html(report: &Report) -> String {
    let title = match &report.lots[..] {
        [only] => format!("Lot report: {}", encode_text(only.lot.title())),
        _ => "Lot reports".into(),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\"><title>{title}</title>\n\
         <style>{}</style>\n{}<footer>Written by culler {} at {}. Times are by the sorter's clock.</footer></html>\n",
        include_str!("page.css"),
        report.lots.iter().map(article).collect::<String>(),
        env!("CARGO_PKG_VERSION"),
        zoned(crate::records::now_ms()).strftime("%Y-%m-%d %H:%M:%S %Z"),
    )
}

/// Nothing if there are no rows. Every text of a user's comes through here, or is a lot's name.
fn table(heading: &str, class: &str, columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |cells: Vec<String>| {
        format!("<tr>{}</tr>\n", cells.iter().map(|cell| format!("<td>{}</td>", encode_text(cell))).collect::<String>())
    };
    let body: String = rows.into_iter().map(row).collect();
    if body.is_empty() {
        return body;
    }
    let head: String = columns.iter().map(|column| format!("<th>{column}</th>")).collect();
    format!(
        "<h2>{heading}</h2><table class=\"{class}\"><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>\n"
    )
}

fn article(report: &LotReport) -> String {
    let lot = &report.lot;
    let end = lot.ended_ms.map_or(", still open".into(), |ended_ms| format!(" to {}", local_time(ended_ms)));
    let mut html = format!(
        "<article><h1>{}</h1><p class=\"quiet\">Lot number {}, from {}{end}</p>\n<dl>",
        encode_text(lot.title()),
        lot.number,
        local_time(lot.started_ms)
    );
    for (name, count) in
        [("Fruit", lot.fruit), ("Passed", lot.passed), ("Rejected", lot.rejected), ("Missed", lot.missed)]
    {
        let share = if name == "Fruit" { String::new() } else { percent(count, lot.fruit) };
        html += &format!("<div><dt>{name}</dt><dd>{} <small>{share}</small></dd></div>", grouped(count));
    }
    html += "</dl><p class=\"quiet\">Missed fruit was to be rejected, and got no air. \
             Swept fruit counts as it was meant to go, but was caught in the air for a neighbour.</p>\n";
    html.extend(report.gaps().iter().map(|gap| format!("<p class=\"gaps\">{}</p>\n", encode_text(gap))));

    for (label, name) in ["Lane", "Class", "Grade", "Exit"].into_iter().enumerate() {
        let mut sums = report.sums(|labels| labels[label].clone());
        sums.sort_by_key(|(label, _)| (label.starts_with('('), label.parse::<u32>().ok(), label.clone()));
        let rows = sums.into_iter().map(|(label, [fruit, passed, rejected, missed, swept])| {
            let fates = [passed, rejected, missed, swept].map(grouped);
            [label, grouped(fruit), percent(fruit, lot.fruit)].into_iter().chain(fates).collect()
        });
        let columns = [name, "Fruit", "Share", "Passed", "Rejected", "Missed", "Swept"];
        html += &table(&format!("By {}", name.to_lowercase()), "counts", &columns, rows);
    }
    let mut misses = BTreeMap::<&str, i64>::new();
    for tally in report.tallies.iter().filter(|tally| tally.fate == "missed") {
        *misses.entry(if tally.cause.is_empty() { super::NOT_RECORDED } else { &tally.cause }).or_default() +=
            tally.fruit;
    }
    let misses = misses.into_iter().map(|(cause, fruit)| vec![cause.replace('_', " "), grouped(fruit)]);
    html += &table("Why fruit was missed", "counts", &["Cause", "Fruit"], misses);
    let cycles = report.valve_cycles.iter().map(|(output, &cycles)| vec![output.to_string(), grouped(cycles)]);
    html += &table("Valves", "counts", &["Output", "Cycles"], cycles);

    let hidden = report.events.len().saturating_sub(MOST_EVENTS);
    let events = report.events[hidden..].iter();
    let events = events.map(|it| vec![local_time(it.at_ms), it.part.clone(), it.state.clone(), it.cause.clone()]);
    html += &table("Faults and alarms", "log", &["Time", "Part", "State", "Cause"], events);
    if hidden > 0 {
        html += &format!("<p class=\"quiet\">{hidden} earlier events are left out. The JSON report has them.</p>");
    }
    html + &table("Settings", "log", &["From", "Set or changed"], changes(&report.settings)) + "</article>\n"
}

/// Of the first settings, what decides a fruit's fate; and then each difference.
fn changes(settings: &[Setup]) -> Vec<Vec<String>> {
    const DECIDING: [&str; 6] = ["recipe", "classifier.", "detector.", "sorting.", "rule.", "actuator.protocol"];
    let mut before = BTreeMap::new();
    let rows = settings.iter().map(|setup| {
        let mut keys = setup.keys.clone();
        let own = [
            ("culler", &setup.version),
            ("SHA-256 of the detector", &setup.detector_sha256),
            ("SHA-256 of the classifier", &setup.classifier_sha256),
            ("SHA-256 of the references", &setup.references_sha256),
        ];
        keys.extend(own.map(|(key, value)| (key.to_owned(), value.chars().take(16).collect())));
        let is_shown = |key: &String, value: &String| match before.is_empty() {
            true => !setup.keys.contains_key(key) || DECIDING.iter().any(|start| key.starts_with(start)),
            false => before.get(key) != Some(value),
        };
        let set =
            keys.iter().filter(|(key, value)| is_shown(key, value)).map(|(key, value)| format!("{key} = {value}"));
        let unset = before.keys().filter(|key| !keys.contains_key(*key)).map(|key| format!("{key} is no longer set"));
        let lines: Vec<_> = set.chain(unset).collect();
        before = keys;
        vec![local_time(setup.at_ms), lines.join("\n")]
    });
    rows.collect()
}
