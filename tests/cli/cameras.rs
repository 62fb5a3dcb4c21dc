//! The cameras that need no hardware, through the interface that the daemon uses.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use culler::camera::{self, Camera, Capture, Reading};
use culler::config::{CameraConfig, CameraFormat, CameraSource};
use image::{Rgb, RgbImage};
use tempfile::tempdir;

const PATIENCE: Duration = Duration::from_secs(60);

fn small(source: CameraSource, folder: &Path) -> CameraConfig {
    CameraConfig {
        source,
        path: Some(folder.into()),
        working_dir: folder.into(),
        format: CameraFormat::Rgb24,
        width: 16,
        height: 8,
        ..CameraConfig::default()
    }
}

fn pipe(folder: &Path, script: &str) -> CameraConfig {
    CameraConfig { command: ["sh", "-c", script].map(String::from).into(), ..small(CameraSource::Pipe, folder) }
}

fn open(config: &CameraConfig) -> (Box<dyn Camera>, Capture) {
    (camera::open(config).unwrap(), Capture::for_config(config))
}

fn grey(level: u8) -> RgbImage {
    RgbImage::from_pixel(16, 8, Rgb([level; 3]))
}

/// The first byte of every frame to the end, and `None` for each that was dropped.
fn levels(config: &CameraConfig) -> anyhow::Result<Vec<Option<u8>>> {
    let (mut camera, mut capture) = (camera::open(config)?, Capture::for_config(config));
    let mut levels = Vec::new();
    loop {
        match camera.read(&mut capture, PATIENCE)? {
            Reading::Frame => levels.push(Some(capture.frame().bytes()[0])),
            Reading::Dropped => levels.push(None),
            Reading::Ended => return Ok(levels),
            Reading::Timeout => panic!("no frame"),
        }
    }
}

fn refusal(config: &CameraConfig) -> String {
    format!("{:#}", levels(config).unwrap_err())
}

#[test]
fn a_pipe_frame_survives_a_timeout_in_its_middle_and_is_dated_by_its_first_byte() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("half"), [7; 192]).unwrap();
    let script = "cat half; touch sent; until [ -e go ]; do sleep 0.01; done; cat half";
    let started = Instant::now();
    let (mut camera, mut capture) = open(&CameraConfig { latency_ms: 150.0, ..pipe(folder.path(), script) });
    while !folder.path().join("sent").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut another = Capture::for_config(&pipe(folder.path(), script));
    assert_eq!(camera.read(&mut another, Duration::from_millis(20)).unwrap(), Reading::Timeout);
    let before_the_rest = Instant::now();
    fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(camera.read(&mut capture, PATIENCE).unwrap(), Reading::Frame);
    assert_eq!(capture.frame().bytes(), [7; 384]);
    assert!((started..before_the_rest).contains(&(capture.exposed_at + Duration::from_millis(150))));
    assert_eq!(camera.read(&mut capture, PATIENCE).unwrap(), Reading::Ended);
}

#[test]
fn a_pipe_that_ends_in_mid_frame_drops_that_frame() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("belt"), [vec![1; 384], vec![2; 384], vec![3; 100]].concat()).unwrap();
    assert_eq!(levels(&pipe(folder.path(), "cat belt")).unwrap(), [Some(1), Some(2), None]);
}

#[test]
fn a_command_that_ends_with_no_whole_frame_has_failed() {
    let folder = tempdir().unwrap();
    for script in ["echo wrote out.mp4 >&2", "echo wrote out.mp4 >&2; head -c 100 /dev/zero"] {
        let message = refusal(&pipe(folder.path(), script));
        assert!(message.contains("without writing one whole frame") && message.contains("out.mp4"), "{message}");
    }
}

#[test]
fn a_command_is_no_more_urgent_than_the_process() {
    let folder = tempdir().unwrap();
    let config = pipe(folder.path(), "while [ ! -e go ]; do sleep 0.01; done; nice > niceness; head -c 384 /dev/zero");
    let usual = rustix::process::getpriority_process(None).unwrap();
    let opening = std::thread::spawn(move || {
        // As the camera thread does, where it is allowed to.
        let _ = rustix::process::setpriority_process(None, usual - 5);
        open(&config)
    });
    let (mut camera, mut capture) = opening.join().unwrap();
    fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(camera.read(&mut capture, PATIENCE).unwrap(), Reading::Frame);
    assert_eq!(fs::read_to_string(folder.path().join("niceness")).unwrap().trim(), usual.to_string());
}

#[test]
fn a_pipe_carries_mjpeg_and_drops_a_torn_frame() {
    let folder = tempdir().unwrap();
    for level in [40, 80, 120] {
        grey(level).save(folder.path().join(format!("{level}.jpg"))).unwrap();
    }
    let script = "cat 40.jpg; head -c -6 80.jpg; cat 120.jpg; echo; cat 40.jpg; echo";
    let config = CameraConfig { format: CameraFormat::Mjpeg, ..pipe(folder.path(), script) };
    assert_eq!(levels(&config).unwrap(), [Some(40), None, Some(120), Some(40)]);
    assert!(refusal(&CameraConfig { width: 32, ..config.clone() }).contains("sends 16x8 frames, not 32x8"));
    let raw = CameraConfig { command: vec!["cat".into(), "/dev/zero".into()], ..config };
    assert!(refusal(&raw).contains("does not write MJPEG"));
}

#[test]
fn a_failed_command_is_quoted_however_much_it_said() {
    let folder = tempdir().unwrap();
    let message = refusal(&pipe(folder.path(), "seq 100000 >&2; echo no such sensor >&2; exit 3"));
    assert!(message.contains("status 3") && message.contains("no such sensor") && message.len() < 800, "{message}");
    let missing = CameraConfig { command: vec!["no-such-program".into()], ..pipe(folder.path(), "") };
    assert!(refusal(&missing).contains("cannot start no-such-program"));
}

#[test]
fn dropping_a_pipe_ends_a_stubborn_command_and_its_children() {
    let folder = tempdir().unwrap();
    let script = "trap '' TERM; sleep 600 & echo $$ $! > ids; head -c 384 /dev/zero; wait";
    let (mut camera, mut capture) = open(&pipe(folder.path(), script));
    assert_eq!(camera.read(&mut capture, PATIENCE).unwrap(), Reading::Frame);
    let ids = fs::read_to_string(folder.path().join("ids")).unwrap();
    let runs = |id: &str| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    assert_eq!(ids.split_whitespace().filter(|id| runs(id)).count(), 2);
    let dropped = Instant::now();
    drop(camera);
    while ids.split_whitespace().any(runs) && dropped.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(dropped.elapsed() < PATIENCE);
}

#[test]
fn files_play_in_the_order_of_their_numbers_and_a_torn_one_is_dropped() {
    let folder = tempdir().unwrap();
    grey(1).save(folder.path().join("frame1.png")).unwrap();
    fs::write(folder.path().join("frame2.png"), "torn").unwrap();
    grey(10).save(folder.path().join("frame10.PNG")).unwrap();
    let config = CameraConfig { fps: 2.0, ..small(CameraSource::Files, folder.path()) };
    assert_eq!(levels(&config).unwrap(), [Some(1), None, Some(10)]);
    assert!(refusal(&CameraConfig { height: 10, ..config }).contains("is 16x8, not 16x10"));
}

#[test]
fn repeated_files_keep_exact_time() {
    let folder = tempdir().unwrap();
    grey(1).save(folder.path().join("only.png")).unwrap();
    let config = CameraConfig { fps: 4.0, repeat: true, ..small(CameraSource::Files, folder.path()) };
    let (mut camera, mut capture) = open(&config);
    let exposures = [(); 3].map(|()| {
        // On a busy machine some are late, and dropped.
        let reading = (0..1000).map(|_| camera.read(&mut capture, PATIENCE).unwrap()).find(|&r| r != Reading::Dropped);
        assert!(reading == Some(Reading::Frame) && capture.exposed_at <= Instant::now());
        capture.exposed_at
    });
    let gaps = [exposures[1] - exposures[0], exposures[2] - exposures[1]];
    assert!(gaps.iter().all(|gap| !gap.is_zero() && gap.as_micros() % 250_000 == 0), "{gaps:?}");
}

#[test]
fn a_source_that_is_not_there_gets_its_remedy() {
    let folder = tempdir().unwrap();
    assert!(refusal(&small(CameraSource::Files, folder.path())).contains("has no pictures"));
    let config = CameraConfig { device: folder.path().join("video0"), ..small(CameraSource::V4l2, folder.path()) };
    assert!(refusal(&config).contains("plug it in"));
    fs::write(&config.device, "").unwrap();
    assert!(refusal(&config).contains("not a V4L2 device"));
}
