//! Finds a camera again after a replug. `/dev/video0` comes back as `/dev/video2` if it was still held open.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub struct Finder {
    /// Where sysfs lists the devices.
    class: PathBuf,
    /// The configured path, and the camera that was last opened for it.
    known: Option<(PathBuf, Identity)>,
}

/// What a camera keeps across a replug into the same socket.
#[derive(PartialEq)]
struct Identity {
    socket: PathBuf,
    name: Vec<u8>,
    /// Among the nodes of one camera.
    index: Vec<u8>,
}

impl Finder {
    pub fn new(class: impl Into<PathBuf>) -> Self {
        Self { class: class.into(), known: None }
    }

    /// Opens the camera that `configured` named before, wherever it is now, or else what `configured` names.
    pub fn open<T>(&mut self, configured: &Path, open: impl FnOnce(PathBuf) -> Result<T>) -> Result<T> {
        let device = self.moved(configured).unwrap_or_else(|| configured.into());
        let camera = open(device.clone())?;
        // A link such as /dev/v4l/by-id/… has no entry in sysfs, and follows the camera by itself.
        self.known = self.identity(&device).map(|identity| (configured.into(), identity));
        Ok(camera)
    }

    fn moved(&self, configured: &Path) -> Option<PathBuf> {
        let (_, known) = self.known.as_ref().filter(|(path, _)| path == configured)?;
        let mut devices = fs::read_dir(&self.class).ok()?.flatten().map(|it| configured.with_file_name(it.file_name()));
        devices.find(|device| self.identity(device).as_ref() == Some(known))
    }

    fn identity(&self, device: &Path) -> Option<Identity> {
        let entry = self.class.join(device.file_name()?);
        let read = |attribute| fs::read(entry.join(attribute)).ok();
        Some(Identity { socket: entry.join("device").canonicalize().ok()?, name: read("name")?, index: read("index")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_camera_is_followed_to_its_new_number_and_not_taken_for_its_twin() {
        let sys = tempfile::tempdir().unwrap();
        let class = sys.path().join("class");
        let plug = |nodes: &[(&str, &str, &str)]| {
            drop(fs::remove_dir_all(&class));
            for (node, socket, index) in nodes {
                let (entry, socket) = (class.join(node), sys.path().join(socket));
                [&entry, &socket].into_iter().try_for_each(fs::create_dir_all).unwrap();
                std::os::unix::fs::symlink(socket, entry.join("device")).unwrap();
                fs::write(entry.join("name"), "Camera").and(fs::write(entry.join("index"), index)).unwrap();
            }
        };
        let mut finder = Finder::new(&class);
        let mut opened = |configured: &str| finder.open(configured.as_ref(), Ok).unwrap();
        plug(&[("video0", "usb1", "0"), ("video1", "usb1", "1")]);
        assert_eq!(opened("/dev/video0"), Path::new("/dev/video0"));
        plug(&[("video0", "usb2", "0"), ("video1", "usb1", "1"), ("video2", "usb1", "0")]);
        assert_eq!(opened("/dev/video0"), Path::new("/dev/video2"));
        assert_eq!(opened("/dev/video1"), Path::new("/dev/video1"), "a reload names another");
    }
}
