//! The live picture. A frame is copied only when a viewer has asked, and is encoded once for all of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::Bytes;
use glam::Vec2;
use image::codecs::jpeg::JpegEncoder;
use serde_json::json;
use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};
use tokio::sync::watch;
use tokio::time::timeout;

use super::lock;
use crate::daemon::{Daemon, Look, Seen};
use crate::frame::{Frame, PixelFormat, Placement, Rect, Resampler, Size};
use crate::line::USUAL_FRUIT;
use crate::service::picture::focus;

/// Ten pictures a second at most, with room for a camera's jitter.
const SHORTEST_GAP: Duration = Duration::from_millis(90);
/// How long a viewer waits before it is told that there is no new picture, and the age at which one is not new.
const PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_SIDE_PX: f32 = 960.0;
const JPEG_QUALITY: u8 = 75;

#[derive(Clone)]
pub(super) struct Picture {
    /// From 1, so it is also how many have been encoded.
    pub(super) number: u64,
    pub(super) exposed_at: Instant,
    encoded_at: Instant,
    /// A line of JSON with the fruit, then the JPEG: in one piece, so that the boxes fit the picture.
    pub(super) bytes: Bytes,
}

/// One frame, on its way from the vision thread to the encoder.
struct Still {
    /// Sized by the encoder, so that the vision thread never allocates.
    bytes: Vec<u8>,
    format: PixelFormat,
    size: Size,
    fruit: Vec<Seen>,
    /// `None` unless `bytes` holds a frame that is yet to be encoded.
    exposed_at: Option<Instant>,
}

struct Hatch {
    is_wanted: AtomicBool,
    is_closed: AtomicBool,
    still: Mutex<Still>,
}

impl Hatch {
    /// On the vision thread. Tells whether the encoder has something to do.
    fn offer(&self, look: &Look) -> bool {
        if !self.is_wanted.load(Ordering::Relaxed) {
            return false;
        }
        let Ok(mut still) = self.still.try_lock() else { return false };
        (still.format, still.size, still.exposed_at) = (look.frame.format(), look.frame.size(), None);
        if still.bytes.len() == look.frame.bytes().len() {
            still.bytes.copy_from_slice(look.frame.bytes());
            still.fruit.clear();
            still.fruit.extend(look.fruit.iter().take(USUAL_FRUIT));
            still.exposed_at = Some(look.exposed_at);
            self.is_wanted.store(false, Ordering::Relaxed);
        }
        true
    }
}

pub(super) struct Preview {
    hatch: Arc<Hatch>,
    pictures: watch::Receiver<Option<Picture>>,
    encoder: Thread,
}

impl Preview {
    pub(super) fn attach(daemon: &mut Daemon) -> Result<Self> {
        let fruit = Vec::with_capacity(USUAL_FRUIT);
        let still =
            Still { bytes: Vec::new(), format: PixelFormat::Rgb24, size: Size::default(), fruit, exposed_at: None };
        let hatch = Arc::new(Hatch { is_wanted: false.into(), is_closed: false.into(), still: Mutex::new(still) });
        let ((sender, pictures), its_hatch) = (watch::channel(None), hatch.clone());
        let encoder = thread::Builder::new().name("preview".into()).spawn(move || encode_all(&its_hatch, &sender));
        let encoder = encoder.context("cannot start the preview's thread")?.thread().clone();
        let (its_hatch, its_encoder, mut next_at) = (hatch.clone(), encoder.clone(), Instant::now());
        daemon.watch(move |look| {
            if look.exposed_at >= next_at && its_hatch.offer(look) {
                next_at = look.exposed_at + SHORTEST_GAP;
                its_encoder.unpark();
            }
        });
        Ok(Self { hatch, pictures, encoder })
    }

    pub(super) fn encoded(&self) -> u64 {
        self.pictures.borrow().as_ref().map_or(0, |picture| picture.number)
    }

    /// A new picture other than the one numbered `seen`, if one comes soon.
    pub(super) async fn next(&self, seen: u64) -> Option<Picture> {
        let is_new = |latest: &Option<Picture>| {
            latest.as_ref().is_some_and(|picture| picture.number != seen && picture.encoded_at.elapsed() < PATIENCE)
        };
        let mut pictures = self.pictures.clone();
        if !is_new(&pictures.borrow()) {
            self.hatch.is_wanted.store(true, Ordering::Relaxed);
        }
        timeout(PATIENCE, pictures.wait_for(is_new)).await.ok()?.ok()?.clone()
    }
}

impl Drop for Preview {
    fn drop(&mut self) {
        self.hatch.is_closed.store(true, Ordering::Relaxed);
        self.encoder.unpark();
    }
}

fn encode_all(hatch: &Hatch, pictures: &watch::Sender<Option<Picture>>) {
    // Unlike a thread that is merely nice, an idle one gives up its core the moment that inference wants it.
    let (own, idle) =
        (thread_priority::thread_native_id(), ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle));
    let _ = thread_priority::set_thread_priority_and_policy(own, ThreadPriority::Min, idle);
    let (mut resampler, mut number) = (Resampler::default(), 0);
    while !hatch.is_closed.load(Ordering::Relaxed) {
        thread::park();
        let mut still = lock(&hatch.still);
        let Some(exposed_at) = still.exposed_at.take() else {
            let length = still.format.frame_bytes(still.size);
            // Not zeros: those pages would be mapped only when the vision thread wrote to them.
            still.bytes.resize(length, 1);
            continue;
        };
        match encode(&still, &mut resampler) {
            Ok(bytes) => {
                number += 1;
                // This one answers those who asked while it was being made.
                hatch.is_wanted.store(false, Ordering::Relaxed);
                pictures.send_replace(Some(Picture { number, exposed_at, encoded_at: Instant::now(), bytes }));
            }
            Err(error) => log::debug!("console: no preview: {error:#}"),
        }
    }
}

/// A box's corners, in shares of the picture's sides.
pub(super) fn in_shares(rect: Rect, whole: Vec2) -> [f32; 4] {
    Rect { min: rect.min / whole, max: rect.max / whole }.corners()
}

fn encode(still: &Still, resampler: &mut Resampler) -> Result<Bytes> {
    let (frame, whole) = (Frame::new(still.format, still.size, &still.bytes)?, still.size.as_vec2());
    let shown = (whole * (LONGEST_SIDE_PX / whole.max_element()).min(1.0)).ceil().as_uvec2();
    resampler.load(&frame)?;
    let picture = resampler.picture(&Placement::letterbox(still.size, Size::new(shown.x, shown.y)))?;
    let fruit = still.fruit.iter().map(|Seen { rect, class, score, grade, .. }| {
        json!({ "box": in_shares(*rect, whole), "class": class, "score": score, "grade": grade })
    });
    let mut bytes = serde_json::to_vec(&json!({ "fruit": fruit.collect::<Vec<_>>(), "focus": focus(&frame) }))?;
    bytes.push(b'\n');
    JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&picture)?;
    Ok(bytes.into())
}
