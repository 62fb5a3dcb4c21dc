mod editing;

use std::fs;

use super::*;

const EXAMPLE: &str = r#"[camera]
source = "pipe"
command = ["ffmpeg", "-i", "belt.mp4", "-"]
format = "rgb24"
width = 1280
height = 720
fps = 30
latency_ms = 0

[belt]
direction = "right"
mm_per_px = 0.25
speed = "fixed"
speed_mm_s = 400

[[lane]]
from_mm = 0
to_mm = 90
nozzle_mm = 500
output = 1

[[lane]]
from_mm = 90
to_mm = 180

[actuator]
protocol = "lcus"
port = "/dev/ttyUSB0"
baud = 9600
lag_ms = 0
pulse_ms = 30

[budget]
warn_ms = 500
limit_ms = 1000
"#;

/// Loads the text, and leaves the temporary folder out of the result.
fn load(text: impl AsRef<[u8]>, overrides: &[&str]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("line.toml");
    fs::write(&file, text).unwrap();
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    let mut config = Config::load(Some(&file), &overrides)
        .map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))?;
    assert_eq!(std::mem::take(&mut config.camera.working_dir), folder.path());
    assert_eq!(config.records.dir.take(), Some(folder.path().join("line-records")));
    Ok(config)
}

#[test]
fn reads_every_section() {
    let config = load(EXAMPLE, &[]).unwrap();
    assert_eq!((config.camera.source, config.camera.format), (CameraSource::Pipe, CameraFormat::Rgb24));
    assert_eq!((config.belt.speed, config.belt.speed_mm_s), (SpeedSource::Fixed, 400.0));
    assert_eq!(config.lanes[1], LaneConfig { from_mm: 90.0, to_mm: 180.0, output: 2, ..LaneConfig::default() });
    assert_eq!(config.actuator.port, Some("/dev/ttyUSB0".into()));
    assert_eq!(["lane.2.to_mm", "belt.speed"].map(|key| &config.written[key]), ["180", "fixed"]);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let clean = load(EXAMPLE, &[]).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{EXAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")).into_bytes(),
        EXAMPLE.replace("\"rgb24\"", "\"RGB24\"").replace("\"lcus\"", "\"Lcus\"").into_bytes(),
        EXAMPLE.replace("= 400", "= 400.0").replace("1280", "1280.0").into_bytes(),
        [b"# 20 \xb0C\n", EXAMPLE.as_bytes()].concat(),
        utf16,
    ] {
        assert_eq!(load(saved, &[]).unwrap(), clean);
    }
}

#[test]
fn each_mistake_names_its_line_and_what_is_allowed() {
    for (good, bad, message) in [
        ("fps = 30", "fps = 0", "line.toml:7: camera.fps must be a number from 0.1 to 1000, not 0"),
        ("fps = 30", "fps = nan", "line.toml:7: camera.fps must be a number from 0.1 to 1000, not nan"),
        ("fps = 30", "fps = \"fast\"", "line.toml:7: camera.fps must be a number from 0.1 to 1000, not \"fast\""),
        ("1280", "1280.5", "line.toml:5: camera.width must be a whole number from 16 to 8192"),
        ("0.25", "0,25", "line.toml:12: 0,25 has a decimal comma: write 0.25"),
        ("0.25", "\"0,25\"", "line.toml:12: belt.mm_per_px must be a number from 0.005 to 10, not \"0,25\": 0,25 has"),
        ("\"fixed\"", "\"guess\"", "line.toml:13: belt.speed must be one of \"vision\", \"fixed\""),
        ("\"fixed\"", "“fixed”", "line.toml:13: this line has a curly quote"),
        ("pulse_ms", "puls_ms", "line.toml:31: unknown key actuator.puls_ms: did you mean pulse_ms?"),
        ("lag_ms", "latency_ms", "line.toml:30: unknown key actuator.latency_ms: latency_ms belongs under [camera]"),
        ("[budget]", "[budgets]", "line.toml:33: unknown section budgets: the sections are camera, belt"),
        ("output = 1", "output = 0", "line.toml:20: lane.output must be a whole number from 1 to 64, not 0"),
        ("output = 1", "output = 2", "line.toml:22: lane 2: output 2 is taken by lane 1"),
        ("to_mm = 90", "to_mm = 95", "line.toml:23: lane 2: it overlaps lane 1"),
        ("to_mm = 180", "to_mm = 80", "line.toml:24: lane 2: to_mm must be over from_mm, 90, not 80"),
        ("0.25", "0.1", "line.toml:23: lane 2: from_mm must be under 72, not 90"),
        ("port = \"/dev/ttyUSB0\"", "", "line.toml:27: a board needs actuator.port"),
        ("protocol = \"lcus\"", "", "line.toml:28: a port needs actuator.protocol"),
        ("command =", "# command =", "line.toml:2: a \"pipe\" camera needs camera.command"),
        ("warn_ms = 500", "warn_ms = 2000", "line.toml:34: budget.warn_ms must be at most limit_ms, 1000"),
        ("baud = 9600", "baud = 9600\nbaud = 9600", "line.toml:30: duplicate key"),
    ] {
        let error = load(EXAMPLE.replace(good, bad), &[]).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
    assert!(load("[lane]\noutput = 1", &[]).unwrap_err().contains("[[lane]]"));
    assert!(load("[[lane]]\n".repeat(17), &[]).unwrap_err().starts_with("line.toml:17: there may be from 1 to 16"));
}

#[test]
fn overrides_need_no_quotes() {
    let set = [
        "engine.backend=BuiltIn",
        "detector.model=2024",
        "classifier.threshold=-.5",
        "camera.controls.gain=12",
        "lane.nozzle_mm=600",
        "lane.2.output=7",
        r#"camera.command=["cat", "frames"]"#,
    ];
    let config = load(EXAMPLE, &set).unwrap();
    assert_eq!(config.engine.backend, Some(Backend::Builtin));
    assert_eq!(config.detector.model, Some("2024".into()));
    assert_eq!(config.classifier.threshold, -0.5);
    assert_eq!(config.camera.controls["gain"], 12);
    assert_eq!(config.camera.command, ["cat", "frames"]);
    assert_eq!(
        config.lanes.iter().map(|lane| (lane.nozzle_mm, lane.output)).collect::<Vec<_>>(),
        [(600.0, 1), (600.0, 7)]
    );
    let error = load(EXAMPLE, &["belt.speed_mm_s=0"]).unwrap_err();
    assert_eq!(error, "--set belt.speed_mm_s=0: belt.speed_mm_s must be a number from 1 to 10000, not 0");
    assert!(load(EXAMPLE, &["lane.4.output=4"]).unwrap_err().contains("from 1 to 3"));
}

#[test]
fn paths_are_relative_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("line.toml");
    fs::write(&file, "detector.model = 'models/d.onnx'").unwrap();
    let config = Config::load(Some(&file), &["classifier.model=c.onnx".into()]).unwrap();
    assert_eq!(config.detector.model, Some(folder.path().join("models/d.onnx")));
    assert_eq!(config.classifier.model, Some("c.onnx".into()));
}

#[test]
fn the_schema_takes_every_key_and_choice() {
    use keys::Kind;
    for (key, kind) in keys::all() {
        let values = match kind {
            Kind::Number(min, max) => vec![min.to_string(), max.to_string()],
            Kind::Whole(min, max) => vec![min.to_string(), max.to_string()],
            Kind::Choice(choices) => choices.iter().map(ToString::to_string).collect(),
            Kind::Flag => vec!["true".into()],
            Kind::Path | Kind::Name | Kind::Names | Kind::Text => vec!["a/b".into()],
            Kind::Command => vec!["['cat']".into()],
        };
        for value in values {
            let mut reader = Reader::default();
            reader.read_override(&format!("{key}={value}")).unwrap();
            reader.config().unwrap();
        }
    }
}

#[test]
fn the_shipped_file_holds_the_defaults_and_every_key() {
    let shipped = include_str!("../../../config.toml");
    assert_eq!(Config { written: BTreeMap::new(), ..load(shipped, &[]).unwrap() }, load("", &[]).unwrap());
    assert_eq!(Config::default().actuator.protocol, Protocol::None);
    let manual = include_str!("../../../docs/configuration.md");
    for (key, _) in keys::all() {
        let name = key.split_once('.').unwrap().1;
        assert!(shipped.contains(&format!("{name} = ")), "config.toml lacks {key}");
        assert!(manual.contains(&format!("`{key}`")), "docs/configuration.md lacks {key}");
    }
}
