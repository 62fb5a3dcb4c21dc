//! `culler lot`: starts, ends and lists lots.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;

use super::report::open_records;
use super::{Common, UsageError};
use crate::control::Client;
use crate::eval::page::Table;
use crate::records::{Lot, grouped, local_time, lot_name, percent};
use crate::service::standing_config;

#[derive(clap::Args)]
pub struct Args {
    /// With none, the open lot is shown
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Counts the fruit from now on under this name, and ends the open lot
    Start { name: String },
    /// Ends the open lot. Sorting goes on, and is counted under "(no lot)"
    End,
    /// Lists the lots, the newest first. It needs no daemon
    List {
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        last: usize,
    },
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = standing_config(&common.source())?;
    let (json, text) = match args.action {
        Some(Action::Start { name }) => {
            let name = lot_name(&name).map_err(|refusal| UsageError(refusal.0))?;
            let lot = Client::require(&config)?.start_lot(name)?;
            (serde_json::to_string(&lot)?, format!("Started {}, as lot number {}.", lot.title(), lot.number))
        }
        Some(Action::End) => {
            let lot = Client::require(&config)?.end_lot()?;
            (serde_json::to_string(&lot)?, format!("Ended {}.", describe(&lot)))
        }
        Some(Action::List { last }) => {
            let lots = open_records(&config)?.lots(last)?;
            (serde_json::to_string(&lots)?, list(&lots))
        }
        None => {
            let newest = open_records(&config)?.lots(1)?.pop();
            let open = newest.filter(Lot::is_open);
            let text = open.as_ref().map_or("No lot is open. Start one with: culler lot start NAME".into(), describe);
            (serde_json::to_string(&open)?, text)
        }
    };
    writeln!(stdout(), "{}", if common.json { &json } else { text.trim_end() })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn describe(lot: &Lot) -> String {
    let [fruit, passed, rejected, missed] = [lot.fruit, lot.passed, lot.rejected, lot.missed].map(grouped);
    format!(
        "{} (number {}, since {}): {fruit} fruit, {passed} passed, {rejected} rejected, {missed} missed",
        lot.title(),
        lot.number,
        local_time(lot.started_ms)
    )
}

/// The cells of [`COUNTS`].
pub(super) fn counts([fruit, passed, rejected, missed]: [i64; 4]) -> [String; 4] {
    let with_share =
        |count| if count == 0 { "0".into() } else { format!("{} ({})", grouped(count), percent(count, fruit)) };
    [grouped(fruit), grouped(passed), with_share(rejected), with_share(missed)]
}

pub(super) const COUNTS: [&str; 4] = ["Fruit", "Passed", "Rejected", "Missed"];

fn list(lots: &[Lot]) -> String {
    if lots.is_empty() {
        return "There are no lots yet.".into();
    }
    let rows = lots.iter().map(|lot| {
        let ended = lot.ended_ms.map_or("open".into(), local_time);
        let counts = counts([lot.fruit, lot.passed, lot.rejected, lot.missed]);
        [[lot.number.to_string(), lot.title().into(), local_time(lot.started_ms), ended], counts].concat()
    });
    Table::new(&[["Number", "Lot", "Started", "Ended"], COUNTS].concat(), rows).to_string()
}
