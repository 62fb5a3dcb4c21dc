//! `culler status`: what the running daemon is doing. It succeeds only if that is sorting.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Common, lot};
use crate::control::Client;
use crate::eval::page::Table;
use crate::records::grouped;
use crate::service::standing_config;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(common: &Common, _: Args) -> Result<ExitCode> {
    let config = standing_config(&common.source())?;
    let unanswered =
        |state, cause| json!({"state": state, "concerns": [{"part": "daemon", "state": "fault", "cause": cause}]});
    let status = match Client::connect(&config).and_then(|daemon| daemon.map(|daemon| daemon.status()).transpose()) {
        Ok(Some(status)) => status,
        Ok(None) => unanswered("stopped", Client::absence(&config)),
        Err(cause) => unanswered("unknown", format!("{cause:#}")),
    };
    let text = if common.json { status.to_string() } else { describe(&status) };
    writeln!(stdout(), "{}", text.trim_end())?;
    Ok(if status["state"] == "sorting" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// It reads the JSON loosely, so that a daemon from before an upgrade can still be asked.
fn describe(status: &Value) -> String {
    let mut page = format!("State: {}\n", text(&status["state"]).to_uppercase());
    let mut concerns: Vec<_> = items(&status["concerns"]).collect();
    concerns.sort_by_key(|concern| concern["state"] != "fault");
    for concern in concerns {
        page += &format!("  {} ({}): {}\n", text(&concern["part"]), text(&concern["state"]), text(&concern["cause"]));
    }
    if status["ledger"].is_null() {
        return page;
    }
    page += "\n";
    page.extend(
        facts(status).iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| format!("{name:9}{fact}\n")),
    );

    let row = |name: String, ledger: &Value| {
        let counts = lot::counts(["fruit", "passed", "rejected", "missed"].map(|key| count(&ledger[key])));
        [name].into_iter().chain(counts).collect()
    };
    let lanes = items(&status["lanes"]).zip(1..).map(|(ledger, lane)| row(format!("Lane {lane}"), ledger));
    let headings: Vec<_> = ["Since the start"].into_iter().chain(lot::COUNTS).collect();
    page += &format!("\n{}", Table::new(&headings, lanes.chain([row("Whole belt".into(), &status["ledger"])])));
    for (heading, key) in [("Rejected, by exit", "exits"), ("Missed, by cause", "missed_because")] {
        let parts = entries(&status["ledger"][key]).filter(|(_, fruit)| count(fruit) > 0);
        let parts: Vec<_> =
            parts.map(|(name, fruit)| format!("{} {}", name.replace('_', " "), grouped(count(fruit)))).collect();
        if !parts.is_empty() && status["ledger"][key].get("reject").is_none_or(|_| parts.len() > 1) {
            page += &format!("{heading}: {}\n", parts.join(", "));
        }
    }
    match count(&status["ledger"]["swept"]) {
        0 => page,
        swept => page + &format!("Caught in the air for a neighbour: {}\n", grouped(swept)),
    }
}

fn facts(status: &Value) -> [(&'static str, String); 8] {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let lot = serde_json::from_value(status["lot"].clone()).map_or("none is open".into(), |lot| lot::describe(&lot));
    let up = std::time::Duration::from_secs(status["uptime_s"].as_u64().unwrap_or_default());
    let engine = status["backend"].as_str().map(|backend| format!(", on the {backend} engine")).unwrap_or_default();
    let [captured, skipped, dropped, late] =
        ["captured", "skipped", "dropped", "over_budget"].map(|key| grouped(count(&status["frames"][key])));
    let [usual_ms, slow_ms] = ["p50", "p99"].map(|key| number(&status["latency_ms"]["total"][key]));
    let latency =
        format!("{usual_ms:.0} ms from exposure to verdict, {slow_ms:.0} ms at p99; {late} frames over budget");
    let mut valves: Vec<_> = entries(&status["lifetime_cycles"]).collect();
    valves.sort_by_key(|(output, _)| output.parse::<u8>().ok());
    let valves: Vec<_> =
        valves.iter().map(|(output, cycles)| format!("{} on output {output}", grouped(count(cycles)))).collect();
    let inputs = entries(&status["board"]["inputs"]).filter_map(|(name, is_on)| {
        Some(format!("{} {}", name.replace('_', " "), if is_on.as_bool()? { "on" } else { "off" }))
    });
    [
        ("Lot", lot),
        ("Recipe", text(&status["recipe"]).into()),
        ("Up", format!("{}{engine}", indicatif::HumanDuration(up))),
        ("Belt", format!("{:.0} mm/s", number(&status["belt_speed_mm_s"]))),
        ("Inputs", inputs.collect::<Vec<_>>().join(", ")),
        ("Frames", format!("{captured} captured, {skipped} skipped, {dropped} corrupt")),
        ("Latency", if slow_ms > 0.0 { latency } else { String::new() }),
        ("Valves", if valves.is_empty() { String::new() } else { format!("lifetime cycles: {}", valves.join(", ")) }),
    ]
}
