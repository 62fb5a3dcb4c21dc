//! Controls such as exposure. A camera forgets them when it is unplugged.

use std::collections::BTreeMap;
use std::io;
use std::mem::zeroed;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use v4l::v4l_sys::{
    V4L2_CTRL_FLAG_NEXT_CTRL, v4l2_ctrl_type_V4L2_CTRL_TYPE_CTRL_CLASS as HEADING,
    v4l2_ctrl_type_V4L2_CTRL_TYPE_INTEGER64 as INTEGER64, v4l2_ctrl_type_V4L2_CTRL_TYPE_STRING as STRING,
    v4l2_ext_control, v4l2_ext_controls, v4l2_query_ext_ctrl,
};
use v4l::v4l2::vidioc::{_IOC_TYPE, VIDIOC_G_EXT_CTRLS, VIDIOC_QUERY_EXT_CTRL, VIDIOC_S_EXT_CTRLS};

use super::device::Device;

/// A control that holds one number.
#[derive(Clone)]
struct Control {
    id: u32,
    wide: bool,
    range: RangeInclusive<i64>,
}

pub(super) struct Setting {
    name: String,
    control: Control,
    value: i64,
}

pub(super) fn set(device: &Device, wanted: &BTreeMap<String, i64>) -> Result<Vec<Setting>> {
    let controls = list(device);
    let mut settings = Vec::new();
    for (name, &value) in wanted {
        let control = controls.get(&plain_name(name)).cloned().with_context(|| {
            let names: Vec<_> = controls.keys().map(String::as_str).collect();
            format!("it has no control {name}: change camera.controls to use only [{}]", names.join(", "))
        })?;
        let (lowest, highest) = (control.range.start(), control.range.end());
        ensure!(control.range.contains(&value), "camera.controls.{name} must be from {lowest} to {highest}");
        settings.push(Setting { name: name.clone(), control, value });
    }
    // A manual value is refused until its automatic mode is off.
    settings.sort_by_key(|setting| !plain_name(&setting.name).contains("auto"));
    for setting @ Setting { name, value, .. } in &settings {
        setting.exchange(device, VIDIOC_S_EXT_CTRLS).with_context(|| {
            format!("it refuses {name} = {value}: switch its automatic mode off too, or see `v4l2-ctl -L`")
        })?;
    }
    Ok(settings)
}

pub fn read_controls(path: &Path) -> Result<BTreeMap<String, (i64, RangeInclusive<i64>)>> {
    let device = Device::open(path).with_context(|| format!("camera {}", path.display()))?;
    let read = |(name, control): (String, Control)| {
        let setting = Setting { name, control, value: 0 };
        let value = setting.exchange(&device, VIDIOC_G_EXT_CTRLS).ok()?;
        Some((setting.name, (value, setting.control.range)))
    };
    Ok(list(&device).into_iter().filter_map(read).collect())
}

impl Setting {
    pub(super) fn read_back(&self, device: &Device) -> Result<()> {
        let Self { name, value, .. } = self;
        let held = self.exchange(device, VIDIOC_G_EXT_CTRLS).with_context(|| format!("cannot read {name} back"))?;
        ensure!(
            held == *value,
            "it holds {name} at {held}, not {value}: set camera.controls.{name} to {held}, \
             or switch its automatic mode off"
        );
        Ok(())
    }

    /// Sets or gets the control, and returns its value.
    fn exchange(&self, device: &Device, request: _IOC_TYPE) -> io::Result<i64> {
        // SAFETY: both requests take this structure, which points at one live control with no payload.
        unsafe {
            let mut control = v4l2_ext_control { id: self.control.id, ..zeroed() };
            match self.control.wide {
                true => control.__bindgen_anon_1.value64 = self.value,
                false => control.__bindgen_anon_1.value = self.value as i32,
            }
            device.ioctl(request, &mut v4l2_ext_controls { count: 1, controls: &raw mut control, ..zeroed() })?;
            let held = control.__bindgen_anon_1;
            Ok(if self.control.wide { held.value64 } else { held.value.into() })
        }
    }
}

/// `v4l`'s own listing panics on a type of control that it does not know.
fn list(device: &Device) -> BTreeMap<String, Control> {
    let mut controls = BTreeMap::new();
    let mut last_id = 0;
    // SAFETY: the request takes this structure, for which zeros are valid.
    let after = |id: u32| unsafe {
        let mut query = v4l2_query_ext_ctrl { id: id | V4L2_CTRL_FLAG_NEXT_CTRL, ..zeroed() };
        device.ioctl(VIDIOC_QUERY_EXT_CTRL, &mut query).ok().map(|()| query)
    };
    while let Some(query) = after(last_id).filter(|query| query.id > last_id) {
        last_id = query.id;
        if ![HEADING, STRING].contains(&query.type_) {
            let name: String = query.name.iter().map(|letter| char::from(letter.to_ne_bytes()[0])).collect();
            let control =
                Control { id: query.id, wide: query.type_ == INTEGER64, range: query.minimum..=query.maximum };
            controls.insert(plain_name(name.split('\0').next().unwrap_or_default()), control);
        }
    }
    controls
}

/// As `v4l2-ctl` spells it: "Exposure Time, Absolute" is `exposure_time_absolute`.
fn plain_name(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("_").to_ascii_lowercase()
}
