//! Holds the raw pixels of each fruit's most telling view, from the camera until its fate is known.

use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;

use anyhow::Result;
use glam::{UVec2, Vec2};
use image::RgbImage;

use crate::config::Config;
use crate::daemon::Seen;
use crate::frame::{Frame, PixelFormat, Placement, Rect, Resampler, Size};
use crate::line::FruitId;
use crate::records::lock;

const POOL_BYTES: usize = 16 << 20;
const SLOTS: RangeInclusive<usize> = 8..=512;
/// Slots are first cut for fruit of this size, with its margin. A larger fruit has them cut again.
const USUAL_MM: f64 = 45.0;

/// The part of a frame that a crop is made from.
#[derive(Clone, Copy)]
struct Cut {
    format: PixelFormat,
    frame: Size,
    origin: UVec2,
    size: Size,
    placement: Placement,
}

impl Cut {
    /// All the pixels that the filter reads, in whole blocks of colour.
    fn around(frame: &Frame, fruit: Rect, crop: Size) -> Self {
        let placement = Placement::crop(frame.size(), fruit, crop);
        let Placement { source, window, .. } = placement;
        let reach = (source.extent() / window.size.as_vec2()).max(Vec2::ONE) + 2.0;
        let origin = (source.min - reach).max(Vec2::ZERO).as_uvec2() & !1;
        let end = (((source.max + reach).ceil().as_uvec2() + 1) & !1).min(frame.size().as_vec2().as_uvec2());
        let size = Size::new(end.x - origin.x, end.y - origin.y);
        Self { format: frame.format(), frame: frame.size(), origin, size, placement }
    }

    fn bytes(&self) -> usize {
        self.format.frame_bytes(self.size)
    }

    /// Where each row lies in the frame's bytes, and in the cut's own.
    fn rows(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let (top, height) = (self.origin.y as usize, self.size.height as usize);
        let (pixel_bytes, colour_rows) = match self.format {
            // Its colour is half as many rows again, below the picture.
            PixelFormat::Nv12 => (1, (self.frame.height as usize + top / 2..).take(height / 2)),
            packed => (packed.frame_bytes(Size::new(1, 1)), (0..).take(0)),
        };
        let [stride, left, width] =
            [self.frame.width, self.origin.x, self.size.width].map(|px| px as usize * pixel_bytes);
        let span = move |start: usize| start..start + width;
        let rows = (top..top + height).chain(colour_rows).enumerate();
        rows.map(move |(nth, row)| (span(row * stride + left), span(nth * width)))
    }
}

/// One view, taken out of the pool.
pub(super) struct Patch {
    cut: Cut,
    bytes: Vec<u8>,
}

impl Patch {
    /// It is put back in its place in an empty frame: how a colour is rounded depends on where the pixel lies.
    pub(super) fn crop(&self) -> Result<RgbImage> {
        let Cut { format, frame: size, placement, .. } = self.cut;
        let (mut frame, mut resampler) = (vec![0; format.frame_bytes(size)], Resampler::default());
        self.cut.rows().for_each(|(there, own)| frame[there].copy_from_slice(&self.bytes[own]));
        resampler.load(&Frame::new(format, size, &frame)?)?;
        resampler.picture(&placement)
    }
}

/// The greater tells more: a scored view, then a whole one, then the most cracked or else the most central.
type Worth = (bool, bool, f32);

#[derive(Clone, Copy)]
struct View {
    fruit: FruitId,
    worth: Worth,
    /// Its pixels are held only if they fit the slot.
    cut: Cut,
    /// When the fruit was last in the picture, in frames.
    seen: u64,
    is_suspect: bool,
}

#[derive(Default)]
struct Slots {
    views: Vec<Option<View>>,
    pixels: Vec<u8>,
    slot_bytes: usize,
    /// What the configuration asked for, before any growth.
    usual_bytes: usize,
    crop: Size,
    suspect_over: f32,
    frames: u64,
}

impl Slots {
    fn cut(&mut self, slot_bytes: usize) {
        let count = POOL_BYTES.checked_div(slot_bytes).map_or(0, |count| count.clamp(*SLOTS.start(), *SLOTS.end()));
        // Not zeros, so that the memory is really there before the vision thread needs it.
        (self.views, self.pixels, self.slot_bytes) = (vec![None; count], vec![1; count * slot_bytes], slot_bytes);
    }

    fn of(&self, fruit: FruitId) -> Option<usize> {
        self.views.iter().position(|view| view.is_some_and(|view| view.fruit == fruit))
    }

    /// A free slot, or else that of a good fruit, or else that of one long gone. In a crowd, the fruit that is
    /// nearest its nozzle keeps its slot: otherwise none would last until its fate is known.
    fn vacancy(&self, is_suspect: bool) -> Option<usize> {
        const LONG_GONE_FRAMES: u64 = 900;
        let gives_way = |view: &View| is_suspect && !view.is_suspect || self.frames - view.seen > LONG_GONE_FRAMES;
        let free = self.views.iter().position(Option::is_none);
        free.or_else(|| self.views.iter().position(|view| view.as_ref().is_some_and(gives_way)))
    }
}

#[derive(Default)]
pub(in crate::records) struct Pool(Mutex<Slots>);

impl Pool {
    pub(super) fn configure(&self, config: &Config, crop: Size) {
        let side = (USUAL_MM / config.belt.mm_per_px) as u32;
        let patch = Size::new(side.clamp(1, config.camera.width), side.clamp(1, config.camera.height));
        let usual_bytes = if config.records.crops_per_minute == 0 { 0 } else { patch.pixels() * 3 };
        let mut slots = lock(&self.0);
        (slots.crop, slots.suspect_over) = (crop, config.classifier.threshold - config.records.borderline);
        if std::mem::replace(&mut slots.usual_bytes, usual_bytes) != usual_bytes {
            slots.cut(usual_bytes);
        }
    }

    /// For the vision thread: it neither waits nor allocates.
    pub(in crate::records) fn watch(&self, frame: &Frame, fruit: &[Seen]) {
        let Ok(mut slots) = self.0.try_lock() else { return };
        let slots = &mut *slots;
        slots.frames += 1;
        let picture = frame.size().bounds();
        for seen in fruit {
            let is_whole = seen.rect.min.cmpgt(picture.min + 1.0).all() && seen.rect.max.cmplt(picture.max - 1.0).all();
            let centrality = -seen.rect.centre().distance(picture.centre());
            let worth = (seen.view_score.is_some(), is_whole, seen.view_score.unwrap_or(centrality));
            let is_suspect = seen.view_score.or(seen.score).is_some_and(|score| score > slots.suspect_over);
            let Some(slot) = slots.of(seen.fruit).or_else(|| slots.vacancy(is_suspect)) else { continue };
            match &mut slots.views[slot] {
                Some(held) if held.fruit == seen.fruit && held.worth >= worth => held.seen = slots.frames,
                view => {
                    let cut = Cut::around(frame, seen.rect, slots.crop);
                    if cut.bytes() <= slots.slot_bytes {
                        let pixels = &mut slots.pixels[slot * slots.slot_bytes..];
                        cut.rows().for_each(|(there, own)| pixels[own].copy_from_slice(&frame.bytes()[there]));
                    }
                    *view = Some(View { fruit: seen.fruit, worth, cut, seen: slots.frames, is_suspect });
                }
            }
        }
    }

    /// Frees a fruit's slot, and gives its view if that is wanted.
    pub(super) fn release(&self, fruit: FruitId, is_wanted: bool) -> Option<Patch> {
        let mut slots = lock(&self.0);
        let slot = slots.of(fruit)?;
        let cut = slots.views[slot].take().filter(|_| is_wanted)?.cut;
        if cut.bytes() <= slots.slot_bytes {
            return Some(Patch { cut, bytes: slots.pixels[slot * slots.slot_bytes..][..cut.bytes()].into() });
        }
        // By no more than double, so that one false box across the picture does not leave a few huge slots.
        let slot_bytes = (cut.bytes() * 5 / 4).min(slots.slot_bytes * 2);
        slots.cut(slot_bytes);
        None
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::name::Name;

    const FRAME: Size = Size::new(640, 360);
    const CROP: Size = Size::new(128, 128);

    fn pool(mm_per_px: f64) -> Pool {
        let (pool, mut config) = (Pool::default(), Config::default());
        config.belt.mm_per_px = mm_per_px;
        pool.configure(&config, CROP);
        pool
    }

    fn seen(fruit: u64, rect: Rect, view_score: Option<f32>) -> Seen {
        Seen { fruit: FruitId(fruit), rect, class: Name::new(), view_score, score: view_score, grade: None }
    }

    /// Shows the pool a frame of one grey.
    fn show(pool: &Pool, grey: u8, fruit: &[Seen]) {
        pool.watch(&Frame::new(PixelFormat::Rgb24, FRAME, &vec![grey; FRAME.pixels() * 3]).unwrap(), fruit);
    }

    fn grey_of(pool: &Pool, fruit: u64) -> Option<u8> {
        Some(pool.release(FruitId(fruit), true)?.crop().unwrap().get_pixel(64, 64)[0])
    }

    #[test]
    fn a_saved_crop_has_the_pixels_that_the_classifier_saw_in_every_format() {
        let (mut random, pool) = (Pcg64::seed_from_u64(1), pool(0.1));
        for format in PixelFormat::ALL {
            let bytes: Vec<u8> = (0..format.frame_bytes(FRAME)).map(|_| random.random()).collect();
            let (frame, mut resampler) = (Frame::new(format, FRAME, &bytes).unwrap(), Resampler::default());
            resampler.load(&frame).unwrap();
            for fruit in 0..40 {
                let mut unit = || Vec2::new(random.random(), random.random());
                let rect = Rect::around(unit() * FRAME.as_vec2(), unit() * 300.0 + 1.0).intersection(FRAME.bounds());
                pool.watch(&frame, &[seen(fruit, rect, Some(1.0))]);
                let saved = pool.release(FruitId(fruit), true).unwrap().crop().unwrap();
                let judged = resampler.picture(&Placement::crop(FRAME, rect, CROP)).unwrap();
                assert!(saved == judged, "{format:?} {rect:?}");
            }
        }
    }

    #[test]
    fn the_view_that_is_kept_is_the_most_cracked_of_the_whole_ones() {
        let (pool, whole, cut) =
            (pool(0.25), Rect::new(100.0, 100.0, 200.0, 200.0), Rect::new(0.0, 100.0, 70.0, 200.0));
        let views = [(cut, Some(1.9)), (whole, Some(-1.0)), (whole, Some(1.2)), (whole, None), (whole, Some(0.3))];
        for (grey, (rect, score)) in (10..).zip(views) {
            show(&pool, grey, &[seen(7, rect, score)]);
        }
        assert_eq!([grey_of(&pool, 7), grey_of(&pool, 7)], [Some(12), None]);
    }

    #[test]
    fn in_a_crowd_good_fruit_gives_way_to_cracked() {
        let (pool, rect) = (pool(0.25), Rect::new(100.0, 100.0, 140.0, 140.0));
        let crowd: Vec<_> =
            (0..1000).map(|fruit| seen(fruit, rect, Some(if fruit % 50 == 49 { 1.0 } else { -1.5 }))).collect();
        show(&pool, 10, &crowd);
        assert!((49..1000).step_by(50).all(|fruit| grey_of(&pool, fruit) == Some(10)));
        assert!(lock(&pool.0).pixels.len() <= POOL_BYTES);
    }

    #[test]
    fn slots_grow_for_fruit_that_is_larger_than_usual() {
        let pool = pool(0.25);
        let kept = [0, 1].map(|fruit| {
            show(&pool, 10, &[seen(fruit, Rect::new(100.0, 50.0, 300.0, 250.0), Some(1.0))]);
            grey_of(&pool, fruit)
        });
        assert_eq!(kept, [None, Some(10)]);
    }
}
