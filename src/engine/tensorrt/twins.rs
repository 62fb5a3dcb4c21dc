//! Compares the GPU kernels with the CPU resampler that they twin.

use anyhow::Result;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

use super::cuda::{Gpu, Precision};
use super::preprocess::Preprocessor;
use crate::frame::{Frame, PixelFormat, Placement, Rect, Resampler, Size};

/// Enlarging and shrinking, upright and wide, with sides that no block size divides.
const FRAMES: [Size; 5] =
    [Size::new(2, 2), Size::new(1280, 720), Size::new(94, 50), Size::new(482, 850), Size::new(3776, 1570)];
const YUV_BLACK: u8 = 16;
const CROP: Size = Size::new(128, 128);

/// How far the GPU's input to a network is from the CPU's, in levels out of 255.
#[derive(Serialize)]
pub struct KernelParity {
    pub format: String,
    pub worst_levels: f32,
    pub mean_levels: f32,
    pub passed: bool,
}

/// On frames of noise, where a slip of one pixel or one byte changes everything. Copied and mapped memory are both
/// tried on any GPU, and so are FP32 and FP16 inputs.
pub fn compare_kernels(gpu: &Gpu, format: PixelFormat) -> Result<KernelParity> {
    let mut random = Pcg64::seed_from_u64(1);
    let is_rgb = matches!(format, PixelFormat::Rgb24 | PixelFormat::Bgr24);
    let mut cpu = Resampler::default();
    let (mut worst_levels, mut mean_levels, mut finite) = (0.0f32, 0.0f32, true);
    for (maps_memory, precision) in [(false, Precision::Single), (true, Precision::Half)] {
        let mut gpu = gpu.clone();
        gpu.maps_memory = maps_memory;
        let mut preprocessor = Preprocessor::new(&gpu)?;
        for size in FRAMES {
            let size = if is_rgb { Size::new(size.width - 1, size.height - 1) } else { size };
            let mut bytes = vec![0; format.frame_bytes(size)];
            random.fill_bytes(&mut bytes);
            if !is_rgb {
                // Below black, the CPU's own answer depends on whether the pixel falls in a vector or in the remainder.
                bytes.iter_mut().for_each(|level| *level = YUV_BLACK.max(*level));
            }
            let frame = Frame::new(format, size, &bytes)?;
            cpu.load(&frame)?;
            preprocessor.load(&frame)?;
            for batch in [vec![Placement::letterbox(size, Size::new(320, 224))], crops(size, &mut random)] {
                let planes = preprocessor.planes(&batch, precision)?;
                finite &= planes.iter().all(|value| value.is_finite());
                let mut expected = vec![0.0; planes.len() / batch.len()];
                for (placement, planes) in batch.iter().zip(planes.chunks(expected.len())) {
                    cpu.write_planes(placement, &mut expected)?;
                    let apart = expected.iter().zip(planes).map(|(a, b)| (a - b).abs() * 255.0);
                    worst_levels = apart.clone().fold(worst_levels, f32::max);
                    mean_levels = mean_levels.max(apart.sum::<f32>() / expected.len() as f32);
                }
            }
        }
    }
    // The CPU rounds its filter's weights, and converts colour with 6-bit coefficients.
    let (worst_allowed, mean_allowed) = if is_rgb { (1.1, 0.1) } else { (4.1, 1.5) };
    let passed = finite && worst_levels <= worst_allowed && mean_levels <= mean_allowed;
    Ok(KernelParity { format: format!("{format:?}").to_lowercase(), worst_levels, mean_levels, passed })
}

/// Fruit over two corners, a sliver at an edge, a speck, and some anywhere.
fn crops(frame: Size, random: &mut Pcg64) -> Vec<Placement> {
    let end = frame.as_vec2();
    let mut fruit = vec![
        Rect::new(0.0, 0.0, end.x / 5.0, end.y / 4.0),
        Rect::new(end.x * 0.8, end.y * 0.7, end.x, end.y),
        Rect::new(end.x - 1.0, 0.0, end.x, end.y / 2.0),
        Rect::around(end / 2.0, glam::Vec2::ONE),
    ];
    let mut point = || glam::vec2(random.random(), random.random()) * end;
    fruit.extend((0..3).map(|_| Rect::around(point(), point() / 4.0)));
    fruit.into_iter().map(|fruit| Placement::crop(frame, fruit, CROP)).collect()
}
