use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{EXAMPLE, load};
use crate::config::{Action, Source};

const SHIPPED: &str = include_str!("../../../config.toml");
const RECIPES: &str = r#"recipe = "plum"
[classifier]
threshold = 0.1
batch = 4
[recipes.Plum]
classifier.threshold = 0.5
sorting.green = "reject"
[recipes."Shop & Co".detector]
confidence = 0.7
"#;

fn source(text: &str) -> (Source, impl Fn() -> String + use<>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("line.toml");
    fs::write(&file, text).unwrap();
    (Source { file: Some(file), ..Source::default() }, move || {
        fs::read_to_string(folder.path().join("line.toml")).unwrap()
    })
}

#[test]
fn a_recipe_lies_over_the_file_and_under_set() {
    let config = load(RECIPES, &[]).unwrap();
    assert_eq!((config.classifier.threshold, config.classifier.batch, config.sorting.green), (0.5, 4, Action::Reject));
    assert_eq!((config.recipe.unwrap(), config.recipes), ("Plum".into(), vec!["Plum".into(), "Shop & Co".into()]));
    assert_eq!(load(RECIPES, &["classifier.threshold=1"]).unwrap().classifier.threshold, 1.0);
    let other = load(RECIPES, &["recipe=shop & co"]).unwrap();
    assert_eq!((other.classifier.threshold, other.detector.confidence), (0.1, 0.7));
    assert_eq!(load(RECIPES, &["recipe="]).unwrap().recipe, None);
}

#[test]
fn a_mistake_in_any_recipe_names_its_line() {
    for (good, bad, message) in [
        ("\"plum\"", "\"pear\"", "line.toml:1: there is no recipe named pear: the recipes are Plum, Shop & Co"),
        ("0.7", "7", "line.toml:9: detector.confidence must be"),
        ("confidence = 0.7", "input_px = 640", "line.toml:9: a recipe holds only"),
        ("sorting.green = \"reject\"", "belt.speed_mm_s = 5", "line.toml:7: a recipe holds only"),
        ("batch = 4", "recipe = 'x'", "line.toml:4: unknown key classifier.recipe: recipe belongs at the top"),
    ] {
        let error = load(RECIPES.replace(good, bad), &[]).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn an_edit_changes_its_values_and_nothing_else() {
    for ending in ["\n", "\r\n"] {
        let before = SHIPPED.replace('\n', ending);
        let (source, text) = source(&before);
        source.edit(&[("belt.mm_per_px", 0.31.into()), ("lane.1.nozzle_mm", 612.into())]).unwrap();
        let expected = before.replace("\nmm_per_px = 0.25", "\nmm_per_px = 0.31");
        assert_eq!(text(), expected.replace("\nnozzle_mm = 500", "\nnozzle_mm = 612"));
        source.undo().unwrap();
        assert_eq!((text(), source.can_undo()), (before, false));
    }
}

#[test]
fn an_edit_adds_what_is_missing_however_the_file_is_written() {
    let inline = "classifier = { batch = 2 }\ncamera = { fps = 9 }\nlane = [{ to_mm = 50 }, { from_mm = 50 }]";
    for before in ["", "# only a comment", "classifier.batch = 2\ncamera.fps = 9", inline, EXAMPLE, SHIPPED] {
        let (source, text) = source(before);
        let gain = ("camera.controls.gain", 3.into());
        source.edit(&[("classifier.threshold", 0.25.into()), ("lane.nozzle_mm", 700.into()), gain]).unwrap();
        let config = source.load().unwrap();
        assert_eq!((config.classifier.threshold, config.camera.controls["gain"]), (0.25, 3));
        assert!(config.lanes.iter().all(|lane| lane.nozzle_mm == 700.0));
        assert!(before.lines().filter(|line| line.starts_with('#')).all(|comment| text().contains(comment)));
    }
}

#[test]
fn a_refused_edit_or_undo_loses_nothing() {
    let (mut source, text) = source(EXAMPLE);
    let refusal = |source: &Source, key, value: i64| source.edit(&[(key, value.into())]).unwrap_err().to_string();
    assert!(refusal(&source, "classifier.threshold", 9).contains("from -2 to 2"));
    assert!(refusal(&source, "lane.3.output", 9).contains("there is no lane 3"));
    source.overrides.push("lane.nozzle_mm=300".into());
    assert!(refusal(&source, "lane.2.nozzle_mm", 400).contains("--set lane.nozzle_mm=300 overrides"));
    assert_eq!(text(), EXAMPLE);

    source.edit(&[("camera.fps", 60.into())]).unwrap();
    fs::write(source.file.as_ref().unwrap(), text() + "# by hand\n").unwrap();
    assert!(source.undo().unwrap_err().to_string().contains("edited since"));
    assert!(text().ends_with("# by hand\n"));
}

#[test]
fn a_private_file_behind_a_link_stays_so() {
    let (mut source, text) = source(EXAMPLE);
    let (file, link) = source.file.map(|file| (file.clone(), file.with_file_name("link.toml"))).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    source.file = Some(link.clone());
    source.edit(&[("camera.fps", 60.into())]).unwrap();
    assert!(link.is_symlink() && text().contains("fps = 60"));
    for path in [file, link.with_added_extension("undo")] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn tuning_under_a_recipe_leaves_the_others_alone() {
    let (source, _text) = source(RECIPES);
    let settings = || source.load().map(|config| (config.classifier.threshold, config.sorting.green)).unwrap();
    source.save_recipe("Plum \"late\" 2.0").unwrap();
    assert_eq!(settings(), (0.5, Action::Reject));
    source.edit(&[("classifier.threshold", 0.75.into()), ("camera.fps", 60.into())]).unwrap();
    assert_eq!(settings(), (0.75, Action::Reject));
    source.use_recipe(Some("plum")).unwrap();
    assert_eq!(settings(), (0.5, Action::Reject));
    source.use_recipe(None).unwrap();
    assert_eq!((settings(), source.load().unwrap().camera.fps), ((0.1, Action::Pass), 60.0));
    assert!(source.save_recipe("PLUM").is_err() && source.use_recipe(Some("pear")).is_err());
}

#[test]
fn a_saved_recipe_keeps_the_defaults_that_were_in_use() {
    let (source, text) = source("");
    source.save_recipe("cherry").unwrap();
    let saved = source.load().unwrap();
    source.use_recipe(None).unwrap();
    source.edit(&[("classifier.references", "plum.json".into()), ("sorting.green", "reject".into())]).unwrap();
    fs::write(source.file.as_ref().unwrap(), text() + "[[rule]]\nto = 'reject'\n").unwrap();
    source.use_recipe(Some("cherry")).unwrap();
    let now = source.load().unwrap();
    assert_eq!((now.classifier, now.sorting, now.rules), (saved.classifier, saved.sorting, Vec::new()));
}

#[test]
fn no_message_quotes_a_password() {
    for text in [
        "[console]\npassword = hunter22",
        "[console]\npassword = 2222.22",
        "[camera]\ncommand = 'ffmpeg -i rtsp://admin:hunter22@camera'",
        "[camera]\ncommand = ['ffmpeg', 'http://camera/?key=hunter22]",
    ] {
        let error = load(text, &[]).unwrap_err();
        assert!(error.starts_with("line.toml:2") && !error.contains("22"), "{error}");
    }
}
