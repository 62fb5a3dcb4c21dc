//! The figures in Prometheus' text format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Context;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::gauges::Reading;
use super::live::fresh;
use super::{App, Refusal};
use crate::config::PASS;
use crate::daemon::State::{Degraded, Fault, Sorting, Starting};
use crate::line::Ledger;

pub(super) async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Refusal> {
    let scrape = Scrape {
        reading: fresh(&app)?,
        cycles: app.station.records.lifetime_cycles(),
        previews: app.preview.encoded(),
    };
    let (mut registry, mut text) = (Registry::with_prefix("culler"), String::new());
    registry.register_collector(Box::new(scrape));
    prometheus_text::encode(&mut text, &registry).context("cannot write the metrics")?;
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

struct Scrape {
    reading: Arc<Reading>,
    cycles: BTreeMap<u8, i64>,
    previews: u64,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

/// The values of a metric's labels, and its own.
type Sample<const LABELS: usize, T> = ([String; LABELS], T);

struct Sheet<'a>(DescriptorEncoder<'a>);

impl Sheet<'_> {
    fn family<const N: usize>(
        &mut self,
        (name, help, kind): (&str, &str, MetricType),
        labels: [&str; N],
        samples: impl IntoIterator<Item = Sample<N, impl EncodeMetric>>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(values, metric)| {
            metric.encode(family.encode_family(&labels.into_iter().zip(values).collect::<Vec<_>>())?)
        })
    }

    fn counters<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = Sample<N, u64>>,
    ) -> fmt::Result {
        let samples = samples.into_iter().map(|(values, count)| (values, ConstCounter::new(count)));
        self.family((name, help, MetricType::Counter), labels, samples)
    }

    fn gauges<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = Sample<N, f64>>,
    ) -> fmt::Result {
        let samples = samples.into_iter().map(|(values, level)| (values, ConstGauge::new(level)));
        self.family((name, help, MetricType::Gauge), labels, samples)
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let sheet = &mut Sheet(encoder);
        self.condition(sheet)?;
        self.fruit(sheet)?;
        self.frames(sheet)
    }
}

impl Scrape {
    fn condition(&self, sheet: &mut Sheet) -> fmt::Result {
        let Reading { config, settings, status, .. } = &*self.reading;
        let about = [
            env!("CARGO_PKG_VERSION").into(),
            status.backend.map(|backend| backend.to_string()).unwrap_or_default(),
            config.recipe.clone().unwrap_or_default(),
            settings.as_ref().map(|settings| settings.references_sha256.clone()).unwrap_or_default(),
        ];
        let labels = ["version", "backend", "recipe", "references_sha256"];
        sheet.gauges("info", "What the line sorts with.", labels, [(about, 1.0)])?;
        let states = [Starting, Sorting, Degraded, Fault].map(|it| ([it.to_string()], f64::from(it == status.state)));
        sheet.gauges("state", "1 for the present state. Only sorting is healthy.", ["state"], states)?;
        let concerns: BTreeMap<_, _> =
            status.concerns.iter().map(|concern| ([concern.part.into(), concern.state.to_string()], 1.0)).collect();
        sheet.gauges(
            "concern",
            "1 for each part that keeps the line from being healthy.",
            ["part", "state"],
            concerns,
        )?;
        let threshold = (f64::from(config.classifier.threshold) * 1e6).round() / 1e6;
        sheet.gauges("threshold", "The score over which a fruit is cracked.", [], [([], threshold)])?;
        sheet.gauges(
            "belt_speed_meters_per_second",
            "The belt's speed.",
            [],
            [([], status.belt_speed_mm_s / 1000.0)],
        )?;
        let cycles = self.cycles.iter().map(|(output, cycles)| ([output.to_string()], cycles.unsigned_abs()));
        sheet.counters("valve_cycles", "How often each valve has opened, over all of the records.", ["output"], cycles)
    }

    fn fruit(&self, sheet: &mut Sheet) -> fmt::Result {
        let Reading { status, sorted, .. } = &*self.reading;
        let fates = |it: &Ledger| [("passed", it.passed), ("rejected", it.rejected), ("missed", it.missed)];
        let belt = fates(&status.ledger).map(|(fate, fruit)| ([fate.into()], fruit));
        sheet.counters("fruit", "Fruit on the whole belt, by its fate.", ["fate"], belt)?;
        let lanes = status.lanes.iter().zip(1..).flat_map(|(ledger, lane): (_, usize)| {
            fates(ledger).map(|(fate, fruit)| ([lane.to_string(), fate.into()], fruit))
        });
        sheet.counters("lane_fruit", "Fruit in each lane, by its fate.", ["lane", "fate"], lanes)?;
        let graded = sorted
            .iter()
            .map(|((grade, exit), &fruit)| ([grade.to_string(), exit.as_deref().unwrap_or(PASS).into()], fruit));
        let help = "Fruit by its grade, or its class if it has none, and by where it was to go.";
        sheet.counters("graded_fruit", help, ["grade", "exit"], graded)?;
        let help = "Fruit that was to leave the belt and got no pulse.";
        sheet.counters("missed_fruit", help, ["cause"], counts_of(status.ledger.missed_because)?)?;
        sheet.counters(
            "unjudged_fruit",
            "Fruit of which no view could be scored.",
            [],
            [([], status.ledger.unjudged)],
        )?;
        sheet.counters("swept_fruit", "Fruit caught in a neighbour's pulse.", [], [([], status.ledger.swept)])
    }

    fn frames(&self, sheet: &mut Sheet) -> fmt::Result {
        let Reading { status, latency, .. } = &*self.reading;
        let help = "Frames that were captured, and those of them that were lost or slow.";
        sheet.counters("frames", help, ["event"], counts_of(status.frames)?)?;
        let help = "From a frame's exposure to its verdicts.";
        let mut histogram = sheet.0.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(latency.sum_s, latency.frames, &latency.buckets, None)?;
        let help = "The longest that a verdict may take at the belt's present speed.";
        sheet.gauges("latency_budget_seconds", help, [], [([], self.reading.allowed_ms() / 1000.0)])?;
        sheet.counters("console_previews", "Pictures that were encoded for viewers.", [], [([], self.previews)])
    }
}

/// The fields of a struct of counts, by name.
fn counts_of(counts: impl serde::Serialize) -> Result<impl Iterator<Item = Sample<1, u64>>, fmt::Error> {
    let fields = serde_json::to_value(counts).and_then(serde_json::from_value::<BTreeMap<String, u64>>);
    Ok(fields.map_err(|_| fmt::Error)?.into_iter().map(|(name, count)| ([name], count)))
}
